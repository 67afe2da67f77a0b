import pytest

from tests.store.trail import EMAIL, execute, rows
from toolveil import StoreError
from toolveil.store.chain import record_hash
from toolveil.store.integrity import check_trail

TABLES = ("audit_records", "audit_values", "audit_originals")


@pytest.fixture
def store(database, gateway):
    for tool in "abcd":
        gateway.redact(tool, EMAIL)
    return gateway.store


def drop_triggers(store):
    """As the database's owner can."""
    if not store.database.is_sqlite:
        return execute(store, *(f"DROP TRIGGER append_only ON {table}" for table in TABLES))
    triggers = [row["name"] for row in rows(store, "sqlite_master", "name") if row["type"] == "trigger"]
    return execute(store, *(f"DROP TRIGGER {name}" for name in triggers))


def everywhere(statement):
    return [statement.format(table) for table in TABLES]


def test_triggers_refuse_changes(store):
    before = [rows(store, table) for table in TABLES]
    statements = everywhere("UPDATE {} SET seq = seq + 9") + everywhere("DELETE FROM {}")[:2]
    for statement in statements + ([] if store.database.is_sqlite else everywhere("TRUNCATE {}")):
        with pytest.raises(StoreError, match="append-only"):
            execute(store, statement)
    if store.database.is_sqlite:
        execute(
            store, "INSERT OR REPLACE INTO audit_originals SELECT chain, seq, position, '', '', '' FROM audit_values"
        )
    assert [rows(store, table) for table in TABLES] == before


SWAP = [
    statement
    for a, b in ((2, 9), (3, 2), (9, 3))
    for statement in everywhere(f"UPDATE {{}} SET seq = {b} WHERE seq = {a}")
]
TAMPERING = [
    (["UPDATE audit_records SET tool = 'x' WHERE seq = 2"], "record 2 was edited or moved"),
    (["UPDATE audit_values SET action = 'passed' WHERE seq = 4"], "record 4 was edited or moved"),
    (["DELETE FROM audit_values WHERE seq = 3"], "record 3 was edited or moved"),
    (["UPDATE audit_originals SET tag = 'x' WHERE seq = 1"], "an original of record 1 was edited"),
    (["DELETE FROM audit_originals WHERE seq = 1"], "removed with no erasure record"),
    (everywhere("DELETE FROM {} WHERE seq = 1"), "a record was removed before record 2"),
    (everywhere("DELETE FROM {} WHERE seq = 3"), "a record was removed before record 4"),
    (["DELETE FROM audit_records WHERE seq = 4"], "its values remain"),
    (SWAP, "record 2 was edited or moved"),
]


def test_verify_finds_each_kind_of_tampering(store):
    drop_triggers(store)
    execute(store, *everywhere("CREATE TABLE kept_{0} AS SELECT * FROM {0}"))
    for statements, problem in TAMPERING:
        assert check_trail(store.database).problems == []
        execute(store, *statements)
        assert problem in "\n".join(check_trail(store.database).problems)
        execute(store, *everywhere("DELETE FROM {}"), *everywhere("INSERT INTO {0} SELECT * FROM kept_{0}"))


def test_exported_heads_show_a_rewritten_or_cut_tail(store):
    heads = list(check_trail(store.database).heads.values())
    drop_triggers(store)
    *_, before, last = rows(store, "audit_records")
    value = list(rows(store, "audit_values")[-1].values())[2:]
    forged = record_hash(before["hash"], list({**last, "tool": "x"}.values())[:-1], [value])
    for statements, problem in (
        ([f"UPDATE audit_records SET tool = 'x', hash = '{forged}' WHERE seq = 4"], "rewritten"),
        (everywhere("DELETE FROM {} WHERE seq = 4"), "the tail was cut"),
        (everywhere("DELETE FROM {}"), "the tail was cut"),
    ):
        execute(store, *statements)
        assert check_trail(store.database).problems == []
        [found] = check_trail(store.database, heads).problems
        assert problem in found


def test_the_commands(gateway, cli, tmp_path):
    gateway.redact("a", EMAIL)
    assert cli("audit", "move-key", tmp_path / "drive").returncode == 0
    assert gateway.store.private_keys.at_hand() == []
    assert b"PRIVATE KEY" in (tmp_path / "drive" / f"{gateway.store.keys.audit_key_id}.pem").read_bytes()
    gateway.redact("b", EMAIL)
    result = cli("audit", "verify", "--export-heads", tmp_path / "heads.json")
    assert (result.returncode, result.stdout) == (0, "2 records in 1 chain: intact\n")
    drop_triggers(gateway.store)
    execute(gateway.store, *everywhere("DELETE FROM {} WHERE seq = 2"))
    result = cli("audit", "verify", "--heads", tmp_path / "heads.json")
    assert result.returncode == 1
    assert "the tail was cut" in result.stdout


def test_verify_does_not_call_a_missing_store_intact(cli):
    result = cli("audit", "verify")
    assert result.returncode == 2
    assert "there is no store" in result.stderr
