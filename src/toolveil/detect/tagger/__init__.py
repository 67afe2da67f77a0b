"""Step 4: the embedded tagger. Cuts a call into passages, has the models read them, and returns what they find."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate, chain, compress

import numpy as np

from toolveil.detect import Doubt, Scan, Span
from toolveil.detect.evidence import believed
from toolveil.detect.tagger.cascade import Cascade
from toolveil.detect.tagger.decode import decode
from toolveil.detect.tagger.model import BUILT_IN_FOLDER, Ids, load_model
from toolveil.detect.tagger.text import can_be_personal, context_text, keys_of
from toolveil.detect.tagger.tokenizer import BETWEEN_TEXTS
from toolveil.payload import Field, Kind
from toolveil.policy import TaggerSettings
from toolveil.support import deadline

# Characters that one thread takes at a time. Longer text is cut, at a space where there is one.
_BLOCK = 5000
# What a block reads of its neighbours.
_MARGIN = 120
_SPACE = re.compile(r"\s")
_MOST_THREADS = 8


@dataclass(slots=True, repr=False)
class _Passage:
    """A text, or a block of one, under one context, with every field that holds just that."""

    fields: list[Field]
    context: Ids
    text: str
    # Where the text starts in its fields, and the part of those that is not margin.
    start: int
    own: range


class Tagger:
    def __init__(self, settings: TaggerSettings, weakest: float = 1) -> None:
        """Finds from the `weakest` score up to the threshold are kept as doubts."""
        self._model = model = load_model(settings.model or BUILT_IN_FOLDER)
        self.threshold = threshold = settings.threshold or model.threshold
        self._weakest = min(weakest, threshold)
        # The short cuts were chosen for the model's own threshold. The further from it, the fewer are taken.
        short_cuts = min(threshold / model.threshold, (1 - threshold) / (1 - model.threshold))
        self._short_cuts = short_cuts if settings.screen else 0
        self.version = f"tagger:{model.version}"

    def detect(self, scan: Scan) -> Iterable[Span]:
        if not (spans := self._find(scan)):
            return ()
        strong = [span for span in spans if span.detector == "tagger"]
        standing = dict.fromkeys(believed(strong, scan.fields))
        scan.doubts += (Doubt(span, "evidence") for span in strong if span not in standing)
        scan.doubts += (Doubt(span, "threshold") for span in spans if span.detector != "tagger")
        return standing

    def _find(self, scan: Scan) -> list[Span]:
        tag = partial(self._tag, Cascade(self._model, self._short_cuts))
        batches = list(self._batches(scan))
        if len(batches) < 2:
            return tag(batches[0]) if batches else []
        context = copy_context()  # which holds the deadline
        with ThreadPoolExecutor(min(_cores(), _MOST_THREADS)) as pool:
            return list(chain.from_iterable(pool.map(lambda batch: context.copy().run(tag, batch), batches)))

    def _batches(self, scan: Scan) -> Iterator[list[_Passage]]:
        alike: dict[tuple[str, Kind, str, str], list[Field]] = {}
        for field in scan.fields:
            text = scan.unread(field)
            if can_be_personal(field, text) and not scan.lies_in_claimed_blob(field):
                alike.setdefault((text, field.kind, *keys_of(field)), []).append(field)
        # Kept for this call alone: a key can be personal, and its ids spell it.
        context_of = cache(lambda *names: self._model.tokenizer.context_ids(context_text(scan.tool_name, *names)))
        batch, size = [], 0
        for (text, _, parent, label), fields in alike.items():
            context = context_of(parent, label)
            for start, end, own in _blocks(text):
                batch.append(_Passage(fields, context, text[start:end], start, own))
                size += end - start
                if size >= _BLOCK:
                    yield batch
                    batch, size = [], 0
        if batch:
            yield batch

    def _tag(self, cascade: Cascade, passages: list[_Passage]) -> list[Span]:
        deadline.check()
        tokenizer = self._model.tokenizer
        texts = [tuple(tokenizer.ids(passage.text)) for passage in passages]
        passages, texts = list(compress(passages, texts)), list(filter(None, texts))
        if not texts:
            return []
        probabilities = cascade.read([passage.context for passage in passages], texts)
        is_personal = probabilities[:, 0] <= 1 - self._weakest
        if not is_personal.any():
            return []

        # Only passages with a find are decoded, and those as one text.
        lengths = np.array(list(map(len, texts)))
        has_find = np.logical_or.reduceat(is_personal, lengths.cumsum() - lengths)
        passages = list(compress(passages, has_find.tolist()))
        parts = [passage.text for passage in passages]
        starts = [0, *accumulate(len(part) + len(BETWEEN_TEXTS) for part in parts)]
        tokens, probabilities = tokenizer.offsets(parts), probabilities[has_find.repeat(lengths)]
        finds_at = partial(decode, BETWEEN_TEXTS.join(parts), tokens, probabilities)
        finds = [(*find, "tagger") for find in finds_at(self.threshold)]
        if self._weakest < self.threshold:  # apart, so that the other finds are the same with a referee and without
            finds += [(*find, "referee") for find in finds_at(self._weakest) if find[3] < self.threshold]
        spans = []
        for start, end, category, likelihood, detector in finds:
            number = bisect_right(starts, start) - 1
            passage = passages[number]
            start, end = (place - starts[number] + passage.start for place in (start, end))
            if start < passage.own.stop and end > passage.own.start:
                spans += [Span(field, start, end, category, detector, likelihood) for field in passage.fields]
        return spans


def _blocks(text: str) -> Iterator[tuple[int, int, range]]:
    """Each block's start and end with its margins, and its own part."""

    def next_space(position: int) -> int:
        space = _SPACE.search(text, position, position + _MARGIN // 2)
        return space.start() if space else position

    start = own_start = 0
    while (own_end := own_start + _BLOCK) + _MARGIN < len(text):
        yield start, next_space(own_end + _MARGIN), range(own_start, own_end)
        start, own_start = next_space(own_end - _MARGIN), own_end
    yield start, len(text), range(own_start, len(text))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
