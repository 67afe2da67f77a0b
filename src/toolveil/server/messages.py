"""A list of messages as the pipeline sees it: one payload for all text, and one call for each tool call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from toolveil.call import Finding
from toolveil.detect import Scan
from toolveil.errors import Cause
from toolveil.formats.messages import media_in, tool_calls_in, value_at
from toolveil.payload import Path
from toolveil.payload.splice import range_as_sent
from toolveil.pipeline.decide import Decision
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.paths import Paths
from toolveil.pipeline.request import Request
from toolveil.pipeline.steps import Pipeline
from toolveil.pipeline.wait import Wait
from toolveil.policy.model import MESSAGES
from toolveil.server.waiting import Steps

Messages = list[dict[str, Any]]

# Each has an audit record of its own to wait for.
MOST_TOOL_CALLS = 1000


def complete(messages: Messages) -> Messages:
    """With the four fields that a reply always has."""
    return [dict.fromkeys(("role", "content", "tool_calls", "tool_call_id")) | message for message in messages]


@dataclass(slots=True, repr=False)
class RedactedMessages:
    messages: Messages = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    spans: list[dict[str, Any]] = field(default_factory=list)

    @property
    def replaced(self) -> int:
        return sum(finding.action == "redacted" for finding in self.findings)


def redact_messages(
    pipeline: Pipeline, memory: Memory, messages: Messages, trace_id: str, *, is_guard: bool
) -> Steps[RedactedMessages]:
    """Takes `messages` apart for its own use. Raises `Blocked` if any piece may not go on.

    Whatever is not a tool's name or arguments counts as text, so that a field we do not know is read too.
    Only `/v1/guard` honours `observe`, and reports spans.
    """
    request = partial(Request, trace_id=trace_id, purpose="message", may_observe=is_guard)
    try:
        taken = list(_take_tool_calls(messages))
    except ValueError as error:
        raise pipeline.refuse(str(error), MESSAGES) from None
    calls = {path: request(name, arguments) for path, name, _, arguments in taken}
    written_names = {path: written for path, _, written, _ in taken}
    if len(calls) > MOST_TOOL_CALLS:
        raise pipeline.refuse(f"a request holds at most {MOST_TOOL_CALLS} tool calls", MESSAGES, Cause.POLICY)
    pieces = {(): request(MESSAGES, {"messages": messages}, find_media=media_in), **calls}

    result = RedactedMessages()
    for path, (redaction, outcome) in zip(pieces, pipeline.start_together([*pieces.values()], memory), strict=True):
        call = (yield outcome) if isinstance(outcome, Wait) else outcome
        if is_guard and redaction.reading and call.status == "allowed":
            result.spans += _spans(path, redaction.reading.scan, redaction.decisions)
        result.findings += call.findings
        if path:
            value_at(result.messages, path[1:-1]).update({"name": written_names[path], path[-1]: call.arguments})
        else:
            result.messages = call.arguments["messages"]
    result.messages = complete(result.messages)
    result.spans.sort(key=lambda span: span["index"])
    return result


def _take_tool_calls(messages: Messages) -> Iterator[tuple[Path, str, str, Any]]:
    """The path at which each call leaves a gap, its tool's full name, and the name and arguments that stood there."""
    for index, message in enumerate(messages):
        for path, name, holder in tool_calls_in(message):
            if name != MESSAGES:
                yield ("messages", index, *path), name, holder["name"], holder[path[-1]]
                holder["name"] = holder[path[-1]] = None


def _spans(base: Path, scan: Scan, decisions: Sequence[Decision]) -> Iterator[dict[str, Any]]:
    paths = Paths(scan)
    for span, _, placeholder in decisions:
        if placeholder:
            start, end = range_as_sent(span.field, span.start, span.end)
            steps = (paths.show(base), paths.show(span.field.path))
            yield {
                "index": (base or span.field.path)[1],
                "start": start,
                "end": end,
                "label": span.category,
                "token": placeholder,
                "path": ".".join(filter(None, steps)).replace(".[", "["),
            }
