import csv
import json
import time

import pytest

from tests.oversight.people import EMAIL, database_files, desk_for, everything_stored, hold, key_for, rows
from tests.oversight.test_commands import run
from tests.postgres import private_key_files
from toolveil import Blocked, ConfigError, Held
from toolveil.errors import Conflict, Forbidden, NotFound, Refused
from toolveil.oversight.breakglass.erasure import Erased
from toolveil.oversight.breakglass.grants import BreakGlass
from toolveil.oversight.breakglass.originals import Scope
from toolveil.oversight.breakglass.upkeep import apply_retention, rotate_audit_key
from toolveil.oversight.trail import Filter, Trail
from toolveil.store.integrity import check_trail
from toolveil.store.keys import load_private_keys
from toolveil.store.tables import audit_originals, grants, now, vault_entries

MIRA = Scope(person={EMAIL.upper(): "EMAIL", "+1 (415) 555-0137": "PHONE"})


def person(gateway, holder, *roles, account="default"):
    return BreakGlass(gateway.store, key_for(gateway, holder, *roles, account=account)[1])


def granted(gateway, scope, action="read", **options):
    ada = person(gateway, "ada", "auditor")
    id = ada.request(scope, "ticket 12", action, **options).id
    person(gateway, "bob", "approver").approve(id)
    return ada, id


def private_keys(gateway):
    return load_private_keys(private_key_files(gateway.store))


def values(gateway, scope):
    ada, id = granted(gateway, scope)
    return [opened.value for opened in ada.read(id, private_keys(gateway))]


def test_it_takes_two_people_and_the_private_key(database, make_gateway, caplog, tmp_path):
    gateway = make_gateway()
    call = gateway.redact("send", {"to": EMAIL})
    keys, ada = private_keys(gateway), person(gateway, "ada", "auditor", "approver")
    id = ada.request(MIRA, "Mira Holt asked for her data").id
    bob = person(gateway, "bob", "approver", "auditor")
    with pytest.raises(Forbidden, match="second person"):
        ada.read(id, keys)
    for herself in ada, person(gateway, "Ada", "approver"):
        with pytest.raises(Forbidden, match="different person"):
            herself.approve(id)
    with pytest.raises(Forbidden, match="role"):
        person(gateway, "cy", "auditor").approve(id)
    with pytest.raises(NotFound):
        person(gateway, "di", "approver", account="other").approve(id)
    assert bob.all()[0].reason == "Mira Holt asked for her data"
    bob.approve(id, "spoke to Mira")
    with pytest.raises(Conflict):
        bob.approve(id)
    with pytest.raises(Forbidden, match="only the person"):
        bob.read(id, keys)
    with pytest.raises(Forbidden, match="not to erase"):
        ada.erase(id)
    with pytest.raises(Forbidden, match=gateway.store.keys.audit_key_id):
        ada.read(id, {})
    assert [(opened.call_id, opened.value) for opened in ada.read(id, keys)] == [(call.call_id, EMAIL)]

    steps = [record.outcome for record in Trail(gateway.store, "default").all(Filter(kind="break_glass"))]
    assert steps == ["requested", *["refused"] * 3, "approved", *["refused"] * 3, "read"]
    assert [json.loads(record.message)["event"] for record in caplog.records] == [f"break_glass_{s}" for s in steps]
    assert not any(text in everything_stored(gateway) + caplog.text.lower() for text in ("mira", "555-0137"))
    assert check_trail(gateway.store.database).problems == []


def test_a_grant_expires_whatever_its_row_says_and_can_be_ended(database, make_gateway):
    gateway = make_gateway()
    ada, brief = granted(gateway, MIRA, hours=1e-7)
    with gateway.store.database.begin() as connection:
        connection.execute(grants.update().values(expires_at=2**60))
    ended = granted(gateway, MIRA)[1]
    person(gateway, "bob", "approver").deny(ended)
    for id in brief, ended:
        with pytest.raises(NotFound):
            ada.read(id, private_keys(gateway))


