import json

import pytest
from typer.testing import CliRunner

from tests.oversight.people import EMAIL, hold, key_for
from toolveil.cli import app
from toolveil.errors import Forbidden


def run(*arguments, key="", stdin=None, exit_code=0):
    """In this process, which is quicker than the `cli` fixture."""
    environment = {"TOOLVEIL_KEY": key, "TOOLVEIL_RULES_ONLY": "true"}
    result = CliRunner().invoke(app, list(map(str, arguments)), stdin, environment, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.stdout


def test_a_review_from_the_terminal(make_gateway, tmp_path):
    gateway = make_gateway(review=True)
    id = hold(gateway, {"body": f"Tell Zorbo \x1b[2J[bold] at {EMAIL}"})
    key = key_for(gateway, "rita", "reviewer")[0]
    assert id in run("review", "list")
    assert json.loads(run("review", "list", "--json"))["id"] == id
    assert id not in run("review", "list", key=key_for(gateway, "olga", "reviewer", account="other")[0])
    assert "Tell Zorbo \\x1b[2J[bold] at <EMAIL_1>" in run("review", "show", id, key=key)
    assert "Tell <PERSON_NAME_1> " in run("review", "redact", id, key=key, stdin="Zorbo\n")
    run("review", "approve", id, "--note", "ask Zorbo", key=key)
    assert gateway.collect(id).arguments == {"body": "Tell <PERSON_NAME_1> \x1b[2J[bold] at <EMAIL_1>"}

    run("review", "export", "-o", tmp_path / "cases.jsonl", key=key)
    assert len(json.loads((tmp_path / "cases.jsonl").read_text())["pii"]) == 2
    assert "Zorbo" not in run("audit", "show", id) + run("audit", "export") + run("audit", "list")
    assert "ask Zorbo" in run("audit", "show", id, key=key_for(gateway, "ada", "auditor")[0])
    assert json.loads(run("audit", "overview", "--since", "1d", "--json"))["by_category"][0]["replaced"] == 1
    assert "released" in run("audit", "overview", "--tool", "send", "--step", "hour")
    assert "hashes last checked" in run("audit", "status", "--verify")
    with pytest.raises(Forbidden):
        run("audit", "list", key=key)


def test_deciding_takes_a_key(make_gateway, cli):
    refused = cli("review", "approve", hold(make_gateway(review=True)))
    assert (refused.returncode, refused.stdout) == (2, "")
    assert refused.stderr.startswith("toolveil: set TOOLVEIL_KEY")
