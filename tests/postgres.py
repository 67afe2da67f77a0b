"""A throwaway PostgreSQL server, a pooler for it, and the fixture that runs a test on both databases."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.parts import need, need_module
from toolveil.store.keys import make_keys_if_absent


def free_port():
    """Left in TIME_WAIT: a server may take it, but for a minute the system gives it to nobody who asks for any."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return probe.getsockname()[1]


def make_server_keys(folder):
    """With the private half in `safe`, beside the state folder. Gateways on PostgreSQL need that."""
    make_keys_if_absent(folder, folder.parent.with_name("safe"))


def private_key_files(store):
    return store.private_keys.at_hand() or [store.home.with_name("safe") / f"{store.keys.audit_key_id}.pem"]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Postgres:
    def __init__(self):
        need_module("psycopg")
        debian = os.pathsep.join(map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)))
        initdb = shutil.which("initdb") or shutil.which("initdb", path=debian)
        need(initdb, "PostgreSQL")
        self._programs = Path(initdb).resolve().parent
        self._folder = Path(tempfile.mkdtemp())
        # The server refuses to run as root.
        self._user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        self.port = free_port()
        self._run("initdb", "--no-sync", "--auth=trust", "--username=toolveil", "--encoding=UTF8", "--no-locale")
        self.start()

    def _run(self, program, *arguments, check=True):
        command = [self._programs / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=check, capture_output=True)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "--wait", "-l", self._folder / "log", "-o", options, "start")

    def stop(self):
        """As a crash would."""
        self._run("pg_ctl", "--wait", "--mode=immediate", "stop", check=False)

    def new_database(self, **defaults):
        import psycopg

        name, server = f"test_{secrets.token_hex(4)}", f"postgresql://toolveil@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
            for setting, value in defaults.items():
                connection.execute(f"ALTER DATABASE {name} SET {setting} = '{value}'")
        return f"{server}/{name}"

    @contextmanager
    def behind_pgbouncer(self, address):
        """The same database through three connections that are lent for a transaction at a time."""
        program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
        need(program, "PgBouncer")
        port, users, settings = free_port(), self._folder / "users", self._folder / "pgbouncer.ini"
        users.write_text('"toolveil" ""\n')
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = {users}\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        with subprocess.Popen([program, "--quiet", settings], user=self._user, cwd=self._folder) as pooler:
            try:
                while not _is_listening(port):
                    assert pooler.poll() is None
                    time.sleep(0.02)
                yield address.replace(f":{self.port}/", f":{port}/")
            finally:
                pooler.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, monkeypatch, home):
    """Ask for this before making a gateway or a store."""
    if request.param == "postgresql":
        make_server_keys(home / "keys")
        monkeypatch.setenv("TOOLVEIL_DATABASE_URL", request.getfixturevalue("postgres").new_database())
    return request.param
