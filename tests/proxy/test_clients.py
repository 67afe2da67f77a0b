"""Real clients, each with a network namespace that holds only it, the proxy and a scripted provider."""

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from itertools import pairwise

import pytest

from tests.parts import need, need_module
from tests.proxy.running import EXAMPLE

KEY = "sk_" + "live_" + "51Hq8ZtKd93mXbV7wLpRc2Ye"
SETTINGS = f"DATABASE_URL=postgres://app:vX9tq2Lm7w@db.internal/shop\nSTRIPE_SECRET_KEY={KEY}\nPORT=8080\n"
CUSTOMERS = """id,name,email,phone,plan
1001,Mira Holt,mira.holt@example.com,415-555-0137,basic
1002,Tomas Okafor,t.okafor@example.org,212-555-0188,basic
"""
PLANTED = [KEY, "vX9tq2Lm7w", "Mira", "Holt", "holt@", "555-0137", "Tomas", "Okafor", "okafor@", "555-0188"]
UNSHARE = ["unshare", "--net", *(["--map-root-user"] if hasattr(os, "geteuid") and os.geteuid() else [])]
# The variables that name the programs. Claude Code's licence keeps it out of CI, so it runs only where it is named.
PROGRAMS = {"litellm": "LITELLM_PYTHON", "codex": "CODEX", "codex-code": "CODEX"}
PROGRAMS |= {"claude": "CLAUDE_CODE"} if "CLAUDE_CODE" in os.environ else {}


@cache
def can_cut_the_network():
    return shutil.which("unshare") and not subprocess.run([*UNSHARE, "true"], capture_output=True).returncode


def without_markers(value):
    """A string and one part of text are the same to the provider's cache."""
    if isinstance(value, list):
        is_text = len(value) == 1 and isinstance(value[0], dict) and value[0].get("type") == "text"
        return value[0]["text"] if is_text else list(map(without_markers, value))
    if isinstance(value, dict):
        return {key: without_markers(item) for key, item in value.items() if key != "cache_control"}
    return value


@pytest.mark.parametrize("client", ["openai", "anthropic", *PROGRAMS])
def test_an_agent_edits_a_line_and_the_provider_sees_no_value(client, tmp_path):
    need_module("uvicorn")
    need(can_cut_the_network(), "a network namespace")
    program = os.environ.get(PROGRAMS[client]) if client in PROGRAMS else need_module(client) or sys.executable
    need(program, f"{client} (set {PROGRAMS.get(client)})")
    (project := tmp_path / "project").mkdir()
    (project / ".env").write_text(SETTINGS)
    (project / "customers.csv").write_text(CUSTOMERS)

    command = [*UNSHARE, sys.executable, "-m", "tests.proxy.offline", client, program, tmp_path]
    done = subprocess.run(command, cwd=EXAMPLE.parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (tmp_path / "run.json").write_text(done.stdout)  # for whoever looks into a failure
    run = json.loads(done.stdout)
    assert run["status"] == 0, run["answer"] + run["log"] + done.stderr

    assert run["answer"].strip() == "Tomas Okafor (t.okafor@example.org) is on premium now."
    assert (project / "customers.csv").read_text() == CUSTOMERS.replace("0188,basic", "0188,premium")
    assert (project / ".env").read_text() == SETTINGS
    assert [value for value in PLANTED if value in json.dumps(run["seen"])] == []
    assert "PORT=8080" in json.dumps(run["seen"])
    bodies = [json.loads(text) for path, _, text in run["seen"] if text and "_tokens" not in path]
    histories = [without_markers(b.get("messages") or b["input"]) for b in bodies if "previous_response_id" not in b]
    grown = [(earlier, later) for earlier, later in pairwise(histories) if len(later) > len(earlier)]
    assert len(grown) >= 3
    assert all(later[: len(earlier)] == earlier for earlier, later in grown)
