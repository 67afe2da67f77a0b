"""Measures what leaks and what breaks, judged from what would have reached the tool."""

# The gate's limits, unless a baseline or an option gives others. `gate.Limits` explains them.
DEFAULT_LIMITS = {"tolerance": 0.005, "category_tolerance": 0.02, "min_recall": 0.5, "max_damage": 0.25}
