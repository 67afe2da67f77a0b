"""An outside tool's result is not redacted, but it must not show the model a value that was restored for the tool."""

from collections import defaultdict
from typing import Any

from toolveil.detect.phrases import splits_a_word
from toolveil.errors import Blocked
from toolveil.payload import Edit, Field, Kind, Payload
from toolveil.pipeline.draft import exact_spans
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.request import Request


def without_echoes(result: Request, memory: Memory) -> Any:
    """The result with the token back wherever it repeats such a value letter by letter."""
    if not (tokens := dict(memory.restored_for.get(result.tool_name, {}))):
        return result.arguments
    try:
        payload = Payload(plain := result.as_json(result.arguments))
        edits: defaultdict[Field, list[Edit]] = defaultdict(list)
        for span in exact_spans((field for field in payload.fields if field.kind is not Kind.NUMBER), tokens):
            if not any(splits_a_word(span.field.text, edge) for edge in (span.start, span.end)):
                edits[span.field].append(Edit(span.start, span.end, tokens[span.text]))
        return result.as_given(result.arguments, plain, payload.splice(edits, memory.spellings))
    except Blocked:  # the tool has run, and toolveil promises nothing about what an outside tool returns
        return result.arguments
