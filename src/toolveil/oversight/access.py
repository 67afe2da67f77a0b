"""Who may do what, for the parts that people use."""

from toolveil.errors import Forbidden
from toolveil.roles import Role
from toolveil.store.api_keys import ApiKey


def require(key: ApiKey, *roles: Role) -> None:
    if not key.holder or key.roles.isdisjoint(roles):
        raise Forbidden(f"this takes a person's key with the role {' or '.join(roles)}")


def signed(key: ApiKey) -> dict[str, str]:
    """How a record names the person who acted."""
    return {"by": key.holder, "key": key.id}
