from tests.alerts.loopback import serve  # noqa: F401
