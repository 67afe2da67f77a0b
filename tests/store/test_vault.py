import json
import re
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from toolveil import Blocked, Cause, StoreError
from toolveil.gateway import pipeline_of
from toolveil.oversight.breakglass.upkeep import apply_retention
from toolveil.pipeline.memory import Memory
from toolveil.session import Session
from toolveil.store import vault
from toolveil.store.tables import audit_records, audit_values, vault_entries, vaults

EMAIL = "mira@example.com"
DAY = 86400


def token_for(session, value=EMAIL):
    return session.redact("send", {"to": value}).arguments["to"]


def rows(gateway, query):
    with gateway.store.database.begin() as connection:
        return connection.execute(query).all()


def on_disk(home):
    return b"".join(file.read_bytes() for file in home.glob("toolveil.db*"))


def together(jobs):
    start = threading.Barrier(len(jobs))
    with ThreadPoolExecutor(len(jobs)) as threads:
        return list(threads.map(lambda job: (start.wait(), job())[1], jobs))


@pytest.fixture
def skip_ahead(monkeypatch):
    def skip(seconds):
        before = vault.now
        for module in ("vault", "vaults"):
            monkeypatch.setattr(f"toolveil.store.{module}.now", lambda: before() + seconds * 1_000_000)

    return skip


def test_a_session_outlives_its_gateway(database, make_gateway):
    with make_gateway() as first:
        token = token_for(first.session("chat"))
        first.session("chat").redact("login", {"password": "plum-Tree-77"})
    assert re.fullmatch(r"\[EMAIL_[0-9A-F]{8}\]", token)
    later = make_gateway().session("chat")
    assert token_for(later) == token
    assert later.restore({"text": [f"{token} and {token}"]}) == {"text": [f"{EMAIL} and {EMAIL}"]}
    assert "plum" not in later.redact("note", {"text": "try plum-Tree-77"}).arguments["text"]


def test_a_reader_gets_only_what_was_added_since_even_across_an_expiry(database, gateway, skip_ahead):
    vault = gateway.store.vaults.open("default", "default", "chat", ttl=60)
    version = 0
    for value, seconds_later in (("first", 0), ("second", 0), ("after the expiry", 61)):
        skip_ahead(seconds_later)
        token = vault.issue({value: "PERSON_NAME"}, ())[value]
        added, version = vault.added_since(version)
        assert added == {token: value}
        assert vault.added_since(version) == ({}, version)


def test_a_vault_belongs_to_one_account_policy_and_id(database, make_gateway):
    token = token_for(make_gateway().session("chat"))
    for other in (
        make_gateway().session("another"),
        make_gateway(slug="strict").session("chat"),
        make_gateway(options={"account": "globex"}).session("chat"),
    ):
        assert other.restore(token) == token
        assert token_for(other) != token


def test_a_row_moved_to_another_vault_does_not_open(database, gateway):
    token = token_for(gateway.session("victim"))
    [(victim,)] = rows(gateway, sa.select(vaults.c.scope))
    token_for(gateway.session("thief"))
    [(thief,)] = rows(gateway, sa.select(vaults.c.scope).where(vaults.c.scope != victim))
    with gateway.store.database.begin() as connection:
        connection.execute(vault_entries.update().values(scope=thief))
    with pytest.raises(StoreError, match="belongs somewhere else"):
        gateway.session("thief").restore(token)


def test_neither_values_nor_ids_rest_in_clear(database, gateway):
    token_for(gateway.session("holt@example.org"))
    stored = repr([rows(gateway, table.select()) for table in (vaults, vault_entries, audit_records, audit_values)])
    assert "EMAIL_" in stored
    assert "example" not in stored


def test_a_consumed_token_is_never_restored_again_and_its_value_gets_a_new_one(database, gateway):
    session = gateway.session("chat")
    token = token_for(session)
    assert session.fill([token, token], once=True) == ([EMAIL, EMAIL], 2)
    assert session.fill(token) == (token, 0)
    assert session.restore([token, token_for(session)]) == [token, EMAIL]
    assert len(rows(gateway, vault_entries.select())) == 1


def test_a_consumed_value_is_found_until_the_vault_expires(database, make_gateway, skip_ahead):
    def is_found():
        return bool(make_gateway().session("chat").redact("book", "Use X4829173 for the booking").findings)

    session = make_gateway().session("chat")
    said = session.redact("note", "My passport number is X4829173").arguments
    assert session.restore(said, once=True) == "My passport number is X4829173" != said
    assert is_found()
    skip_ahead(3601)
    assert not is_found()


