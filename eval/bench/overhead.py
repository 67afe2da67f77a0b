"""What a wrapper adds to a tool's call, beyond the tool's own time and the gateway's."""

import inspect
import json
import random
import time
from collections.abc import Callable
from itertools import count
from typing import Any

from bench import inputs
from bench.measure import WARM_UP_ROUNDS, BenchmarkError, medians
from bench.plan import Plan
from bench.report import duration, verdict

# Takes a body to a tool that gives it back. It may be async.
RoundTrip = Callable[[str], Any]
HEADER = ("Call", "Tool alone", "Gateway alone", "Wrapped", "Added", "Under 1 ms")

_numbers = count()


async def _milliseconds(round_trip: RoundTrip, body: str) -> float:
    started = time.perf_counter()
    result = round_trip(body)
    result = await result if inspect.isawaitable(result) else result
    taken = (time.perf_counter() - started) * 1000
    if body not in str(result):  # a blocked call would be timed as a fast one
        raise BenchmarkError(f"the call did not come back whole: {result}")
    return taken


async def _round(trips: tuple[RoundTrip, ...], body: str, dice: random.Random) -> list[float]:
    """In a new order each time: whatever follows the wait for the disk starts on cold caches."""
    times = {trip: await _milliseconds(trip, body) for trip in dice.sample(trips, len(trips))}
    tool, gateway, wrapped = (times[trip] for trip in trips)
    return [tool, gateway, wrapped, wrapped - gateway - tool]


async def rows(plan: Plan, tool: RoundTrip, gateway: RoundTrip, wrapped: RoundTrip) -> list[list[str]]:
    """All three get the same body in a round, so `gateway` and `wrapped` must not share a `Gateway`."""
    dice, row_count = random.Random(0), plan.sizes.rows // 10

    async def typical(body: Callable[[int], str], rounds: int) -> list[float]:
        return medians([await _round((tool, gateway, wrapped), body(next(_numbers)), dice) for _ in range(rounds)])

    await typical(inputs.sentence, WARM_UP_ROUNDS)
    found = []
    for label, body in (("Nothing personal", inputs.clean_sentence), ("3 values", inputs.sentence)):
        times = await typical(body, plan.sizes.rounds // 2)
        found.append([label, *map(duration, times), verdict(times[-1] < 1)])
    times = await typical(lambda n: json.dumps(inputs.rows(row_count, n * row_count)[1]), plan.sizes.repeats)
    return [*found, [f"{row_count} rows as text", *map(duration, times), ""]]
