"""structlog events, handed to the standard `toolveil` logger so that the host decides where they go."""

import logging
from functools import cache, partialmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from structlog.stdlib import BoundLogger


@cache
def _structured(logger: logging.Logger) -> "BoundLogger":
    import structlog

    # Our own chain: the host's may print a traceback's local variables, which hold the payload.
    return structlog.stdlib.BoundLogger(logger, processors=[structlog.processors.JSONRenderer()], context={})


class _Log:
    """structlog is slow to import, so that waits for the first event that anyone listens to."""

    def __init__(self, name: str) -> None:
        self.logger = logging.getLogger(name)

    def _write(self, level: int, event: str, /, **details: object) -> None:
        if self.logger.isEnabledFor(level):
            _structured(self.logger).log(level, event, **details)

    info = partialmethod(_write, logging.INFO)
    warning = partialmethod(_write, logging.WARNING)
    error = partialmethod(_write, logging.ERROR)


log = _Log("toolveil")
# No faults, but needed later: the chains' heads, and when a policy changed.
notices = _Log("toolveil.notices")


def show_notices() -> None:
    """For toolveil's own long-running commands, however little else they log."""
    notices.logger.setLevel(logging.INFO)
