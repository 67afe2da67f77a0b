import pytest

from tests.server.running import wait_until
from toolveil.errors import StoreError
from toolveil.store.history import History
from toolveil.store.tables import history


def opened(store, vault):
    return History(store.database, store.keys, vault)


def stored(store):
    store.vaults.purge()
    with store.database.begin() as connection:
        return connection.execute(history.select()).all()


def test_a_row_is_replaced_unless_it_is_to_give_way(database, gateway):
    rows = opened(gateway.store, gateway.store.vaults.open("acme", "default", "chat"))
    rows.write({"a": "first", "b": "first"})
    rows.write({"a": "second", "b": "second", "c": "second"}, unless_there=["b", "c"])
    assert {key: text for key, (text, _) in rows.read("abcd").items()} == {"a": "second", "b": "first", "c": "second"}


def test_rows_go_when_they_expire_and_with_their_vault(database, gateway):
    store = gateway.store
    opened(store, store.vaults.open_lasting("acme", "default", "proxy", 0.1 / 86400)).write({"a": "text"})
    opened(store, vault := store.vaults.open("acme", "default", "chat", 0.1)).write({"a": "text"})
    opened(store, store.vaults.open("acme", "default", "other")).write({"kept": "text"})
    vault.renew()
    wait_until(lambda: len(stored(store)) == 1)
    assert stored(store)[0].key == "kept"


def test_a_row_cannot_be_moved_to_another_message(gateway):
    rows = opened(gateway.store, gateway.store.vaults.open("acme", "default", "chat"))
    rows.write({"harmless": "goes as it is"})
    with gateway.store.database.begin() as connection:
        connection.execute(history.update().values(key="personal"))
    with pytest.raises(StoreError, match="belongs somewhere else"):
        rows.read(["personal"])
