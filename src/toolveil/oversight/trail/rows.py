"""The trail's rows as records. Each is checked against its hash, so none that was edited passes for what happened."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, repeat
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from toolveil.call import Finding
from toolveil.formats.outcomes import finding_json
from toolveil.store.integrity import RECORD_ONCE, link_problem
from toolveil.store.tables import audit_records, audit_values, same_place, show_time

_NAMES = audit_records.c.keys()
_LAST_TIME = 2**57  # in the year 6536
_before = audit_records.alias("before")

WITH_VALUES = (
    sa.select(*RECORD_ONCE, _before.c.hash, *list(audit_values.c)[2:])
    .outerjoin_from(audit_records, audit_values, same_place(audit_records, audit_values))
    .outerjoin(_before, (_before.c.chain == audit_records.c.chain) & (_before.c.seq == audit_records.c.seq - 1))
)


@dataclass(frozen=True, slots=True)
class Record:
    chain: str
    seq: int
    at: int
    kind: str
    account: str
    tool: str
    outcome: str
    call_id: str
    session_id: str
    trace_id: str
    detail: dict[str, Any]
    hash: str
    findings: tuple[Finding, ...]
    # The positions of the findings that have each trait: see `pipeline.facts`.
    traits: dict[str, list[int]] = field(default_factory=dict)
    # How the chain is broken here, if it is.
    problem: str = ""
    # What a person wrote. Only `Trail.call` and `Trail.note` read it, since it can name someone.
    note: str = ""

    @property
    def reason(self) -> str:
        """Why the call was blocked, or would have been."""
        reason = str(self.detail.get("reason", ""))
        return f"would be blocked: {reason}" if reason and self.outcome == "observed" else reason

    def as_json(self) -> dict[str, Any]:
        facts = {name: getattr(self, name) for name in _NAMES}
        findings = list(map(_unrevealing, self.findings))
        return {"time": show_time(self.at)} | facts | {"findings": findings, "problem": self.problem}


def _unrevealing(finding: Finding) -> dict[str, Any]:
    members = finding_json(finding)
    # A masked placeholder shows a part of its value.
    return members | {"placeholder": "***"} if "***" in (finding.placeholder or "") else members


def records_in(rows: Iterable[sa.Row[*tuple[Any, ...]]]) -> Iterator[Record]:
    """`rows` are those of `WITH_VALUES`, each record's together and in the order of its values."""
    width = len(_NAMES)
    for _, group in groupby(rows, key=itemgetter(0, 1)):
        joined = [row[:] for row in group]
        record, before = joined[0][:width], joined[0][width]
        values = [row[width + 1 :] for row in joined if row[width + 1] is not None]
        problem = link_problem("" if record[1] == 1 else before, record[:-1], values, record[-1])
        facts = dict(zip(_NAMES, record, strict=True))
        if problem:  # SQLite takes anything in any column
            facts = {name: _number(fact) if name in ("seq", "at") else str(fact) for name, fact in facts.items()}
            values = [tuple(map(str, value)) for value in values]
        facts["detail"] = detail = read_detail(facts["detail"])
        evidence, traits = detail.pop("evidence", None), detail.pop("traits", {})
        reasons = evidence if evidence and not problem else repeat(())
        findings = tuple(Finding(*value[1:-1], *why) for value, why in zip(values, reasons, strict=False))
        yield Record(**facts, findings=findings, traits={} if problem else traits, problem=problem)


def read_detail(stored: Any) -> dict[str, Any]:
    """Empty if it was damaged."""
    try:
        detail = json.loads(stored)
    except (ValueError, TypeError, RecursionError):
        return {}
    return detail if isinstance(detail, dict) else {}


def _number(stored: Any) -> int:
    return stored if isinstance(stored, int) and 0 <= stored < _LAST_TIME else 0
