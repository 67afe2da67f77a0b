"""How a place in a call is named in findings and in the reasons for a block."""

import json
from collections.abc import Iterable

from toolveil.detect import Scan, Span
from toolveil.detect.doubts import clearances
from toolveil.errors import Blocked, Cause
from toolveil.payload import Kind, Path
from toolveil.payload.fields import LONGEST_PATH, show_path

_MOST_NAMED = 8
_LONGEST_NAMED = 80


class Paths:
    """Paths that are safe to report: a key that is itself personal data is left out."""

    def __init__(self, scan: Scan) -> None:
        self._tool_name = scan.tool_name
        spans = (*clearances(scan), *scan.spans)  # a referee can be wrong
        self._hidden = {span.field.path: f"<{span.category}>" for span in spans if span.field.kind is Kind.KEY}
        self._shown: dict[Path, str] = {}

    def show(self, path: Path) -> str:
        if path not in self._shown:
            shown = show_path(path, self._hidden)
            # A key is the model's text: it must not break a line of a log, or a database's column.
            self._shown[path] = shown if shown.isprintable() else repr(shown)[1:-1]
        return self._shown[path]

    def place(self, path: Path) -> str:
        return self.show(path) or "the top level"

    def selector(self, path: Path) -> str:
        return toml_string(self.pattern(path))

    def pattern(self, path: Path) -> str:
        """The path as a policy writes it."""
        keys = ("*" if path[: depth + 1] in self._hidden else step for depth, step in enumerate(path))
        return ".".join(key.replace(".", "\\.") for key in keys if isinstance(key, str))[:LONGEST_PATH] or "**"

    def allowing(self, span: Span) -> str:
        return f'allow = [{{path = {self.selector(span.field.path)}, categories = ["{span.category or "*"}"]}}]'

    def advice(self, *settings: str) -> str:
        """The policy lines that would settle a block."""
        return f"to settle it, add {' or '.join(settings)} under [tools.{toml_string(self._tool_name)}] in the policy"


def some_of(places: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(places))
    more = f" and {len(distinct) - _MOST_NAMED} more" if len(distinct) > _MOST_NAMED else ""
    return ", ".join(place[:_LONGEST_NAMED] for place in distinct[:_MOST_NAMED]) + more


def toml_string(text: str) -> str:
    """As a JSON string, but TOML has no surrogate pairs."""
    quoted = json.dumps(text.encode(errors="replace").decode(), ensure_ascii=False)
    return "".join(character if character.isprintable() else f"\\U{ord(character):08X}" for character in quoted)


def shape_change(scan: Scan, span: Span, problem: str) -> Blocked:
    paths = Paths(scan)
    advice = paths.advice(paths.allowing(span), f"reshape = [{paths.selector(span.field.path)}]")
    return Blocked(f"{span.category} at {paths.place(span.field.path)} {problem}; {advice}", Cause.SHAPE)
