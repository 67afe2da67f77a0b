"""The commands tell an auditor what the console does, also of a store that an earlier release wrote."""

import json
import os
import uuid

import pytest

from tests.detect.llm.model import completion, honest_reply
from tests.oversight.people import EMAIL, desk_for, hold, rows
from tests.released.test_store_0_2_0 import gateway as old_gateway  # noqa: F401
from tests.store.test_tampering import drop_triggers
from tests.store.trail import execute
from toolveil.oversight.trail import Filter, Trail, known_problems, overview, verify_and_remember
from toolveil.pipeline.review_queue import Queue
from toolveil.store.keys import Keyring
from toolveil.store.tables import audit_records


def test_an_id_finds_the_records_of_both_releases(old_gateway):  # noqa: F811
    old_gateway.session("chat").redact("send", {"to": EMAIL})
    trail, wanted = Trail(old_gateway.store, "default"), Filter(session_id="chat")
    assert [record.session_id == "chat" for record in trail.all(wanted)] == [True, True, True, False]
    newest = trail.page(wanted, size=3)
    assert newest.records + trail.page(wanted, newest.cursor).records == list(trail.all(wanted))[::-1]
    assert [record.problem for record in trail.all() if record.problem] == []
    assert verify_and_remember(old_gateway.store).problems == []


def test_an_id_that_was_queued_in_clear_does_not_reach_later_records(make_gateway, monkeypatch):
    gateway = make_gateway(review=True)
    with monkeypatch.context() as as_it_was:
        as_it_was.setattr(Keyring, "opaque", lambda _, id: id)
        id = hold(gateway.session("Mira Holt"))
    desk_for(gateway).approve(id)
    Queue(gateway.store).take("default", id)
    records = Trail(gateway.store, None).all(Filter(session_id="Mira Holt"))
    assert ["Holt" in record.session_id for record in records] == [True, False, False]


@pytest.mark.parametrize("id", ["mira", "mira-holt-4471", "deadbeef", "4155550137", "米拉", f"mira-{uuid.UUID(int=7)}"])
def test_an_id_that_may_name_someone_is_hashed(gateway, id):
    gateway.session(id).redact("send", {}, trace_id=id)
    [record] = rows(gateway, audit_records)
    assert record.session_id == record.trace_id == gateway.store.keys.hashed(id)


@pytest.mark.parametrize("id", [str(uuid.UUID(int=7 << 100)), "4bf9" * 8, f"00-{'4bf9' * 8}-{'00f0' * 4}-01"])
def test_a_random_id_stays_as_other_systems_know_it(gateway, id):
    gateway.redact("send", {}, trace_id=id)
    assert [record.trace_id for record in rows(gateway, audit_records)] == [id]


def test_the_llm_reads_an_observed_call_that_would_be_blocked(make_gateway, serve):
    names = {"Zorbo": "PERSON_NAME"}
    server = serve(lambda request: request.answer(body=completion(honest_reply(request.body, "payload", names))))
    llm = {"base_url": f"{server.url}/v1", "model": "tiny", "timeout": 60}
    gateway = make_gateway(observe=True, llm=llm, tools={"send": {"block": [{"categories": ["EMAIL"]}]}})
    call = gateway.redact("send", {"body": f"Tell Zorbo at {EMAIL}"})
    assert [finding.category for finding in call.findings] == ["PERSON_NAME", "EMAIL"]
    assert len(server.requests) == 1


def test_a_held_call_keeps_its_gaps_until_it_is_released(database, make_gateway):
    gateway = make_gateway(review=True, categories=["EMAIL"])
    id = hold(gateway)
    assert overview(gateway.store, None).gaps == []
    desk_for(gateway).approve(id)
    gateway.collect(id)
    assert [gap[:2] for gap in overview(gateway.store, None).gaps] == [("categories_off", 1), ("rules_only", 1)]


def test_the_commands_count_what_went_in_clear_and_what_was_not_looked_at(make_gateway, cli):
    gateway = make_gateway(tools={"raw": {"bypass": True}, "crm": {"inside": True}})
    with gateway.session() as session:
        call = session.redact("crm", {"email": session.receive("crm", EMAIL)})
        session.redact("raw", {"to": EMAIL})
    shown = cli("audit", "overview", "--category", "EMAIL").stdout
    assert "crm EMAIL 1 0 1" in " ".join(shown.split())
    assert "not looked at: 1 call bypassed" in shown
    assert [
        json.loads(line)["call_id"] for line in cli("audit", "list", "--sent", "in-clear", "--json").stdout.splitlines()
    ] == [call.call_id]
    assert "EMAIL at email: restored" in cli("audit", "show", call.call_id[-8:]).stdout
    assert "no tool of that name; it has crm" in cli("audit", "overview", "--tool", "cmr").stderr


@pytest.mark.parametrize("change", ["detail = 'not JSON'", "detail = '[1]'", "at = 'noon'", "tool = x'ff'"])
def test_a_damaged_record_is_read_and_named(gateway, change):
    for _ in range(3):
        gateway.redact("send", {"to": EMAIL})
    drop_triggers(gateway.store)
    execute(gateway.store, f"UPDATE audit_records SET {change} WHERE seq = 2")
    assert sum(row.calls for row in overview(gateway.store, None).by_tool) == 3
    damaged = [record.as_json() for record in Trail(gateway.store, None).all() if record.problem]
    assert [record["problem"] for record in json.loads(json.dumps(damaged))] == known_problems(gateway.store)
    assert known_problems(gateway.store) == verify_and_remember(gateway.store).problems != []


def test_every_reading_command_says_that_the_chain_is_broken(gateway, cli):
    first, *_ = (gateway.redact("send", {}).call_id for _ in range(3))
    assert cli("audit", "status").returncode == 0
    drop_triggers(gateway.store)
    execute(gateway.store, "DELETE FROM audit_records WHERE seq = 2")
    for command in (["overview"], ["export"], ["show", first], ["status"]):
        result = cli("audit", *command)
        assert (result.returncode, "removed before record 3" in result.stdout + result.stderr) == (1, True)
    assert result.stdout.startswith("2 records")


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_an_export_needs_no_write_access(database, gateway, cli):
    url = os.environ["TOOLVEIL_DATABASE_URL"]
    call = gateway.redact("send", {})
    execute(gateway.store, f"ALTER DATABASE {url.rpartition('/')[2]} SET default_transaction_read_only = on")
    result = cli("audit", "export", "--tool", "send")
    assert (result.returncode, json.loads(result.stdout)["call_id"]) == (0, call.call_id)
