"""How a policy applies to a conversation, as opposed to a call that is about to be dispatched."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

from toolveil.detect import Scan
from toolveil.gateway import Gateway
from toolveil.payload import Field, Kind, Path
from toolveil.payload.views import View
from toolveil.pipeline.decide import Judge, cached_by_name
from toolveil.policy import Policy, Selector, Style

# The name under which message text is judged and audited. No vendor allows it for a tool.
MESSAGES = "@messages"

_TEXT_PARTS = ("text", "input_text", "output_text", "refusal", "thinking", "tool_use", "tool_result")


def for_messages(gateway: Gateway, *, may_observe: bool) -> Gateway:
    """The same gateway, with its detectors, store and audit, but judging as `MessageJudge` does."""
    view = copy.copy(gateway)
    view.judge = cached_by_name(partial(MessageJudge, gateway.policy, may_observe))
    return view


class MessageJudge(Judge):
    def __init__(self, policy: Policy, may_observe: bool, tool_name: str, for_results: bool = False) -> None:
        self._is_text = tool_name == MESSAGES
        # Only tokens can be turned back, and only by unredact, which takes a role of its own.
        changes: dict[str, Any] = {"style": Style.TOKEN, "restore": ()}
        if not may_observe:
            changes["observe"] = False
        if self._is_text:
            # What was written for some tools is not meant for text. A model reads text, so its shape may change.
            policy = policy.model_copy(
                update={"tools": {n: t for n, t in policy.tools.items() if n in ("*", MESSAGES)}}
            )
            changes |= {"bypass": False, "inside": False, "reshape": (Selector(path="**"),)}
        tool = policy.for_tool(tool_name).model_copy(update=changes)
        super().__init__(policy.model_copy(update={"tools": {tool_name: tool}}), tool_name, for_results)

    def forbidden_fields(self, scan: Scan) -> Iterator[tuple[Field, str]]:
        for index, message in enumerate(scan.payload.arguments["messages"] if self._is_text else ()):
            for path, kind in _unreadable_parts(message, ("messages", index)):
                if not any(entry.covers_path((*path, kind)) for entry in self.tool.attachments):
                    yield Field("", Kind.STRING, path, "", View("")), "a part other than text"
        yield from super().forbidden_fields(scan)


def _unreadable_parts(holder: dict[str, Any], path: Path) -> Iterator[tuple[Path, str]]:
    """An image's address is text, but what the model fetches from it is not."""
    content = holder.get("content")
    for position, part in enumerate(content if isinstance(content, list) else ()):
        if isinstance(part, dict):
            if part.get("type") not in _TEXT_PARTS:
                yield (*path, "content", position), str(part.get("type"))
            yield from _unreadable_parts(part, (*path, "content", position))
