"""Tells the protocol's own values from data.

A shape names the members that are plumbing, each with a check. Whatever a shape does not name, and whatever fails
its check, is data and goes to the gateway: so a field that is new to us is read, and an id is never taken for a phone.
"""

import re
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from toolveil.mcp.rpc import Rejected
from toolveil.support.offload import offload
from toolveil.support.recent import Issued

Check = Callable[[Any], bool]
NOTHING: Any = object()

# The shape of a list is that of its items.
Shape = Check | Issued | Mapping[str, "Shape"] | None


def split(value: Any, shape: Shape) -> tuple[Any, Callable[[Any], Any]]:
    """The data in `value`, or NOTHING; and a function that puts changed data back among the plumbing."""
    if shape is None:
        return value, lambda changed: changed
    if value is None or (callable(shape) and shape(value)):
        return NOTHING, lambda _: value
    if isinstance(shape, Issued) and isinstance(value, str) and (original := shape.get(value)) is not None:
        return NOTHING, lambda _: original
    if isinstance(value, list):
        return _split_list(value, shape)
    if isinstance(value, dict) and isinstance(shape, Mapping):
        return _split_object(value, shape)
    return split(value, None)


def _split_list(value: list[Any], shape: Shape) -> tuple[Any, Callable[[Any], Any]]:
    parts = [split(item, shape) for item in value]

    def join(changed: Any) -> list[Any]:
        items = iter(() if changed is NOTHING else changed)
        return [put(data if data is NOTHING else next(items)) for data, put in parts]

    return [data for data, _ in parts if data is not NOTHING] or NOTHING, join


def _split_object(value: dict[str, Any], shape: Mapping[str, Shape]) -> tuple[Any, Callable[[Any], Any]]:
    parts = {key: split(item, shape.get(key)) for key, item in value.items()}

    def join(changed: Any) -> dict[str, Any]:
        # By position, since a key may itself have been replaced.
        members = iter(() if changed is NOTHING else changed.items())
        joined = {}
        for key, (data, put) in parts.items():
            new_key, item = (key, data) if data is NOTHING else next(members)
            joined[new_key] = put(item)
        return joined

    return {key: data for key, (data, _) in parts.items() if data is not NOTHING} or NOTHING, join


async def asplit(value: Any, shape: Shape) -> tuple[Any, Callable[[Any], Awaitable[Any]]]:
    data, join = await offload(partial(split, shape=shape), value)
    # Joining visits all of the value, however little of it is data.
    return data, partial(offload, lambda _, changed: join(changed), value)


async def change_data(value: Any, shape: Shape, change: Callable[[Any], Awaitable[Any]]) -> Any:
    data, join = await asplit(value, shape)
    return await join(data if data is NOTHING else await change(data))


def anything(_: Any) -> bool:
    return True


def flag(value: Any) -> bool:
    return isinstance(value, bool)


def number(value: Any) -> bool:
    """Large enough for a time in milliseconds, and too small for a card."""
    return isinstance(value, int | float) and abs(value) < 10**13


def one_of(*words: str) -> Check:
    return lambda value: isinstance(value, str) and value in words


def matching(pattern: str) -> Check:
    compiled = re.compile(pattern, re.ASCII)
    return lambda value: isinstance(value, str) and compiled.fullmatch(value) is not None


def required(check: Check, reason: str) -> Check:
    """For a value that is of no use once redacted."""

    def insist(value: Any) -> bool:
        if not check(value):
            raise Rejected(reason)
        return True

    return insist


is_version = matching(r"20(2[4-9]|3\d)-[01]\d-[0-3]\d")
ROLE = one_of("user", "assistant")
LEVEL = one_of("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
MEDIA_TYPE = matching(r"(text|image|audio|video|application)/[a-z][a-z0-9.+-]{0,80}(;profile=mcp-app)?")
LIST_CHANGES: dict[str, Shape] = dict.fromkeys(("toolsListChanged", "promptsListChanged", "resourcesListChanged"), flag)
CONTENT: dict[str, Shape] = {
    "type": one_of("text", "image", "audio", "resource", "resource_link", "tool_use", "tool_result"),
    "mimeType": MEDIA_TYPE,
    "size": number,
    "isError": flag,
    "resource": {"mimeType": MEDIA_TYPE},
    "annotations": {"audience": ROLE, "priority": number, "lastModified": matching(r"\d{4}-\d\d-\d\dT[\d:.Z+-]{5,24}")},
}
