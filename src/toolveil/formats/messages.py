"""Takes the messages of OpenAI's Chat Completions and Responses, and of Anthropic's Messages, apart into pieces.

Whatever is in no piece belongs to the protocol, and must arrive as it is. Everything else is read, so a field that
nobody knows counts as text, and a part that nobody knows as one that cannot be read.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from toolveil.formats import names
from toolveil.formats.calls import full_name
from toolveil.payload import Path, check_depth


class Piece(NamedTuple):
    # Leads to the object that holds it.
    path: Path
    # Its member there. Without one, `value` has those members of the object that are in no other piece.
    key: str
    value: Any
    # The model wrote it.
    is_reply: bool = False
    # For a call's arguments, the tool's full name.
    tool: str = ""
    # The arguments are JSON in a string.
    is_json: bool = False
    # It is text that the user is shown.
    is_shown: bool = False
    # For a part that is not text, its type. `value` is all of it, and what can be read of it is in further pieces.
    media: str = ""
    # The provider's own digest of the conversation before it. It is never changed.
    is_summary: bool = False

    def __repr__(self) -> str:
        return "Piece(...)"

    @property
    def members(self) -> dict[str, Any]:
        return {self.key: self.value} if self.key else self.value

    @property
    def place(self) -> Path:
        return (*self.path, self.key) if self.key else self.path


def is_from_model(item: dict[str, Any]) -> bool:
    return item.get("role") == "assistant" or bool(names.REPLY_ITEM.fullmatch(_type(item)))


def pieces_in(item: dict[str, Any], base: Path, *, is_reply: bool | None = None) -> list[Piece]:
    """Of a message or a part that stands at `base`, or of a request's members. `ValueError` quotes nothing of it."""
    is_reply = is_from_model(item) if is_reply is None else is_reply
    return list(_pieces(item, base, is_reply, is_part=base[-2:-1] in (("input",), ("content",))))


def put(item: dict[str, Any], base: Path, piece: Piece, value: Any) -> None:
    """Write a new value of one of the item's pieces into it. Members keep their order, even if their keys change."""
    holder = value_at(item, piece.path[len(base) :])
    if piece.key:
        holder[piece.key] = value
        return
    changed = dict(zip(piece.value, value.items(), strict=True))
    members = [changed.get(member[0], member) for member in holder.items()]
    holder.clear()
    holder.update(members)


def value_at(value: Any, path: Path) -> Any:
    for step in path:
        value = value[step]
    return value


def _type(holder: dict[str, Any]) -> str:
    return kind if isinstance(kind := holder.get("type"), str) else ""


def _pieces(
    holder: dict[str, Any],
    path: Path,
    is_reply: bool,
    *,
    is_part: bool,
    outer: dict[str, Any] | None = None,
    in_media: bool = False,
) -> Iterator[Piece]:
    check_depth(len(path))
    kind = _type(holder)
    if kind == "compaction":
        summary = holder.get("encrypted_content") or holder.get("content")
        yield Piece(path, "", {"summary": summary}, is_reply, is_summary=True)
    opaque = _opaque_in(holder, is_reply)
    if is_part and kind and not (opaque or _is_readable(holder)):
        in_media = True
        yield Piece(path, "", {key: holder[key] for key in holder if key not in names.MARKERS}, is_reply, media=kind)
    tool, argument_keys = _call_in(holder, path, outer or {})
    names_a_tool = bool(tool) or (bool(kind) and "role" not in holder) or holder.get("role") in ("tool", "function")
    is_shown = is_reply and (kind in names.TEXT_PARTS if kind else "role" in holder)
    others: dict[str, Any] = {}
    for key, value in holder.items():
        if key in argument_keys:
            yield Piece(path, key, value, is_reply, tool, is_json=key == "arguments" and isinstance(value, str))
        elif (
            key in names.MARKERS
            or key in opaque
            or (key.isidentifier() and (value in (None, "", [], {}) or isinstance(value, bool)))
        ):
            continue
        elif isinstance(value, str):
            if (key in names.IDS or (key == "name" and names_a_tool)) and names.ID.fullmatch(value):
                continue
            if key in names.TEXTS:
                yield Piece(path, key, value, is_reply, is_shown=is_shown and key in names.SHOWN)
            elif not (in_media and (names.FILE_URL.match(value) or (key in names.FILE_KEYS and kind != "text"))):
                others[key] = value
        elif key in names.PART_LISTS and not _are_parts(value, holder):
            yield Piece(path, key, value, is_reply)
        elif key in names.STRUCTURES and (below := _objects(value, (*path, key))):
            # The one object that a screenshot is, too.
            is_part = key in names.PART_LISTS and (isinstance(value, list) or key == "output")
            for place, inner in below:
                yield from _pieces(inner, place, is_reply, is_part=is_part, outer=holder, in_media=in_media)
        elif path == ("prompt",) and key == "variables" and isinstance(value, dict):  # each is text or a part
            unread = (p for p in value.values() if isinstance(p, dict) and _type(p) and not _is_readable(p))
            yield from (Piece((*path, key), "", part, media=part["type"]) for part in unread)
            others[key] = value
        else:
            others[key] = value
    if others:
        yield Piece(path, "", others, is_reply)


