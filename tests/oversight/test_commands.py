import asyncio
import json

import pytest
from typer.testing import CliRunner

from tests.oversight.people import EMAIL, hold, key_for
from tests.server.running import wait_until
from toolveil.cli import app
from toolveil.errors import Conflict, Forbidden, Refused
from toolveil.store.tables import now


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


def test_the_terminal_shows_every_value_and_what_a_redaction_left(make_gateway):
    gateway = make_gateway(review=True)
    id = hold(
        gateway, {"body": f"noodle, noodles, noodlebar, {EMAIL}", "delete_all": True, "cc": [], "x": "a\u200b\u202eb"}
    )
    rita, sam = (key_for(gateway, holder, "reviewer")[0] for holder in ("rita", "sam"))
    assert "     delete_all: true\n     cc: []\n" in run("review", "show", id, key=rita)
    assert '"x": "a\\u200b\\u202eb"' in run("review", "show", id, key=rita)
    redacted = run("review", "redact", id, "--text", "noodle", "--within", "noodles", key=rita)
    assert "<PERSON_NAME_1>, <PERSON_NAME_1>s, noodlebar" in redacted
    assert "Redacted in 2 places. It still stands in 1 more" in redacted
    assert "revision 1" in run("review", "show", id, key=sam)
    with pytest.raises(Refused, match="who made it"):
        run("review", "undo", id, key=sam)
    assert "noodle, noodles" in run("review", "undo", id, key=rita)
    for options, message in [((), "has undone a redaction"), (("--revision", 1), "was changed")]:
        with pytest.raises(Conflict, match=message):
            run("review", "approve", id, *options, key=sam)
    run("review", "approve", id, "--revision", 2, key=sam)
    with pytest.raises(Conflict, match=r"approved the call \(sam"):
        run("review", "reject", id, key=rita)
    assert [finding.category for finding in gateway.collect(id).findings] == ["EMAIL"]


def test_the_list_gives_a_waiting_callers_deadline_until_it_leaves(database, make_gateway):
    gateway = make_gateway(review=True)
    id = hold(gateway)

    def hours_left():
        return (json.loads(run("review", "list", "--json"))["expires_at"] - now()) / 3600e6

    async def main():
        waiting = asyncio.create_task(gateway.acollect(id, wait=3600))
        await asyncio.to_thread(wait_until, lambda: hours_left() < 1)
        waiting.cancel()
        await asyncio.wait([waiting])

    asyncio.run(main())
    assert hours_left() > 23


def test_deciding_takes_a_key(make_gateway, cli):
    refused = cli("review", "approve", hold(make_gateway(review=True)))
    assert (refused.returncode, refused.stdout) == (2, "")
    assert refused.stderr.startswith("toolveil: set TOOLVEIL_KEY")
