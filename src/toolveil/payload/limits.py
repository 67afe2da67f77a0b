"""How large, how deep and how often encoded a call's arguments may be."""

from collections.abc import Iterator
from typing import Any

from toolveil.errors import Blocked, Cause

MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 100
MAX_LAYERS = 12
MAX_VALUES = 2_000_000

CONTAINERS = (dict, list, tuple)


def check_depth(depth: int) -> None:
    if depth >= MAX_DEPTH:
        raise Blocked(f"the arguments are nested deeper than the limit of {MAX_DEPTH}", Cause.UNREADABLE)


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise Blocked(f"the arguments are larger than the limit of {MAX_BYTES >> 20} MB", Cause.UNREADABLE)


class ValueCount:
    """Bounds the memory of a payload's fields, of which two bytes of JSON can make one."""

    def __init__(self) -> None:
        self._total = 0

    def add(self, values: int, depth: int) -> None:
        check_depth(depth)
        # Each field holds its whole path.
        self._total += values * (1 + depth // 10)
        if self._total > MAX_VALUES:
            reason = (
                f"the arguments hold more than the limit of {MAX_VALUES:,} keys and values (fewer when deeply nested)"
            )
            raise Blocked(reason, Cause.UNREADABLE)


def levels(value: Any) -> Iterator[list[Any]]:
    """The value, then the keys and values in it, then those in them. No depth can exhaust the stack."""
    level = [value]
    while level:
        yield level
        holders, level = level, []
        for holder in holders:
            if isinstance(holder, CONTAINERS):
                level += holder
                level += holder.values() if isinstance(holder, dict) else ()


def measure(arguments: Any) -> None:
    """Refuse oversized input before any work is spent on it. Sizes are about those of compact JSON."""
    size = 0
    for depth, level in enumerate(levels(arguments)):
        for value in level:
            if isinstance(value, str):
                size += len(value) if value.isascii() else len(value.encode(errors="replace"))
            elif isinstance(value, CONTAINERS):
                size += len(value)
                check_depth(depth)
            else:
                size += 1 + value.bit_length() * 3 // 10 if isinstance(value, int) else 3
        check_size(size)
