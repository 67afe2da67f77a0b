"""Keeps work that grows with a message off the event loop."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")

# In characters. Handling this much takes less of the loop's time than a trip to a thread and back.
_SMALL = 4096
_COST_OF_A_VALUE = 32


async def offload(work: Callable[..., Result], *values: Any) -> Result:
    """`work(*values)`, in a thread unless the values are small."""
    return work(*values) if _is_small(values) else await asyncio.to_thread(work, *values)


def _is_small(value: Any) -> bool:
    """Only bytes and JSON can be. This looks no further than it needs to."""
    waiting, room = [value], _SMALL
    for part in waiting:
        kind = type(part)
        if kind is str or kind is bytes:
            room -= len(part)
        elif kind is dict or kind is list or kind is tuple:
            room -= _COST_OF_A_VALUE * len(part)
            if room >= 0:
                waiting += (*part, *part.values()) if kind is dict else part
        elif part is not None and not isinstance(part, (int, float)):
            return False
        if room < 0:
            return False
    return True
