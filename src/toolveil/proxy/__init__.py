"""Stands between an agent and its model's provider: requests are redacted, and replies restored and judged."""
