import pytest

from tests.postgres import Postgres, make_server_keys
from tests.store.trail import EMAIL, assert_recorded, execute, wait_until
from toolveil import Blocked, Cause, StoreError
from toolveil.oversight.trail import chain_state

BREAK, MEND = "ALTER TABLE audit_values RENAME TO away", "ALTER TABLE away RENAME TO audit_values"


@pytest.fixture
def gateway(make_gateway):
    return make_gateway(store={"persistent_buffer": True})


def redact(gateway, times=1):
    return [gateway.redact("t", EMAIL).call_id for _ in range(times)]


def test_records_wait_on_disk_and_are_delivered_in_one_chain(database, gateway, caplog):
    store, calls = gateway.store, redact(gateway)
    execute(store, BREAK)
    calls += redact(gateway, 3)
    assert len(store.audit.buffer.files()) == 3
    assert caplog.text.count("audit_buffering") == 1
    execute(store, MEND)
    calls += redact(gateway)
    wait_until(lambda: not store.audit.buffer.files())
    assert len(assert_recorded(store, calls).heads) == 1


def test_a_restore_leaves_no_gap_behind_it_while_records_wait(gateway, monkeypatch):
    monkeypatch.setattr("toolveil.store.audit._SECONDS_BETWEEN_RETRIES", 600)
    session = gateway.session("chat")
    token = session.redact("t", EMAIL).arguments
    execute(gateway.store, BREAK)
    redact(gateway)
    execute(gateway.store, MEND)
    session.restore(token)
    assert chain_state(gateway.store).problems == []
    gateway.store.audit.deliver_buffered()
    assert chain_state(gateway.store).records == 3


def test_the_next_start_delivers_the_buffer_once_and_sets_a_damaged_file_aside(database, gateway, make_gateway, home):
    other = make_gateway()
    execute(other.store, BREAK)
    calls = redact(gateway, 2)
    gateway.close()
    execute(other.store, MEND)
    first = gateway.store.audit.buffer.files()[0]
    first.with_name("copy.json").write_bytes(first.read_bytes())
    first.with_name("0.json").write_text('{"rows": {"audit_records": [{}]}}')
    assert assert_recorded(make_gateway().store, calls).records == 2
    assert [file.name for file in (home / "buffer").iterdir()] == ["0.damaged"]


def test_a_call_is_blocked_when_nothing_can_be_written(database, gateway, home):
    calls = redact(gateway)
    (home / "buffer").write_text("a file in the folder's place")
    execute(gateway.store, BREAK)
    with pytest.raises(Blocked, match="neither the database nor the buffer") as caught:
        redact(gateway)
    assert caught.value.cause is Cause.STORE
    (home / "buffer").unlink()
    execute(gateway.store, MEND)
    calls += redact(gateway)
    wait_until(lambda: not gateway.store.audit.buffer.files())
    assert assert_recorded(gateway.store, calls).records == 2


def test_a_commit_that_only_reports_failure_loses_no_later_record(make_gateway, monkeypatch):
    gateway = make_gateway(store={"persistent_buffer": False})
    add_rows = gateway.store.database.add_rows

    def reply_is_lost(*arguments, **options):
        add_rows(*arguments, **options)
        raise StoreError("the connection dropped")

    with monkeypatch.context() as patch:
        patch.setattr(gateway.store.database, "add_rows", reply_is_lost)
        with pytest.raises(Blocked):
            redact(gateway)
    assert_recorded(gateway.store, redact(gateway))


def test_a_server_that_crashes_and_comes_back(make_gateway, home):
    make_server_keys(home / "keys")
    with Postgres() as server:
        store = {"database_url": server.new_database()}
        strict, buffering = make_gateway(store=store), make_gateway(store=store | {"persistent_buffer": True})
        calls = redact(strict) + redact(buffering)
        server.stop()
        calls += redact(buffering, 2)
        with pytest.raises(Blocked, match="the database failed"):
            redact(strict)
        server.start()
        calls += redact(strict)
        wait_until(lambda: not buffering.store.audit.buffer.files())
        assert assert_recorded(strict.store, calls).records == 5
