"""Reading the audit trail: metadata only, since nothing here touches an original."""

from toolveil.oversight.trail.filters import Filter, parse_time
from toolveil.oversight.trail.overview import overview
from toolveil.oversight.trail.records import Trail
from toolveil.oversight.trail.rollup import catch_up
from toolveil.oversight.trail.rows import Record
from toolveil.oversight.trail.state import chain_state, known_problems, verify_and_remember

__all__ = [
    "Filter",
    "Record",
    "Trail",
    "catch_up",
    "chain_state",
    "known_problems",
    "overview",
    "parse_time",
    "verify_and_remember",
]