def test_only_an_explicit_ttl_shortens_a_vault(database, gateway, skip_ahead):
    token = token_for(gateway.session("chat", ttl=30 * DAY))
    token_for(gateway.session("chat"), "ana@example.com")
    skip_ahead(30 * DAY - 60)
    token_for(gateway.session("chat"), "ana@example.com")
    skip_ahead(3000)
    assert gateway.session("chat").restore(token) == EMAIL
    token_for(gateway.session("chat", ttl=10))
    skip_ahead(11)
    assert gateway.session("chat").restore(token) == token


def lasting(gateway, retention_days=None):
    vault = gateway.store.vaults.open_lasting("default", "default", "chat", retention_days)
    return Session(pipeline_of(gateway), Memory(gateway.store, "chat", vault))


def test_in_a_lasting_vault_each_token_expires_30_days_after_its_last_use(database, gateway, skip_ahead):
    session, emails = lasting(gateway), [EMAIL, "ana@example.com", "ben@example.com"]
    restored, redacted, unused = tokens = token_for(session, emails)
    assert gateway.session("chat").restore(tokens) == tokens
    for _ in range(3):
        skip_ahead(29 * DAY)
        assert (session.restore(restored), token_for(session, emails[1])) == (EMAIL, redacted)
    assert session.restore(tokens) == [*emails[:2], unused]
    gateway.store.vaults.purge()
    assert sorted(rows(gateway, sa.select(vault_entries.c.token))) == sorted([(restored,), (redacted,)])
    skip_ahead(29 * DAY)
    assert session.restore(restored) == EMAIL
    skip_ahead(2 * DAY)
    assert token_for(session, emails[1]) != redacted


def test_restoring_keeps_no_token_beyond_the_retention(database, gateway, skip_ahead):
    session, emails = lasting(gateway, retention_days=7), [EMAIL, "ana@example.com"]
    tokens = token_for(session, emails)
    skip_ahead(6 * DAY)
    assert session.restore(tokens) == emails
    token_for(session, emails[1])
    skip_ahead(2 * DAY)
    assert session.restore(tokens) == [tokens[0], emails[1]]


def test_a_retention_that_is_set_later_reaches_lasting_tokens(database, gateway):
    token, kept = token_for(lasting(gateway)), token_for(gateway.session("chat"))
    apply_retention(gateway.store, 1e-12)
    assert (lasting(gateway).restore(token), gateway.session("chat").restore(kept)) == (token, EMAIL)


def test_of_racing_restores_one_gets_all_the_values(database, make_gateway):
    gateways = [make_gateway() for _ in range(3)]
    emails = [f"user.{number}@example.com" for number in range(20)]
    for attempt in "abc":
        tokens = token_for(gateways[0].session(attempt), emails)
        sessions = [gateway.session(attempt) for gateway in gateways * 2]
        results = together([lambda s=session, t=tokens: s.restore(t, once=True) for session in sessions])
        assert (results.count(emails), results.count(tokens)) == (1, 5)


def test_racing_writers_agree_on_tokens(database, make_gateway):
    emails = [f"user.{number}@example.com" for number in range(20)]
    sessions = [make_gateway().session("chat") for _ in range(4)]
    jobs = [lambda n=n, s=s: sorted(token_for(s, emails[::-1] if n % 2 else emails)) for n, s in enumerate(sessions)]
    first, *others = together(jobs)
    assert len(set(first)) == 20
    assert others == [first] * 3


def test_purging_never_takes_a_live_value(database, make_gateway):
    writer, purger = make_gateway(), make_gateway()
    for number in range(15):
        token_for(writer.session(f"chat-{number}", ttl=1e-6))
        session = writer.session(f"chat-{number}")
        token, _ = together([lambda s=session: token_for(s), purger.store.vaults.purge])
        assert session.restore(token) == EMAIL


