"""A report as JSON, as Markdown and as JUnit XML."""

import json
import re
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree

from toolveil.evaluation.gate import Check, tally
from toolveil.evaluation.report import COLUMNS, Report, cells

MAX_CHANGES_SHOWN = 50
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~#$@:!]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.")


def _visible(text: str) -> str:
    """One line, with nothing that XML or UTF-8 cannot hold."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def as_json(report: Report) -> str:
    return json.dumps(report.as_json(), indent=2) + "\n"


def _escaped(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", _visible(text))


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(map(_escaped, row))} |" for row in (header, ["---"] * len(header), *rows))


def as_markdown(report: Report) -> str:
    parts = ["## toolveil evaluation", report.headline, *report.notes]
    if verdict := report.verdict:
        parts.append(f"### Gate: {'failed' if verdict.failures else 'passed'}")
        if verdict.failures:
            parts.append(markdown_table(("Failed check", "Found"), ((c.name, c.detail) for c in verdict.failures)))
        if changes := verdict.changes[:MAX_CHANGES_SHOWN]:
            rows = ((c.id, "worse" if c.is_worse else "", c.before, c.after) for c in changes)
            parts.append(markdown_table(("Changed case", "", "Baseline", "Now"), rows))
        if rest := verdict.changes[MAX_CHANGES_SHOWN:]:
            parts.append(f"And {len(rest)} more; the JSON and HTML reports list them all.")
    for name, table in report.tables.items():
        if table:
            parts.append(f"### By {name}")
            parts.append(markdown_table((name.title(), *COLUMNS), ((key, *cells(row)) for key, row in table.items())))
    parts.append("In brackets: 95% intervals. " + "; ".join(f"{k}: {_escaped(v)}" for k, v in report.about.items()))
    return "\n\n".join(parts) + "\n"


def as_junit(report: Report) -> str:
    """With a gate, its checks are the tests, so that the file fails when the command does. Without, the cases are."""
    if verdict := report.verdict:
        suite_name, checks = "toolveil.gate", verdict.checks
        output = [f"{change.id}: {change.before} -> {change.after}" for change in verdict.changes]
    else:
        suite_name, output = "toolveil.cases", []
        checks = [Check(o.case.id, not (o.leaked or o.damaged), str(tally(o))) for o in report.outcomes]
    counts = {"tests": str(len(checks)), "failures": str(sum(not check.passed for check in checks)), "errors": "0"}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=suite_name)
    for check in checks:
        test = ElementTree.SubElement(suite, "testcase", classname=suite_name, name=_visible(check.name))
        if not check.passed:
            ElementTree.SubElement(test, "failure", message=_visible(check.detail))
    ElementTree.SubElement(suite, "system-out").text = "\n".join(map(_visible, [report.headline, *output]))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'
