"""Python objects as JSON values, and back after redaction."""

import copy
import dataclasses
import datetime
import decimal
import enum
import ipaddress
import pathlib
import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

from pydantic import AnyUrl, BaseModel

from toolveil.errors import Blocked, Cause
from toolveil.payload import jsontext
from toolveil.payload.limits import check_depth, check_size

_REBUILT_FROM_TEXT = (pathlib.PurePath, AnyUrl)
_READ_AS_TEXT = (
    *_REBUILT_FROM_TEXT,
    *(datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, uuid.UUID),
    *(ipaddress.IPv4Address, ipaddress.IPv6Address),
)
_COLLECTIONS = (list, tuple, set, frozenset)


def _namespaces(model: BaseModel) -> list[dict[str, Any]]:
    return [vars(model), model.__pydantic_extra__ or {}, model.__pydantic_private__ or {}]


def _members(value: Any) -> Mapping[Any, Any] | None:
    """All that a copy of the object would carry: cached and private attributes too, not only declared fields."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, BaseModel):
        return {name: item for namespace in _namespaces(value) for name, item in namespace.items()}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = dict.fromkeys([*(field.name for field in dataclasses.fields(value)), *getattr(value, "__dict__", ())])
        # typing notes a generic class's parameters on its instances.
        return {name: getattr(value, name) for name in names if hasattr(value, name) and name != "__orig_class__"}
    return None


def to_plain(value: Any) -> Any:
    """Objects that are not known here are left in place, for the gateway to block."""
    visits = count()  # a few lists that hold each other twice unfold to any size

    def plain(value: Any, depth: int) -> Any:
        check_depth(depth - 1)
        check_size(next(visits))
        if type(value) in (str, int, float, bool) or value is None:
            return value
        if isinstance(value, enum.Enum):
            return plain(value.value, depth + 1)
        if isinstance(value, _READ_AS_TEXT):
            return str(value)
        if (members := _members(value)) is None:
            return [plain(item, depth + 1) for item in value] if isinstance(value, _COLLECTIONS) else value
        texts = {_key_text(key, plain(key, depth)): plain(item, depth + 1) for key, item in members.items()}
        if len(texts) < len(members):
            raise Blocked("two keys of a mapping read the same as text", Cause.UNREADABLE)
        return texts

    return plain(value, 0)


def _key_text(key: Any, plain: Any) -> str:
    if not isinstance(plain, str | int | float | None):
        raise Blocked(f"a key of type {type(key).__name__} cannot be read", Cause.UNREADABLE)
    return str(plain)


def from_plain(original: Any, before: Any, after: Any, *, may_become_text: bool = False) -> Any:
    """A copy of `original` with the changes that turned its plain form `before` into `after`."""
    if after is before:
        return original
    if isinstance(original, _REBUILT_FROM_TEXT):
        with suppress(ValueError):  # its message quotes the text
            return type(original)(after)
    if isinstance(original, (*_READ_AS_TEXT, enum.Enum)):
        if may_become_text:
            return after
        raise Blocked(
            f"a value of type {type(original).__name__} holds personal data and cannot hold a placeholder; "
            "allow its path in the tool's policy, or pass it as a string",
            Cause.SHAPE,
        )
    rebuilt = partial(from_plain, may_become_text=may_become_text)
    if (members := _members(original)) is None:
        if not isinstance(original, _COLLECTIONS):
            return after
        return type(original)([rebuilt(*versions) for versions in zip(original, before, after, strict=True)])
    changed = {
        key if old_key == new_key else new_key: rebuilt(item, before[old_key], after[new_key])
        for (key, item), old_key, new_key in zip(members.items(), before, after, strict=True)
    }
    if isinstance(original, Mapping):
        return changed
    if changed.keys() != members.keys():
        raise Blocked(f"a field name of a {type(original).__name__} holds personal data", Cause.SHAPE)
    return _copy_with(original, changed)


def _copy_with(original: Any, members: dict[str, Any]) -> Any:
    """No validator runs: one that wants an email address would refuse its placeholder."""
    if isinstance(original, tuple):
        return tuple.__new__(type(original), members.values())
    instance = copy.copy(original)
    if isinstance(instance, BaseModel):
        for namespace in _namespaces(instance):
            namespace.update({name: members[name] for name in namespace})
    else:
        for name, item in members.items():
            object.__setattr__(instance, name, item)  # frozen dataclasses too
    return instance


def sharing_parts(before: Any, after: Any) -> Any:
    """`after`, made of `before`'s own parts where they are the same: `from_plain` tells changes by identity."""
    if isinstance(before, dict):
        members = {key: sharing_parts(old, new) for old, (key, new) in zip(before.values(), after.items(), strict=True)}
        return before if all(key in before and before[key] is item for key, item in members.items()) else members
    if isinstance(before, list | tuple):
        items = [sharing_parts(old, new) for old, new in zip(before, after, strict=True)]
        if all(old is new for old, new in zip(before, items, strict=True)):
            return before
        return items if isinstance(before, list) else tuple(items)
    return before if jsontext.dumps(before) == jsontext.dumps(after) else after
