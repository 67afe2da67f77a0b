import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.samples import EMAIL

EXAMPLES = Path(__file__).parents[2] / "examples"
CALL = json.dumps({"tool_name": "t", "arguments": {"to": EMAIL}})


@pytest.fixture(autouse=True)
def rules_only(home, monkeypatch):
    monkeypatch.setenv("TOOLVEIL_RULES_ONLY", "true")


def test_the_examples_run_through(cli):
    result = cli("redact", EXAMPLES / "calls.jsonl", env={"TOOLVEIL_RULES_ONLY": ""})
    assert (result.returncode, result.stderr) == (0, "")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert [list(line) for line in lines] == [["status", "tool_name", "arguments", "findings"]] * 8
    assert lines[1]["arguments"] == {"city": "Paris", "days": 3}
    assert "<CREDIT_CARD_1>" in json.loads(lines[2]["arguments"])["text"]
    assert '{"recipient": "<PERSON_NAME_1>", "address": "<ADDRESS_1>", "weight_kg": 1.50}' in result.stdout
    assert not re.search("Mira|Holt|Okafor|Souza|Tom", result.stdout)


def test_bad_lines_are_reported_by_number_and_the_rest_go_on(cli, tmp_path):
    lines = [CALL[:-1] + f', "user": "{EMAIL}"}}', CALL[:-3], f'{{"name": "{EMAIL}"}}', CALL.replace('"t"', '"shell"')]
    file = tmp_path / "calls.jsonl"
    file.write_bytes("\r\n".join(lines).encode("utf-8-sig") + b'\n{"tool_name": "caf\xe9"}\n' + CALL.encode())
    result = cli("redact", file, "--policy", EXAMPLES / "support-agent.toml")
    outcomes = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.returncode == 1
    assert [outcome["status"] for outcome in outcomes] == ["allowed", *["blocked"] * 4, "allowed"]
    assert [outcome["reason"][:7] for outcome in outcomes[1:5]] == ["line 2:", "line 3:", "the pol", "line 5:"]
    assert not any("arguments" in outcome for outcome in outcomes[1:5])
    assert re.findall(r"line (\d):", result.stderr) == ["2", "3", "5"]
    assert "mira" not in result.stdout + result.stderr


def test_empty_input_is_pointed_out(cli):
    result = cli("redact")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "toolveil: the input holds no calls\n")


def test_standard_input_and_observe(cli):
    result = cli("redact", stdin=f"[{CALL}]", env={"TOOLVEIL_OBSERVE": "true"})
    assert (result.returncode, json.loads(result.stdout)["status"]) == (0, "observed")


@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [(["gone.jsonl"], {}, "cannot read gone.jsonl"), ([], {"TOOLVEIL_STILE": "x"}, "TOOLVEIL_STILE")],
)
def test_bad_usage(cli, arguments, env, message):
    result = cli("redact", *arguments, env=env)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def on_a_terminal(stream, text, tmp_path):
    """What a terminal on that stream is sent, when `text` is redirected to the command."""
    (tmp_path / "calls").write_text(text)
    screen, terminal = pytest.importorskip("pty").openpty()
    streams = {"stdout": subprocess.DEVNULL, stream: terminal}
    command, shown = [sys.executable, "-m", "toolveil", "redact"], b""
    env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"}
    with (tmp_path / "calls").open() as calls, subprocess.Popen(command, stdin=calls, env=env, **streams):
        os.close(terminal)
        with suppress(OSError):  # Linux's way to say that the other end has closed
            while data := os.read(screen, 65536):
                shown += data
    os.close(screen)
    return shown.decode()


def test_a_terminal_gets_colour_and_no_control_codes_from_a_call(tmp_path):
    call = {"tool_name": "t", "arguments": f"\x1b]0;title\x07 \x9b2J [red]{EMAIL}"}
    shown = on_a_terminal("stdout", json.dumps(call), tmp_path)
    assert "\x1b[1;32mallowed" in shown
    assert "[red]\x1b[1;35m<EMAIL_1>" in shown
    assert "\x1b]" not in shown
    assert "\x9b" not in shown


def test_long_input_gets_a_progress_bar(tmp_path):
    assert "Reading calls" in on_a_terminal("stderr", CALL + " " * 60_000, tmp_path)
