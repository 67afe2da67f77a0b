"""In these tests, a text holds the spans that the rules must find, written «CATEGORY:value», and no others."""

import re

from toolveil.detect import Scan
from toolveil.detect.rules import Rules
from toolveil.payload import Edit, Payload
from toolveil.policy import Policy

MARK = re.compile(r"«([A-Z_]+):(.*?)»", re.DOTALL)
TOOL = Policy().for_tool("t")


def unmarked(value):
    if isinstance(value, dict):
        return {key: unmarked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [unmarked(item) for item in value]
    return MARK.sub(r"\2", value) if isinstance(value, str) else value


def spans_in(arguments):
    scan = Scan("t", TOOL, Payload(arguments), re.compile("(?!)"))
    return scan.add(Rules({}).detect(scan))


def check(marked, key=None):
    arguments = marked if key is None else {key: marked}
    result = unmarked(arguments)
    for span in sorted(spans_in(result), key=lambda span: -span.start):
        result = _with_mark(result, span.field.path, span)
    assert result == arguments


def _with_mark(value, path, span):
    if isinstance(value, str):
        start, end, view = span.start, span.end, span.field.view
        while view.parent:
            start, end, _ = view.lift([Edit(start, end, "")], {})[0]
            view = view.parent
        return f"{value[:start]}«{span.category}:{value[start:end]}»{value[end:]}"
    value[path[0]] = _with_mark(value[path[0]], path[1:], span)
    return value
