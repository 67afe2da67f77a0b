"""Reading and erasing originals, which takes two people. Every step is recorded and raises an alert."""

import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import sqlalchemy as sa
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from toolveil.alerts import Alert
from toolveil.errors import Conflict, Forbidden, NotFound, Refused
from toolveil.oversight.access import require, signed
from toolveil.oversight.breakglass.erasure import Erased, erase
from toolveil.oversight.breakglass.originals import Opened, Scope, open_originals, survey
from toolveil.oversight.trail.filters import HOUR
from toolveil.roles import Role
from toolveil.store import Store
from toolveil.store.api_keys import ApiKey
from toolveil.store.chain import Entry
from toolveil.store.notes import Notes
from toolveil.store.tables import checked_id, grants, now

Action = Literal["read", "erase"]
MOST_HOURS = 168
_HOURS_TO_DECIDE = 72


@dataclass(frozen=True, slots=True)
class Grant:
    """A request, which is a grant once it has an approver. It is stored encrypted, so that no edit can widen it."""

    id: str
    action: Action
    scope: Scope
    reason: str = field(repr=False)
    hours: float
    requester: str
    expires_at: int
    approver: str = ""

    @property
    def version(self) -> int:
        return 1 if self.approver else 0


class BreakGlass:
    """One person, and their account's originals. Every refusal is a `Refused`, whose text is safe to show."""

    def __init__(self, store: Store, key: ApiKey) -> None:
        require(key, Role.AUDITOR, Role.APPROVER)
        self._store, self._key, self._account = store, key, key.account

    def request(self, scope: Scope, reason: str, action: Action = "read", hours: float = 1) -> Grant:
        """`hours` is how long the grant lasts, from its approval."""
        require(self._key, Role.AUDITOR)
        scope.check()
        if not reason.strip():
            raise Refused("a request needs a reason")
        if not 0 < hours <= MOST_HOURS:
            raise Refused(f"a grant lasts more than 0 and at most {MOST_HOURS} hours")
        if scope.since is not None and scope.until is None:  # or it would grow after it was approved
            scope = replace(scope, until=now())
        expires_at = now() + _HOURS_TO_DECIDE * HOUR
        grant = Grant(secrets.token_hex(8), action, scope, reason, hours, self._key.holder, expires_at)
        with self._recorded(
            grant, "requested", reason, scope=scope.recorded(self._store.keys), hours=hours
        ) as database:
            database.execute(grants.insert(), self._row(grant))
        return grant

    def all(self) -> list[Grant]:
        """The requests that wait and the grants that still hold."""
        return self._select()

    def get(self, id: str) -> Grant:
        for grant in self._select(grants.c.id == checked_id(id, "request")):
            return grant
        raise NotFound("no open request has that id; it may have expired or been closed")

    def approve(self, id: str, note: str = "") -> Grant:
        require(self._key, Role.APPROVER)
        request = self.get(id)
        if request.requester == self._key.holder:
            self._refuse(request, "a request is approved by a different person, whichever key they use")
        if request.approver:
            raise Conflict("the request is already approved")
        grant = replace(request, approver=self._key.holder, expires_at=now() + int(request.hours * HOUR))
        with self._recorded(grant, "approved", note, expires_at=grant.expires_at) as database:
            _change(database, grants.update().values(self._row(grant)), request)
        return grant

    def deny(self, id: str, note: str = "") -> None:
        """Refuse a request, or end a grant early. The requester may withdraw their own."""
        grant = self.get(id)
        if grant.requester != self._key.holder:
            require(self._key, Role.APPROVER)
        with self._recorded(grant, "denied", note) as database:
            _change(database, grants.delete(), grant)
        self._store.vaults.scrub()

    def read(self, id: str, private_keys: Mapping[str, X25519PrivateKey]) -> Iterator[Opened]:
        """The originals in the grant's scope. The read is in the trail before any of them is opened."""
        grant, at = self._granted(id, "read"), now()
        counts = survey(self._store, self._account, grant.scope, at)
        if counts and counts.keys().isdisjoint(private_keys):
            self._refuse(grant, f"these originals are sealed to the private key {' and '.join(sorted(counts))}")
        with self._recorded(grant, "read", originals=sum(counts.values())) as database:
            _change(database, grants.update().values(version=grant.version), grant)  # not if it was just ended
        return open_originals(self._store, self._account, grant.scope, at, private_keys)

    def erase(self, id: str) -> Erased:
        """Uses the grant up. If this is cut short, the grant remains and it can be run again."""
        grant = self._granted(id, "erase")
        with self._recorded(grant, "erasing") as database:
            _change(database, grants.update().values(version=grant.version), grant)
        erased = erase(self._store, self._account, grant.scope, signed(self._key) | {"request": id})
        with self._recorded(grant, "erased", **asdict(erased)) as database:
            database.execute(grants.delete().where(grants.c.id == id))
        self._store.vaults.scrub()
        return erased

    def _granted(self, id: str, action: Action) -> Grant:
        require(self._key, Role.AUDITOR)
        grant = self.get(id)
        if grant.requester != self._key.holder:
            self._refuse(grant, "only the person who made a request can use it")
        if not grant.approver:
            self._refuse(grant, "a second person has to approve the request first")
        if grant.action != action:
            self._refuse(grant, f"the grant is to {grant.action}, not to {action}")
        return grant

    def _refuse(self, grant: Grant, why: str) -> None:
        with self._recorded(grant, "refused", reason=why):
            pass
        raise Forbidden(why)

    @contextmanager
    def _recorded(self, grant: Grant, outcome: str, note: str = "", **facts: Any) -> Iterator[sa.Connection]:
        detail = signed(self._key) | {"request": grant.id, "action": grant.action} | facts
        with self._store.audit.transaction() as transaction:
            yield transaction.connection
            if note.strip():
                detail["note"] = Notes(transaction.connection, self._store.keys, self._account).add(note)
            entry = Entry("break_glass", outcome, self._account, call_id=grant.scope.call_id, detail=detail)
            transaction.entries.append(entry)
        # With the request as the cause, no alert is grouped with another request's.
        summary = f"{self._key.holder} of account {self._account}, request {grant.id} to {grant.action} originals"
        self._store.alerts.send(Alert(f"break_glass_{outcome}", grant.id, summary, call_id=grant.scope.call_id))

    def _row(self, grant: Grant) -> dict[str, Any]:
        encrypted = self._store.keys.encrypt(json.dumps(asdict(grant)), "grant", self._account, grant.id)
        row = {"id": grant.id, "account": self._account, "expires_at": grant.expires_at, "version": grant.version}
        return row | {"encrypted": encrypted}

    def _select(self, *conditions: sa.ColumnElement[bool]) -> list[Grant]:
        drop_expired_grants(self._store)
        query = sa.select(grants).where(grants.c.account == self._account, *conditions).order_by(grants.c.expires_at)
        with self._store.database.begin() as connection:
            rows = connection.execute(query).all()
        stored = (json.loads(self._store.keys.decrypt(row.encrypted, "grant", self._account, row.id)) for row in rows)
        found = (Grant(**members | {"scope": Scope(**members["scope"])}) for members in stored)
        return [grant for grant in found if grant.expires_at > now()]


def drop_expired_grants(store: Store) -> None:
    with store.audit.transaction() as transaction:
        due = grants.delete().where(grants.c.expires_at <= now()).returning(grants.c.id, grants.c.account)
        for id, account in transaction.connection.execute(due).all():
            transaction.entries.append(Entry("break_glass", "expired", account, detail={"request": id}))
    if transaction.entries:
        store.vaults.scrub()


def _change(database: sa.Connection, statement: sa.Update | sa.Delete, seen: Grant) -> None:
    if not database.execute(statement.where(grants.c.id == seen.id, grants.c.version == seen.version)).rowcount:
        raise Conflict("someone else has just decided this request")
