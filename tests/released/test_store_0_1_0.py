"""A store that 0.1.0 wrote opens whole. The files in store_0_1_0/ are never made afresh."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from tests.oversight.people import EMAIL
from tests.oversight.test_break_glass import granted
from tests.released.stores import unpack
from toolveil.oversight.breakglass.originals import Scope
from toolveil.oversight.review.desk import Desk
from toolveil.oversight.trail import Trail
from toolveil.store.api_keys import ApiKeys
from toolveil.store.integrity import check_trail
from toolveil.store.keys import key_id

OLD = Path(__file__).with_name("store_0_1_0")
FACTS = json.loads((OLD / "facts.json").read_text())
PRIVATE = X25519PrivateKey.from_private_bytes(bytes.fromhex(FACTS["audit_seed"]))


@pytest.fixture
def gateway(home, make_gateway):
    as_pem = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    unpack(OLD, home, FACTS["store_seed"], PRIVATE.public_key().public_bytes(*as_pem).decode())
    with closing(sqlite3.connect(home / "toolveil.db")) as connection:
        connection.executescript("".join(f"UPDATE {name} SET expires_at = {2**62};" for name in ("vaults", "reviews")))
    return make_gateway(tools={"mail": {"review": True}})


def originals(gateway, scope):
    ada, id = granted(gateway, scope)
    return [opened.value for opened in ada.read(id, {key_id(PRIVATE.public_key()): PRIVATE})]


def test_its_trail_verifies_opens_and_goes_on(gateway):
    result = check_trail(gateway.store.database)
    assert (result.records, result.problems) == (14, [])
    gateway.redact("send", {"to": EMAIL})
    assert originals(gateway, Scope(since=0)) == [EMAIL, "415-555-0137", *[EMAIL] * 3, "late@example.org", EMAIL]
    mira = Scope(person={EMAIL: "EMAIL"})
    ada, id = granted(gateway, mira, "erase")
    assert ada.erase(id).originals == 5
    assert originals(gateway, Scope(since=0)) == ["415-555-0137", "late@example.org"]
    assert check_trail(gateway.store.database).problems == []


def test_its_vault_restores_and_keeps_its_tokens(gateway):
    session = gateway.session("chat")
    assert session.restore(FACTS["sent"]) == {"to": EMAIL}
    assert session.redact("send", {"to": EMAIL}).arguments == FACTS["sent"]


def test_its_access_key_decides_its_held_call(gateway):
    reviewer = ApiKeys(gateway.store).authenticate("_".join(["tv", *FACTS["reviewer"]]))
    Desk(gateway.store, reviewer).approve(FACTS["held"])
    assert gateway.collect(FACTS["held"]).arguments == {"body": "Write to <EMAIL_1>"}
    assert Trail(gateway.store, "default").call(FACTS["rejected"])[-1].note == "not today"
