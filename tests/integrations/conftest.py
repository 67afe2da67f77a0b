import os

import pytest

from tests.integrations.model import Model

INSIDE = {"inside": True}
POLICY = {
    "find_*": INSIDE,
    "send_email": INSIDE | {"restore": [{"path": "to", "categories": ["EMAIL"]}]},
    "web_search": {"block": [{"categories": ["*"]}]},
    "refund": {"review": True},
}


@pytest.fixture
def model(monkeypatch):
    """Every SDK finds it through the environment, and none of them traces or checks for updates."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "LANGSMITH_", "LANGCHAIN_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    with Model() as model:
        for name, value in {
            "OPENAI_BASE_URL": f"{model.url}/v1",
            "OPENAI_API_KEY": "scripted",
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": "scripted",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "LANGSMITH_TRACING": "false",
            "PYDANTIC_AI_NO_VERSION_CHECK": "1",
            "PYDANTIC_AI_NO_BANNER": "1",
        }.items():
            monkeypatch.setenv(name, value)
        yield model
        model.shutdown()


@pytest.fixture
def gateway(make_gateway):
    return make_gateway(tools=POLICY)
