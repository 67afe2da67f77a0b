import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.store.trail import EMAIL, assert_recorded, rows


@pytest.fixture
def start():
    """Starts writers, and lets them all open the store at the same moment."""
    with ExitStack() as running:

        def start(mode, count=1):
            command, pipes = [sys.executable, "-m", "tests.store.writer", mode], subprocess.PIPE
            options = {"stdin": pipes, "stdout": pipes, "text": True, "cwd": Path(__file__).parents[2]}
            writers = [running.enter_context(subprocess.Popen(command, **options)) for _ in range(count)]
            for writer in writers:
                running.callback(writer.kill)
                assert writer.stdout.readline() == "ready\n"
            for writer in writers:
                writer.stdin.close()
            return writers

        yield start


def released_by(writers):
    return [call_id for writer in writers for call_id in writer.stdout.read().split()]


def test_threads(database, gateway):
    with ThreadPoolExecutor(8) as pool:
        calls = list(pool.map(lambda _: gateway.redact("t", EMAIL).call_id, range(100)))
    assert assert_recorded(gateway.store, calls).records == 100


def test_processes_that_start_together_on_an_empty_folder(database, start, make_gateway):
    writers = start("together", 3)
    calls = released_by(writers)
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    store = make_gateway().store
    result = assert_recorded(store, calls)
    assert (result.records, len(result.heads)) == (30, 3)
    assert {row["key_id"] for row in rows(store, "audit_originals")} == {store.keys.audit_key_id}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_has_its_own_chain(database, start, make_gateway):
    calls = released_by(start("forked"))
    result = assert_recorded(make_gateway().store, calls)
    assert (len(calls), len(result.heads)) == (8, 2)


def test_every_released_call_outlives_kill_9(database, start, make_gateway):
    writers = start("endless", 2)
    calls = [writer.stdout.readline().strip() for writer in writers for _ in range(40)]
    for writer in writers:
        writer.kill()
    assert all(calls)
    calls += released_by(writers)
    assert_recorded(make_gateway().store, calls)
