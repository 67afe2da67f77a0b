"""structlog events, handed to the standard `toolveil` logger so that the host decides where they go."""

import logging
from functools import cache, partialmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from structlog.stdlib import BoundLogger

_LOGGER = logging.getLogger("toolveil")


@cache
def _structured() -> "BoundLogger":
    import structlog

    # Our own chain: the host's may print a traceback's local variables, which hold the payload.
    return structlog.stdlib.BoundLogger(_LOGGER, processors=[structlog.processors.JSONRenderer()], context={})


class _Log:
    """structlog is slow to import, so that waits for the first event that anyone listens to."""

    def _write(self, level: int, event: str, /, **details: object) -> None:
        if _LOGGER.isEnabledFor(level):
            _structured().log(level, event, **details)

    info = partialmethod(_write, logging.INFO)
    warning = partialmethod(_write, logging.WARNING)
    error = partialmethod(_write, logging.ERROR)


log = _Log()