def test_a_scope_opens_nothing_else(database, make_gateway):
    gateway = make_gateway()
    first = gateway.redact("send", {"to": EMAIL, "cc": "bo@example.org"})
    middle = now()
    gateway.redact("call", {"phone": "415-555-0137", "ssn": "155-55-0137"})
    make_gateway(options={"account": "other"}).redact("send", {"to": EMAIL})
    assert values(gateway, MIRA) == [EMAIL, "415-555-0137"]
    assert values(gateway, Scope(first.call_id)) == [EMAIL, "bo@example.org"]
    assert values(gateway, Scope(person={EMAIL: "EMAIL"}, whole_calls=True)) == [EMAIL, "bo@example.org"]
    ada, id = granted(gateway, Scope(since=middle))
    gateway.redact("send", {"to": "later@example.org"})
    assert [opened.value for opened in ada.read(id, private_keys(gateway))] == ["415-555-0137", "155-55-0137"]


@pytest.mark.parametrize(
    "wrong",
    [
        {"scope": Scope()},
        {"scope": Scope(until=5)},
        {"scope": Scope(since=5, until=4)},
        {"scope": Scope("x")},
        {"scope": Scope(person={" - ": "PHONE"})},
        {"reason": " "},
        {"hours": 1000},
        {"hours": float("nan")},
    ],
)
def test_a_request_needs_a_scope_a_reason_and_an_end(gateway, wrong):
    with pytest.raises(Refused):
        person(gateway, "ada", "auditor").request(**{"scope": MIRA, "reason": "ticket 12"} | wrong)


def test_erasing_a_person_reaches_all_that_the_account_keeps_of_them(database, make_gateway, home):
    gateway = make_gateway(tools={"mail": {"review": True, "allow": ["to"]}})
    ours, theirs = gateway.session("chat"), make_gateway(options={"account": "other"}).session("chat")
    sent, sent_by_others = (s.redact("send", [EMAIL, "bo@example.org"]).arguments for s in (ours, theirs))
    naming, unrelated, decided = (
        hold(gateway, {"to": to, "cc": "bo@example.org"}, "mail") for to in (EMAIL, "team", "team")
    )
    desk_for(gateway).reject(decided, "ring 4155550137 first")
    tag = gateway.store.keys.tag(EMAIL, "EMAIL")
    before = {row.sealed for row in rows(gateway, audit_originals) if row.tag == tag}

    ada, id = granted(gateway, MIRA, "erase")
    assert ada.erase(id) == Erased(originals=2, vault_entries=1, held_calls=1, notes=1)
    gone = before - {row.sealed for row in rows(gateway, audit_originals)}
    assert [sealed in database_files(home) for sealed in gone] == [False, False]
    assert check_trail(gateway.store.database).problems == []
    assert values(gateway, MIRA) == []
    assert gateway.session("chat").restore(sent) == [sent[0], "bo@example.org"]
    assert theirs.restore(sent_by_others) == [EMAIL, "bo@example.org"]
    with pytest.raises(Blocked, match="erased"):
        gateway.collect(naming)
    with pytest.raises(Held):
        gateway.collect(unrelated)
    assert Trail(gateway.store, "default").call(decided)[-1].note == "(erased)"
    with pytest.raises(NotFound):
        ada.erase(id)


def test_erasing_a_person_reaches_an_unsent_note_and_what_an_undo_would_bring_back(gateway, make_gateway):
    reviewed, desk = make_gateway(review=True), desk_for(gateway)
    noted, corrected, unrelated = (hold(reviewed, ["bo@example.org", text]) for text in ("", "Zorbo Quill", ""))
    desk.keep(noted, {"note": "this is Zorbo Quill's"})
    desk.keep(unrelated, {"note": "fine"})
    for half in ("Zorbo", "Quill"):
        desk.redact(corrected, half)
    ada, id = granted(gateway, Scope(person={"Zorbo Quill": "PERSON_NAME"}), "erase")
    assert ada.erase(id).held_calls == 2
    assert [item.id for item in desk.items()] == [unrelated]


