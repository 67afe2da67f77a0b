"""Python objects as JSON values, and back after redaction."""

import copy
import dataclasses
import datetime
import decimal
import enum
import pathlib
import uuid
from collections.abc import Mapping
from typing import Any

from pydantic import AnyUrl, BaseModel

from toolveil.errors import Blocked, Cause
from toolveil.payload import check_depth

_READ_AS_TEXT = (datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, uuid.UUID, pathlib.PurePath, AnyUrl)
_COLLECTIONS = (list, tuple, set, frozenset)


def _members(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, BaseModel):
        return {**dict(value), **(value.__pydantic_private__ or {})}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def to_plain(value: Any, depth: int = 0) -> Any:
    """Objects that are not known here are left in place, for the gateway to block."""
    check_depth(depth - 1)
    if isinstance(value, enum.Enum):
        return to_plain(value.value, depth + 1)
    if isinstance(value, _READ_AS_TEXT):
        return str(value)
    if isinstance(value, _COLLECTIONS):
        return [to_plain(item, depth + 1) for item in value]
    if (members := _members(value)) is None:
        return value
    plain = {
        str(key) if isinstance(key, int) else to_plain(key, depth + 1): to_plain(item, depth + 1)
        for key, item in members.items()
    }
    if len(plain) < len(members):
        raise Blocked("two keys of a mapping read the same as text", Cause.UNREADABLE)
    return plain


def from_plain(original: Any, before: Any, after: Any) -> Any:
    """A copy of `original` with the changes that turned its plain form `before` into `after`."""
    if after is before:
        return original
    if isinstance(original, pathlib.PurePath | AnyUrl):
        return type(original)(after)
    if isinstance(original, (*_READ_AS_TEXT, enum.Enum)):
        raise Blocked(
            f"a {type(original).__name__} holds personal data and cannot hold a placeholder; "
            "allow its path in the tool's policy, or pass it as a string",
            Cause.SHAPE,
        )
    if isinstance(original, _COLLECTIONS):
        items = [from_plain(*versions) for versions in zip(original, before, after, strict=True)]
        return getattr(original, "_make", type(original))(items)
    if (members := _members(original)) is None:
        return after
    changed = {
        key if old_key == new_key else new_key: from_plain(item, before[old_key], after[new_key])
        for (key, item), old_key, new_key in zip(members.items(), before, after, strict=True)
    }
    if isinstance(original, Mapping):
        return changed
    if changed.keys() != members.keys():
        raise Blocked(f"a field name of a {type(original).__name__} holds personal data", Cause.SHAPE)
    if isinstance(original, BaseModel):
        private = {name: changed.pop(name) for name in original.__pydantic_private__ or {}}
        model = original.model_copy(update={name: item for name, item in changed.items() if item is not members[name]})
        for name, item in private.items():
            setattr(model, name, item)
        return model
    instance = copy.copy(original)
    for name, item in changed.items():
        object.__setattr__(instance, name, item)  # frozen dataclasses too
    return instance
