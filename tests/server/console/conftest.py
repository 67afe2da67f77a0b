import secrets
from contextlib import ExitStack

import pytest

from tests.server.console.visitor import Visitor
from tests.server.running import Running

POLICY = """
review = true
[tools.notify]
allow = ["to"]
review = false
[tools.raw]
bypass = true
"""


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    (folder / "policy.toml").write_text(POLICY)
    (folder / "policies" / "acme").mkdir(parents=True)
    (folder / "policies" / "acme" / "watch.toml").write_text("observe = true")
    with Running(folder / "home", "--policy", folder / "policy.toml", "--policies", folder / "policies") as running:
        yield running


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
