"""The shapes in which vendors write a tool call."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class ToolCall(NamedTuple):
    name: str
    arguments: Any

    def __repr__(self) -> str:
        return "ToolCall(...)"


def read_call(item: Any) -> ToolCall:
    """Ours, OpenAI's (Chat and Responses), Anthropic's or MCP's. Raises `ValueError`, quoting nothing of the item."""
    if not isinstance(item, Mapping):
        raise ValueError("a call is a JSON object")
    if "method" in item and "tool_name" not in item:
        if item["method"] != "tools/call":
            raise ValueError('an MCP request is a call only if its method is "tools/call"')
        return read_call(item.get("params"))
    for wrapper in ("function", "custom"):
        if isinstance(item.get(wrapper), Mapping) and "tool_name" not in item:
            return read_call(item[wrapper])
    name = item.get("tool_name", item.get("name"))
    if not isinstance(name, str) or not name:
        raise ValueError('a call needs "tool_name" or "name", as a string')
    given = [key for key in ("arguments", "input") if item.get(key) is not None]
    if not given and (near := next((key for key in ("args", "parameters", "params") if key in item), None)):
        raise ValueError(f'a call has its arguments under "arguments", not "{near}"')
    return ToolCall(name, item[given[0]] if given else {})
