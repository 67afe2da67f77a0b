"""Runs a model over real text, labels what it finds there, and cuts out the passages in which it erred."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch

from toolveil import categories as c
from toolveil.detect import blank
from toolveil.detect.rules import Rules
from toolveil.detect.rules.context import kind_of_key
from toolveil.detect.tagger.cascade import Cascade
from toolveil.detect.tagger.decode import decode
from toolveil.detect.tagger.model import Model
from toolveil.detect.tagger.text import context_text
from training.corpus import EITHER, Example, spans_of
from training.real import marked_parts

_JUDGE = "openai/privacy-filter"
_LEAST_SCORE = 0.08
# Characters kept on each side of an error.
_AROUND = 70
_MOST_PASSAGES_PER_TEXT = 3
_FULL_NAME = re.compile(r"(?:[^\W\d_a-z][^\W\d_A-Z]*\.? )+[^\W\d_a-z][^\W\d_A-Z]+|.+[・·].+")
_LABEL_OF_A_VALUE = re.compile(r"(?i)passw|passphrase|secret|token|api.?key|credential|phone|birth|ssn|street|card")


class Find(NamedTuple):
    # The number of its text.
    text: int
    start: int
    end: int
    category: str
    score: float


class Mined(NamedTuple):
    # Each text, with what may be personal in it left unscored.
    texts: list[Example]
    passages: list[Example]


def mine(folder: Path, examples: list[Example], given_names: set[str]) -> Mined:
    finds = list(_finds(Model(folder), examples))
    doubts = {find for find in finds if _may_be_personal(find, examples[find.text], given_names)}
    # privacy-filter reads English and code well, and little else.
    asked = [find for find in finds if find not in doubts and _is_worth_asking(find, examples[find.text])]
    doubts.update(_confirmed(asked, examples))
    unscored = [spans_of(example.parts) for example in examples]
    for find in doubts:
        unscored[find.text].append((find.start, find.end, EITHER))

    passages, taken = [], [[] for _ in examples]
    for find in finds:
        example, earlier = examples[find.text], taken[find.text]
        if find not in doubts and len(earlier) < _MOST_PASSAGES_PER_TEXT and find.end > max(earlier, default=0):
            start, end = _surroundings(example.text, find)
            inside = [(max(a - start, 0), b - start, kind) for a, b, kind in unscored[find.text] if a < end]
            passages.append(example._replace(parts=marked_parts(example.text[start:end], inside)))
            earlier.append(end)
    texts = [e._replace(parts=marked_parts(e.text, spans)) for e, spans in zip(examples, unscored, strict=True)]
    print(f"mined {len(examples)} texts: {len(finds)} finds, {len(doubts)} may be right, {len(passages)} passages")
    return Mined(texts, passages)


def _finds(model: Model, examples: list[Example]) -> Iterator[Find]:
    rules, tokenizer = Rules({}), model.tokenizer
    for number, example in enumerate(examples):
        text = blank(example.text, (match[:2] for match in rules.find(example.text, kind_of_key(example.label))))
        if not (ids := tuple(tokenizer.ids(text))):
            continue
        context = tokenizer.context_ids(context_text(example.tool, example.parent, example.label))
        probabilities = Cascade(model, 1).read([context], [ids])
        if probabilities[:, 0].min() <= 1 - _LEAST_SCORE:
            labelled = spans_of(example.parts)
            for start, end, *verdict in decode(text, tokenizer.offsets([text]), probabilities, _LEAST_SCORE):
                if not any(first < end and start < last for first, last, _ in labelled):
                    yield Find(number, start, end, *verdict)


def _surroundings(text: str, find: Find) -> tuple[int, int]:
    """From a space to a space, where there is one."""
    start, end = max(find.start - _AROUND, 0), find.end + _AROUND
    before, after = text.find(" ", start, find.start), text.rfind(" ", find.end, end)
    return before + 1 if start and before >= 0 else start, after if end < len(text) and after >= 0 else end


def _may_be_personal(find: Find, example: Example, given_names: set[str]) -> bool:
    text = example.text
    value = text[find.start : find.end]
    if find.category == c.PERSON_NAME:
        if _FULL_NAME.fullmatch(value):
            return find.score > (0.3 if example.lang == "en" else 0.7)
        return find.score > 0.8 and bool(given_names & set(re.findall(r"\w+", value.title())))
    is_literal = not text[: find.start] or text[find.start - 1] in "\"'"
    is_labelled = _LABEL_OF_A_VALUE.search(example.label + text[max(find.start - 30, 0) : find.start])
    return find.score > 0.5 and bool(is_literal and is_labelled)


def _is_worth_asking(find: Find, example: Example) -> bool:
    is_word = find.category == c.PERSON_NAME and example.text[find.start : find.end].istitle()
    return example.lang == "en" and find.score > 0.5 and (is_word or find.category == c.ADDRESS)


def _confirmed(finds: list[Find], examples: list[Example]) -> Iterator[Find]:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from transformers import pipeline

    judge = pipeline("token-classification", _JUDGE, dtype=torch.bfloat16, aggregation_strategy="simple")
    places = [_surroundings(examples[find.text].text, find) for find in finds]
    passages = [examples[find.text].text[slice(*place)] for find, place in zip(finds, places, strict=True)]
    for find, (start, _), found in zip(finds, places, judge(passages, batch_size=64) if finds else (), strict=True):
        if any(start + entity["start"] < find.end and find.start < start + entity["end"] for entity in found):
            yield find
