"""The real command, on loopback."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx2

from tests.parts import need_module
from tests.postgres import free_port, make_server_keys
from toolveil import Policy
from toolveil.store import Store
from toolveil.store.api_keys import DEFAULT_ROLES, ApiKeys


def settings(home, database_url=None, keys=None, **more):
    """As environment variables."""
    named = {"HOME": home, "DATABASE_URL": database_url, "STORE__KEYS": keys, "RULES_ONLY": "true", **more}
    return {f"TOOLVEIL_{name}": str(value) for name, value in named.items() if value}


def client_of(url):
    # Servers drop an idle connection after 5 seconds. With the same limit here, a request could meet the drop.
    return httpx2.Client(base_url=url, trust_env=False, timeout=120, limits=httpx2.Limits(keepalive_expiry=2))


class Served:
    """A `process` that answers `http` once its `probe` does."""

    def __init__(self, home, command, environment):
        self.home, self.port = home, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = client_of(self.url)
        descriptor, self._log = tempfile.mkstemp(dir=home)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TOOLVEIL_")}
        self.process = subprocess.Popen(
            [sys.executable, "-m", "toolveil", *map(str, command), "--port", str(self.port)],
            env=inherited | environment,
            stdout=descriptor,
            stderr=descriptor,
            start_new_session=True,
        )
        os.close(descriptor)

    def log(self):
        return Path(self._log).read_text()

    def is_ready(self):
        assert self.process.poll() is None, self.log()
        try:
            return self.http.get(self.probe).status_code == 200
        except httpx2.ConnectError:
            return False

    def __enter__(self):
        try:
            wait_until(self.is_ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        self.process.wait(60)


class Running(Served):
    probe = "/readyz"

    def __init__(self, home, *options, database_url=None, keys=None, **more):
        need_module("fastapi")
        if database_url:
            make_server_keys(keys or home / "keys")
        self.store = Store(Policy(store={"home": home, "database_url": database_url, "keys": keys}))
        self.key = self.new_key("acme")
        super().__init__(home, ["serve", *options], settings(home, database_url, keys, **more))

    def new_key(self, account, roles=DEFAULT_ROLES):
        return ApiKeys(self.store).create(account, roles)[0]

    def send(self, route, body=None, *, key=None, content=None):
        headers = {"Authorization": f"Bearer {key or self.key}"}
        return self.http.post(f"/v1/{route}", json=body, content=content, headers=headers)

    def post(self, route, *, key=None, **body):
        response = self.send(route, body, key=key)
        assert response.status_code == 200, response.text
        return response.json()

    def redact(self, text, **body):
        """The redacted text, and its vault's id."""
        reply = self.post("pii/redact", messages=said(text), **body)
        return reply["messages"][0]["content"], reply["vault_id"]

    def unredact(self, text, vault_id, **body):
        reply = self.post("pii/unredact", messages=said(text), vault_id=vault_id, **{"policy": "default"} | body)
        return reply["messages"][0]["content"]

    def rows(self, query):
        with self.store.database.begin() as connection:
            return connection.execute(query).all()

    def __exit__(self, *_):
        super().__exit__()
        self.store.close()


def said(content):
    return [{"role": "user", "content": content}]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
