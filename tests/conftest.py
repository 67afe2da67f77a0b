import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.alerts.loopback import serve  # noqa: F401
from tests.browser import browser  # noqa: F401
from tests.postgres import database, postgres  # noqa: F401
from toolveil import Gateway, Policy

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the user's settings or touches their store."""
    for name in [name for name in os.environ if name.startswith("TOOLVEIL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TOOLVEIL_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def make_gateway():
    """`make_gateway(tools={...})` takes policy settings. It leaves the tagger out, so that results are exact."""
    with ExitStack() as opened:

        def make(*, options=None, **policy):
            without_tagger = {"tagger": {"enabled": False}} if "llm" in policy else {"rules_only": True}
            return opened.enter_context(Gateway(Policy(**without_tagger | policy), **(options or {})))

        yield make


@pytest.fixture
def gateway(make_gateway):
    return make_gateway()


@pytest.fixture
def cli():
    """Runs the real command: `cli("redact", path, stdin="...", env={...})`."""

    def run(*arguments, stdin="", env=None):
        command = [sys.executable, "-m", "toolveil", *map(str, arguments)]
        environment = os.environ | (env or {})
        return subprocess.run(command, input=stdin, env=environment, capture_output=True, encoding="utf-8", timeout=300)

    return run
