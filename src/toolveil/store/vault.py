"""Tokens and their values, encrypted in the database, so that a session can outlive its process."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import sqlalchemy as sa

from toolveil.errors import StoreError
from toolveil.placeholders import Values, new_token
from toolveil.store.audit import AuditLog
from toolveil.store.chain import Entry
from toolveil.store.database import Database
from toolveil.store.keys import Keyring
from toolveil.store.tables import history, now, vault_entries, vaults

DEFAULT_TTL = 3600
MAX_TTL = 366 * 86400
_SHORTEST_HISTORY = 86400
_PARAMETERS_PER_QUERY = 5000
_MOST_COLLISIONS = 5
# The version of an entry that is restored but does not spread: no session reads it as new.
_DOUBTFUL = 0

_Row = sa.Row[*tuple[Any, ...]]

_entry = vault_entries.c
_IS_LIVE = sa.exists().where(vaults.c.scope == sa.bindparam("vault"), vaults.c.expires_at > sa.bindparam("now"))
_IS_CURRENT = _entry.expires_at.is_(None) | (_entry.expires_at > sa.bindparam("now"))
_IN_LIVE_VAULT = (_entry.scope == sa.bindparam("vault")) & _IS_LIVE & _IS_CURRENT
_CHOSEN = _IN_LIVE_VAULT & _entry.token.in_(sa.bindparam("keys", expanding=True)) & ~_entry.is_consumed
_READ_NEWER = sa.select(_entry.token, _entry.encrypted, _entry.version).where(
    _IN_LIVE_VAULT, _entry.version > sa.bindparam("seen")
)
_REDEEMED = (_entry.token, _entry.encrypted, _entry.tag, _entry.version)
_READ = sa.select(*_REDEEMED).where(_CHOSEN)
_CONSUME = sa.update(vault_entries).where(_CHOSEN).values(is_consumed=True).returning(*_REDEEMED)
_MARK_SENT = sa.update(vault_entries).where(_CHOSEN).values(sent_to=sa.bindparam("party")).returning(_entry.token)
_SENT = sa.select(_entry.token).where(_CHOSEN, _entry.sent_to == sa.bindparam("party"))
_TAGGED = _entry.tag.in_(sa.bindparam("keys", expanding=True))
_IS_SPENT = _entry.is_consumed | ~_IS_CURRENT
_BY_TAG = sa.select(_entry.tag, _entry.token, _entry.version, _IS_SPENT.label("is_spent")).where(_TAGGED)
_REMOVE = sa.delete(vault_entries).where(_TAGGED).returning(_entry.tag)
_CHANGE = sa.update(vault_entries).where(_TAGGED).returning(_entry.tag)
_SPREAD = _CHANGE.values(version=sa.bindparam("since"))
_UNTIL = sa.bindparam("until", type_=sa.BigInteger)
_REISSUE = _CHANGE.values(issued_at=sa.bindparam("now"), expires_at=_UNTIL)
_LATEST = _entry.issued_at + sa.bindparam("retention", type_=sa.BigInteger)
_PROLONG = _CHANGE.values(expires_at=sa.case((_LATEST < _UNTIL, _LATEST), else_=_UNTIL))
_EMPTY = sa.delete(vault_entries).where(_entry.scope.in_(sa.bindparam("keys", expanding=True)))
_EMPTY_HISTORY = sa.delete(history).where(history.c.scope.in_(sa.bindparam("keys", expanding=True)))
_EXPIRIES = sa.select(_entry.token, _entry.expires_at).where(_CHOSEN)
IS_EXPIRED = vaults.c.expires_at <= sa.bindparam("now")
_IS_THIS = vaults.c.scope == sa.bindparam("vault")
_STAMP = sa.select(vaults.c.epoch, vaults.c.consumptions).where(_IS_THIS, ~IS_EXPIRED)
_COUNT_CONSUMPTION = sa.update(vaults).where(_IS_THIS).values(consumptions=vaults.c.consumptions + 1)
_DROP_IF_EXPIRED = sa.delete(vaults).returning(vaults.c.scope).where(_IS_THIS, IS_EXPIRED)
# Whoever changes a vault locks its row first, so writers of one vault take turns and cannot deadlock.
_LOCK = sa.select(vaults.c.scope).where(_IS_THIS).with_for_update()
_RENEW = sa.text("""
    INSERT INTO vaults (scope, expires_at, version, epoch) VALUES (:vault, :expires_at, :now, :now)
    ON CONFLICT (scope) DO UPDATE SET version = vaults.version + 1, expires_at = CASE
        WHEN :may_shorten OR excluded.expires_at > vaults.expires_at THEN excluded.expires_at ELSE vaults.expires_at END
    RETURNING version
