"""Audit entries, and how they become hash-chained rows. Stored trails depend on these hashes never changing."""

import hashlib
import json
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from toolveil.call import Finding
from toolveil.store.tables import now

Row = dict[str, Any]
# Rows to insert, by the name of their table.
Batch = dict[str, list[Row]]

_RECORD_COLUMNS = (
    "chain",
    "seq",
    "at",
    "kind",
    "account",
    "tool",
    "outcome",
    "call_id",
    "session_id",
    "trace_id",
    "detail",
)
_VALUE_COLUMNS = ("position", "category", "path", "placeholder", "detector", "action", "seal")
# A tampered row can hold bytes.
_ENCODER = json.JSONEncoder(default=repr)


class Original(NamedTuple):
    key_id: str
    tag: str
    sealed: bytes

    @property
    def seal(self) -> str:
        return hashlib.sha256(f"{self.key_id}:{self.tag}:".encode() + self.sealed).hexdigest()


@dataclass(slots=True)
class Entry:
    """One event. Apart from the sealed originals, nothing in it may hold a value from a call."""

    kind: str
    outcome: str
    account: str = ""
    tool: str = ""
    call_id: str = ""
    session_id: str = ""
    trace_id: str = ""
    detail: Mapping[str, Any] = field(default_factory=dict)
    values: Sequence[tuple[Finding, Original | None]] = ()


def record_hash(previous: str, record: Mapping[Any, Any], values: Iterable[Mapping[Any, Any]]) -> str:
    covered = [previous, [record[name] for name in _RECORD_COLUMNS]]
    covered += [[value[name] for name in _VALUE_COLUMNS] for value in values]
    return hashlib.sha256(_ENCODER.encode(covered).encode()).hexdigest()


class Head(NamedTuple):
    """The end of one writer's chain."""

    chain: str
    seq: int = 0
    hash: str = ""

    @classmethod
    def new(cls) -> "Head":
        return cls(secrets.token_hex(8))

    def extend(self, entries: Iterable[Entry]) -> "tuple[Head, Batch]":
        chain, seq, last_hash = self
        batch: Batch = {"audit_records": [], "audit_values": [], "audit_originals": []}
        for entry in entries:
            seq += 1
            record: Row = {"chain": chain, "seq": seq, "at": now(), "detail": json.dumps(entry.detail)}
            record |= {name: getattr(entry, name) for name in _RECORD_COLUMNS[3:-1]}
            values = []
            for position, (finding, original) in enumerate(entry.values):
                place = {"chain": chain, "seq": seq, "position": position}
                facts = {name: getattr(finding, name) or "" for name in _VALUE_COLUMNS[1:-1]}
                values.append(place | facts | {"seal": original.seal if original else ""})
                if original:
                    batch["audit_originals"].append(place | original._asdict())
            last_hash = record["hash"] = record_hash(last_hash, record, values)
            batch["audit_records"].append(record)
            batch["audit_values"] += values
        return Head(chain, seq, last_hash), batch
