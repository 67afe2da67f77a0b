"""Files of the state folder that are lost or corrupt."""

import json
import random
import shutil

import pytest

from tests.store.test_outages import BREAK, MEND
from tests.store.trail import EMAIL, assert_recorded, execute, wait_until
from toolveil import ConfigError, ToolveilError
from toolveil.store.integrity import check_trail


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def garble(path):
    path.write_bytes(random.Random(0).randbytes(path.stat().st_size))


def halve(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def empty(path):
    path.write_bytes(b"")


def swap_file_and_folder(path):
    was_folder = path.is_dir()
    remove(path)
    path.touch() if was_folder else path.mkdir()


def change_a_letter(path):
    """What is left is a well-formed key."""
    text = path.read_text()
    at = text.find("\n-----END") - 20 if path.suffix == ".pem" else 0
    path.write_text(text[:at] + ("b" if text[at] == "a" else "a") + text[at + 1 :])


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def earlier(make_gateway):
    """The calls of a store that is now closed."""
    with make_gateway() as gateway:
        return [gateway.redact("t", EMAIL).call_id]


ANY_DAMAGE = (remove, garble, halve, empty, swap_file_and_folder)


@pytest.mark.parametrize(
    ("name", "damages"),
    [
        ("toolveil.db", ANY_DAMAGE),
        ("keys/secret.key", (*ANY_DAMAGE, change_a_letter)),
        ("keys/audit-public.pem", (*ANY_DAMAGE, change_a_letter)),
        ("keys", (remove, swap_file_and_folder)),
    ],
)
def test_a_damaged_store_is_refused_and_left_as_it_is(earlier, make_gateway, home, tmp_path, name, damages):
    backup = shutil.copytree(home, tmp_path / "backup")
    for damage in damages:
        damage(home / name)
        before = files(home)
        with pytest.raises(ToolveilError, match=str(home / name.split("/")[0])):
            make_gateway()
        assert files(home) == before
        shutil.rmtree(home)
        shutil.copytree(backup, home)
    assert_recorded(make_gateway().store, earlier)


def test_no_keys_are_made_over_a_database_that_has_had_others(database, earlier, make_gateway, redacting, home):
    remove(home / "keys")
    code, errors = redacting().finish()
    assert code == 2
    assert f"cannot use {home / 'keys' / 'secret.key'}: No such file" in errors
    assert not (home / "keys").exists()


def test_a_file_in_the_state_folders_place(make_gateway, home):
    home.touch()
    with pytest.raises(ConfigError, match=f"{home}: it is not a folder"):
        make_gateway()


def test_a_new_trail_can_be_asked_for(earlier, make_gateway, home):
    remove(home / "toolveil.db")
    with pytest.raises(ConfigError, match=r"delete .*toolveil\.db-in-use to start a new one"):
        make_gateway()
    remove(home / "toolveil.db-in-use")
    assert check_trail(make_gateway().store.database).records == 0


def test_damage_inside_the_database_fails_verify_and_later_records_wait(earlier, make_gateway, cli, home):
    with make_gateway() as gateway, gateway.store.database.begin() as connection:
        page = connection.exec_driver_sql("SELECT rootpage FROM sqlite_master WHERE name = 'audit_values'").scalar()
    with (home / "toolveil.db").open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(random.Random(0).randbytes(4096))
    result = cli("audit", "verify")
    assert (result.returncode, result.stdout) == (2, "")
    assert "malformed" in result.stderr
    gateway = make_gateway()
    gateway.redact("t", EMAIL)
    assert len(gateway.store.audit.buffer.files()) == 1


def test_records_are_not_written_into_a_database_that_was_moved_away(gateway, home):
    calls = [gateway.redact("t", EMAIL).call_id]
    (home / "toolveil.db").rename(home / "away")
    calls.append(gateway.redact("t", EMAIL).call_id)
    assert len(gateway.store.audit.buffer.files()) == 1
    (home / "away").rename(home / "toolveil.db")
    wait_until(lambda: not gateway.store.audit.buffer.files())
    assert_recorded(gateway.store, calls)


def test_no_keys_are_made_over_records_that_outlived_their_folder(gateway, make_gateway, home):
    remove(home)
    gateway.redact("t", EMAIL)
    gateway.close()
    with pytest.raises(ConfigError, match=r"secret\.key: No such file"):
        make_gateway()


def with_cell(name, value):
    def damage(path):
        stored = json.loads(path.read_text())
        stored["rows"]["audit_values"][0][name] = value
        path.write_text(json.dumps(stored))

    return damage


def test_damaged_buffer_files_hold_up_no_other_and_verify_shows_the_gap(database, make_gateway, home):
    cells = [("path", None), ("path", "\0"), ("path", "\ud800"), ("seq", "1"), ("position", 2**40)]
    damages = [*ANY_DAMAGE[1:], *(with_cell(*cell) for cell in cells)]
    other, gateway = make_gateway(), make_gateway(store={"persistent_buffer": True})
    execute(other.store, BREAK)
    for _ in range(len(damages) + 1):
        gateway.redact("t", EMAIL)
    gateway.close()
    execute(other.store, MEND)
    for damage, file in zip(damages, gateway.store.audit.buffer.files(), strict=False):
        damage(file)
    result = check_trail(make_gateway().store.database)
    assert [file.suffix for file in (home / "buffer").iterdir()] == [".damaged"] * len(damages)
    assert result.records == 1
    assert result.problems[0].endswith(f"a record was removed before record {len(damages) + 1}")
