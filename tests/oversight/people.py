"""What the tests of review and break-glass share."""

import time

import pytest
import sqlalchemy as sa

from toolveil import Held
from toolveil.oversight.review.desk import Desk
from toolveil.oversight.trail import Trail
from toolveil.store.api_keys import ApiKeys, Role
from toolveil.store.tables import metadata

EMAIL = "mira.holt@example.com"


def key_for(gateway, holder, *roles, account="default"):
    """The secret and the key."""
    return ApiKeys(gateway.store).create(account, [Role(role) for role in roles], holder)


def desk_for(gateway, holder="rita", account="default"):
    return Desk(gateway.store, key_for(gateway, holder, "reviewer", account=account)[1])


def hold(guard, arguments=None, tool="send", **options):
    with pytest.raises(Held) as held:
        guard.redact(tool, arguments or {"body": f"Tell Zorbo at {EMAIL}"}, **options)
    return held.value.id


def first_in(desk):
    deadline = time.monotonic() + 30
    while not (items := desk.items()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return items[0].id


def outcomes(gateway, call_id):
    return [record.outcome for record in Trail(gateway.store, None).call(call_id)]


def rows(gateway, table):
    with gateway.store.database.begin() as connection:
        return connection.execute(sa.select(table)).all()


def everything_stored(gateway):
    return repr([rows(gateway, table) for table in metadata.tables.values()]).lower()


def database_files(home):
    return b"".join(file.read_bytes() for file in home.glob("toolveil.db*"))
