"""`toolveil mcp` in front of a child process."""

import io
import json
import os
import signal
import subprocess
import sys
import time

import pytest
from typer.testing import CliRunner

from tests.mcp.wire import CANARY, line, text_of
from toolveil import ConfigError
from toolveil.cli import app
from toolveil.mcp import pipes
from toolveil.payload import MAX_BYTES

SERVER = """
import json, os, subprocess, sys, time
if "--stay" in sys.argv:
    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"])
print("Starting up", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params", {})
    if params.get("name") == "die":
        os._exit(3)
    if params.get("name") != "hang":
        result = {"params": params, "environment": dict(os.environ), "argv": sys.argv[1:]}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
if "--stay" in sys.argv:
    time.sleep(100)
"""


def calls(**arguments_by_tool):
    messages = [
        {"id": name, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        for name, arguments in arguments_by_tool.items()
    ]
    return "".join(line(message).decode() + "\n\n" for message in messages)


def replies(output):
    return {reply["id"]: reply for reply in map(json.loads, output.splitlines())}


def test_the_environment_large_messages_and_a_clean_output(cli):
    large = "word\n" * (MAX_BYTES // 5 - 100)  # longer still as JSON
    stdin = calls(large={"text": large}, number={"phone": 4155550137}, small={"to": CANARY})
    done = cli("mcp", sys.executable, "-c", SERVER, "--url", stdin=stdin, env={"DESK_KEY": "sesame"})
    assert done.returncode == 0, done.stderr
    answers = replies(done.stdout)
    assert answers["large"]["result"]["params"]["arguments"]["text"] == large
    assert "toolveil blocked this call" in text_of(answers["number"])
    result = answers["small"]["result"]
    assert result["argv"] == ["--url"]
    assert result["environment"]["DESK_KEY"] == "sesame"
    assert not [name for name in result["environment"] if name.startswith("TOOLVEIL_")]
    assert "mira" not in done.stderr


def started(*server_arguments):
    command = [sys.executable, "-m", "toolveil", "mcp", "--", sys.executable, "-c", SERVER, *server_arguments]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, start_new_session=True)


def test_a_dying_server_fails_what_is_open_and_the_command():
    with started() as proxy:
        print(calls(hang={}, die={}), file=proxy.stdin, flush=True)
        assert proxy.wait(60) == 1
        errors = {id: reply["error"]["message"] for id, reply in replies(proxy.stdout.read()).items()}
        assert errors == dict.fromkeys(("hang", "die"), "toolveil: the MCP server exited with status 3")
        assert proxy.stderr.read().endswith("toolveil: the MCP server exited with status 3\n")


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_server_and_its_children_though_the_client_does_not_read(number):
    with started("--stay") as proxy:
        print(calls(note={"text": "word " * 30_000}), file=proxy.stdin, flush=True)
        assert proxy.stdout.read(1) == "{"
        for _ in range(2):
            os.killpg(proxy.pid, number)  # as a terminal does
            time.sleep(0.1)
        assert proxy.wait(60) == 0
        # Each of the three holds this pipe for as long as it lives.
        assert "Traceback" not in proxy.communicate(timeout=30)[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name one server"),
        (["--url", "http://127.0.0.1", "--", "server"], "name one server"),
        (["--header", "A: b", "--", "server"], "goes with --url"),
        (["--", "no-such-mcp-server"], "cannot find the MCP server's command"),
    ],
)
def test_bad_usage(arguments, cause):
    with pytest.raises(ConfigError, match=cause):
        CliRunner().invoke(app, ["mcp", *arguments], catch_exceptions=False)


def test_a_line_over_the_limit_does_not_spill_into_the_next(monkeypatch):
    monkeypatch.setattr(pipes, "MAX_MESSAGE", 4)
    assert list(pipes.lines(io.BytesIO(b"abc\nabcdefghij\n\r\nabcd\nab"))) == [b"abc\n", b"abcde", b"abcd\n", b"ab"]
