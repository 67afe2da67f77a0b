"""Step 1: arguments become fields, losslessly, and edits to fields are spliced back."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from toolveil.errors import Blocked, Cause
from toolveil.payload import jsontext
from toolveil.payload.blobs import Attachment, file_kind, find_blobs
from toolveil.payload.fields import KEY, NUMBER, STRING, Field, Kind, Path, column_labels, header_beside, member_label
from toolveil.payload.layers import folded, json_literals, unescaped
from toolveil.payload.limits import MAX_BYTES, MAX_LAYERS, ValueCount, check_depth, measure
from toolveil.payload.splice import splice
from toolveil.payload.views import Edit, Spellings, View

__all__ = ["MAX_BYTES", "MAX_LAYERS", "Edit", "Field", "Kind", "Path", "Payload", "Spellings", "check_depth"]

# Not a token such as `[EMAIL_3F9A1B2C]`: a failed parse is slow.
_STARTS_AS_JSON = re.compile(r'\s*+(?:[{"]|\[\s*+(?:[-\d"\[\]{tfn]|NaN|Inf))')

_ROWS_KEYS = frozenset({"rows", "data", "values", "records"})

_Inside = tuple[Field, int, int] | None
# Gives the view of each key, string and number, when called in the order of the document.
# None outside JSON text, where a literal is not decoded from anything.
_Source = Callable[[str], View] | None


def _as_json(view: View) -> Any:
    """The object, list or string that the view spells, or `None`."""
    try:
        return jsontext.loads(view.text) if _STARTS_AS_JSON.match(view.text) and view.depth <= MAX_LAYERS else None
    except ValueError:
        return None


class Payload:
    """A call's arguments, opened. Raises `Blocked` for what cannot be read."""

    def __init__(self, arguments: Any) -> None:
        measure(arguments)
        self.arguments = arguments
        self.fields: list[Field] = []
        self.attachments: list[tuple[Field, Attachment]] = []
        # Booleans, nulls, empty lists and empty objects, each with the number of fields before it.
        self.textless: list[tuple[int, Path, Any]] = []
        self._count = ValueCount()
        self._keys_without_layers: set[str] = set()
        # The arguments with JSON strings opened, and a `Field` in place of each key, string and number.
        self.tree = self._walk(arguments, (), "", None, None)

    def splice(self, edits: Mapping[Field, list[Edit]], spellings: Spellings) -> Any:
        """The arguments with the edits made, each escaped for the layers around it. The input is not changed."""
        return splice(self.arguments, edits, spellings)

    def _walk(self, value: Any, path: Path, label: str, source: _Source, inside: _Inside) -> Any:
        if isinstance(value, str):
            return self._open(value, source(value) if source else None, STRING, path, label, inside)
        if value is None or isinstance(value, bool):
            self.textless.append((len(self.fields), path, value))
            return value
        if isinstance(value, (int, float)):
            view = source("") if source else None
            text = view.text if view else jsontext.number_text(value)
            self.fields.append(field := Field(text, NUMBER, path, label, view, inside))
            return field
        if isinstance(value, (dict, list, tuple)) and not value:
            self.textless.append((len(self.fields), path, value))
        if isinstance(value, dict):
            self._count.add(2 * len(value), len(path))
            members = {}
            for key, item in value.items():
                if not isinstance(key, str):
                    raise Blocked(f"a key of type {type(key).__name__} is not JSON", Cause.UNREADABLE)
                below = (*path, key)
                key_field = self._open(key, source(key) if source else None, KEY, below, "", inside)
                name = member_label(value, key, label)
                if key in _ROWS_KEYS and isinstance(item, list):
                    members[key_field] = self._walk_list(item, below, name, source, inside, header_beside(value))
                else:
                    members[key_field] = self._walk(item, below, name, source, inside)
            return members
        if isinstance(value, (list, tuple)):
            return self._walk_list(value, path, label, source, inside)
        raise Blocked(f"a value of type {type(value).__name__} cannot be read", Cause.UNREADABLE)

    def _walk_list(
        self, items: Any, path: Path, label: str, source: _Source, inside: _Inside, header: list[str] | None = None
    ) -> list[Any]:
        self._count.add(len(items), len(path))
        header_place, header = (-1, header) if header else column_labels(items, label)
        walked = []
        for index, item in enumerate(items):
            below = (*path, index)
            if index > header_place and isinstance(item, list) and 0 < len(item) <= len(header):
                self._count.add(len(item), len(below))
                cells = enumerate(zip(item, header, strict=False))
                walked.append([self._walk(cell, (*below, at), name, source, inside) for at, (cell, name) in cells])
            else:
                walked.append(self._walk(item, below, label, source, inside))
        return walked

    def _open(self, raw: str, given: View | None, kind: Kind, path: Path, label: str, inside: _Inside) -> Any:
        is_known_plain = kind is KEY and raw in self._keys_without_layers
        if is_known_plain or (len(raw) < 12 and raw.isascii() and raw.isidentifier()):  # no layer fits a short word
            self.fields.append(field := Field(raw, kind, path, label, given, inside))
            return field
        outermost = given or View(raw)
        for layer in unescaped(outermost):
            # Backslashes that were undone outside JSON cannot be written back, so such text is read as text.
            if kind is STRING and (layer is outermost or "\\" not in raw) and (document := _as_json(layer)) is not None:
                return self._walk(document, path, label, json_literals(layer), inside)
        view = folded(layer)
        if view.depth > MAX_LAYERS:
            raise Blocked(f"a value is encoded more than {MAX_LAYERS} times over", Cause.UNREADABLE)
        self.fields.append(field := Field(view.text, kind, path, label, view if view.parent else None, inside))
        file = file_kind(raw[:300].encode("latin-1", "replace"))
        if blobs := [Attachment(0, len(field.text), file)] if file else find_blobs(view):
            field.layer, field.blobs = view, tuple((blob.start, blob.end) for blob in blobs)
        elif kind is KEY and view is outermost:
            self._keys_without_layers.add(raw)
        for blob in blobs:
            if isinstance(blob, Attachment):
                self.attachments.append((field, blob))
            else:
                self._open(blob.text, blob, kind, path, label, (field, blob.start, blob.end))
        return field
