"""How a place in a call is named in findings and in the reasons for a block."""

import json

from toolveil.detect import Scan, Span
from toolveil.errors import Blocked, Cause
from toolveil.payload import Kind, Path
from toolveil.payload.fields import LONGEST_PATH, show_path


class Paths:
    """Paths that are safe to report: a key that is itself personal data is left out."""

    def __init__(self, scan: Scan) -> None:
        self._tool_name = scan.tool_name
        self._hidden = {span.field.path: f"<{span.category}>" for span in scan.spans if span.field.kind is Kind.KEY}
        self._shown: dict[Path, str] = {}

    def show(self, path: Path) -> str:
        if path not in self._shown:
            shown = show_path(path, self._hidden)
            # A key is the model's text: it must not break a line of a log, or a database's column.
            self._shown[path] = shown if shown.isprintable() else repr(shown)[1:-1]
        return self._shown[path]

    def place(self, path: Path) -> str:
        return self.show(path) or "the top level"

    def advice(self, path: Path, *settings: str) -> str:
        """The policy lines that would settle a block. `PATH` in them is filled in."""
        keys = ("*" if path[: depth + 1] in self._hidden else step for depth, step in enumerate(path))
        selector = json.dumps(".".join(key for key in keys if isinstance(key, str))[:LONGEST_PATH] or "**")
        lines = " or ".join(setting.replace("PATH", selector) for setting in settings)
        return f"to settle it, add {lines} under [tools.{json.dumps(self._tool_name)}] in the policy"


def shape_change(scan: Scan, span: Span, problem: str) -> Blocked:
    paths = Paths(scan)
    allow = f'allow = [{{path = PATH, categories = ["{span.category}"]}}]'
    advice = paths.advice(span.field.path, allow, "reshape = [PATH]")
    return Blocked(f"{span.category} at {paths.place(span.field.path)} {problem}; {advice}", Cause.SHAPE)
