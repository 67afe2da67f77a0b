import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.store.trail import EMAIL

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]


class Redacting:
    """A running `toolveil redact`, which is fed one call at a time."""

    def __init__(self, process):
        self.process = process

    def call(self):
        self.process.stdin.write(json.dumps({"tool_name": "t", "arguments": {"body": f"Write to {EMAIL}"}}) + "\n")
        self.process.stdin.flush()
        line = self.process.stdout.readline()
        assert EMAIL not in line
        return json.loads(line) if line else None

    def finish(self):
        """The exit code and standard error."""
        output, errors = self.process.communicate(timeout=120)
        assert EMAIL not in output + errors
        assert "Traceback" not in errors
        return self.process.returncode, errors


@pytest.fixture
def redacting(tmp_path):
    """`redacting(policy_text, under=[...])` starts the command, under another such as `prlimit`."""
    with ExitStack() as running:

        def start(policy="rules_only = true", under=()):
            (tmp_path / "policy.toml").write_text(policy)
            command = [*under, sys.executable, "-m", "toolveil", "redact", "--policy", tmp_path / "policy.toml"]
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            process = running.enter_context(subprocess.Popen(command, text=True, **pipes))
            running.callback(process.kill)
            return Redacting(process)

        yield start


@pytest.fixture
def scenario():
    """Runs a function of scenarios.py in a process of its own, and gives the words that it prints."""

    def run(name, *arguments):
        command = [sys.executable, "-m", "tests.faults.scenarios", name, *map(str, arguments)]
        options = {"cwd": Path(__file__).parents[2], "timeout": 150}
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert result.returncode == 0, result.stderr
        assert EMAIL not in result.stderr
        return result.stdout.split()

    return run
