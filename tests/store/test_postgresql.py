"""What toolveil relies on, it sets: whatever the server's defaults, and through a pooler too."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from tests.postgres import make_server_keys
from tests.server.running import Running
from toolveil import Blocked, Cause, StoreError
from toolveil.store.integrity import check_trail

EMAIL = "mira@example.com"
ODD_DEFAULTS = {"default_transaction_isolation": "repeatable read", "synchronous_commit": "off"}


def connect(address):
    import psycopg

    return psycopg.connect(address, prepare_threshold=None)


@pytest.fixture(params=["direct", "pgbouncer"])
def address(request, postgres, home):
    make_server_keys(home / "keys")
    direct = postgres.new_database(**ODD_DEFAULTS)
    with postgres.behind_pgbouncer(direct) if request.param == "pgbouncer" else nullcontext(direct) as address:
        yield address


def test_many_calls_at_once_in_one_vault(address, make_gateway):
    gateway = make_gateway(store={"database_url": address})

    def round_trip(number):
        session, mail = gateway.session("chat"), f"user{number}@example.com"
        return session.restore(session.redact("send", mail).arguments, once=True) == mail

    with ThreadPoolExecutor(10) as threads:
        assert all(threads.map(round_trip, range(50)))
    result = check_trail(gateway.store.database)
    assert (result.records, result.problems) == (100, [])


def test_a_record_is_on_disk_before_its_call_leaves_and_no_setting_outlasts_it(address, make_gateway):
    gateway = make_gateway(store={"database_url": address})
    with connect(address) as admin:
        admin.execute("ALTER TABLE audit_records ADD mode text DEFAULT current_setting('synchronous_commit')")
    gateway.redact("send", EMAIL)
    session = gateway.session("chat")
    session.restore(session.redact("send", EMAIL).arguments)
    with connect(address) as admin:
        assert admin.execute("SELECT mode FROM audit_records").fetchall() == [("on",)] * 3
        for _ in range(3):  # each of the pooler's connections, which other applications get next
            admin.commit()
            query = "SELECT current_setting('synchronous_commit'), current_setting('lock_timeout')"
            assert admin.execute(query).fetchone() == ("off", "0")


def test_a_stricter_commit_mode_is_kept_and_a_snapshot_stands_still(postgres, make_gateway, home):
    make_server_keys(home / "keys")
    gateway = make_gateway(store={"database_url": postgres.new_database(synchronous_commit="remote_apply")})
    with gateway.store.database.begin() as connection:
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "remote_apply"
    with gateway.store.database.snapshot() as connection:
        assert connection.exec_driver_sql("SHOW lock_timeout").scalar() == "5s"
        assert connection.exec_driver_sql("SELECT count(*) FROM audit_records").scalar() == 0
        gateway.redact("send", EMAIL)
        assert connection.exec_driver_sql("SELECT count(*) FROM audit_records").scalar() == 0


def test_a_locked_table_blocks_calls_and_readiness_until_it_is_let_go(address, home, make_gateway):
    call = {"name": "send", "arguments": {"to": EMAIL}}
    gateway = make_gateway(store={"database_url": address})
    with Running(home, database_url=address) as server, ThreadPoolExecutor(1) as threads:
        with connect(address) as admin:
            admin.execute("LOCK TABLE audit_originals")
            assert server.http.get("/readyz").status_code == 503
            reply = threads.submit(server.post, "tool-calls", **call)
            with pytest.raises(Blocked, match="lock timeout") as raised:
                gateway.redact("send", EMAIL)
            assert (raised.value.cause, reply.result()["status"]) == (Cause.STORE, "blocked")
        assert server.is_ready()
        assert server.post("tool-calls", **call)["status"] == "allowed"


def test_those_who_stand_in_line_do_not_each_wait_out_the_lock(postgres, make_gateway, home, monkeypatch):
    monkeypatch.setattr("toolveil.store.audit._LONGEST_TURN_TAKING", 1)
    make_server_keys(home / "keys")
    session = make_gateway(store={"database_url": (address := postgres.new_database())}).session("chat")
    token = session.redact("send", EMAIL).arguments
    with connect(address) as admin, ThreadPoolExecutor(6) as threads:
        admin.execute("LOCK TABLE audit_records")
        errors = [future.exception() for future in [threads.submit(session.restore, token) for _ in range(6)]]
    assert all(isinstance(error, StoreError) for error in errors)
    assert any("too slow" in str(error) for error in errors)
    assert session.restore(token) == EMAIL
