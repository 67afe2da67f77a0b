"""What is done to the parts of a reply, in any API: text is restored, calls are judged, and both are remembered."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from toolveil.call import SanitizedCall
from toolveil.errors import Blocked, Cause
from toolveil.formats.messages import Piece, pieces_in, put
from toolveil.payload import Path, jsontext
from toolveil.pipeline.history.records import Record, Value
from toolveil.pipeline.redaction import Redaction
from toolveil.pipeline.request import Request
from toolveil.pipeline.steps import Outcome
from toolveil.pipeline.wait import Wait
from toolveil.placeholders import token_category, tokens_written_in
from toolveil.proxy.exchange import Exchange
from toolveil.support.deadline import in_thread


class _Change(NamedTuple):
    piece: Piece
    # What the agent gets, and what the provider is to get when the agent sends that back.
    shown: Any
    undone: Any
    restored: Iterable[str] = ()


class Text:
    """One text of a reply, restored as it arrives."""

    def __init__(self, reply: "Reply") -> None:
        self._reply = reply
        self._restorer = reply.exchange.pipeline.restore.stream(reply.exchange.memory, once=False, in_json=False)
        self._written: list[str] = []
        self._shown: list[str] = []

    async def feed(self, chunk: str) -> str:
        self._written.append(chunk)
        is_slow = self._restorer.may_be_slow(chunk)
        self._shown.append(await in_thread(self._look_up, chunk) if is_slow else self._restorer.feed(chunk))
        return self._shown[-1]

    def _look_up(self, chunk: str) -> str:
        shown = self._restorer.feed(chunk)
        self._reply.note_restored()
        return shown

    def finish(self) -> str:
        """What was held back as the possible start of a token."""
        self._shown.append(self._restorer.finish())
        self._reply.texts[self.written] = "".join(self._shown)
        return self._shown[-1]

    @property
    def written(self) -> str:
        return "".join(self._written)


class Reply:
    """Its methods change the part that they are given, in place. `base` is where a request would hold that part."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        # As the agent was shown them, by what the model wrote.
        self.texts: dict[str, str] = {}
        self.is_waiting = False
        self._noted = 0
        self._remembered: set[bytes] = set()

    async def restored(self, written: str) -> str:
        if written not in self.texts:
            await (text := Text(self)).feed(written)
            text.finish()
        return self.texts[written]

    async def settle(self, part: dict[str, Any], base: Path, *, may_restore: bool = True) -> None:
        """For a whole part that is not a call."""
        changes = []
        for piece in pieces_in(part, base, is_reply=True):
            if piece.is_shown and may_restore:
                shown = await self.restored(piece.value)
                changes.append(_Change(piece, shown, piece.value, tokens_written_in(piece.value)))
            else:
                changes.append(_Change(piece, piece.value, piece.value))
        await self._apply(part, base, changes)

    async def judge(self, part: dict[str, Any], base: Path, *, is_cut: bool = False) -> str:
        """For a whole call. Returns why it must not run, as text for the agent, or nothing if it may."""
        pieces: list[Piece] = []
        with suppress(ValueError):
            pieces = pieces_in(part, base, is_reply=True)
        calls = [piece for piece in pieces if piece.tool]
        try:
            if problem := _flaw(calls, is_cut):
                name = calls[0].tool if calls else ""
                raise await asyncio.to_thread(self.exchange.pipeline.refuse, problem, name, Cause.SHAPE)
            changes = [await self._judged(p) if p.tool else _Change(p, p.value, p.value) for p in pieces]
        except Blocked as blocked:
            if blocked.cause in (Cause.STORE, Cause.ABANDONED):  # nothing that the model could do differently
                raise
            return f"[{blocked.tool_name or 'tool call'}] {blocked.for_agent}"
        await self._apply(part, base, changes)
        return ""

    async def _judged(self, piece: Piece) -> _Change:
        redaction, outcome = await in_thread(self._start, piece)
        call = await self._reviewed(outcome) if isinstance(outcome, Wait) else outcome
        restored = [finding.placeholder or "" for finding in call.findings if finding.action == "restored"]
        # What was redacted in the call stays so: the model is to know what the tool got.
        undone = redaction.as_given if call.status == "allowed" else piece.value
        return _Change(piece, call.arguments, undone, restored)

    def _start(self, piece: Piece) -> tuple[Redaction, Outcome]:
        exchange, pipeline = self.exchange, self.exchange.pipeline
        exchange.recall_spellings(tokens_written_in(jsontext.dumps(piece.value)))
        request = Request(piece.tool, piece.value, exchange.schema_of(piece.tool), will_run=True)
        return next(pipeline.start_together([request], exchange.memory))

    async def _reviewed(self, wait: Wait) -> SanitizedCall:
        self.is_waiting = True
        try:
            return await wait.aresult()
        finally:
            self.is_waiting = False

    async def _apply(self, part: dict[str, Any], base: Path, changes: list[_Change]) -> None:
        """Only once it is on record how to undo them."""
        if changes:
            await asyncio.to_thread(self._remember, changes)
        for piece, shown, _, _ in changes:
            if shown is not piece.value:
                put(part, base, piece, shown)

    def _remember(self, changes: list[_Change]) -> None:
        turn, memory = self.exchange.turn, self.exchange.memory
        records = []
        for piece, shown, undone, tokens in changes:
            form = turn.form_of(piece._replace(value=shown))
            if form.digest in self._remembered:
                continue
            self._remembered.add(form.digest)
            values = [
                Value(token_category(t), t, memory.restored[t]) for t in dict.fromkeys(tokens) if t in memory.restored
            ]
            record = Record(
                self.exchange.pipeline.recorder.policy_hash,
                [] if piece.is_summary else form.delta_to(undone),
                [value.token for value in values],
                form.places_of(values),
                inherited=list(memory.granted) if piece.is_summary else (),
            )
            records.append((form, turn.context, record))
        turn.ledger.keep(records)
        self.note_restored()

    def note_restored(self) -> None:
        turn, restored = self.exchange.turn, self.exchange.memory.restored
        if len(restored) > self._noted:
            self._noted = len(restored)
            turn.ledger.keep_restored(turn.context, restored)


def _flaw(calls: list[Piece], is_cut: bool) -> str:
    """A lenient agent would mend broken JSON, and run something that nobody has judged."""
    if not calls:
        return "the call has no name or no arguments"
    for call in calls:
        if call.is_json and call.value.strip():
            try:
                jsontext.loads(call.value)
                continue
            except (ValueError, Blocked):
                if not is_cut:
                    return "its arguments are not valid JSON, or have a key twice"
        if is_cut:
            return "the reply ended before the call was complete"
    return ""
