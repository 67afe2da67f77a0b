"""Access keys: who may call the service, review calls and read the trail. Only their hashes are stored."""

import hashlib
import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from toolveil.errors import ConfigError
from toolveil.roles import Role
from toolveil.store import Store
from toolveil.store.chain import Entry
from toolveil.store.tables import api_keys, now

# An account, a holder, or a policy's file.
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_LIVE = sa.select(api_keys).where(api_keys.c.revoked_at.is_(None))
_BY_HASH = _LIVE.where(api_keys.c.hash == sa.bindparam("value"))
_BY_ID = _LIVE.where(api_keys.c.id == sa.bindparam("value"))
DEFAULT_ROLES = (Role.REDACT, Role.RESTORE)


@dataclass(frozen=True, slots=True)
class ApiKey:
    id: str
    account: str
    # The person who holds the key; empty for a service.
    holder: str
    roles: frozenset[Role]
    created_at: int
    revoked_at: int | None = None


def _key(row: sa.Row[Any]) -> ApiKey:
    roles = frozenset(map(Role, row.roles.split()))
    return ApiKey(row.id, row.account, row.holder, roles, row.created_at, row.revoked_at)


def hash_of(secret: str) -> str:
    """A key is 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class ApiKeys:
    def __init__(self, store: Store) -> None:
        self._store = store

    def create(self, account: str, roles: Collection[Role] = DEFAULT_ROLES, holder: str = "") -> tuple[str, ApiKey]:
        """The secret, which is not kept, and the key's record."""
        if not all(NAME.fullmatch(name) for name in (account, holder or account)):
            raise ConfigError("an account or holder is up to 64 letters, digits, dots, dashes and underscores")
        if not holder and set(roles) - set(DEFAULT_ROLES):
            raise ConfigError("a reviewer, auditor or approver is a person: name the key's holder")
        key = ApiKey(secrets.token_hex(6), account, holder.lower(), frozenset(roles), now())
        secret = f"tv_{key.id}_{secrets.token_urlsafe(32)}"
        facts = {"id": key.id, "holder": key.holder, "roles": " ".join(sorted(key.roles))}
        with self._store.audit.transaction() as transaction:
            row = facts | {"hash": hash_of(secret), "account": account, "created_at": key.created_at}
            transaction.connection.execute(api_keys.insert(), row)
            transaction.entries.append(Entry("key", "created", account, detail=facts))
        return secret, key

    def authenticate(self, secret: str) -> ApiKey | None:
        return self._find(_BY_HASH, hash_of(secret))

    def live(self, key_id: str) -> ApiKey | None:
        return self._find(_BY_ID, key_id) if NAME.fullmatch(key_id) else None

    def in_use(self) -> dict[str, ApiKey]:
        """By `hash_of` their secrets."""
        with self._store.database.begin() as connection:
            return {row.hash: _key(row) for row in connection.execute(_LIVE)}

    def all(self) -> list[ApiKey]:
        with self._store.database.begin() as connection:
            return [_key(row) for row in connection.execute(sa.select(api_keys).order_by(api_keys.c.created_at))]

    def revoke(self, key_id: str) -> None:
        update = api_keys.update().where(api_keys.c.id == key_id, api_keys.c.revoked_at.is_(None))
        update = update.values(revoked_at=now()).returning(api_keys.c.account)
        with self._store.audit.transaction() as transaction:
            account = transaction.connection.scalar(update) if NAME.fullmatch(key_id) else None
            if account is None:
                raise ConfigError("no key in use has that id; `toolveil keys list` shows the ids")
            transaction.entries.append(Entry("key", "revoked", account, detail={"id": key_id}))

    def _find(self, query: sa.Select[Any], value: str) -> ApiKey | None:
        with self._store.database.begin() as connection:
            row = connection.execute(query, {"value": value}).first()
        return _key(row) if row else None
