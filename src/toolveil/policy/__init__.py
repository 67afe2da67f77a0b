"""Step 2: the policy."""

from toolveil.policy.loading import load_policy
from toolveil.policy.model import Policy
from toolveil.policy.settings import AlertSettings, CustomCategory, LLMSettings, StoreSettings, TaggerSettings, Webhook
from toolveil.policy.tools import Allowance, Exemptions, Selector, Style, ToolPolicy, compile_pattern

__all__ = [
    "AlertSettings",
    "Allowance",
    "CustomCategory",
    "Exemptions",
    "LLMSettings",
    "Policy",
    "Selector",
    "StoreSettings",
    "Style",
    "TaggerSettings",
    "ToolPolicy",
    "Webhook",
    "compile_pattern",
    "load_policy",
]
