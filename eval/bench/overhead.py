"""What a wrapper adds to a tool's call, beyond the tool's own time and the gateway's."""

import inspect
import random
import time
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from bench import inputs
from bench.measure import WARM_UP_ROUNDS, BenchmarkError, medians
from bench.plan import Plan
from bench.report import duration, verdict

# Takes a body to a tool that gives it back. It may be async.
RoundTrip = Callable[[str], Any]
HEADER = ("Call", "Tool alone", "Gateway alone", "Wrapped", "Added", "Under 1 ms")

_BODIES = {"Nothing personal": inputs.clean_sentence, "3 values": inputs.sentence}
_numbers = count()


async def _milliseconds(round_trip: RoundTrip, body: str) -> float:
    started = time.perf_counter()
    result = round_trip(body)
    result = await result if inspect.isawaitable(result) else result
    taken = (time.perf_counter() - started) * 1000
    if body not in str(result):  # a blocked call would be timed as a fast one
        raise BenchmarkError(f"the call did not come back whole: {result}")
    return taken


async def _round(trips: tuple[RoundTrip, ...], bodies: Iterator[str], dice: random.Random) -> list[float]:
    """In a new order each time: whatever follows the wait for the disk starts on cold caches."""
    times = {trip: await _milliseconds(trip, next(bodies)) for trip in dice.sample(trips, len(trips))}
    tool, gateway, wrapped = (times[trip] for trip in trips)
    return [tool, gateway, wrapped, wrapped - gateway - tool]


async def rows(plan: Plan, tool: RoundTrip, gateway: RoundTrip, wrapped: RoundTrip) -> list[list[str]]:
    dice, found = random.Random(0), []
    for label, body in _BODIES.items():
        bodies, length = map(body, _numbers), WARM_UP_ROUNDS + plan.sizes.rounds // 2
        rounds = [await _round((tool, gateway, wrapped), bodies, dice) for _ in range(length)]
        times = medians(rounds[WARM_UP_ROUNDS:])
        found.append([label, *map(duration, times), verdict(times[-1] < 1)])
    return found
