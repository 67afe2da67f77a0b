"""What the LLM is shown: the call with earlier finds replaced, in as many pieces as its size needs."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from toolveil.detect import Scan, Span
from toolveil.payload import Edit, Field, Kind, jsontext
from toolveil.payload.views import apply_edits
from toolveil.placeholders import Numbering

_OVERLAP = 200
_HAS_TEXT = re.compile(r"[^\W_]")


class Excerpt(NamedTuple):
    """All that the rules and the tagger have to say about what the LLM is sent."""

    # Shown as placeholders.
    found: list[Span]
    # What it is to read.
    asked: list[Span]


@dataclass(repr=False)
class Piece:
    arguments: dict[str, Any] = field(default_factory=dict)
    # The fields that its strings came from.
    fields: list[Field] = field(default_factory=list)


def _shown_texts(scan: Scan, found: list[Span]) -> dict[Field, str]:
    numbering = Numbering()
    edits: defaultdict[Field, list[Edit]] = defaultdict(list)
    for span in found:
        placeholder = numbering.typed(span.text, span.category, scan.placeholders_present)
        edits[span.field].append(Edit(span.start, span.end, placeholder))
    for each in scan.fields:
        edits[each] += [
            Edit(start, end, "(base64)")
            for start, end in each.blobs
            if not any(edit.start <= start < edit.end for edit in edits[each])
        ]
    # A lone surrogate cannot be sent.
    return {each: apply_edits(each.text, edits[each]).encode(errors="replace").decode() for each in scan.fields}


def _render(node: Any, texts: dict[Field, str]) -> Any:
    if isinstance(node, dict):
        return {texts[key]: _render(value, texts) for key, value in node.items()}
    if isinstance(node, list):
        return [_render(item, texts) for item in node]
    if isinstance(node, Field) and node.kind is Kind.NUMBER:
        return jsontext.loads(node.text) if texts[node] == node.text else 0
    return texts[node] if isinstance(node, Field) else node


def excerpt_of(scan: Scan) -> Excerpt:
    unread = [
        Span(each, 0, len(each.text), "", "")
        for each in scan.fields
        if each.kind is Kind.STRING and _HAS_TEXT.search(scan.unread(each)) and not scan.lies_in_claimed_blob(each)
    ]
    return Excerpt(scan.spans, unread)


def split(scan: Scan, excerpt: Excerpt, max_chars: int) -> list[Piece]:
    """No pieces at all if there is no text left to read."""
    unread = [span.field for span in excerpt.asked]
    if not unread:
        return []
    texts = _shown_texts(scan, excerpt.found)
    outer = [each for each in unread if not each.inside]
    keys = [text for each, text in texts.items() if each.kind is Kind.KEY and text != each.text]
    if outer and len(keys) == len(set(keys)):  # else two keys would now read alike
        whole = _render(scan.payload.tree, texts)
        if _size(whole) <= max_chars:
            piece = Piece(whole if isinstance(whole, dict) else {"input": whole}, outer)
            return [piece, *_flat_pieces([each for each in unread if each.inside], texts, max_chars)]
    return list(_flat_pieces(unread, texts, max_chars))


def _size(value: Any) -> int:
    """In bytes, which follow a model's tokens in any script: a server may silently cut what overflows its context."""
    return len(jsontext.dumps(value).encode())


def _parts(text: str, max_chars: int) -> Iterator[str]:
    """Overlapping, so that a value which one cut goes through is whole in the next part."""
    data = text.encode()
    for start in range(0, max(len(data) - _OVERLAP, 1), max_chars - _OVERLAP):
        yield data[start : start + max_chars].decode(errors="ignore")


def _flat_pieces(fields: list[Field], texts: dict[Field, str], max_chars: int) -> Iterator[Piece]:
    """Strings under their own keys, numbered. A long one comes in parts."""
    key_texts = {each.path: text for each, text in texts.items() if each.kind is Kind.KEY}
    piece, size = Piece(), 0
    for each in fields:
        paths = (each.path[:length] for length in range(len(each.path), 0, -1))
        key = next((key_texts[path] for path in paths if path in key_texts), "text")[:60]
        for part in _parts(texts[each], max_chars):
            added = _size({f"{key} {len(piece.fields)}": part})
            if size + added > max_chars and piece.fields:
                yield piece
                piece, size = Piece(), 0
            piece.fields.append(each)
            piece.arguments[f"{key} {len(piece.fields)}"] = part
            size += added
    if piece.fields:
        yield piece
