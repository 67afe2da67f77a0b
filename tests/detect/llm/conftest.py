import pytest

from tests.detect.llm.model import Model


@pytest.fixture
def model():
    return Model()


@pytest.fixture
def with_llm(make_gateway, model):
    """`with_llm(reply="values", policy={...})` is a gateway that asks `model`."""

    def make(*, policy=None, **settings):
        llm = {"base_url": model.url, "model": "tiny", "timeout": 60} | settings
        return make_gateway(llm=llm, options={"llm_transport": model.transport}, **(policy or {}))

    return make


@pytest.fixture(params=["payload", "values"])
def form(request):
    return request.param
