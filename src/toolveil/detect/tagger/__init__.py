"""Step 4: the embedded tagger. A tiny screen reads every token, and the encoder reads around those that it suspects."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from toolveil.detect import Scan, Span
from toolveil.detect.tagger.decode import decode
from toolveil.detect.tagger.model import BUILT_IN_FOLDER, load_model
from toolveil.detect.tagger.text import can_be_personal, context_text, keys_of
from toolveil.detect.tagger.tokenizer import PAD
from toolveil.detect.tagger.windows import stretches, windows
from toolveil.payload import Field, Kind
from toolveil.policy import TaggerSettings

# As wide as the screen's widest step, so that no text affects its neighbour's scores.
_GAP = [PAD] * 8
# Long text is tokenized a block at a time, which bounds memory. Blocks end at a space where there is one.
_BLOCK = 20_000
_BLOCK_OVERLAP = 400
_SPACE = re.compile(r"\s")
_TOKENS_PER_BATCH = 20_000
_TOKENS_WORTH_THREADS = 1000
# A find in a key or a number blocks the call, so it takes more evidence.
_LEAST_TO_BLOCK = 0.8


@dataclass(slots=True, repr=False)
class _Passage:
    """A text under one context, with every field that holds just that."""

    fields: list[Field]
    text: str
    start: int
    context: list[int]
    ids: list[int]


class Tagger:
    def __init__(self, settings: TaggerSettings) -> None:
        self._model = load_model(settings.model or BUILT_IN_FOLDER)
        self._tokenizer = tokenizer = self._model.tokenizer
        self._threshold = settings.threshold or self._model.threshold
        # Asking for more recall takes fewer short cuts too.
        haste = min(self._threshold / self._model.threshold, 1) if settings.screen else 0
        self._screen_threshold = self._model.screen_threshold * haste
        self._encode = partial(self._model.encode, early_doubt=self._model.early_doubt * haste)
        self._context = lru_cache(maxsize=4096)(lambda *names: tokenizer.context_ids(context_text(*names)))
        self.version = f"tagger:{self._model.version}"

    def detect(self, scan: Scan) -> Iterator[Span]:
        batch: list[_Passage] = []
        size = 0
        for passage in self._passages(scan):
            batch.append(passage)
            size += len(passage.context) + len(passage.ids)
            if size >= _TOKENS_PER_BATCH:
                yield from self._tag(batch)
                batch, size = [], 0
        if batch:
            yield from self._tag(batch)

    def _passages(self, scan: Scan) -> Iterator[_Passage]:
        alike: dict[tuple[str, Kind, str, str], list[Field]] = {}
        for field in scan.fields:
            text = scan.unread(field)
            if can_be_personal(field, text) and not scan.lies_in_claimed_blob(field):
                alike.setdefault((text, field.kind, *keys_of(field)), []).append(field)
        for (text, _, parent, label), fields in alike.items():
            context = self._context(scan.tool_name, parent, label)
            for start, end in _blocks(text):
                yield _Passage(fields, text[start:end], start, context, self._tokenizer.ids(text[start:end]))

    def _tag(self, passages: list[_Passage]) -> Iterator[Span]:
        joined: list[int] = []
        for passage in passages:
            joined += passage.context + passage.ids + _GAP
        is_suspect = self._model.screen(joined) >= self._screen_threshold
        if not is_suspect.any():
            return
        jobs, position = [], 0
        for passage in passages:
            position += len(passage.context)
            suspects = np.flatnonzero(is_suspect[position : position + len(passage.ids)]).tolist()
            jobs += [(passage, *stretch) for stretch in stretches(suspects, len(passage.ids))]
            position += len(passage.ids) + len(_GAP)

        inputs = [
            (*passage.context, *passage.ids[window.start : window.end])
            for passage, start, end in jobs
            for window in windows(start, end)
        ]
        offsets_of = lru_cache(maxsize=1)(self._tokenizer.offsets)
        answers = iter(self._encode_all(inputs))
        for passage, start, end in jobs:
            skipped = len(passage.context)
            kept = [
                next(answers)[skipped + window.keep_start - window.start : skipped + window.keep_end - window.start]
                for window in windows(start, end)
            ]
            is_string = passage.fields[0].kind is Kind.STRING
            threshold = self._threshold if is_string else max(self._threshold, _LEAST_TO_BLOCK)
            for first, last, category in decode(
                passage.text, offsets_of(passage.text)[start:end], np.concatenate(kept), threshold
            ):
                for field in passage.fields:
                    yield Span(field, passage.start + first, passage.start + last, category, "tagger")

    def _encode_all(self, inputs: list[tuple[int, ...]]) -> list[np.ndarray]:
        distinct = list(dict.fromkeys(inputs))
        if sum(map(len, distinct)) < _TOKENS_WORTH_THREADS:
            answers = dict(zip(distinct, map(self._encode, distinct), strict=True))
        else:
            with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
                answers = dict(zip(distinct, pool.map(self._encode, distinct), strict=True))
        return [answers[ids] for ids in inputs]


def _blocks(text: str) -> Iterator[tuple[int, int]]:
    def next_space(position: int) -> int:
        space = _SPACE.search(text, position, position + 100)
        return space.start() if space else position

    start = 0
    while start + _BLOCK + _BLOCK_OVERLAP < len(text):
        yield start, next_space(start + _BLOCK + _BLOCK_OVERLAP)
        start = next_space(start + _BLOCK)
    yield start, len(text)
