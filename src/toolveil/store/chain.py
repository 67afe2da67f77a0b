"""Audit entries, and how they become hash-chained rows. Stored trails depend on these hashes never changing."""

import hashlib
import json
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

from toolveil.call import Finding
from toolveil.store.tables import Batch, now

# A tampered row can hold bytes.
_ENCODER = json.JSONEncoder(default=repr)
_FACTS = attrgetter("kind", "account", "tool", "outcome", "call_id", "session_id", "trace_id")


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


def _with_evidence(entry: Entry) -> Mapping[str, Any]:
    """Each value's rule and score are in the record's detail: more columns would change how every record is hashed."""
    if all(finding.score is None for finding, _ in entry.values):
        return entry.detail
    return {**entry.detail, "evidence": [(finding.rule, finding.score) for finding, _ in entry.values]}


def record_hash(previous: str, record: Sequence[Any], values: Iterable[Sequence[Any]]) -> str:
    """Of a record's columns but its hash, and of each value's columns from its position on."""
    return hashlib.sha256(_ENCODER.encode([previous, record, *values]).encode()).hexdigest()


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
            record = chain, seq, now(), *_FACTS(entry), json.dumps(_with_evidence(entry))
            values = [
                (position, f.category, f.path, f.placeholder or "", f.detector, f.action, kept.seal if kept else "")
                for position, (f, kept) in enumerate(entry.values)
            ]
            last_hash = record_hash(last_hash, record, values)
            batch["audit_records"].append((*record, last_hash))
            batch["audit_values"] += [(chain, seq, *value) for value in values]
            batch["audit_originals"] += [
                (chain, seq, position, *kept) for position, (_, kept) in enumerate(entry.values) if kept
            ]
        return Head(chain, seq, last_hash), batch
