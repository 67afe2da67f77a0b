import time

import sqlalchemy as sa

from toolveil.store.integrity import check_trail

EMAIL = "mira.holt@example.org"


def rows(store, table, order="chain, seq"):
    with store.database.begin() as connection:
        return connection.execute(sa.text(f"SELECT * FROM {table} ORDER BY {order}")).mappings().all()


def execute(store, *statements):
    with store.database.begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def assert_recorded(store, call_ids):
    """Each call is there with its one value and that value's original, and the trail verifies."""
    originals = {(row["chain"], row["seq"]) for row in rows(store, "audit_originals")}
    complete = {row["call_id"] for row in rows(store, "audit_records") if (row["chain"], row["seq"]) in originals}
    assert set(call_ids) <= complete
    result = check_trail(store.database)
    assert result.problems == []
    return result


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
