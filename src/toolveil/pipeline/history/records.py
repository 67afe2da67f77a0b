"""What is kept of a piece of a message: how to turn it into what the model gets, and none of its values."""

import hashlib
import json
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

from toolveil.errors import Blocked
from toolveil.formats.messages import Piece
from toolveil.payload import jsontext
from toolveil.pipeline.history.delta import Delta, difference, patched

_MOST_SEARCHES = 200


class Value(NamedTuple):
    category: str
    # Empty if the value was let through.
    token: str
    text: str

    def __repr__(self) -> str:
        return f"Value({self.category})"


class Find(NamedTuple):
    """What `/v1/guard` reports of a value. In a record, `path` leads on from the piece."""

    category: str
    action: str
    placeholder: str | None
    start: int
    end: int
    path: str


class Record(NamedTuple):
    # The digest of the policy that it was made under. Under any other it is out of date.
    policy: str = ""
    # From the piece's `Form` to the JSON that the model gets. Empty if the piece goes as it is.
    delta: Delta = []  # noqa: RUF012
    # Those that stand for values in the piece. Once one of them is gone, the record is out of date.
    tokens: Sequence[str] = ()
    # Where values stand that the vault cannot be asked for: each one's category, token, start and end.
    places: Sequence[Sequence[Any]] = ()
    finds: Sequence[Sequence[Any]] = ()
    # Some value is escaped, encoded or a number.
    is_encoded: bool = False
    # Tokens of earlier messages that only the provider still has.
    inherited: Sequence[str] = ()
    # What a reply leaves for the request that follows it.
    extra: Any = None
    # For a piece of a tool's result that could not be sent, what the model gets in the place of that result.
    note: str = ""

    @classmethod
    def read(cls, text: str) -> Self:
        return cls(*json.loads(text))

    def written(self) -> str:
        return json.dumps(self, separators=(",", ":"))

    def without(self, tokens: Container[str], mentions: Callable[[Any], bool]) -> "Record":
        """After an erasure. It still says where values stand, so that a reply's are found again."""
        literals = [step for step in self.delta if isinstance(step, str)]
        if any(token in tokens for token in self.tokens) or (literals and mentions(" ".join(literals))):
            return Record(places=[(category, "", *place) for category, _, *place in self.places])
        return self


class Form:
    """A piece as JSON text, by which it is known again.

    `is_echo` is for what an agent sends back of a reply, having perhaps trimmed its text and written its JSON anew.
    """

    def __init__(self, piece: Piece, *, is_echo: bool) -> None:
        self.piece = piece
        self.text = jsontext.dumps(_as_echoed(piece) if is_echo else piece.value)
        # A string, and a list of one part with that string as its text, are the same content.
        keys = [step for step in piece.place if isinstance(step, str)]
        name = [keys[:-1] if piece.key == "text" else keys, piece.is_reply, piece.tool, piece.media, piece.is_summary]
        self.digest = hashlib.sha256(f"{name}{self.text}".encode()).digest()

    def delta_to(self, value: Any) -> Delta:
        return [] if value == self.piece.value else difference(self.text, jsontext.dumps(value))

    def value_after(self, delta: Delta) -> Any:
        return jsontext.loads(patched(self.text, delta))

    def places_of(self, values: Iterable[Value]) -> list[Sequence[Any]]:
        """One that stands here only in some encoding is left out."""
        places: list[Sequence[Any]] = []
        position = searches = 0
        for category, token, text in dict.fromkeys(values):
            written = jsontext.dumps(text)[1:-1]
            if (start := self.text.find(written, position)) < 0:  # most come in their order
                if (searches := searches + 1) > _MOST_SEARCHES:
                    break
                start = self.text.find(written)
            if start >= 0:
                places.append((category, token, start, position := start + len(written)))
        return places

    def values_in(self, record: Record) -> Iterator[Value]:
        for category, token, start, end in record.places:
            with suppress(ValueError):  # found by chance in the middle of an escape
                yield Value(category, token, jsontext.loads(f'"{self.text[start:end]}"'))


def _as_echoed(piece: Piece) -> Any:
    if piece.is_json:
        with suppress(ValueError, Blocked):
            return _normalised(jsontext.loads(piece.value))
    return piece.value.strip() if isinstance(piece.value, str) else _normalised(piece.value)


def _normalised(value: Any) -> Any:
    if isinstance(value, dict):
        # Agents fill in defaults.
        return {key: _normalised(item) for key, item in sorted(value.items()) if item is not None and item is not False}
    if isinstance(value, list):
        return list(map(_normalised, value))
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(value)
    return value
