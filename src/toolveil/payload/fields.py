"""A field is one readable piece of a call's arguments: a string, a number or a key."""

import re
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


NAMING_KEYS = (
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
VALUE_KEYS = frozenset({"value", "values", "val", "text", "answer", "number", "valuestring", "stringvalue", "data"})
_MOST_ROWS_ABOVE_HEADER = 5
_COLUMN_NAME = re.compile(r"(?=.*\w)[^\d@]+\d?")


def member_label(members: Mapping[Any, Any], key: str, outer_label: str) -> str:
    """What names `members[key]`. In `{"name": "ssn", "value": ...}` that is "ssn", not "value"."""
    if key.lower() not in VALUE_KEYS:
        return key
    for naming_key in NAMING_KEYS:
        name = members.get(naming_key) or members.get(naming_key.capitalize())
        # A title names an answer, but only heads a text.
        if isinstance(name, str) and len(name) <= 80 and (naming_key, key) != ("title", "text"):
            return f"{outer_label[-80:]} {name}" if naming_key in ("type", "system", "kind") else name
    return f"{outer_label[-80:]} {key}"


def header_beside(members: Mapping[Any, Any]) -> list[str] | None:
    """The names of the columns in `{"columns": [...], "rows": [[...]]}`."""
    names = members.get("columns") or members.get("headers") or members.get("header")
    return names if isinstance(names, list) and _are_names(names) else None


def _are_names(cells: list[Any]) -> bool:
    return all(isinstance(cell, str) and len(cell) <= 80 for cell in cells)


def column_labels(rows: list[Any] | tuple[Any, ...], label: str) -> tuple[int, list[str]]:
    """The place and the names of the header of a table that is given as a list of rows. No names, if there is none."""
    if len(rows) < 2 or not isinstance(rows[0], list):
        return 0, []
    # A title, or the upper line of a header, is short or has gaps.
    top = [row if isinstance(row, list) else [] for row in rows[: _MOST_ROWS_ABOVE_HEADER + 1]]
    width = max(map(len, top))
    place = next((place for place, row in enumerate(top[:-1]) if len(row) == width and all(row[1:])), 0)
    for at in (place, 0):
        if _are_names(top[at]):
            names = [cell if _COLUMN_NAME.fullmatch(cell) else label for cell in top[at]]
            if not at or label not in names[1:]:
                return at, names
    return 0, []
