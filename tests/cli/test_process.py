"""How the command starts and ends."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import toolveil
from tests.evaluation.calls import dataset, save

COMMAND = [sys.executable, "-m", "toolveil"]
CALL = json.dumps({"tool_name": "t", "arguments": {"to": "ana@example.com"}}) + "\n"
posix_only = pytest.mark.skipif(os.name != "posix", reason="takes signals and pipes")


@pytest.fixture(autouse=True)
def as_users_run_it(home, monkeypatch):
    monkeypatch.setenv("TOOLVEIL_RULES_ONLY", "true")
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)


def imported_by(cli, *arguments, stdin=""):
    result = cli(*arguments, stdin=stdin, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in modules
    return modules


@pytest.mark.parametrize("command", [[], ["audit", "list"]])
def test_help_loads_nothing_of_the_gateway(cli, command):
    slow = {"toolveil.policy", "sqlalchemy", "numpy", "rich", "structlog", "phonenumbers"}
    assert imported_by(cli, *command, "--help") & slow == set()


def test_redact_loads_only_what_it_uses(cli, gateway):
    unused = {"rich", "structlog", "jsonschema", "alembic", "openai", "sqlalchemy.dialects.postgresql"}
    assert imported_by(cli, "redact", stdin=CALL) & unused == set()


def test_every_public_name_can_be_found():
    assert [getattr(toolveil, name).__name__ for name in toolveil.__all__] == toolveil.__all__
    assert set(toolveil.__all__) <= set(dir(toolveil))
    assert not hasattr(toolveil, "Gatewy")


def start(*arguments, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # Tests that run as a background job inherit an ignored Ctrl-C.
    ours = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen([*COMMAND, *map(str, arguments)], encoding="utf-8", **pipes | options)
    finally:
        signal.signal(signal.SIGINT, ours)


@posix_only
@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_redact_quietly(number, code):
    with start("redact") as process:
        print(CALL, file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["status"] == "allowed"
        process.send_signal(number)
        assert (process.wait(60), process.stdout.read(), process.stderr.read()) == (code, "", "")


@posix_only
def test_ctrl_c_leaves_no_draft_and_no_trial_store(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    env = os.environ | {"TMPDIR": str(scratch)}
    with start("policy", "suggest", "-", "--output", scratch / "draft.toml", env=env) as process:
        print(CALL + "oops", file=process.stdin, flush=True)
        assert "line 2" in process.stderr.readline()
        assert list(scratch.iterdir())
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read(), list(scratch.iterdir())) == (130, "", [])


@posix_only
@pytest.mark.parametrize("command", [["--help"], ["redact"], ["doctor"], ["audit", "status"]], ids=" ".join)
def test_a_closed_pipe_is_not_mistaken_for_a_block(gateway, command):
    reader, writer = os.pipe()
    os.close(reader)
    with start(*command, stdout=writer) as process:
        os.close(writer)
        assert (process.communicate(CALL, 60)[1], process.returncode) == ("", 141)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="takes /dev/full")
def test_output_to_a_full_disk_is_an_error():
    with Path("/dev/full").open("w") as full, start("redact", stdout=full) as process:
        (message,) = process.communicate(CALL, 60)[1].splitlines()
    assert (process.returncode, "No space left" in message) == (2, True)


def test_tables_survive_an_output_that_is_not_unicode(cli, tmp_path):
    result = cli("eval", save(tmp_path / "calls.jsonl", dataset()), env={"PYTHONIOENCODING": "ascii"})
    assert (result.returncode, result.stderr, "Leak rate 12.5%" in result.stdout) == (0, "", True)
