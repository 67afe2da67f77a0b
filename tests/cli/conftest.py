import logging

import pytest
from typer.testing import CliRunner

from toolveil.cli import app


@pytest.fixture
def run(tmp_path):
    """`run("doctor", policy="TOML")` runs a command in this process, which is quicker than `cli`."""

    def invoke(*arguments, policy="rules_only = true"):
        file = tmp_path / "policy.toml"
        file.write_text(policy, encoding="utf-8")
        return CliRunner().invoke(app, [*map(str, arguments), "--policy", str(file)], catch_exceptions=False)

    yield invoke
    logging.getLogger("toolveil").setLevel(logging.NOTSET)
