"""Strips personal data from an AI agent's tool calls before they leave the trust boundary."""

from importlib import import_module
from typing import TYPE_CHECKING

from toolveil.call import Finding, SanitizedCall
from toolveil.errors import Blocked, Cause, ConfigError, Held, NotFound, StoreError, ToolveilError

__all__ = [
    "Blocked",
    "Cause",
    "ConfigError",
    "Finding",
    "Gateway",
    "Held",
    "NotFound",
    "Policy",
    "SanitizedCall",
    "Session",
    "StoreError",
    "Style",
    "ToolveilError",
    "load_policy",
]

# These bring pydantic and SQLAlchemy with them, so each is loaded when it is first used.
_MODULES = {"Gateway": "gateway", "Session": "session", "Policy": "policy", "Style": "policy", "load_policy": "policy"}

if TYPE_CHECKING:
    from toolveil.gateway import Gateway
    from toolveil.policy import Policy, Style, load_policy
    from toolveil.session import Session
else:

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'toolveil' has no attribute {name!r}")
        return getattr(import_module(f"toolveil.{_MODULES[name]}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
