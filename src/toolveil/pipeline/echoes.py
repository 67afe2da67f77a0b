"""A value that was restored must not reach the model by being repeated, where no detector would find it again."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from toolveil.detect import Span
from toolveil.detect.phrases import splits_a_word
from toolveil.errors import Blocked
from toolveil.payload import Edit, Field, Kind, Payload, Spellings
from toolveil.pipeline.draft import exact_spans
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.request import Request


def echoes_in(fields: Iterable[Field], values: Mapping[str, str]) -> Iterator[Span]:
    """Where the values, which come with their categories, stand letter by letter and as whole words."""
    for span in exact_spans(fields, values):
        if not any(splits_a_word(span.field.text, edge) for edge in (span.start, span.end)):
            yield span._replace(detector="known")


def with_tokens(payload: Payload, tokens: Mapping[str, str], spellings: Spellings) -> Any:
    """The arguments with each value's token in its place. This teaches `spellings` how the values were written."""
    edits: defaultdict[Field, list[Edit]] = defaultdict(list)
    for span in echoes_in((field for field in payload.fields if field.kind is not Kind.NUMBER), tokens):
        edits[span.field].append(Edit(span.start, span.end, tokens[span.text]))
    return payload.splice(edits, spellings)


def without_echoes(result: Request, memory: Memory) -> Any:
    """An outside tool's result, which is not redacted, with the token back for each value that the tool was given."""
    if not (tokens := dict(memory.restored_for.get(result.tool_name, {}))):
        return result.arguments
    try:
        plain = result.as_json(result.arguments)
        return result.as_given(result.arguments, plain, with_tokens(Payload(plain), tokens, memory.spellings))
    except Blocked:  # the tool has run, and toolveil promises nothing about what an outside tool returns
        return result.arguments
