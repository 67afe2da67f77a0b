"""The lists of messages that the routes are given, redacted or restored."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from toolveil.call import Finding
from toolveil.formats.messages import pieces_in, put
from toolveil.payload.jsontext import Verbatim
from toolveil.pipeline.history.turn import Turn
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.steps import Pipeline
from toolveil.pipeline.wait import Steps
from toolveil.server.wire import Document

Messages = list[dict[str, Any]]

_ALWAYS_THERE = dict.fromkeys(("role", "content", "tool_calls", "tool_call_id"))


@dataclass(slots=True, repr=False)
class RedactedMessages:
    messages: list[Verbatim] = field(default_factory=list)
    # In the messages that are new.
    findings: list[Finding] = field(default_factory=list)
    # In all of them: how many values of each category met each fate.
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    spans: Verbatim = Verbatim("[]")  # noqa: RUF009

    @property
    def replaced(self) -> int:
        return sum(count for (_, action), count in self.counts.items() if action == "redacted")


def redact_messages(
    pipeline: Pipeline, memory: Memory, body: Document, trace_id: str, *, is_guard: bool, is_first: bool
) -> Steps[RedactedMessages]:
    """Raises `Blocked` if any piece may not go on. Only `/v1/guard` honours `observe`, and reports spans."""
    turn = Turn(pipeline, memory, "message", may_observe=is_guard, trace_id=trace_id)
    for index, (message, source) in enumerate(zip(body["messages"], body.sources, strict=True)):
        turn.add(_ALWAYS_THERE | message, ("messages", index), source, may_be_new=index == len(body.sources) - 1)
    yield from turn.redact(is_first=is_first)
    counts = Counter(find[:2] for sent in turn.sent for find in sent.finds) + turn.reader.corrected
    spans = [
        {"index": index, "start": start, "end": end, "label": category, "token": placeholder, "path": path}
        for index, sent in enumerate(turn.sent if is_guard else ())
        for category, _, placeholder, start, end, path in sent.finds
        if placeholder
    ]
    redacted = [Verbatim(sent.text) for sent in turn.sent]
    return RedactedMessages(redacted, turn.reader.findings, counts, Verbatim(json.dumps(spans)))


def restore_messages(pipeline: Pipeline, memory: Memory, messages: Messages, *, once: bool) -> tuple[Messages, int]:
    """With the number of places restored. What redacting leaves alone, such as signed thinking, keeps its tokens."""
    messages = [_ALWAYS_THERE | message for message in messages]
    pieces = [
        (message, piece)
        for index, message in enumerate(messages)
        for piece in pieces_in(message, ("messages", index))
        if not (piece.media or piece.is_summary)
    ]
    values, count = pipeline.restore.everywhere([piece.value for _, piece in pieces], memory, once=once)
    for (message, piece), value in zip(pieces, values, strict=True):
        put(message, piece.path[:2], piece, value)
    return messages, count
