import pytest

from tests.proxy.running import EXAMPLE, Agent, Provider, Proxy
from tests.proxy.shapes import APIS

MORE_TOOLS = """
[tools.send_email]
allow = [{path = "to", categories = ["EMAIL"]}]
[tools.pay]
block = ["card"]
[tools.reviewed]
inside = true
review = true
"""


@pytest.fixture(scope="module")
def _shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proxy")
    (folder / "policy.toml").write_text(EXAMPLE.read_text() + MORE_TOOLS)
    # Were the proxy to honour these, the provider would get whole URLs for paths.
    with Provider() as provider:
        variables = dict.fromkeys(("HTTP_PROXY", "http_proxy", "ALL_PROXY"), provider.url) | {
            "NO_PROXY": "",
            "no_proxy": "",
        }
        options = "--policy", folder / "policy.toml", "--max-body", 500_000
        with Proxy(folder / "home", provider, *options, environment=variables) as proxy:
            yield proxy


@pytest.fixture
def proxy(_shared):
    _shared.provider.reset()
    return _shared


@pytest.fixture
def provider(proxy):
    return proxy.provider


@pytest.fixture(params=APIS)
def api(request):
    return APIS[request.param]


@pytest.fixture(params=["whole", "streamed"])
def agent(request, proxy, api):
    return Agent(proxy, api, stream=request.param == "streamed")
