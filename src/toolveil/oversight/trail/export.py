"""Rows as JSON Lines, JSON or CSV, a piece at a time."""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from toolveil.oversight.trail.rows import Record
from toolveil.payload import jsontext
from toolveil.store.tables import audit_records

Rows = Iterable[Mapping[str, Any]]
_COLUMNS = ("time", *(column.name for column in audit_records.c if column.name != "at"), "findings", "problem")
_BAD_STARTS = tuple("=+-@＝＋－＠'(.\0")


def json_lines(rows: Rows) -> Iterator[str]:
    return (jsontext.dumps(row) + "\n" for row in rows)


def json_array(rows: Rows) -> Iterator[str]:
    yield "["
    for index, row in enumerate(rows):
        yield f"{',' if index else ''}\n {jsontext.dumps(row)}"
    yield "\n]\n"


def csv_lines(columns: Sequence[str], rows: Rows) -> Iterator[str]:
    yield "\ufeff"  # without it, Excel does not read UTF-8
    writer = csv.writer(SimpleNamespace(write=str), quoting=csv.QUOTE_ALL)  # `writerow` returns what `write` does
    yield writer.writerow(columns)
    for row in rows:
        yield writer.writerow([_cell(row[name]) for name in columns])


def records_as_json_lines(records: Iterable[Record]) -> Iterator[str]:
    return (json.dumps(record.as_json()) + "\n" for record in records)


def records_as_csv(records: Iterable[Record]) -> Iterator[str]:
    return csv_lines(_COLUMNS, (record.as_json() for record in records))


def _cell(value: Any) -> str:
    """An apostrophe keeps a spreadsheet from running a formula, and from rounding a card number or reading a date."""
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value)
    text = value.encode(errors="backslashreplace").decode()
    starts_badly = text[:1].isspace() or text.startswith(_BAD_STARTS)
    is_number_like = text[:1].isdigit() and not any(map(str.isalpha, text.lower().replace("e", "", 1)))
    return f"'{text}" if starts_badly or is_number_like else text
