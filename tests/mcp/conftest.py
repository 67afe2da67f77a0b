import pytest


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def without_tagger(home, monkeypatch):
    monkeypatch.setenv("TOOLVEIL_RULES_ONLY", "true")
