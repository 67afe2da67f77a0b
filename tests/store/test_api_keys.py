import pytest

from toolveil import ConfigError
from toolveil.store.api_keys import ApiKeys, Role, hash_of
from toolveil.store.tables import api_keys, audit_records


def test_a_key_is_stored_hashed_and_its_life_is_audited(database, gateway):
    keys = ApiKeys(gateway.store)
    secret, key = keys.create("acme")
    assert keys.authenticate(secret) == keys.live(key.id) == keys.in_use().get(hash_of(secret)) == key
    assert key.roles == {Role.REDACT, Role.RESTORE}
    assert keys.authenticate(secret[:-1]) is None
    keys.revoke(key.id)
    assert keys.authenticate(secret) is keys.live(key.id) is keys.in_use().get(hash_of(secret)) is None
    with gateway.store.database.begin() as connection:
        stored = connection.execute(api_keys.select()).all()
        records = connection.execute(audit_records.select().order_by("at")).all()
    assert [(record.kind, record.outcome) for record in records] == [("key", "created"), ("key", "revoked")]
    assert secret[-43:] not in repr([stored, records])


def test_bad_names_and_ids_get_a_message(database, gateway):
    keys = ApiKeys(gateway.store)
    for name in ("", "../acme", "a\0", "\ud800", "acme\n"):
        assert keys.authenticate(name) is keys.live(name) is None
        with pytest.raises(ConfigError, match="letters, digits"):
            keys.create(name)
        with pytest.raises(ConfigError, match="no key in use"):
            keys.revoke(name)
    with pytest.raises(ConfigError, match="holder"):
        keys.create("acme", [Role.REVIEWER])


def test_the_commands(cli):
    secret = cli("keys", "create", "--account", "acme", "--role", "redact").stdout.removesuffix("\n")
    _, key_id, _ = secret.split("_", 2)
    assert secret.split() == [secret]
    assert cli("keys", "revoke", key_id).returncode == 0
    listed_id, account, role, _created, _revoked = cli("keys", "list").stdout.splitlines()[1].split()
    assert (listed_id, account, role) == (key_id, "acme", "redact")
