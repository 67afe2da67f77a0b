"""A list of messages as the gateway sees it: one payload for all text, and one call for each tool call."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from toolveil.call import Finding, Request
from toolveil.detect import Scan
from toolveil.errors import Cause
from toolveil.payload import Edit, Field, Path
from toolveil.pipeline.decide import Decision, Paths
from toolveil.pipeline.hold import Wait
from toolveil.pipeline.inspection import Inspection
from toolveil.server.judge import MESSAGES
from toolveil.server.waiting import Steps
from toolveil.session import Session

Messages = list[dict[str, Any]]

# Each has an audit record of its own to wait for.
MOST_TOOL_CALLS = 1000


def complete(messages: Messages) -> Messages:
    """With the four fields that a reply always has."""
    return [dict.fromkeys(("role", "content", "tool_calls", "tool_call_id")) | message for message in messages]


class _ToolCall(NamedTuple):
    # From the payload down to the arguments, which stand beside the tool's name.
    path: Path
    request: Request


@dataclass(slots=True, repr=False)
class Redaction:
    messages: Messages = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    spans: list[dict[str, Any]] = field(default_factory=list)

    @property
    def replaced(self) -> int:
        return sum(finding.action == "redacted" for finding in self.findings)


def redact_messages(
    session: Session, messages: Messages, trace_id: str, *, with_spans: bool = False
) -> Steps[Redaction]:
    """Takes `messages` apart for its own use. Raises `Blocked` if any piece may not go on.

    Whatever is not a tool's name or arguments counts as text, so that a field we do not know is read too.
    """
    gateway, payload, result = session.gateway, {"messages": messages}, Redaction()
    calls = list(_take_tool_calls(payload, trace_id))
    if len(calls) > MOST_TOOL_CALLS:
        raise gateway.refuse(f"a request holds at most {MOST_TOOL_CALLS} tool calls", MESSAGES, Cause.POLICY)
    inspections = [gateway.inspect(call.request, session) for call in calls]
    for inspection in inspections:
        inspection.read_ahead()  # a value that only a call gives away, by its key, must not stay in what is before it

    def run(inspection: Inspection, path: Path) -> Steps[Any]:
        outcome = gateway.begin(inspection.request, session, inspection)
        call = (yield outcome) if isinstance(outcome, Wait) else outcome
        if with_spans and inspection.decisions and call.status == "allowed":
            result.spans += _spans(path, inspection.scan, inspection.decisions)
        result.findings += call.findings
        return call.arguments

    payload = yield from run(gateway.inspect(Request(MESSAGES, payload, trace_id=trace_id), session), ())
    for (path, request), inspection in zip(calls, inspections, strict=True):
        arguments = yield from run(inspection, path)
        _at(payload, path[:-1]).update({"name": request.tool_name, path[-1]: arguments})
    result.messages = complete(payload["messages"])
    result.spans.sort(key=lambda span: span["index"])
    return result


def _at(value: Any, path: Path) -> Any:
    for step in path:
        value = value[step]
    return value


def _call_places(message: dict[str, Any]) -> Iterator[Path]:
    """Where OpenAI's and Anthropic's messages keep a tool's name and arguments."""
    for position, item in enumerate(message.get("tool_calls") or ()):
        yield "tool_calls", position, *[wrapper for wrapper in ("function", "custom") if wrapper in item][:1]
    if "function_call" in message:
        yield ("function_call",)
    if isinstance(parts := message.get("content"), list):
        yield from (("content", position) for position, part in enumerate(parts) if part["type"] == "tool_use")


def _take_tool_calls(payload: dict[str, Messages], trace_id: str) -> Iterator[_ToolCall]:
    for index, message in enumerate(payload["messages"]):
        for place in _call_places(message):
            holder = _at(message, place)
            if not isinstance(holder, dict) or not isinstance(name := holder.get("name"), str) or name == MESSAGES:
                continue
            if key := next((key for key in ("arguments", "input") if key in holder), None):
                yield _ToolCall(("messages", index, *place, key), Request(name, holder[key], trace_id=trace_id))
                holder["name"] = holder[key] = None


def _spans(base: Path, scan: Scan, decisions: list[Decision]) -> Iterator[dict[str, Any]]:
    paths = Paths(scan)
    for decision in decisions:
        if decision.placeholder:
            place, start, end, label = decision.span[:4]
            start, end = _as_sent(place, start, end)
            steps = (paths.show(base), paths.show(place.path))
            yield {
                "index": (base or place.path)[1],
                "start": start,
                "end": end,
                "label": label,
                "token": decision.placeholder,
                "path": ".".join(filter(None, steps)).replace(".[", "["),
            }


def _as_sent(place: Field, start: int, end: int) -> tuple[int, int]:
    """Offsets in the string of the request, below every layer of encoding. Base64 counts as a whole."""
    while place.inside:
        place, start, end = place.inside
    view = place.view
    while view.parent:
        [(start, end, _)] = view.lift([Edit(start, end, "")], {})
        view = view.parent
    return start, end
