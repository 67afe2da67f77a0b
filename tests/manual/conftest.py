from tests.integrations.conftest import model  # noqa: F401
