"""No checkpoint may start on a log that a writer could reset. `SQLiteFile._checkpoint` says why."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from toolveil import load_policy
from toolveil.store import Store, sqlite_file

# In another process, since closing the log's index here would drop SQLite's locks on it.
# The numbers are the WAL format's `mxFrame` and `nBackfill`: the pages in the log, and how many are copied.
COUNT_PAGES = """
import struct, sys
index = open(sys.argv[1] + "-shm", "rb").read()
print(*struct.unpack_from("I", index, 16), *struct.unpack_from("I", index, 96))
"""


@pytest.fixture
def store():
    with Store(load_policy()) as store:
        yield store


def pages(store):
    return [*map(int, subprocess.check_output([sys.executable, "-c", COUNT_PAGES, store.database.file.path]).split())]


def test_the_settings(store):
    with store.database.begin() as connection:
        names = ("fullfsync", "wal_autocheckpoint", "synchronous", "secure_delete")
        assert [connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in names] == [1, 0, 2, 1]


def test_a_checkpoint_always_has_a_page_to_copy_and_no_other_beside_it(store, monkeypatch):
    seen, connect = [], sqlite_file._connect

    def look(statement):
        if "wal_checkpoint" in statement:
            monkeypatch.setattr(sqlite_file, "_connect", connect)
            logged, copied = pages(store)
            seen.append((logged > copied, store.database.file.empty_log()))

    def traced(*given):
        (connection := connect(*given)).set_trace_callback(look)
        return connection

    monkeypatch.setattr(sqlite_file, "_connect", traced)
    store.database.set_fact("large", "x" * 5_000_000)
    logged, copied = pages(store)
    assert logged == copied > 1000  # the next writer resets this log
    monkeypatch.setattr(sqlite_file, "_connect", traced)
    assert store.database.empty_log()
    assert seen == [(True, False)] * 2


def test_nothing_is_copied_while_another_connection_writes(store):
    store.database.set_fact("small", "x")
    before = pages(store)
    with closing(sqlite3.connect(store.database.file.path)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert not store.database.empty_log()
    assert pages(store) == before
    assert store.database.empty_log()
    assert pages(store) == [0, 0]


def test_the_log_is_cut_back_after_many_writers_and_a_long_reader(store, home):
    def write(name):
        for number in range(40):
            store.database.set_fact(f"{name}{number}", "x" * 100_000)

    with store.database.snapshot() as reader, ThreadPoolExecutor(3) as threads:
        reader.exec_driver_sql("SELECT count(*) FROM store_facts").all()
        list(threads.map(write, "abc"))
        assert (home / "toolveil.db-wal").stat().st_size > 12_000_000
    write("d")
    write("e")
    assert (home / "toolveil.db-wal").stat().st_size < 5_000_000
    with store.database.begin() as connection:
        assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
        assert connection.exec_driver_sql("SELECT count(*) FROM store_facts WHERE value LIKE 'xx%'").scalar() == 200
