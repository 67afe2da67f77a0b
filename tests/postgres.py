"""A throwaway PostgreSQL server, and the fixture that runs a test on both databases."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.parts import need, need_module


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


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

    def new_database(self):
        import psycopg

        name, server = f"test_{secrets.token_hex(4)}", f"postgresql://toolveil@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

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
def database(request, monkeypatch):
    """Ask for this before making a gateway or a store."""
    if request.param == "postgresql":
        monkeypatch.setenv("TOOLVEIL_DATABASE_URL", request.getfixturevalue("postgres").new_database())
    return request.param
