import logging

import pytest
from typer.testing import CliRunner

from tests.cli.conftest import run  # noqa: F401
from tests.evaluation.calls import dataset, save
from toolveil.cli import app


@pytest.fixture
def calls(tmp_path):
    return save(tmp_path / "calls.jsonl", dataset())


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    """`toolveil eval` in this process, which is quicker than `cli`. Bad usage raises."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, policy="rules_only = true"):
        (tmp_path / "policy.toml").write_text(policy)
        return CliRunner().invoke(
            app, ["eval", "--policy", "policy.toml", *map(str, arguments)], catch_exceptions=False
        )

    yield invoke
    logging.getLogger("toolveil").setLevel(logging.NOTSET)
