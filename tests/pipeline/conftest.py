import pytest

from toolveil import Policy
from toolveil.store import Store


@pytest.fixture(scope="package")
def shared_store(tmp_path_factory):
    with Store(Policy(store={"home": tmp_path_factory.mktemp("store")})) as store:
        yield store


@pytest.fixture
def make_gateway(make_gateway, shared_store):
    """Making a store takes longer than most of these tests. One that names a `store` gets its own."""

    def make(*, options=None, **policy):
        shared = {} if "store" in policy else {"store": shared_store}
        return make_gateway(options=shared | (options or {}), **policy)

    return make
