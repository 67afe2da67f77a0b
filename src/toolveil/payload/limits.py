"""How large, how deep and how often encoded a call's arguments may be."""

from typing import Any

from toolveil.errors import Blocked, Cause

MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 100
MAX_LAYERS = 12
MAX_VALUES = 2_000_000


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


def extent(value: Any, most_depth: int, most_size: float) -> tuple[int, int]:
    """How deeply a value is nested, and about its size as compact JSON. This stops once either is past its limit."""
    depth, size, level = 0, 0, [value]
    while level and depth <= most_depth:
        below: list[Any] = []
        has_containers = False
        for item in level:
            if isinstance(item, str):
                size += len(item) if item.isascii() else len(item.encode(errors="replace"))
            elif isinstance(item, (dict, list, tuple)):
                size, has_containers = size + len(item), True
                if size > most_size:
                    return depth, size
                below += item
                below += item.values() if isinstance(item, dict) else ()
            else:
                size += 1 + item.bit_length() * 3 // 10 if isinstance(item, int) else 3
        level, depth = below, depth + has_containers
    return depth, size


def measure(arguments: Any) -> None:
    """Refuse oversized input before any work is spent on it."""
    depth, size = extent(arguments, MAX_DEPTH, MAX_BYTES)
    check_size(size)
    check_depth(depth - 1)
