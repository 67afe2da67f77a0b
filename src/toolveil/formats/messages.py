"""Where OpenAI's and Anthropic's messages keep their tool calls, and what in them is not text."""

from collections.abc import Iterator
from typing import Any

from toolveil.formats.calls import full_name
from toolveil.payload import Path

_TEXT_PARTS = ("text", "input_text", "output_text", "refusal", "thinking", "tool_use", "tool_result")


def tool_calls_in(message: dict[str, Any]) -> Iterator[tuple[Path, str, dict[Any, Any]]]:
    """The path of each call's arguments, the tool's full name, and the object that holds the arguments."""
    for place in _call_places(message):
        holder = value_at(message, place)
        if isinstance(holder, dict) and isinstance(holder.get("name"), str):
            name = full_name(holder["name"], holder, value_at(message, place[:2]))
            yield from [((*place, key), name, holder) for key in ("arguments", "input") if key in holder][:1]


def media_in(body: dict[str, Any]) -> Iterator[tuple[Path, str]]:
    """Each part's path and type. An image's address is text, but what the model fetches from it is not."""
    for index, message in enumerate(body["messages"]):
        yield from _media(message, ("messages", index))


def _media(holder: dict[str, Any], path: Path) -> Iterator[tuple[Path, str]]:
    content = holder.get("content")
    for position, part in enumerate(content if isinstance(content, list) else ()):
        if isinstance(part, dict):
            if part.get("type") not in _TEXT_PARTS:
                yield (*path, "content", position), str(part.get("type"))
            yield from _media(part, (*path, "content", position))


def value_at(value: Any, path: Path) -> Any:
    for step in path:
        value = value[step]
    return value


def _call_places(message: dict[str, Any]) -> Iterator[Path]:
    for position, item in enumerate(message.get("tool_calls") or ()):
        yield "tool_calls", position, *[wrapper for wrapper in ("function", "custom") if wrapper in item][:1]
    if "function_call" in message:
        yield ("function_call",)
    if isinstance(parts := message.get("content"), list):
        yield from (("content", position) for position, part in enumerate(parts) if part["type"] == "tool_use")
