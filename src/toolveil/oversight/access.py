"""Who may do what, for the parts that people use."""

import re

from toolveil.errors import Forbidden, NotFound
from toolveil.roles import Role
from toolveil.store.api_keys import ApiKey

_ID = re.compile(r"[0-9a-f]{1,64}")


def require(key: ApiKey, *roles: Role) -> None:
    if not key.holder or key.roles.isdisjoint(roles):
        raise Forbidden(f"this takes a person's key with the role {' or '.join(roles)}")


def signed(key: ApiKey) -> dict[str, str]:
    """How a record names the person who acted."""
    return {"by": key.holder, "key": key.id}


def checked_id(id: str, what: str) -> str:
    """Ids come from URLs and command lines, and a database refuses some text outright."""
    if not _ID.fullmatch(id):
        raise NotFound(f"no {what} has that id")
    return id
