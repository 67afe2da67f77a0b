"""Steps 1 and 2: open a request, and refuse what its tool's policy forbids whatever it says."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from toolveil.detect import Scan
from toolveil.detect.known import KnownValues
from toolveil.detect.stages import Stages
from toolveil.errors import Blocked
from toolveil.payload import Kind, Path, Payload
from toolveil.payload.blobs import IMAGE
from toolveil.pipeline.decide import Judge
from toolveil.pipeline.grants import due
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.mentions import Mention, find_mentions
from toolveil.pipeline.paths import Paths
from toolveil.pipeline.request import Request
from toolveil.pipeline.tool_schema import ToolSchema, compile_schema
from toolveil.policy import Selector
from toolveil.policy.model import MESSAGES


class Reading(NamedTuple):
    """An opened call: its fields with the spans found so far, and what it has to comply with."""

    scan: Scan
    judge: Judge
    schema: ToolSchema | None
    mentions: Sequence[Mention] = ()
    # Why the referee gave no verdicts. It blocks the call.
    problem: Blocked | None = None

    def misses_any(self, known: KnownValues) -> bool:
        """Whether reading the call again would find more, now that these values are known."""
        fresh = self.judge.scan(self.scan.payload)
        fresh.add(span for span in self.scan.spans if span.detector == "rules")
        found = {span[:4] for span in self.scan.spans}
        return any(span[:4] not in found for span in fresh.add(known.detect(fresh)))


def parse(request: Request, judge: Judge, memory: Memory) -> Reading:
    scan = judge.scan(Payload(request.as_json(request.arguments)))
    if schema := compile_schema(request.schema):
        scan.constants = schema.constants
    if request.purpose != "call" or not (memory.is_lasting or request.will_run):
        return Reading(scan, judge, schema)
    mentions = find_mentions(scan, judge, memory)
    # An altered token that is due is taken out of the detectors' sight, as an exact one is. It is no find.
    scan.add(mention.span for mention in due(mentions, judge) if mention.token)
    scan.spans.clear()
    return Reading(scan, judge, schema, mentions)


def refuse_forbidden(request: Request, reading: Reading, stages: Stages, memory: Memory) -> None:
    scan, judge = reading.scan, reading.judge
    for path, file_kind in _forbidden(request, scan):
        # The path is reported, so its keys are checked first.
        keys = [key for key in scan.fields if key.kind is Kind.KEY and key.path == path[: len(key.path)]]
        key_scan = judge.scan(scan.payload, keys)
        stages.find_locally(key_scan, memory.recall())
        paths = Paths(key_scan)
        if not file_kind:
            raise Blocked(f"the policy blocks any value at {paths.place(path)}")
        advice = paths.advice(f"attachments = [{paths.selector(path)}]")
        raise Blocked(f"the attachment at {paths.place(path)} is {file_kind}, which cannot be read; {advice}")


def unread_parts(request: Request, scan: Scan) -> list[Path]:
    return [path for path, _ in request.media] + [field.path for field, _ in scan.payload.attachments]


def _forbidden(request: Request, scan: Scan) -> Iterator[tuple[Path, str]]:
    """Each place that blocks the call, with the kind of file that it holds, if any."""
    tool = scan.tool
    for path, media_type in request.media:
        if not any(entry.covers_path((*path, media_type)) for entry in tool.attachments):
            yield path, "a part other than text"
    for field, attachment in scan.payload.attachments:
        # In a message, what lets a part of type "image" pass also covers an image that is written into a text.
        path = (*field.path, "image") if scan.tool_name == MESSAGES and attachment.kind == IMAGE else field.path
        if not tool.inside and not any(entry.covers_path(path) for entry in tool.attachments):
            yield field.path, attachment.kind
    yield from ((path, "") for _, path in forbidden_paths(scan))


def forbidden_paths(scan: Scan) -> Iterator[tuple[Selector, Path]]:
    """Each place that must stay empty and is not, with the policy's entry that says so."""
    for entry in scan.tool.block:
        if not entry.categories:
            filled = [field.path for field in scan.fields if field.kind is not Kind.KEY and field.text]
            filled += [path for _, path, value in scan.payload.textless if isinstance(value, bool)]
            yield from ((entry, path) for path in filled if entry.covers_path(path))