def _opaque_in(holder: dict[str, Any], is_reply: bool) -> tuple[str, ...]:
    """The members that define tools, or that the provider has signed or encrypted."""
    if (kind := _type(holder)) in names.DEFINITIONS:
        return "tools", "tool", "text", "reasoning"
    if is_reply and kind in names.SIGNED and holder.get("signature"):
        return "thinking", "text", "content", "tool_changes", "signature"
    return ("data",) if is_reply and kind in names.ENCRYPTED else ()


def _objects(value: Any, path: Path) -> list[tuple[Path, dict[str, Any]]]:
    """None of a list that holds anything else."""
    if isinstance(value, list) and all(isinstance(inner, dict) for inner in value):
        return [((*path, index), inner) for index, inner in enumerate(value)]
    return [(path, value)] if isinstance(value, dict) else []


def _are_parts(value: Any, holder: dict[str, Any]) -> bool:
    """Otherwise it is a tool's own data, in which "id" is no word of the protocol."""
    if isinstance(value, dict) and holder.get("role") in ("tool", "function"):
        return False
    return bool(objects := _objects(value, ())) and all(_type(inner) for _, inner in objects)


def _is_readable(part: dict[str, Any]) -> bool:
    """An image's address is text, but what the model fetches from it is not."""
    if part["type"] == "document":
        return isinstance(source := part.get("source"), dict) and source.get("type") in ("text", "content")
    return part["type"] not in names.MEDIA_REFERENCES and bool(names.READABLE.fullmatch(part["type"]))


def is_call(item: dict[str, Any]) -> bool:
    """Whether an item or a part asks the agent to run a tool. The provider's own tools have run already."""
    kind, environment = _type(item), item.get("environment")
    is_hosted = item.get("execution") == "server" or (isinstance(environment, dict) and "container_id" in environment)
    is_like_one = kind.endswith("_call") and "call_id" in item and not names.BUILT_IN_ARGUMENTS.isdisjoint(item)
    return kind in names.CALLS or ((kind in names.BUILT_IN or is_like_one) and not is_hosted)


def _call_in(holder: dict[str, Any], path: Path, outer: dict[str, Any]) -> tuple[str, list[str]]:
    """The tool's full name and the members that hold its arguments, if this object is a call."""
    if not (is_call(holder) or next((step for step in reversed(path) if isinstance(step, str)), "") in names.WRAPPERS):
        return "", []
    if is_call(holder) and (kind := _type(holder)) not in names.CALLS:
        return kind.removesuffix("_call"), [
            key for key in holder if key in names.BUILT_IN_ARGUMENTS and holder[key] is not None
        ]
    if not (isinstance(name := holder.get("name"), str) and name):
        return "", []
    key = "arguments" if "arguments" in holder else "input"
    return full_name(name, holder, outer), [key] if key in holder else []
