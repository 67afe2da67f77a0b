import secrets
from contextlib import ExitStack
from functools import cache
from itertools import product

import pytest

from tests.browser import SCREENS, watched_page
from tests.server.console.visitor import Visitor
from tests.server.running import Running

SESSION = "toolveil_session"
POLICY = """
review = true
[tools.notify]
allow = ["to"]
review = false
[tools.raw]
bypass = true
"""


def pytest_generate_tests(metafunc):
    """A test that asks for `page` runs on both databases and both screens. `-k sqlite-desktop` runs it once."""
    if "screen" in metafunc.fixturenames:
        metafunc.parametrize(("backend", "screen"), list(product(("sqlite", "postgresql"), SCREENS)))


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture(scope="module")
def servers(request, tmp_path_factory):
    """One for each database, started when it is first needed. Tests keep apart by their accounts."""
    with ExitStack() as started:

        @cache
        def server_on(backend):
            folder = tmp_path_factory.mktemp("console")
            (folder / "policy.toml").write_text(POLICY)
            (folder / "policies" / "acme").mkdir(parents=True)
            (folder / "policies" / "acme" / "watch.toml").write_text("observe = true")
            options = ("--policy", folder / "policy.toml", "--policies", folder / "policies")
            url = request.getfixturevalue("postgres").new_database() if backend == "postgresql" else None
            return started.enter_context(Running(folder / "home", *options, database_url=url))

        yield server_on


@pytest.fixture
def server(servers, backend):
    """A module whose tests damage the store overrides this with a server of its own on `backend`."""
    return servers(backend)


@pytest.fixture
def account(server):
    """A new one, to which the server's requests now belong."""
    name = f"a{secrets.token_hex(4)}"
    server.key = server.new_key(name)
    return name


@pytest.fixture
def visitor(server, account):
    with ExitStack() as opened:
        yield lambda *roles, account=account: opened.enter_context(Visitor(server, *roles, account=account))


@pytest.fixture
def hold(server, account):
    def hold(body="Tell Zorbo at mira@example.com", tool="send", **more):
        return server.post("tool-calls", tool_name=tool, arguments={"body": body, **more})["id"]

    return hold


@pytest.fixture
def page(browser, screen, server, account):
    """In Chromium, signed in as a reviewer and auditor of `account`."""
    with (
        Visitor(server, "reviewer", "auditor", account=account) as visitor,
        watched_page(browser, screen, f"{server.url}/") as page,
    ):
        cookie = {"name": SESSION, "value": visitor.http.cookies[SESSION], "domain": "127.0.0.1", "path": "/console"}
        page.context.add_cookies([cookie | {"httpOnly": True, "sameSite": "Strict"}])
        yield page
