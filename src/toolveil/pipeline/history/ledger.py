"""Finds and keeps the records of a conversation's pieces."""

from collections.abc import Collection, Iterable, Sequence

from toolveil.pipeline.history.records import Form, Record
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.steps import Pipeline
from toolveil.placeholders import token_category
from toolveil.store.history import History


class Ledger:
    """`route` keeps apart the records of routes that treat a piece differently."""

    def __init__(self, pipeline: Pipeline, memory: Memory, route: str) -> None:
        assert memory.vault
        self._memory, self.vault, self._route = memory, memory.vault, route
        self._rows = History(pipeline.store.database, pipeline.store.keys, memory.vault)
        self._policy = pipeline.recorder.policy_hash
        self.lifetime = self._rows.lifetime

    def key(self, kind: str, name: bytes) -> str:
        return self._rows.key(self._route, kind, name.hex())

    def _keys(self, form: Form, place: bytes | None) -> tuple[str, str]:
        """For the piece in its place, and anywhere."""
        anywhere = self.key("piece", form.digest)
        return anywhere if place is None else self.key("placed", place + form.digest), anywhere

    def look_up(
        self, asked: Sequence[tuple[Form, bytes | None, bool]], *, with_echoes: bool
    ) -> tuple[dict[Form, tuple[Record, int]], dict[str, str]]:
        """Each piece comes with its place, and with whether a record from anywhere will do.

        Returns the records that still hold, each with its expiry. A reply that has none may hold restored values
        that nothing would find again, so these are returned too, with their categories.
        """
        keys = {form: self._keys(form, place)[: 1 + anywhere] for form, place, anywhere in asked}
        rows = self._rows.read({key for own in keys.values() for key in own})
        found = {
            form: (Record.read(row[0]), row[1])
            for form, own in keys.items()
            if (row := rows.get(own[0]) or rows.get(own[-1]))
        }
        stored = {form: self._stored(record.tokens) for form, (record, _) in found.items()}
        expiries = self.vault.expiries({token for tokens in stored.values() for token in tokens})
        old = {
            form: (record, min([until, *(expiries[token] or until for token in stored[form])]))
            for form, (record, until) in found.items()
            if (record.policy == self._policy or form.piece.is_summary) and all(t in expiries for t in stored[form])
        }
        replies = [(f, place) for f, place, _ in asked if with_echoes and f.piece.is_reply and f not in old]
        echoes = self._restored_at({place for _, place in replies if place is not None})
        for form, _ in replies:
            if form in found:
                echoes |= {text: category for category, _, text in form.values_in(found[form][0])}
        return old, echoes

    def _stored(self, tokens: Iterable[str]) -> list[str]:
        return [token for token in tokens if token_category(token) not in self._memory.unstored]

    def _restored_at(self, places: Collection[bytes]) -> dict[str, str]:
        rows = self._rows.read([self.key("restored", place) for place in places])
        tokens = {token for text, _ in rows.values() for token in Record.read(text).inherited}
        values = self._memory.look_up(tokens) if tokens else {}
        return {value: token_category(token) for token, value in values.items()}

    def keep(self, records: Iterable[tuple[Form, bytes | None, Record]]) -> None:
        texts: dict[str, str] = {}
        modest = set()
        for form, place, record in records:
            texts |= dict.fromkeys(keys := self._keys(form, place), record.written())
            # A model that writes a value itself must not clear the same words where they were restored.
            is_models_own = form.piece.is_reply and not (record.tokens or record.inherited)
            if (is_models_own or record.note) and place is not None:
                modest.add(keys[1])
        self._rows.write(texts, unless_there=modest)

    def keep_restored(self, place: bytes, tokens: Collection[str]) -> None:
        """Those of the reply at this place, in case it comes back cut short or changed."""
        self.keep_named("restored", place, Record(inherited=sorted(tokens)))

    def keep_named(self, kind: str, name: bytes, record: Record) -> None:
        self._rows.write({self.key(kind, name): record.written()})

    def named(self, kind: str, name: bytes) -> Record:
        """An empty one, if there is none."""
        return next((Record.read(text) for text, _ in self._rows.read([self.key(kind, name)]).values()), Record())
