"""Edits of fields, carried up through their layers into a copy of the arguments."""

from collections import defaultdict
from collections.abc import Container, Mapping
from typing import Any

from toolveil.payload import jsontext
from toolveil.payload.fields import KEY, NUMBER, Field, Path
from toolveil.payload.layers import JsonNumber, JsonString
from toolveil.payload.views import Edit, Spellings, View, apply_edits

# A view, with the path of the text in the arguments that it was decoded from, and whether that text is a key.
_Placed = tuple[View, Path, bool]


def splice(arguments: Any, edits: Mapping[Field, list[Edit]], spellings: Spellings) -> Any:
    by_depth: defaultdict[int, defaultdict[_Placed, list[Edit]]] = defaultdict(lambda: defaultdict(list))
    for field, field_edits in edits.items():
        view = field.view
        path = outermost_path(arguments, field.path) if view.parent else field.path
        by_depth[view.depth][view, path, field.kind is KEY and len(path) == len(field.path)] += field_edits
    for depth in range(max(by_depth, default=0), 0, -1):
        for (view, path, is_key), view_edits in by_depth.pop(depth, {}).items():
            assert view.parent
            by_depth[depth - 1][view.parent, path, is_key] += view.lift(view_edits, spellings)

    keys: dict[Path, str] = {}
    values: dict[Path, str] = {}
    touched: set[Path] = set()
    for (view, path, is_key), view_edits in by_depth[0].items():
        (keys if is_key else values)[path] = apply_edits(view.text, view_edits)
        while path and (path := path[:-1]) not in touched:
            touched.add(path)
    return _rebuilt(arguments, (), keys, values, touched)


def range_as_sent(field: Field, start: int, end: int) -> tuple[int, int]:
    """Where a stretch of the field stands in the string that was sent, below every layer. Base64 counts as a whole."""
    while field.inside:
        field, start, end = field.inside
    return _lifted(field.view, start, end, ())[1:]


def as_written(field: Field, start: int, end: int) -> tuple[str, int, int]:
    """The field's own string with its escapes still in it, and where a stretch of the field stands there."""
    return _lifted(field.view, start, end, (JsonString,))


def with_its_quotes(field: Field, arguments: Any) -> Field | None:
    """A string in a JSON document that the arguments hold as text, to be replaced by a number. Otherwise `None`."""
    view = field.view
    if not isinstance(view, JsonString) or (isinstance(arguments, str) and view.depth == 1):
        return None
    start, end = view.source_range(0, len(view.text))
    literal = JsonNumber(view.parent, start - 1, end + 1)
    return Field(literal.text, NUMBER, field.path, field.label, literal)


def _lifted(view: View, start: int, end: int, up_to: tuple[type[View], ...]) -> tuple[str, int, int]:
    while view.parent and not isinstance(view, up_to):
        edits = view.lift([Edit(start, end, "")], {})
        view, start, end = view.parent, edits[0].start, edits[-1].end
    return view.text, start, end


def outermost_path(value: Any, path: Path) -> Path:
    """As much of the path as leads through the arguments themselves, and not on through JSON in a string."""
    for depth, step in enumerate(path):
        if isinstance(value, str):
            return path[:depth]
        value = value[step]
    return path


def _rebuilt(
    value: Any, path: Path, keys: Mapping[Path, str], values: Mapping[Path, str], touched: Container[Path]
) -> Any:
    """Only the containers on the way to a change are copied: `from_plain` tells changes by identity."""
    if (text := values.get(path)) is not None:
        return text if isinstance(value, str) else jsontext.loads(text)
    if path not in touched:
        return value
    if isinstance(value, dict):
        members = {}
        for key, item in value.items():
            below = (*path, key)
            members[keys.get(below, key)] = _rebuilt(item, below, keys, values, touched)
        return members
    items = [_rebuilt(item, (*path, index), keys, values, touched) for index, item in enumerate(value)]
    return items if isinstance(value, list) else tuple(items)
