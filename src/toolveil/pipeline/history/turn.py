"""One request's messages. What is new in them goes through the pipeline, and the rest is sent as it was before.

A piece is old if it has a record for its place, which is everything that the agent said before it. Agents also drop
and rewrite early messages, so a piece that the model has answered is old if the same words have a record anywhere.
Records are in the store. On top of them a process keeps whole messages, so that an old one costs it a single hash.

A tool's result that may not be sent refuses the prompt that ends in it. No agent lets its user take a result back, so
once the conversation has gone on, the model gets a note in its place.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from toolveil.errors import Blocked
from toolveil.formats.messages import Piece, is_from_model, pieces_in, put, value_at
from toolveil.formats.tool_results import as_output, can_hold_a_note, holds_only_results, tool_results_in
from toolveil.payload import Path, jsontext
from toolveil.payload.fields import show_path
from toolveil.pipeline.history.ledger import Ledger
from toolveil.pipeline.history.reading import LASTING, Reader
from toolveil.pipeline.history.records import Find, Form, Record
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.request import Purpose, Request
from toolveil.pipeline.steps import Pipeline
from toolveil.pipeline.wait import Steps
from toolveil.placeholders import token_category
from toolveil.policy.model import MESSAGES
from toolveil.store.tables import now

_COST_OF_A_VALUE = 200


class Sent(NamedTuple):
    """A message as the model gets it."""

    # Its JSON. Empty if that is as it came.
    text: str
    # Stands for the conversation up to here.
    context: bytes
    tokens: Sequence[str]
    finds: Sequence[Find]
    is_encoded: bool
    # When something that it rests on expires.
    until: int


@dataclass(slots=True, repr=False)
class _Unsent:
    position: int
    item: dict[str, Any]
    base: Path
    key: tuple[Any, ...]
    may_be_new: bool
    # Each piece, with its place. A request's other members have none.
    forms: list[tuple[Form, bytes | None]] = field(default_factory=list)

    def results(self) -> dict[Form, Path]:
        """The pieces of what tools returned, each with the path in the item at which a note could stand instead."""
        paths = {path for path, result in tool_results_in(self.item).items() if can_hold_a_note(result)}
        places = ((form, form.piece.place[len(self.base) :]) for form, _ in self.forms if paths)
        return {form: place[:end] for form, place in places for end in range(len(place) + 1) if place[:end] in paths}

    def withhold(self, notes: dict[Form, str]) -> None:
        paths = self.results()
        for form, note in notes.items():
            result = value_at(self.item, paths[form][:-1])
            result[str(paths[form][-1])] = as_output(result.get("type"), note)


class Turn:
    """`add` each message in order, and then `redact`. Whoever relays the reply keeps its records in the `ledger`."""

    def __init__(
        self,
        pipeline: Pipeline,
        memory: Memory,
        purpose: Purpose,
        *,
        may_observe: bool,
        trace_id: str = "",
        credential: str = "",
    ) -> None:
        self._pipeline, self._memory, self._is_prompt = pipeline, memory, purpose == "prompt"
        template = partial(Request, trace_id=trace_id, purpose=purpose, may_observe=may_observe)
        self.reader = Reader(pipeline, memory, template, is_prompt=self._is_prompt)
        self.ledger = Ledger(pipeline, memory, f"{purpose} {may_observe}")
        self._credential = credential
        self.context = b""
        # The context at the model's first reply, which names the conversation.
        self.opening = b""
        self.sent: list[Sent] = []
        self._unsent: list[_Unsent] = []
        self._messages: list[tuple[int, dict[str, Any]]] = []
        self._recent, self._now = pipeline.recollections.messages, now()
        self._stamp = (self.ledger.key("stamp", b""), memory.stamp)

    def add(
        self, item: dict[str, Any], base: Path, source: str, *, is_message: bool = True, may_be_new: bool = False
    ) -> None:
        """`source` is the JSON that `item` was read from. `item` is changed in place, if it is not known by that.

        A client that keeps no history may say the same again. So a message that `may_be_new` is not taken for an old
        one if it holds a value that has been learned since.
        """
        context = self.context if is_message else b""
        key = (self._stamp, base, hashlib.sha256(context + source.encode()).digest())
        sent = None if may_be_new else self._recent.get(key)
        if is_message:
            self._messages.append((len(self.sent), item))
            if not self.opening and is_from_model(item):
                self.opening = context
        if not sent or sent.until <= self._now:
            unsent = _Unsent(len(self.sent), item, base, key, may_be_new)
            for piece in self._pieces(item, base):
                unsent.forms.append((form := self.form_of(piece), context if is_message else None))
                if not piece.is_reply:
                    context = hashlib.sha256(context + form.digest).digest()
            self._unsent.append(unsent)
            sent = Sent("", context, (), (), False, 0)
        self.sent.append(sent)
        if is_message:
            self.context = sent.context

    def form_of(self, piece: Piece) -> Form:
        if piece.is_summary:  # it brings values back without holding them, and the provider knows it too
            piece = piece._replace(value=[piece.value, self._credential])
        return Form(piece, is_echo=self._is_prompt and piece.is_reply)

    def _pieces(self, item: dict[str, Any], base: Path) -> list[Piece]:
        try:
            return pieces_in(item, base)
        except ValueError as error:
            raise self._pipeline.refuse(str(error), MESSAGES) from None

    def redact(self, *, is_first: bool = False) -> Steps[None]:
        """Fills in `sent`. Raises `Blocked` if any piece may not go on. With `is_first`, the vault is empty."""
        has_old_tokens = any(sent.tokens for sent in self.sent)
        answered = self._last_answered()
        asked = [
            (form, place, place is None or unsent.position <= answered)
            for unsent in self._unsent
            for form, place in unsent.forms
        ]
        old, echoes = ({}, {}) if is_first else self.ledger.look_up(asked, with_echoes=self._is_prompt)
        dispensable, ends_in_result = self._dispensable()
        old = {form: found for form, found in old.items() if form in dispensable or not found[0].note}
        for form, (record, _) in old.items():
            self._memory.learn_again(form.values_in(record))
        for form in (form for unsent in self._unsent if unsent.may_be_new for form, _ in unsent.forms):
            if form in old and self.reader.would_find_more(form, old[form][0]):
                del old[form]
        if has_old_tokens or any(record.tokens for record, _ in old.values()):
            self.ledger.vault.renew()
        results = self.reader.results
        try:
            unread = [form for form, _, _ in asked if not (form in old or form.piece.is_summary)]
            yield from self.reader.read(unread, echoes, dispensable)
        except Blocked as blocked:
            if ends_in_result and blocked.cause in LASTING:
                blocked.reason += ". To go on without the tool's result, send another message"
            raise
        finally:  # what has passed is in the trail, and must not get there again
            new = [(f, place, results[f].record) for f, place, _ in asked if f in results and results[f].may_keep]
            # A client that is given no token has no reason to come back to a vault that it did not name.
            if not is_first or any(record.tokens for _, _, record in new):
                self.ledger.keep(new)
        for unsent in self._unsent:
            self.sent[unsent.position] = self._finished(unsent, old, may_keep=not is_first)

    def _dispensable(self) -> tuple[set[Form], bool]:
        """The pieces of the results that the conversation has gone on from, and whether any result is later still."""
        if not self._is_prompt:
            return set(), False
        last = next((position for position, item in reversed(self._messages) if not holds_only_results(item)), -1)
        results = [(form, unsent.position) for unsent in self._unsent if unsent.base for form in unsent.results()]
        return {form for form, at in results if at <= last}, any(at > last for _, at in results)

    def _last_answered(self) -> int:
        """The position of the model's last reply. One that ends the list is new to a route that only checks it."""
        messages = self._messages if self._is_prompt else self._messages[:-1]
        return next((position for position, item in reversed(messages) if is_from_model(item)), -1)

    def _finished(self, unsent: _Unsent, old: dict[Form, tuple[Record, int]], *, may_keep: bool) -> Sent:
        tokens: list[str] = []
        finds: list[Find] = []
        notes: dict[Form, str] = {}
        until, is_changed, is_encoded = self._now + self.ledger.lifetime, False, False
        for form, _ in unsent.forms:
            if result := self.reader.results.get(form):
                value, record = result.value, result.record
                may_keep &= result.may_keep
            else:
                record, expiry = old.get(form, (Record(), until))
                value, until = record.delta and form.value_after(record.delta), min(until, expiry)
            if record.delta:
                put(unsent.item, unsent.base, form.piece, value)
                is_changed = True
            if record.note:
                notes[form], is_changed = record.note, True
            tokens += (*record.tokens, *record.inherited)
            finds += _at(form.piece.place, record.finds)
            is_encoded |= record.is_encoded
            may_keep &= not form.piece.is_summary
            # Values that are not in the vault have to be taken from the message at every turn.
            may_keep &= all(
                token and token_category(token) not in self._memory.unstored for _, token, *_ in record.places
            )
        if notes:
            unsent.withhold(notes)
        # Unlike a provider, the routes' callers are promised strict JSON with certain fields.
        text = jsontext.dumps(unsent.item) if is_changed or not self._is_prompt else ""
        sent = Sent(text, self.sent[unsent.position].context, tokens, finds, is_encoded, until)
        # With no stamp the vault is still to be made, and it will have none again once it has expired.
        if may_keep and (self._memory.stamp or not tokens):
            self._recent.put(unsent.key, sent, len(text) + _COST_OF_A_VALUE * (len(tokens) + len(finds)))
        return sent


def _at(place: Path, finds: Sequence[Sequence[Any]]) -> Iterable[Find]:
    shown = show_path(place, {}) if finds else ""
    return (Find(*find)._replace(path=shown + find[-1]) for find in finds)
