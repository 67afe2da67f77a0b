"""Reading the audit trail: metadata only, since nothing here touches an original."""

from toolveil.oversight.trail.filters import Filter, parse_time
from toolveil.oversight.trail.overview import Overview, overview
from toolveil.oversight.trail.records import Page, Record, Trail
from toolveil.oversight.trail.rollup import catch_up
from toolveil.oversight.trail.state import ChainState, chain_state, verify_and_remember

__all__ = [
    "ChainState",
    "Filter",
    "Overview",
    "Page",
    "Record",
    "Trail",
    "catch_up",
    "chain_state",
    "overview",
    "parse_time",
    "verify_and_remember",
]
