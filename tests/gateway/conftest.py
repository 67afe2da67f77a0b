from tests.pipeline.conftest import make_gateway, shared_store  # noqa: F401
