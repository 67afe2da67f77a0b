"""A full disk, a read-only state folder and a locked database."""

import resource
import sqlite3
from contextlib import closing

import pytest

from tests.parts import as_a_user, files_end_at
from tests.store.trail import EMAIL, assert_recorded, wait_until
from toolveil import Blocked, Cause, ToolveilError

NO_LIMIT = (resource.RLIM_INFINITY, resource.RLIM_INFINITY)


def assert_blocked(guard, reason):
    with pytest.raises(Blocked, match=reason) as caught:
        guard.redact("t", EMAIL)
    assert caught.value.cause is Cause.STORE


@pytest.mark.parametrize("size", [0, 100, 5000, 40_000])
def test_a_first_run_on_a_full_disk_is_an_error_and_the_next_one_works(make_gateway, home, size):
    with files_end_at(size), pytest.raises(ToolveilError, match=f"cannot use {home}"):
        make_gateway()
    gateway = make_gateway()
    assert_recorded(gateway.store, [gateway.redact("t", EMAIL).call_id])


def test_a_disk_that_fills_up_blocks_calls_until_there_is_room(gateway):
    session = gateway.session("chat")
    first = session.redact("t", EMAIL)
    with files_end_at(10_000):  # a buffer file still fits
        buffered = gateway.redact("t", EMAIL)
    with files_end_at(0):
        assert_blocked(gateway, "neither the database nor the buffer")
        assert_blocked(session, "the database failed")
        with pytest.raises(ToolveilError, match="the database failed"):
            session.restore(first.arguments)
    last = session.redact("t", EMAIL)
    assert session.restore(last.arguments) == EMAIL
    wait_until(lambda: not gateway.store.audit.buffer.files())
    assert assert_recorded(gateway.store, [first.call_id, buffered.call_id, last.call_id]).records == 4


def test_the_command_on_a_disk_that_fills_up(redacting, make_gateway):
    command, statuses = redacting(), []
    for limit in (NO_LIMIT, (0, resource.RLIM_INFINITY), NO_LIMIT):
        resource.prlimit(command.process.pid, resource.RLIMIT_FSIZE, limit)
        statuses.append(command.call()["status"])
    assert statuses == ["allowed", "blocked", "allowed"]
    assert command.finish()[0] == 1
    assert assert_recorded(make_gateway().store, []).records == 2


@pytest.mark.parametrize("is_new", [True, False])
def test_a_read_only_state_folder(make_gateway, redacting, home, is_new):
    home.mkdir() if is_new else make_gateway().close()
    for path in (*home.rglob("*"), home):
        path.chmod(path.stat().st_mode & 0o500)
    code, errors = redacting(under=as_a_user()).finish()
    assert code == 2
    problem = "Permission denied" if is_new else "its folder is read-only"
    assert errors.startswith(f"toolveil: cannot use {home / 'toolveil.db'}: {problem}")


def test_a_locked_database(make_gateway, home, monkeypatch):
    monkeypatch.setattr("toolveil.store.sqlite_file.SECONDS_TO_WAIT", 0.05)
    make_gateway().close()
    with closing(sqlite3.connect(home / "toolveil.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        gateway, strict = make_gateway(), make_gateway(store={"persistent_buffer": False})
        calls = [gateway.redact("t", EMAIL).call_id for _ in range(2)]
        assert_blocked(strict, "database is locked")
        assert_blocked(gateway.session("chat"), "database is locked")
        with pytest.raises(ToolveilError, match=r"toolveil\.db: .*locked"):  # it cannot deliver the buffer
            make_gateway()
    calls.append(strict.redact("t", EMAIL).call_id)
    wait_until(lambda: not gateway.store.audit.buffer.files())
    assert assert_recorded(gateway.store, calls).records == 3
