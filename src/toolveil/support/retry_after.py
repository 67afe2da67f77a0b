"""How long a server has asked to be left alone."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

# A header with a mistake in it must not silence a server for days.
_LONGEST = 600


def retry_after(headers: Mapping[str, str]) -> float:
    """In seconds, and 0 if it has not. The header holds a number or a date; Azure adds one in milliseconds."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError, OverflowError):
            date = parsedate_tz(headers[name])
            seconds = mktime_tz(date) - time.time() if date else float(headers[name]) * unit
            if math.isfinite(seconds):
                return min(max(seconds, 0), _LONGEST)
    return 0
