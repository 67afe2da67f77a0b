"""A service of a module's own, whose policy is the example's for a support agent, and only observes."""

from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from tests.browser import click
from tests.server.running import Running

SUPPORT = Path(__file__).parents[3] / "examples" / "support-agent.toml"
MAIL = {"to": "mira@example.com", "cc": "bo@example.org", "body": "Dear Mira Holt, your SSN is 536-22-1948."}


@pytest.fixture(scope="module")
def servers(request, tmp_path_factory):
    with ExitStack() as started:

        @cache
        def server_on(backend):
            url = request.getfixturevalue("postgres").new_database() if backend == "postgresql" else None
            home, settings = tmp_path_factory.mktemp("audited") / "home", {"OBSERVE": "true", "RULES_ONLY": "false"}
            return started.enter_context(Running(home, "--policy", SUPPORT, database_url=url, **settings))

        yield server_on


@pytest.fixture
def beside(server, account, make_gateway):
    """Makes a gateway with another policy, which writes to the service's trail."""
    return lambda **policy: make_gateway(options={"account": account, "store": server.store}, **policy)


def try_call(page, text):
    page.goto("/console/try")
    page.get_by_label("A tool call as JSON").fill(text)
    click(page, "Try it")