def test_a_failed_restore_consumes_nothing(database, gateway, monkeypatch):
    session = gateway.session("chat")
    token = token_for(session)
    with monkeypatch.context() as broken:
        broken.setattr(pipeline_of(gateway).recorder, "restore_entry", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            session.restore(token, once=True)
    assert session.restore(token) == EMAIL


def test_each_restore_is_audited(database, gateway):
    session = gateway.session("chat")
    token = token_for(session)
    for once in (False, True, True):
        session.restore(token, once=once)
    records = rows(gateway, audit_records.select().where(audit_records.c.kind == "restore").order_by("at"))
    id = gateway.store.keys.hashed("chat")
    assert [(r.outcome, r.session_id, json.loads(r.detail)["consumed"]) for r in records] == [
        ("restored", id, False),
        ("restored", id, True),
        ("unresolved", id, True),
    ]
    restored = sa.select(audit_values.c.placeholder).where(audit_values.c.action == "restored")
    assert rows(gateway, restored) == [(token,), (token,)]


def test_a_vault_expires_unless_it_is_written_to(database, gateway, skip_ahead):
    session = gateway.session("chat", ttl=100)
    token = token_for(session)
    skip_ahead(60)
    token_for(session, "ana@example.com")
    skip_ahead(60)
    assert session.restore(token) == EMAIL
    skip_ahead(60)
    assert session.restore(token) == token
    assert token_for(session) != token
    assert session.restore(token) == token


def test_a_process_that_starts_later_deletes_what_expired(database, make_gateway, skip_ahead):
    with make_gateway() as first:
        token_for(first.session("short", ttl=10))
        kept = token_for(first.session("long", ttl=1000))
    skip_ahead(20)
    later = make_gateway()
    assert rows(later, sa.select(vault_entries.c.token)) == [(kept,)]
    assert len(rows(later, vaults.select())) == 1


def test_a_running_process_deletes_what_expired(database, gateway, monkeypatch):
    monkeypatch.setattr("toolveil.store.vaults._SECONDS_BETWEEN_PURGES", 0.02)
    token_for(gateway.session("chat", ttl=0.05))
    deadline = time.monotonic() + 120
    while rows(gateway, vault_entries.select()):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("ending", ["replaced", "expired", "overwritten"])
def test_deleted_values_leave_sqlites_files(gateway, home, skip_ahead, ending):
    session = gateway.session("chat", ttl=10)
    token = token_for(session)
    gateway.store.vaults.purge()
    [(ciphertext,)] = rows(gateway, sa.select(vault_entries.c.encrypted))
    assert ciphertext in on_disk(home)
    if ending == "replaced":
        session.restore(token, once=True)
    else:
        skip_ahead(20)
    if ending != "expired":
        token_for(session)
    gateway.store.vaults.purge()
    assert ciphertext not in on_disk(home)


def test_a_scrub_that_a_reader_holds_up_is_done_later(gateway, home, skip_ahead):
    token_for(gateway.session("chat", ttl=10))
    with closing(sqlite3.connect(home / "toolveil.db")) as reader:
        reader.execute("BEGIN")
        [(ciphertext,)] = reader.execute("SELECT encrypted FROM vault_entries")
        skip_ahead(20)
        gateway.store.vaults.purge()
    assert ciphertext in on_disk(home)
    gateway.store.vaults.purge()
    assert ciphertext not in on_disk(home)


def test_a_colliding_token_is_drawn_again(database, gateway, monkeypatch):
    session = gateway.session("chat")
    first = token_for(session)
    draws = iter([first, "[EMAIL_0000000A]"])
    monkeypatch.setattr(vault, "new_token", lambda *_: next(draws))
    assert token_for(session, "ana@example.com") == "[EMAIL_0000000A]"
    assert session.restore([first, "[EMAIL_0000000A]"]) == [EMAIL, "ana@example.com"]


def test_more_values_than_one_query_takes(database, gateway, monkeypatch):
    monkeypatch.setattr(vault, "_PARAMETERS_PER_QUERY", 7)
    emails = [f"user.{number}@example.com" for number in range(30)]
    session = gateway.session("chat")
    tokens = token_for(session, emails)
    assert token_for(session, emails) == tokens
    assert session.restore(tokens, once=True) == emails


def test_odd_characters_survive(database, gateway):
    password = 'a"b\0c\ud800é-9Z'
    session = gateway.session("id\0\udc00")
    redacted = session.redact("login", {"password": password}).arguments
    assert redacted["password"].startswith("[SECRET_")
    assert gateway.session("id\0\udc00").restore(redacted) == {"password": password}


def test_a_failed_vault_write_blocks_even_with_a_buffer(database, make_gateway):
    gateway = make_gateway(store={"persistent_buffer": True})
    with gateway.store.database.begin() as connection:
        connection.exec_driver_sql("ALTER TABLE vault_entries RENAME COLUMN tag TO broken")
    with pytest.raises(Blocked) as raised:
        token_for(gateway.session("chat"))
    assert raised.value.cause is Cause.STORE


@pytest.mark.parametrize("ttl", [0, -1, float("nan"), 1e12])
def test_a_ttl_out_of_range_is_refused(gateway, ttl):
    with pytest.raises(ValueError, match="ttl"):
        gateway.session("chat", ttl=ttl)
