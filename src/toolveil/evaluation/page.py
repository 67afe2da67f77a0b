"""A report as one HTML page, with no script and nothing to fetch."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from importlib.resources import files
from itertools import groupby
from typing import Any

import jinja2

from toolveil.evaluation.cases import Place, leaves
from toolveil.evaluation.figures import UNNAMED, Figures
from toolveil.evaluation.gate import tally
from toolveil.evaluation.report import Report, latency
from toolveil.evaluation.score import Outcome, value_of
from toolveil.payload import Path, jsontext
from toolveil.support.direction import direction

# Text, with the kind of highlight that it gets, if any. The kinds "ltr", "rtl" and "end" enclose a string.
_Piece = tuple[str, str]
_Marks = Mapping[Place, Mapping[int, str]]


def _marked(text: str, marks: Mapping[int, str]) -> Iterator[_Piece]:
    for kind, run in groupby(enumerate(text), lambda item: marks.get(item[0], "")):
        yield "".join(character for _, character in run), kind


def _pieces(value: Any, marks: _Marks, path: Path = ()) -> Iterator[_Piece]:
    """Indented like JSON, with strings as they read and not escaped."""
    if isinstance(value, dict | list) and value:
        opening, closing = "{}" if isinstance(value, dict) else "[]"
        yield opening, ""
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield "\n" + "  " * (len(path) + 1), ""
            if isinstance(step, str):
                yield from _marked(step, marks.get(Place((*path, step), in_key=True), {}))
                yield ": ", ""
            yield from _pieces(item, marks, (*path, step))
        yield "\n" + "  " * len(path) + closing, ""
    elif isinstance(value, str):
        yield from [('"', direction(value)), *_marked(value, marks.get(Place(path), {})), ('"', "end")]
    else:
        yield from _marked(jsontext.dumps(value), marks.get(Place(path), {}))


def _quoted(outcome: Outcome) -> dict[str, Any]:
    marks: defaultdict[Place, dict[int, str]] = defaultdict(dict)
    for kind, labels in (("value", outcome.case.pii), ("damage", outcome.damage), ("leak", outcome.leaked)):
        for label in labels:
            marks[label.place].update(dict.fromkeys(range(label.start, label.end), kind))
    texts = dict(leaves(outcome.case.arguments))
    readable = ((value_of(label, texts[label.place]), label) for label in outcome.leaked)
    return {
        "tool_name": outcome.case.tool_name,
        "call": _pieces(outcome.case.arguments, marks),
        "sent": _pieces(outcome.sent, {}),
        "decoded": [value for value, label in readable if value not in texts[label.place]],
    }


def _rows_of(outcome: Outcome) -> Iterator[tuple[str, str]]:
    """The rows of the tables in which a miss counts."""
    categories = {*(label.category for label in outcome.leaked), *outcome.damaged_by}
    yield from (("category", name) for name in sorted(categories))
    yield "slice", outcome.case.slice or UNNAMED
    yield "language", outcome.case.lang or UNNAMED


def _worst_first(rows: Mapping[str, Figures]) -> dict[str, Figures]:
    def harm(name: str) -> tuple[float, int, float]:
        return rows[name].leak_rate.value or 0, rows[name].leak_rate.count, rows[name].damage_rate.value or 0

    return {name: rows[name] for name in sorted(rows, key=harm, reverse=True)}


def as_html(report: Report) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    tables = {name: rows if name == "stage" else _worst_first(rows) for name, rows in report.tables.items()}
    worst_first = sorted(report.misses, key=lambda outcome: (-len(outcome.leaked), -len(outcome.damage)))
    counts = Counter(row for outcome in worst_first for row in _rows_of(outcome) if tables[row[0]])
    # Numbered, since a row's name is the user's text and these go into the style sheet.
    anchors = {row: f"misses-{number}" for number, row in enumerate(counts, 1)}
    misses = [
        {
            "id": outcome.case.id,
            "summary": tally(outcome),
            "blocked": outcome.blocked,
            "anchors": [anchors[row] for row in _rows_of(outcome) if row in anchors],
            "quoted": report.quotes(outcome) and _quoted(outcome),
        }
        for outcome in worst_first
    ]
    return template.render(report=report, tables=tables, misses=misses, anchors=anchors, counts=counts, latency=latency)
