"""How a body is read and a block is answered, whatever the routes."""

import json
from typing import Any

from toolveil.errors import Blocked, Cause
from toolveil.payload import jsontext

# Any other block is the request's own doing.
FAULT_STATUS = {Cause.STORE: 503, Cause.LLM_UNAVAILABLE: 503, Cause.LLM_REPLY: 500, Cause.INTERNAL: 500}


def public_reason(blocked: Blocked) -> str:
    """A database's error names hosts and users, and is for the log."""
    return "the database is unavailable" if blocked.cause is Cause.STORE else blocked.reason


def parsed(data: bytes, listed: str) -> tuple[Any, dict[str, str], list[str]]:
    """As `jsontext.loads_with_sources`. Its `ValueError` holds nothing of the body."""
    try:
        return jsontext.loads_with_sources(data.decode("utf-8-sig"), listed)
    except UnicodeDecodeError:
        problem = "the body is not UTF-8 text"
    except json.JSONDecodeError as error:
        problem = f"the body is not valid JSON: {error.msg} (line {error.lineno}, column {error.colno})"
    except Blocked as blocked:
        problem = blocked.reason
    raise ValueError(problem)
