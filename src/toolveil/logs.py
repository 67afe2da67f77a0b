"""structlog events, handed to the standard `toolveil` logger so that the host decides where they go."""

import logging

import structlog

log: structlog.stdlib.BoundLogger = structlog.wrap_logger(
    logging.getLogger("toolveil"),
    wrapper_class=structlog.stdlib.BoundLogger,
    # Our own chain: the host's may print a traceback's local variables, which hold the payload.
    processors=[structlog.stdlib.filter_by_level, structlog.processors.JSONRenderer()],
)
