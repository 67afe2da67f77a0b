"""Strips personal data from an AI agent's tool calls before they leave the trust boundary."""

from toolveil.call import Finding, SanitizedCall
from toolveil.errors import Blocked, Cause, ConfigError, Held, NotFound, StoreError, ToolveilError
from toolveil.gateway import Gateway
from toolveil.policy import Policy, Style, load_policy
from toolveil.session import Session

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