""")
_ADVANCE = sa.update(vaults).where(_IS_THIS).values(version=vaults.c.version + 1).returning(vaults.c.version)


def rows_for(connection: sa.Connection, statement: sa.Executable, keys: Collection[str], **given: Any) -> list[_Row]:
    """What the statement returns for any number of keys."""
    listed = list(keys)
    parts = (listed[start : start + _PARAMETERS_PER_QUERY] for start in range(0, len(listed), _PARAMETERS_PER_QUERY))
    return [row for part in parts for row in connection.execute(statement, given | {"keys": part})]


def start_epoch(connection: sa.Connection, scopes: Iterable[str]) -> None:
    """In the transaction that erases from these vaults, and first. Every process then forgets what it had of them."""
    for scope in sorted(set(scopes)):
        connection.execute(sa.update(vaults).where(_IS_THIS).values(epoch=vaults.c.epoch + 1), {"vault": scope})


def empty(connection: sa.Connection, scopes: Sequence[str]) -> None:
    for statement in (_EMPTY, _EMPTY_HISTORY):
        connection.execute(statement, {"keys": scopes})


def microseconds(seconds: float) -> int:
    return int(seconds * 1e6)


class Life(NamedTuple):
    """The microseconds that a token lasts after its last use, and at most after its value was last redacted."""

    unused: int
    retention: int


class Owner(Protocol):
    database: Database
    keys: Keyring
    audit: AuditLog
    # Something was deleted that SQLite's log may still hold.
    needs_scrub: bool


class Vault:
    """One account's, policy's and id's tokens. It expires `ttl` seconds after a value was last redacted into it.

    Without a `ttl` that is an hour, or as long as it had left. With a `life`, each token expires by itself.
    """

    def __init__(self, owner: Owner, scope: str, ttl: float | None, life: Life | None = None) -> None:
        self._owner, self._keys, self.scope, self._ttl, self._life = owner, owner.keys, scope, ttl, life

    @property
    def lifetime(self) -> int:
        """The microseconds for which a message that is redacted now is remembered, unless the vault ends sooner."""
        return min(self._life) if self._life else microseconds(max(self._ttl or 0, _SHORTEST_HISTORY))

    def stamp(self) -> tuple[int, int] | None:
        """Changes whenever a token goes before its time. The first number changes only if the value goes with it."""
        with self._owner.database.begin(durable=False) as connection:
            row = connection.execute(_STAMP, self._where()).first()
        return (row.epoch, row.consumptions) if row else None

    def expiries(self, tokens: Collection[str]) -> dict[str, int | None]:
        """Of those tokens that are here. None for one that lasts as long as the vault."""
        if not tokens:
            return {}
        with self._owner.database.begin(durable=False) as connection:
            return {row.token: row.expires_at for row in rows_for(connection, _EXPIRIES, tokens, **self._where())}

    def renew(self) -> None:
        """As if a value had been redacted just now. Tokens that expire by themselves go by their own use."""
        if not self._life:
            with self._owner.database.begin(durable=False) as connection:
                self._renew(connection)

    def _where(self) -> dict[str, Any]:
        return {"vault": self.scope, "now": now()}

    def _by_tag(self, values: Iterable[str]) -> dict[str, str]:
        return {self._keys.digest("vault tag", self.scope, value).hex()[:32]: value for value in values}

    def _decrypted(self, rows: Iterable[_Row]) -> dict[str, str]:
        return {token: self._keys.decrypt(data, self.scope, token) for token, data, *_ in rows}

    def added_since(self, version: int) -> tuple[dict[str, str], int]:
        """The values that spread, by token, and the version to ask with the next time. Since 0 is all of them."""
        with self._owner.database.begin(durable=False) as connection:
            rows = connection.execute(_READ_NEWER, self._where() | {"seen": version}).all()
        return self._decrypted(rows), max((row[2] for row in rows), default=version)

    def values_of(self, tokens: Collection[str]) -> dict[str, str]:
        """Of those tokens that are here. Nothing is recorded, so the values must not leave the gateway."""
        with self._owner.database.begin(durable=False) as connection:
            return self._decrypted(rows_for(connection, _READ, tokens, **self._where()))

    def issue(self, values: Values, present: Container[str], doubtful: Container[str] = ()) -> dict[str, str]:
        """Each value's token. All but the `doubtful` values spread from now on."""
        unissued = self._by_tag(values)
        tokens: dict[str, str] = {}
        spreading = {tag for tag, value in unissued.items() if value not in doubtful}
        database, where = self._owner.database, self._where()
        issued_at, until = (where["now"], where["now"] + min(self._life)) if self._life else (None, None)
        # The call's audit record follows, and its sync takes this commit to disk too.
        with database.begin(durable=False) as connection:
            if connection.execute(_DROP_IF_EXPIRED, where).first():
                empty(connection, [self.scope])
                self._owner.needs_scrub = True
            version = self._renew(connection)
            for _ in range(_MOST_COLLISIONS):
                entries = rows_for(connection, _BY_TAG, unissued, **where)
                # A token that was consumed or has expired never comes back. Its value goes on under a new one.
                if spent := {entry.tag: entry.version for entry in entries if entry.is_spent}:
                    spreading.update(tag for tag, since in spent.items() if since != _DOUBTFUL)
                    rows_for(connection, _REMOVE, spent)
                    self._owner.needs_scrub = True
                kept = {entry.tag: entry for entry in entries if not entry.is_spent}
                confirmed = [tag for tag in kept.keys() & spreading if kept[tag].version == _DOUBTFUL]
                rows_for(connection, _SPREAD, confirmed, since=version)
                tokens |= {unissued.pop(tag): entry.token for tag, entry in kept.items()}
                rows_for(connection, _REISSUE, kept if self._life else (), now=issued_at, until=until)
                if not unissued:
                    return tokens
                # A row whose token is taken is left out, and the next round sees that.
                rows = []
                for tag, value in unissued.items():
                    token, since = new_token(values[value], present), version if tag in spreading else _DOUBTFUL
                    encrypted = self._keys.encrypt(value, self.scope, token)
                    rows.append((self.scope, token, tag, encrypted, since, False, issued_at, until, None))
                database.add_rows_within(connection.connection, {vault_entries.name: rows})
        raise StoreError("the vault could not issue a token")

    def _renew(self, connection: sa.Connection) -> int:
        """Locks the vault, making it if need be, and returns its new version."""
        left = self._life.unused if self._life else microseconds(self._ttl or DEFAULT_TTL)
        renewal = {"expires_at": now() + left, "may_shorten": self._ttl is not None}
        return int(connection.execute(_RENEW, self._where() | renewal).scalar_one())

    def spread(self, values: Collection[str]) -> None:
        """Those of the values that are here as doubtful finds spread from now on. The vault lives no longer for it."""
        if not values:
            return
        with self._owner.database.begin() as connection:
            self._confirm(connection, rows_for(connection, _BY_TAG, self._by_tag(values), **self._where()))

    def _confirm(self, connection: sa.Connection, entries: Iterable[_Row]) -> None:
        tags = [entry.tag for entry in entries if entry.version == _DOUBTFUL]
        if tags and (version := connection.scalar(_ADVANCE, {"vault": self.scope})):
            rows_for(connection, _SPREAD, tags, since=version)

    def _lock(self, connection: sa.Connection) -> None:
        if not self._owner.database.is_sqlite:
            connection.execute(_LOCK, self._where())

    def mark_sent(self, tokens: Collection[str], party: str) -> None:
        with self._owner.database.begin(durable=False) as connection:
            self._lock(connection)
            rows_for(connection, _MARK_SENT, tokens, party=party, **self._where())

    def sent_among(self, tokens: Collection[str], party: str) -> set[str]:
        with self._owner.database.begin(durable=False) as connection:
            return {token for (token,) in rows_for(connection, _SENT, tokens, party=party, **self._where())}

    @contextmanager
    def redeem(
        self, tokens: Collection[str], consume: bool, spread: bool, entry: Callable[[Collection[str]], Entry]
    ) -> Iterator[dict[str, str]]:
        """The values of those tokens that are here. If the block raises, none is consumed and none spreads."""
        with self._owner.audit.transaction() as transaction:
            connection = transaction.connection
            if consume:
                self._lock(connection)
            rows = rows_for(connection, _CONSUME if consume else _READ, tokens, **self._where())
            values = self._decrypted(rows)
            yield values
            if rows and consume:
                connection.execute(_COUNT_CONSUMPTION, {"vault": self.scope})
            if rows and self._life:
                until = now() + self._life.unused
                self._renew(connection)
                rows_for(connection, _PROLONG, [row.tag for row in rows], until=until, retention=self._life.retention)
            if spread:
                self._confirm(connection, rows)
            transaction.entries.append(entry(values))