def test_erasing_a_person_reaches_a_value_whose_token_was_consumed(database, gateway):
    session = gateway.session("chat")
    assert session.restore(session.redact("send", EMAIL).arguments, once=True) == EMAIL
    ada, id = granted(gateway, MIRA, "erase")
    assert ada.erase(id).vault_entries == 1
    assert rows(gateway, vault_entries) == []


def test_erasing_whole_calls_goes_on_past_one_transaction(database, make_gateway, monkeypatch):
    monkeypatch.setattr("toolveil.oversight.breakglass.erasure._PLACES_PER_RECORD", 2)
    gateway = make_gateway()
    gateway.redact("send", [EMAIL, *(f"u{n}@example.org" for n in range(6))])
    ada, id = granted(gateway, Scope(person=MIRA.person, whole_calls=True), "erase")
    assert ada.erase(id).originals == 7
    assert check_trail(gateway.store.database).problems == []


def test_retention_erases_only_what_is_older(database, make_gateway, monkeypatch):
    gateway = make_gateway()
    with monkeypatch.context() as past:
        past.setattr("toolveil.store.chain.now", lambda: int((time.time() - 31 * 86400) * 1e6))
        gateway.redact("send", {"to": "old@example.org"})
    gateway.redact("send", {"to": EMAIL})
    assert [apply_retention(gateway.store, days).originals for days in (None, 32, 30, 30)] == [0, 0, 1, 0]
    assert values(gateway, Scope(since=0)) == [EMAIL]
    assert check_trail(gateway.store.database).problems == []


def test_after_rotation_each_original_opens_with_its_own_key(database, make_gateway, tmp_path):
    old = make_gateway()
    old.redact("send", {"to": EMAIL})
    new_key = rotate_audit_key(old.store, tmp_path / "safe")
    gateway = make_gateway()
    gateway.redact("send", {"to": EMAIL})
    ada, id = granted(gateway, MIRA)
    assert [(o.value, o.problem) for o in ada.read(id, load_private_keys([new_key]))] == [
        (None, f"needs the private key {old.store.keys.audit_key_id}"),
        (EMAIL, ""),
    ]
    both = load_private_keys([tmp_path / "safe", *private_key_files(old.store)])
    assert [opened.value for opened in ada.read(id, both)] == [EMAIL, EMAIL]
    with pytest.raises(ConfigError, match="not a private audit key"):
        load_private_keys([old.store.keys.folder / "audit-public.pem"])


def test_from_the_terminal(gateway, tmp_path):
    gateway.redact("call", {"phone": "+1 415 555 0137"})
    ada, bob = key_for(gateway, "ada", "auditor")[0], key_for(gateway, "bob", "approver")[0]
    run("audit", "move-key", tmp_path / "safe")
    run("audit", "rotate-key", tmp_path / "safe")
    request = "audit", "request", "--phone", "4155550137", "--reason", "ticket 12"
    id = run(*request, key=ada).strip()
    assert "PHONE 4155550137" in run("audit", "requests", key=bob)
    run("audit", "approve", id, key=bob)
    read = "audit", "read", id, "--private-key", tmp_path / "safe"
    assert [row["value"] for row in json.loads(run(*read, key=ada))] == ["+1 415 555 0137"]
    run(*read, "--format", "csv", "-o", file := tmp_path / "mira.csv", key=ada)
    assert [row["value"] for row in csv.DictReader(file.read_text("utf-8-sig").splitlines())] == ["'+1 415 555 0137"]
    assert file.stat().st_mode & 0o077 == 0

    erasure = run(*request, "--erase", key=ada).strip()
    run("audit", "approve", erasure, key=bob)
    assert "1 originals" in run("audit", "erase", erasure, key=ada)
    assert json.loads(run(*read, key=ada)) == []
    assert "not set" in run("audit", "retention")
    assert "intact" in run("audit", "verify")
