"""Step 1: arguments become fields, losslessly, and edits to fields are spliced back."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from toolveil.errors import Blocked, Cause
from toolveil.payload import jsontext
from toolveil.payload.blobs import Attachment, file_kind, find_blobs
from toolveil.payload.fields import Field, Kind, Path, column_labels, member_label
from toolveil.payload.layers import JsonNumber, JsonString, folded, unescaped
from toolveil.payload.views import Edit, Spellings, View, apply_edits

__all__ = ["MAX_BYTES", "MAX_DEPTH", "Edit", "Field", "Kind", "Path", "Payload", "Spellings", "check_depth"]

MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 100
MAX_LAYERS = 12

_STARTS_AS_JSON = re.compile(r'\s*[\[{"]')
_JSON_LITERAL = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?(?:\d[\d.eE+-]*|Infinity)|NaN', re.DOTALL)

_Inside = tuple[Field, int, int] | None


def _measure(arguments: Any) -> None:
    """Refuse oversized input before any work is spent on it. Sizes are about those of compact JSON."""
    size, level, depth = 0, [arguments], 0
    while level:
        below: list[Any] = []
        for value in level:
            if isinstance(value, str):
                size += len(value) if value.isascii() else len(value.encode(errors="replace"))
            elif isinstance(value, dict | list | tuple):
                size += len(value)
                check_depth(depth)
                check_size(size)
                below += [*value, *value.values()] if isinstance(value, dict) else value
            else:
                size += 1 + value.bit_length() * 3 // 10 if isinstance(value, int) else 3
        check_size(size)
        level, depth = below, depth + 1


def check_depth(depth: int) -> None:
    if depth >= MAX_DEPTH:
        raise Blocked(f"the arguments are nested deeper than the limit of {MAX_DEPTH}", Cause.UNREADABLE)


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise Blocked(f"the arguments are larger than the limit of {MAX_BYTES >> 20} MB", Cause.UNREADABLE)


def _as_json(view: View) -> Any:
    """The object, list or string that the view spells, or `None`."""
    try:
        return jsontext.loads(view.text) if view.depth <= MAX_LAYERS and _STARTS_AS_JSON.match(view.text) else None
    except ValueError:
        return None


class _Source:
    """Hands out a view for each literal, in the order of the document. This one reads Python values."""

    def __init__(self, roots: dict[View, tuple[Path, Kind]]) -> None:
        self._roots = roots

    def next_view(self, text: str, path: Path, kind: Kind) -> View:
        view = View(text)
        self._roots[view] = path, kind
        return view


class _JsonSource(_Source):
    def __init__(self, document: View) -> None:
        self._document = document
        self._literals: Iterator[re.Match[str]] = _JSON_LITERAL.finditer(document.text)

    def next_view(self, text: str, path: Path, kind: Kind) -> View:
        start, end = next(self._literals).span()
        if kind is Kind.NUMBER:
            return JsonNumber(self._document, start, end)
        return JsonString(self._document, start, end, text)


class Payload:
    """A call's arguments, opened. Raises `Blocked` for what cannot be read."""

    def __init__(self, arguments: Any) -> None:
        _measure(arguments)
        self.arguments = arguments
        self.fields: list[Field] = []
        self.attachments: list[tuple[Field, Attachment]] = []
        self.booleans: list[Path] = []
        self._roots: dict[View, tuple[Path, Kind]] = {}
        # The arguments with JSON strings opened, and a `Field` in place of each key, string and number.
        self.tree = self._walk(arguments, (), "", _Source(self._roots), None)

    def _walk(self, value: Any, path: Path, label: str, source: _Source, inside: _Inside) -> Any:
        if isinstance(value, str):
            return self._open(source.next_view(value, path, Kind.STRING), Kind.STRING, path, label, inside)
        if value is None:
            return None
        if isinstance(value, bool):
            self.booleans.append(path)
            return value
        if isinstance(value, int | float):
            view = source.next_view(jsontext.number_text(value), path, Kind.NUMBER)
            self.fields.append(Field(view.text, Kind.NUMBER, path, label, view, inside))
            return self.fields[-1]
        check_depth(len(path))
        if isinstance(value, dict):
            members = {}
            for key, item in value.items():
                if not isinstance(key, str):
                    raise Blocked(f"a key of type {type(key).__name__} is not JSON", Cause.UNREADABLE)
                below = (*path, key)
                key_field = self._open(source.next_view(key, below, Kind.KEY), Kind.KEY, below, "", inside)
                members[key_field] = self._walk(item, below, member_label(value, key, label), source, inside)
            return members
        if isinstance(value, list | tuple):
            header = column_labels(value, label)
            return [
                [
                    self._walk(cell, (*path, index, column), header[column], source, inside)
                    for column, cell in enumerate(item)
                ]
                if header and index and isinstance(item, list) and len(item) == len(header)
                else self._walk(item, (*path, index), label, source, inside)
                for index, item in enumerate(value)
            ]
        raise Blocked(f"a value of type {type(value).__name__} cannot be read", Cause.UNREADABLE)

    def _open(self, view: View, kind: Kind, path: Path, label: str, inside: _Inside) -> Any:
        raw = view.text
        if len(raw) < 12 and raw.isascii() and raw.isidentifier():  # most keys; no layer fits in here
            self.fields.append(Field(raw, kind, path, label, view, inside))
            return self.fields[-1]
        for layer in chain([view], unescaped(view, MAX_LAYERS)):
            # Backslashes that were undone outside JSON cannot be written back, so such text is read as text.
            may_be_json = kind is Kind.STRING and (layer is view or "\\" not in raw)
            if may_be_json and (document := _as_json(layer)) is not None:
                return self._walk(document, path, label, _JsonSource(layer), inside)
        view = folded(layer)
        if view.depth > MAX_LAYERS:
            raise Blocked(f"a value is encoded more than {MAX_LAYERS} times over", Cause.UNREADABLE)
        field = Field(view.text, kind, path, label, view, inside)
        self.fields.append(field)
        head = raw[:300].encode("latin-1", "replace")
        blobs = [Attachment(0, len(field.text), file)] if (file := file_kind(head)) else list(find_blobs(view))
        field.blobs = tuple((blob.start, blob.end) for blob in blobs)
        for blob in blobs:
            if isinstance(blob, Attachment):
                self.attachments.append((field, blob))
            else:
                self._open(blob, kind, path, label, (field, blob.start, blob.end))
        return field

    def splice(self, edits: Mapping[Field, list[Edit]], spellings: Spellings) -> Any:
        """The arguments with the edits made, each escaped for the layers around it. The input is not changed."""
        by_depth: defaultdict[int, defaultdict[View, list[Edit]]] = defaultdict(lambda: defaultdict(list))
        for field, field_edits in edits.items():
            by_depth[field.view.depth][field.view] += field_edits
        for depth in range(max(by_depth, default=0), 0, -1):
            for view, view_edits in by_depth[depth].items():
                assert view.parent
                by_depth[depth - 1][view.parent] += view.lift(view_edits, spellings)
        changed = {self._roots[view]: apply_edits(view.text, view_edits) for view, view_edits in by_depth[0].items()}
        touched: set[Path] = set()
        for path, _ in changed:
            while path not in touched:
                touched.add(path)
                path = path[:-1]

        def rebuild(value: Any, path: Path) -> Any:
            if path not in touched:
                return value
            if isinstance(value, dict):
                return {
                    changed.get(((*path, key), Kind.KEY), key): rebuild(item, (*path, key))
                    for key, item in value.items()
                }
            if isinstance(value, list | tuple):
                items = [rebuild(item, (*path, index)) for index, item in enumerate(value)]
                return items if isinstance(value, list) else tuple(items)
            if (path, Kind.NUMBER) in changed:
                return jsontext.loads(changed[path, Kind.NUMBER])
            return changed.get((path, Kind.STRING), value)

        return rebuild(self.arguments, ())
