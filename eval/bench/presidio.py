"""Ways to run Presidio on a call. All have the recognizers and the threshold that peers.py scores."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from peers_redactors import Presidio, Span, redact_with

WAYS = {
    "each": "`analyze` for each string and number, as its accuracy is scored",
    "json": "One `analyze` of the arguments as JSON text",
    "batched": "Batched: the values in one batch, long ones in pieces, without spaCy's parser",
    "tuned": "Tuned: that batch, with only spaCy's entity model",
}
# Presidio compares every find in a text with every other, so a long text is faster in pieces.
_PIECE = re.compile(r".{1,2000}(?:\n|\Z)|.{1,2000}\s|.{1,2000}", re.DOTALL)
_BATCH = 256


def load(way: str) -> Callable[[Any], Any]:
    """A function from a call's arguments to its redacted arguments."""
    if way == "each":
        return Presidio()
    if way == "json":
        return partial(_as_json, Presidio())
    unused = ["parser"] if way == "batched" else ["parser", "tok2vec", "tagger", "attribute_ruler", "lemmatizer"]
    presidio = Presidio()
    pipeline = presidio.analyzer.nlp_engine.get_nlp("en")
    for name in unused:
        pipeline.remove_pipe(name)
    if "lemmatizer" in unused:
        pipeline.component("lower_case_lemmas", func=_lower_case_lemmas)
        pipeline.add_pipe("lower_case_lemmas")
    return partial(_in_one_batch, presidio)


def _lower_case_lemmas(document: Any) -> Any:
    """Presidio looks for its context words among the lemmas."""
    for token in document:
        token.lemma = token.lower
    return document


def _as_json(presidio: Presidio, arguments: Any) -> str:
    """The result need not be JSON any more, since a find can cover a key, a quote or a number."""
    return redact_with(presidio.find, json.dumps(arguments, ensure_ascii=False))


def _in_one_batch(presidio: Presidio, arguments: Any) -> Any:
    """As `BatchAnalyzerEngine.analyze_iterator`, with each value's keys as its context words."""
    pieces: list[str] = []
    redact_with(lambda text, _: pieces.extend(_PIECE.findall(text)) or (), arguments)
    readings = presidio.analyzer.nlp_engine.process_batch(pieces, "en", batch_size=_BATCH)

    def find(text: str, keys: tuple[str, ...]) -> Iterator[Span]:
        for piece in _PIECE.finditer(text):
            _, artifacts = next(readings)
            for start, end, category in presidio.find(piece[0], keys, artifacts):
                yield piece.start() + start, piece.start() + end, category

    return redact_with(find, arguments)
