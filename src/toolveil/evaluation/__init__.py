"""Measures what leaks and what breaks, judged from what would have reached the tool."""
