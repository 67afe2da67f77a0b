"""`toolveil redact --explain` and `--save-case`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toolveil.errors import ConfigError
from toolveil.oversight.explain import Explanation, Point
from toolveil.oversight.explain.changes import Change
from toolveil.payload import jsontext
from toolveil.support.files import save


def in_words(explanation: Explanation) -> Iterator[str]:
    if explanation.would_block:
        yield f"  Enforcing would block it: {explanation.would_block}"
    yield from _changes(explanation.changes, "  ")
    for point in (*explanation.finds, *explanation.near_misses):
        yield f"  {_headline(point)}"
        yield from _changes(point.changes, "    ")


def _headline(point: Point) -> str:
    finding = point.finding
    what = " ".join(filter(None, [finding.category, jsontext.dumps(point.text) if point.text else finding.placeholder]))
    where = f"{what} at {finding.path or 'the top level'}, by {finding.found_by}"
    return f"Near miss: {where}: {point.cleared_by}" if point.cleared_by else f"{finding.action.capitalize()}: {where}"


def _changes(changes: list[Change], indent: str) -> Iterator[str]:
    for change in changes:
        yield f"{indent}To {change.purpose}, set:"
        yield from (f"{indent}  {line}" for line in change.toml.split("\n"))


def add_case(dataset: Path, case: dict[str, Any]) -> None:
    """What the file holds stays as it was written."""
    from toolveil.evaluation.cases import DatasetError, records_of

    earlier = ""
    if dataset.is_file():
        for record in records_of(dataset):
            if record.problem:
                raise DatasetError(f"{dataset}:{record.line}: {record.problem}")
            held = record.value if isinstance(record.value, dict) else {}
            if all(held.get(name) == case[name] for name in ("tool_name", "arguments")):
                raise ConfigError(f"{dataset}:{record.line} has this call already; correct it there, or delete it")
        earlier = dataset.read_bytes().decode().rstrip()
        if earlier.removeprefix("\ufeff").lstrip().startswith("["):
            raise ConfigError(f"{dataset} is a JSON array; name a file of JSON Lines")
    save(dataset, "".join(f"{part}\n" for part in (earlier, jsontext.dumps(case)) if part), private=not earlier)
    print(f"toolveil: saved as {case['id']} in {dataset}, with its real values", file=sys.stderr)
