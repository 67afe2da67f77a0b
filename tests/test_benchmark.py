import os
import subprocess
import sys
from pathlib import Path

EVAL = Path(__file__).parents[1] / "eval"


def bench(*arguments):
    command = [sys.executable, "-m", "bench", "--quick", "--no-peers", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | {"PYTHONPATH": str(EVAL)}, capture_output=True, text=True)


def test_it_prints_tables_and_leaves_nothing_behind(tmp_path):
    done = bench("library", "trail", "proxy", "guard", "--scratch", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Without `--data`" in done.stdout
    for row in (
        "20 rows of 5 fields",
        "`audit verify`",
        "Console: one call",
        "Turn 5",
        "One line, with 600 values in the vault",
    ):
        assert f"\n| {row} | " in done.stdout
    assert not list(tmp_path.iterdir())  # which is also where the user's own state folder would be


def test_it_refuses_a_database_that_is_in_use(gateway, home, tmp_path):
    gateway.redact("ping", {})
    [file] = home.glob("*.db")
    done = bench("trail", "--database-url", f"sqlite:///{file}", "--scratch", tmp_path)
    assert (done.returncode, done.stderr) == (1, "bench: that database is not empty\n")
