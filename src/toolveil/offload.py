"""Keeps work that grows with a message off the event loop."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")

# In characters. Handling this much takes less of the loop's time than a trip to a thread and back.
_SMALL = 4096
_COST_OF_A_VALUE = 32


async def offload(work: Callable[..., Result], *values: Any) -> Result:
    """`work(*values)`: in a thread, unless the values are bytes or JSON, and small."""
    return work(*values) if _is_small(values) else await asyncio.to_thread(work, *values)


def _is_small(values: Any) -> bool:
    waiting, size = [values], 0
    for value in waiting:
        if isinstance(value, str | bytes):
            size += len(value)
        elif isinstance(value, dict | list | tuple):
            size += _COST_OF_A_VALUE * len(value)
            if size <= _SMALL:
                waiting += [*value, *value.values()] if isinstance(value, dict) else value
        elif not isinstance(value, int | float | None):
            return False
        if size > _SMALL:
            return False
    return True
