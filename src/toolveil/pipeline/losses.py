"""Where a tool gets a placeholder for a value: the agent is told, and none is saved in a file by accident."""

from collections.abc import Iterable, Sequence

from toolveil.call import Finding
from toolveil.detect import Scan, Span
from toolveil.errors import Blocked
from toolveil.pipeline.commands import Commands
from toolveil.pipeline.file_tools import is_file_tool
from toolveil.pipeline.paths import Paths, some_of
from toolveil.pipeline.request import Request
from toolveil.policy import ToolPolicy


def refuse_saving(request: Request, scan: Scan, placeholders: Sequence[Span]) -> None:
    """A placeholder that is written over a value may be all that is left of it."""
    if not (placeholders and request.will_run) or scan.tool.save_placeholders:
        return
    if request.is_destructive or is_file_tool(scan):
        span: Span | None = placeholders[0]
    else:
        commands = Commands(scan)
        span = next((span for span in placeholders if commands.writes_a_file(span.field)), None)
    if span:
        paths = Paths(scan)
        settings = [] if scan.tool.inside else ["inside = true", paths.allowing(span)]
        advice = paths.advice(*settings, "save_placeholders = true")
        raise Blocked(f"a placeholder at {paths.place(span.field.path)} would be saved in place of its value; {advice}")


def note_on(tool: ToolPolicy, findings: Iterable[Finding], kept: Iterable[str]) -> str:
    """`kept` are the paths of the placeholders that the agent wrote itself, and that were not restored."""
    paths = [*(finding.path for finding in findings if finding.action == "redacted"), *kept]
    if not (paths and tool.note):
        return ""
    named = some_of(path or "its input" for path in paths)
    return f"toolveil: the tool got placeholders instead of personal data in {named}, whatever its result shows."
