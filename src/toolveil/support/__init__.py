"""Plumbing that knows nothing of calls or personal data."""
