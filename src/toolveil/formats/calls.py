"""The shapes in which vendors write a tool call."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

_MISTAKEN_FOR_ARGUMENTS = ("args", "parameters", "params", "tool_input", "tool_args", "kwargs")


class ToolCall(NamedTuple):
    name: str
    arguments: Any

    def __repr__(self) -> str:
        return "ToolCall(...)"


def read_call(item: Any) -> ToolCall:
    """Ours, OpenAI's (Chat and Responses), Anthropic's or MCP's. Raises `ValueError`, quoting nothing of the item."""
    call = _unwrapped(item)
    if not isinstance(call, Mapping):
        raise ValueError("a call is a JSON object")
    name = call.get("tool_name", call.get("name"))
    if not isinstance(name, str) or not name:
        hint = '; give each item of "tool_calls" by itself' if "tool_calls" in call else ""
        raise ValueError(f'a call needs "tool_name" or "name", as a string{hint}')
    given = [key for key in ("arguments", "input") if key in call]
    for key in () if given else call:
        if key in _MISTAKEN_FOR_ARGUMENTS:
            raise ValueError(f'a call has its arguments under "arguments", not "{key}"')
        if get_close_matches(str(key)[:20].strip().lower(), ("arguments", "input", *_MISTAKEN_FOR_ARGUMENTS), 1, 0.8):
            raise ValueError('a call has its arguments under "arguments", and this one has that key misspelt')
    # In any other record "name" may be a person's, and a tool's name is reported as it is.
    if not given and call is item and "tool_name" not in call:
        raise ValueError('a call with a "name" needs "arguments" or "input"')
    arguments: Any = next((call[key] for key in given if call[key] is not None), {})
    return ToolCall(full_name(name, call, item), arguments)


def full_name(name: str, *holders: Mapping[Any, Any]) -> str:
    """`web.search`, for a tool of an OpenAI namespace or an Anthropic toolset. `holders` are the objects around it."""
    groups = ((key, holder.get(key)) for holder in holders for key in ("namespace", "toolset_name"))
    key, group = next((pair for pair in groups if pair[1] not in (None, "")), ("", ""))
    if not isinstance(group, str):
        raise ValueError(f'a call\'s "{key}" is a string')
    # OpenAI gives a deferred tool that is in no namespace its own name for one.
    return f"{group}.{name}" if group and (key, group) != ("namespace", name) else name


def _unwrapped(item: Any) -> Any:
    if not isinstance(item, Mapping) or "tool_name" in item:
        return item
    if "method" in item and "name" not in item:
        if item["method"] != "tools/call":
            raise ValueError('an MCP request is a call only if its method is "tools/call"')
        return item.get("params")
    return next((item[key] for key in ("function", "custom") if isinstance(item.get(key), Mapping)), item)
