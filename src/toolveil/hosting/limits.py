"""Rate limits, which the workers of one service share."""

import hashlib
import math
import struct
import time
from ctypes import Array, c_double
from typing import TypeAlias

from starlette.exceptions import HTTPException

# For each name, the moment at which its allowance is whole again. A name has three cells, picked by its hash, and
# goes by the earliest: so any number of names fit, and two share an allowance only if they share all three.
Ledger: TypeAlias = Array[c_double]
CELLS = 1 << 16


class RateLimiter:
    """A minute's allowance at once for each name, refilled evenly. A limit of 0 is none.

    There is no lock, which a killed worker would never give back. Two requests in the same microsecond on different
    workers can therefore count as one.
    """

    def __init__(self, purpose: str, per_minute: int, ledger: Ledger) -> None:
        self._purpose, self._per_minute, self._ledger = purpose, per_minute, ledger

    def charge(self, name: str) -> None:
        """Count one request, or raise the 429 for it."""
        if not self._per_minute:
            return
        cells, now = self._cells(name), time.monotonic()
        owed = max(min(self._ledger[cell] for cell in cells) - now, 0) + 60 / self._per_minute
        if owed > 60:
            wait = str(math.ceil(owed - 60))
            raise HTTPException(429, f"Over the limit of {self._per_minute} a minute", {"Retry-After": wait})
        for cell in cells:
            self._ledger[cell] = max(self._ledger[cell], now + owed)

    def refund(self, name: str) -> None:
        """Take back a charge that was just made."""
        for cell in self._cells(name):
            self._ledger[cell] -= 60 / self._per_minute

    def _cells(self, name: str) -> set[int]:
        return set(struct.unpack("3H", hashlib.blake2s(f"{self._purpose} {name}".encode(), digest_size=6).digest()))
