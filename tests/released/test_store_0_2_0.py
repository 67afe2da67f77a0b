"""A store that 0.2.0 wrote opens whole. The files in store_0_2_0/ are never made afresh."""

import json
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from tests.oversight.people import EMAIL
from tests.released.stores import unpack
from toolveil import Blocked, Held
from toolveil.oversight.breakglass.grants import BreakGlass
from toolveil.oversight.review.desk import Desk
from toolveil.oversight.trail import Filter, Trail, chain_state, verify_and_remember
from toolveil.store import tables
from toolveil.store.api_keys import ApiKeys
from toolveil.store.chain import Head
from toolveil.store.keys import key_id

OLD = Path(__file__).with_name("store_0_2_0")
FACTS = json.loads((OLD / "facts.json").read_text())
# The audit key was rotated after the first call.
PRIVATE = [X25519PrivateKey.from_private_bytes(bytes.fromhex(seed)) for seed in FACTS["audit_seeds"]]
DESK = "desk@example.org"


@pytest.fixture
def gateway(home, make_gateway, monkeypatch):
    """The store's clock goes on from when it was written, so that nothing in it has expired."""
    since = time.time_ns() - FACTS["written_at"]
    monkeypatch.setattr(tables, "time", SimpleNamespace(**vars(time) | {"time_ns": lambda: time.time_ns() - since}))
    unpack(OLD, home, FACTS["store_seed"], FACTS["audit_public"])
    (home / "toolveil.db-in-use").touch()
    return make_gateway()


def key_of(gateway, holder):
    return ApiKeys(gateway.store).authenticate("_".join(["tv", *FACTS["access"][holder]]))


def test_its_trail_takes_in_its_buffer_verifies_and_goes_on(gateway):
    assert chain_state(gateway.store).verified_records == 21
    gateway.redact("send", {"to": EMAIL})
    result = verify_and_remember(gateway.store, [Head(**head) for head in FACTS["heads"]])
    assert (result.records, result.problems) == (23, [])
    trail = Trail(gateway.store, "default")
    assert [record.outcome for record in trail.call(FACTS["buffered"])] == ["allowed"]
    [traced] = trail.all(Filter(trace_id="trace-one"))
    assert [(finding.category, finding.path) for finding in traced.findings] == [
        ("EMAIL", "to"),
        ("SECRET", "password"),
    ]


def test_its_access_keys_hold_and_the_revoked_one_does_not(gateway):
    assert [sorted(key_of(gateway, holder).roles) for holder in ("rita", "ada")] == [["reviewer"], ["auditor"]]
    assert key_of(gateway, "gone") is None


def test_its_vault_restores_keeps_its_tokens_and_finds_its_values(gateway):
    session, given = gateway.session("chat"), {"to": EMAIL, "text": "Ask Zorbo"}
    assert session.redact("send", given).arguments == FACTS["sent"]
    assert session.restore([FACTS["sent"], FACTS["consumed"]]) == [given, FACTS["consumed"]]


def test_its_queue_goes_on_from_every_state(gateway):
    desk = Desk(gateway.store, key_of(gateway, "rita"))
    assert gateway.collect(FACTS["approved"]).arguments == {"to": DESK, "body": "Tell <PERSON_NAME_1> at <PHONE_1>"}
    with pytest.raises(Blocked, match="rejected"):
        gateway.collect(FACTS["rejected"])
    assert Trail(gateway.store, "default").call(FACTS["rejected"])[-1].note == "not today"
    with pytest.raises(Held):
        gateway.collect(FACTS["held"])
    desk.approve(FACTS["held"])
    assert gateway.collect(FACTS["held"]).arguments == {"to": DESK, "body": "Tell <PERSON_NAME_1> at <EMAIL_1>"}
    assert {case["id"] for case in desk.corrections()} == {f"review-{FACTS[state]}" for state in ("approved", "held")}


def test_its_grant_opens_its_originals_and_its_request_erases_them(gateway):
    ada, bob = (BreakGlass(gateway.store, key_of(gateway, holder)) for holder in ("ada", "bob"))

    def originals():
        return [opened.value for opened in ada.read(FACTS["grant"], {key_id(key.public_key()): key for key in PRIVATE})]

    reviewed = [DESK, EMAIL, "Quillon", DESK, "212-555-0188", "Vexley", DESK, EMAIL]
    written = [EMAIL, EMAIL, "Zorbo", "415-555-0137", *reviewed]
    assert originals() == written
    assert bob.approve(FACTS["request"]).reason == "ticket 13"
    assert ada.erase(FACTS["request"]).vault_entries == 1
    assert originals() == [value for value in written if value != EMAIL]
