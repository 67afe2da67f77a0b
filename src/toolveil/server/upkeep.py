"""What the service does on a timer. Every replica does all of it, and any number may at once."""

import asyncio
from collections.abc import Callable
from functools import partial

from toolveil.errors import as_blocked
from toolveil.oversight.breakglass.upkeep import apply_retention
from toolveil.oversight.trail import catch_up
from toolveil.pipeline.review_queue import Queue
from toolveil.server.service import Service
from toolveil.support.logs import log

_LONGEST_PAUSE_AFTER_FAILURE = 60


async def keep_up(service: Service) -> None:
    """Runs until it is cancelled."""
    store = service.store
    await asyncio.gather(
        _repeat("keys", 2, service.remember_keys),
        _repeat("trail", 5, partial(catch_up, store.database)),
        _repeat("queue", 5, Queue(store).expire),
        _repeat("retention", 3600, partial(apply_retention, store, service.retention_days)),
    )


async def _repeat(name: str, seconds: float, chore: Callable[[], object]) -> None:
    is_failing = False
    while True:
        try:
            await asyncio.to_thread(chore)
            is_failing = False
        except Exception as error:
            if not is_failing:
                log.error("upkeep_failed", chore=name, reason=as_blocked(error).reason)
            is_failing = True
        await asyncio.sleep(min(seconds, _LONGEST_PAUSE_AFTER_FAILURE) if is_failing else seconds)
