from tests.alerts.loopback import serve  # noqa: F401
from tests.frameworks.conftest import model  # noqa: F401
