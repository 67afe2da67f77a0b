import json
import os
from hashlib import sha256

import pytest
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from tests.postgres import private_key_files
from tests.store.trail import EMAIL, rows
from toolveil import Blocked, ConfigError
from toolveil.gateway import pipeline_of
from toolveil.store.chain import record_hash
from toolveil.store.keys import unseal
from toolveil.store.tables import now


def test_a_call_and_its_values_are_recorded(database, make_gateway):
    gateway = make_gateway(tools={"mail": {"allow": ["to"]}}, options={"account": "shop"})
    session, start = gateway.session(), now()
    call = session.redact("mail", {"to": EMAIL, "body": ["ring 415-555-0137"]}, trace_id="trace-a")
    [record] = rows(gateway.store, "audit_records")
    names = ("account", "tool", "outcome", "call_id", "session_id", "trace_id")
    trace_id = gateway.store.keys.hashed("trace-a")
    assert [record[name] for name in names] == ["shop", "mail", "allowed", call.call_id, session.id, trace_id]
    assert start <= record["at"] <= now()
    expected = {
        "policy": "default",
        "policy_hash": gateway.policy.digest(),
        "models": pipeline_of(gateway).stages.versions,
    }
    assert json.loads(record["detail"]).items() >= expected.items()
    names = ("category", "path", "placeholder", "detector", "action")
    assert [[value[name] for name in names] for value in rows(gateway.store, "audit_values", "position")] == [
        ["EMAIL", "to", "", "rules", "passed"],
        ["PHONE", "body[0]", call.findings[1].placeholder, "rules", "redacted"],
    ]


def test_every_outcome_is_recorded(database, make_gateway):
    gateway = make_gateway(tools={"free": {"bypass": True}, "watched": {"observe": True}})
    for tool in ("clean", "free", "watched"):
        gateway.redact(tool, {} if tool == "clean" else {"a\0\ud800": EMAIL})
    with pytest.raises(Blocked):
        gateway.redact("t", {EMAIL: 1})
    records = rows(gateway.store, "audit_records")
    assert [record["outcome"] for record in records] == ["allowed", "bypassed", "observed", "blocked"]
    assert json.loads(records[-1]["detail"])["cause"] == "shape"


def test_originals_open_only_with_the_private_key_and_secrets_are_never_kept(database, make_gateway):
    gateway = make_gateway(store={"never_store": ["CREDIT_CARD"]})
    call = gateway.redact("t", {"password": "hunter22", "cvv": "123", "card": "4111111111111111", "to": EMAIL})
    assert len(rows(gateway.store, "audit_values")) == 4
    [original] = rows(gateway.store, "audit_originals")
    keys = gateway.store.keys
    [key_file] = private_key_files(gateway.store)
    private = load_pem_private_key(key_file.read_bytes(), None)
    assert unseal(original["sealed"], call.call_id, private) == EMAIL
    assert (original["key_id"], original["tag"]) == (key_file.stem, keys.tag(EMAIL.upper(), "EMAIL"))
    for call_id, key in ((call.call_id, X25519PrivateKey.generate()), ("another call", private)):
        with pytest.raises(InvalidTag):
            unseal(original["sealed"], call_id, key)


@pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")
def test_only_the_owner_can_read_the_store(gateway, home):
    gateway.redact("t", EMAIL)
    assert {path.stat().st_mode & 0o077 for path in (home, *home.rglob("*"))} == {0}


def test_other_keys_are_refused(make_gateway, tmp_path):
    make_gateway()
    with pytest.raises(ConfigError, match="same keys folder"):
        make_gateway(store={"keys": tmp_path / "other"})


def test_the_hash_is_the_documented_one():
    names = ("chain", "seq", "at", "kind", "account", "tool", "outcome", "call_id", "session_id", "trace_id", "detail")
    covered = ["before", list(names), ["é"] * 7]
    assert record_hash("before", names, [("é",) * 7]) == sha256(json.dumps(covered).encode()).hexdigest()


def test_a_calls_originals_share_one_wrapped_key_and_no_nonce(gateway):
    call = gateway.redact("t", [EMAIL, "bo@example.org", "x" * 40 + "@example.org"])
    gateway.redact("t", EMAIL)
    *sealed, other = (row["sealed"] for row in rows(gateway.store, "audit_originals", "seq, position"))
    assert {value[:80] for value in sealed} == {sealed[0][:80]} != {other[:80]}
    assert len({value[80:92] for value in sealed}) == 3
    private = load_pem_private_key(private_key_files(gateway.store)[0].read_bytes(), None)
    assert unseal(sealed[1], call.call_id, private) == "bo@example.org"
    with pytest.raises(InvalidTag):
        unseal(sealed[0][:80] + other[80:], call.call_id, private)
