"""A field is one readable piece of a call's arguments: a string, a number or a key."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from toolveil.payload.views import View

Path = tuple[str | int, ...]

# In characters, where a path is reported.
LONGEST_PATH = 500


class Kind(Enum):
    STRING = auto()
    NUMBER = auto()
    KEY = auto()


# For code that runs once a field: reading an enum's member is slow before Python 3.12.
STRING, NUMBER, KEY = Kind


@dataclass(slots=True, eq=False, repr=False)
class Field:
    text: str
    kind: Kind
    # From the arguments down, on through JSON inside strings. A key's path ends in the key itself.
    path: Path
    # What names the value: its key, its column, or the "name" beside a "value".
    label: str
    # None for text that stands in the arguments just as it is read, as most does.
    layer: View | None = None
    # For text that came out of base64: the field around it and the blob's place there.
    inside: "tuple[Field, int, int] | None" = None
    # Stretches of `text` that are base64: read as fields of their own, or attachments.
    blobs: tuple[tuple[int, int], ...] = ()

    @property
    def view(self) -> View:
        return self.layer or View(self.text)


def show_path(path: Path, hidden: Mapping[Path, str]) -> str:
    """`customer.emails[0]`, with the keys at the `hidden` paths replaced."""
    shown = ""
    for depth, step in enumerate(path):
        if isinstance(step, int):
            shown += f"[{step}]"
        else:
            shown += "." + (hidden.get(path[: depth + 1], step) if hidden else step)[:LONGEST_PATH]
        if len(shown) > LONGEST_PATH:
            break
    return shown.removeprefix(".")[:LONGEST_PATH]


_NAMING_KEYS = (
    "name",
    "key",
    "field",
    "field_name",
    "fieldName",
    "label",
    "attribute",
    "property",
    "propertyName",
    "column",
    "header",
    "type",
    "system",
    "kind",
    "title",
    "question",
    "selector",
    "element",
    "id",
)
_VALUE_KEYS = frozenset({"value", "values", "val", "text", "answer", "number", "valuestring", "stringvalue", "data"})


def member_label(members: Mapping[Any, Any], key: str, outer_label: str) -> str:
    """What names `members[key]`. In `{"name": "ssn", "value": ...}` that is "ssn", not "value"."""
    if key.lower() not in _VALUE_KEYS:
        return key
    for naming_key in _NAMING_KEYS:
        name = members.get(naming_key) or members.get(naming_key.capitalize())
        if isinstance(name, str) and len(name) <= 80:
            return f"{outer_label[-80:]} {name}" if naming_key in ("type", "system", "kind") else name
    return f"{outer_label[-80:]} {key}"


def column_labels(rows: list[Any] | tuple[Any, ...], label: str) -> list[str] | None:
    """The header of a table that is given as a list of rows."""
    header = rows[0] if len(rows) > 1 else None
    if isinstance(header, list) and all(isinstance(cell, str) and len(cell) <= 80 for cell in header):
        return [cell if cell.replace("_", "").replace(" ", "").isalpha() else label for cell in header]
    return None
