"""A rate limit, kept in this process."""

import math
import threading
import time

from fastapi import HTTPException


class RateLimiter:
    """A token bucket for each name: a minute's allowance at once, refilled evenly. A limit of 0 is none.

    Buckets are never dropped, so names must come from a bounded set, such as the ids of valid keys.
    """

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._buckets: dict[str, tuple[float, float]] = {}
        self._lock = threading.Lock()

    def charge(self, name: str) -> None:
        """Count one request, or raise the 429 for it."""
        if not self._per_minute:
            return
        per_second = self._per_minute / 60
        with self._lock:
            now = time.monotonic()
            left, then = self._buckets.get(name, (self._per_minute, now))
            left = min(left + (now - then) * per_second, self._per_minute)
            if left < 1:
                wait = str(math.ceil((1 - left) / per_second))
                raise HTTPException(429, f"Over the limit of {self._per_minute} a minute", {"Retry-After": wait})
            self._buckets[name] = left - 1, now

    def refund(self, name: str) -> None:
        """Take back a charge that was just made."""
        with self._lock:
            left, then = self._buckets[name]
            self._buckets[name] = left + 1, then
