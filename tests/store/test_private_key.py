"""A server does not start beside the key that opens its trail, and moving that key loses no original."""

import re
import shutil

import pytest

from tests.manual.reader import TOP
from tests.parts import need_module
from tests.postgres import free_port
from tests.server.running import Running, settings
from tests.store.trail import EMAIL, rows
from toolveil import ConfigError
from toolveil.store.keys import load_private_keys, unseal

ADVICE = "toolveil audit move-key FOLDER"


def originals(store, place):
    keys = load_private_keys([place])
    calls = {(row["chain"], row["seq"]): row["call_id"] for row in rows(store, "audit_records")}
    sealed = rows(store, "audit_originals")
    return [unseal(row["sealed"], calls[row["chain"], row["seq"]], keys[row["key_id"]]) for row in sealed]


def holds_a_private_key(folder):
    return any(b"PRIVATE KEY" in file.read_bytes() for file in folder.rglob("*.pem"))


@pytest.mark.parametrize("address", ["127.0.0.1", "127.8.0.1", "localhost", "::1", "0.0.0.0", "::", "", "192.0.2.1"])
def test_which_addresses_are_loopback(address):
    need_module("uvicorn")
    from toolveil.hosting.worker import is_loopback

    assert is_loopback(address) == (address in ("127.0.0.1", "127.8.0.1", "localhost", "::1"))


def test_a_service_beyond_loopback_starts_once_the_key_is_moved(cli, gateway, home, tmp_path):
    need_module("uvicorn")
    from toolveil.hosting.host import Host

    gateway.redact("send", EMAIL)
    refused = cli("serve", "--host", "0.0.0.0", "--port", free_port(), env=settings(home))  # before it listens
    assert (refused.returncode, ADVICE in refused.stderr, "Traceback" in refused.stderr) == (2, True, False)
    for _ in range(2):
        assert cli("audit", "move-key", tmp_path / "safe").returncode == 0
    with Host(gateway.policy, is_exposed=True) as host:
        assert originals(host.store, tmp_path / "safe") == [EMAIL]


def test_no_gateway_starts_on_postgresql_until_the_key_is_moved(postgres, make_gateway, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("TOOLVEIL_DATABASE_URL", postgres.new_database())
    with pytest.raises(ConfigError, match=ADVICE):
        make_gateway()
    for command in (["redact"], ["serve", "--workers", 2, "--port", free_port()], ["mcp", "--", "cat"]):
        refused = cli(*command, env={"TOOLVEIL_RULES_ONLY": "true"})
        assert (refused.returncode, refused.stderr.count(ADVICE)) == (2, 1)
    assert cli("audit", "move-key", tmp_path / "safe").returncode == 0
    gateway = make_gateway()
    gateway.redact("send", EMAIL)
    assert originals(gateway.store, tmp_path / "safe") == [EMAIL]


def test_a_key_is_noticed_wherever_it_was_left_in_the_state_folder(make_gateway, home, tmp_path):
    [key] = make_gateway().store.private_keys.at_hand()
    shutil.copytree(home / "keys", tmp_path / "copy", ignore=shutil.ignore_patterns("private"))
    store = make_gateway(store={"keys": tmp_path / "copy"}).store
    (home / "old").mkdir()
    for place in (key, home / key.name, home / "old" / key.name, tmp_path / "copy" / key.name):
        key = key.rename(place)
        with pytest.raises(ConfigError, match=re.escape(str(place.parent))):
            store.check_may_serve(is_exposed=True)


def test_a_key_that_is_reached_in_two_ways_is_moved_once(make_gateway, home, tmp_path):
    store = make_gateway(store={"keys": tmp_path / "real"}).store
    (home / "keys").symlink_to(tmp_path / "real")
    assert len(store.private_keys.move_to(tmp_path / "safe")) == 1


def test_a_move_never_destroys_a_key(gateway, home, tmp_path):
    private_keys, safe = gateway.store.private_keys, tmp_path / "safe"
    [key] = private_keys.at_hand()
    with pytest.raises(ConfigError, match="inside the state or keys folder"):
        private_keys.move_to(home / "safe")
    safe.mkdir()
    (safe / key.name).write_text("another")
    with pytest.raises(ConfigError, match="is another key"):
        private_keys.move_to(safe)
    (safe / key.name).unlink()
    (safe / key.name).hardlink_to(key)  # as one folder that is mounted twice looks
    with pytest.raises(ConfigError, match="the same file"):
        private_keys.move_to(safe)
    key.parent.rename(tmp_path / "drive")
    key.parent.symlink_to(tmp_path / "drive")
    with pytest.raises(ConfigError, match="inside the state or keys folder"):
        private_keys.move_to(tmp_path / "drive")
    assert holds_a_private_key(tmp_path / "drive")


@pytest.mark.parametrize("is_upgrade", [False, True])
def test_the_steps_of_the_compose_file(postgres, cli, tmp_path, is_upgrade):
    """Without Docker: each volume is a folder, and each service a process."""
    need_module("yaml")
    import yaml

    services = yaml.safe_load((TOP / "compose.yaml").read_text())["services"]
    step, service = services["keys"], services["toolveil"]
    assert service["depends_on"]["keys"] == {"condition": "service_completed_successfully"}
    assert step["environment"] == service["environment"]

    def mounts(service):
        return {path: tmp_path / name for name, path in (volume.split(":") for volume in service["volumes"])}

    owned = re.search(r"install -d .* -g 10001 (.*)", (TOP / "Dockerfile").read_text())[1].split()
    assert sorted(mounts(step)) == owned  # a new volume takes its owner from the image
    address, home, safe = postgres.new_database(), mounts(step)["/data"], mounts(step)["/safe"]
    if is_upgrade:
        assert cli("keys", "create", "--account", "acme", env=settings(home, address)).returncode == 0
        assert holds_a_private_key(home)
    command = [mounts(step).get(word, word) for word in step["command"]]
    assert cli(*command, env=settings(home, address)).returncode == 0
    assert not any(map(holds_a_private_key, mounts(service).values()))
    safe.rename(tmp_path / "off the host")
    assert cli(*command, env=settings(home, address)).returncode == 0
    with Running(mounts(service)["/data"], database_url=address) as server:
        server.redact(EMAIL)
        assert originals(server.store, tmp_path / "off the host") == [EMAIL]
