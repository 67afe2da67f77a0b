"""One setting of a policy, as TOML."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import BaseModel

from toolveil.pipeline.paths import toml_string
from toolveil.policy import Policy
from toolveil.policy.loading import overlay


class Line(NamedTuple):
    """It gives the setting's whole value, so it takes the place of any line that the table has for it."""

    table: tuple[str, ...]
    setting: str
    value: Any

    @staticmethod
    def read(policy: Policy, table: tuple[str, ...], setting: str) -> Any:
        """The value that is in force, or None."""
        found: Any = policy
        for step in (*table, setting):
            found = found.get(step) if isinstance(found, Mapping) else getattr(found, step, None)
        return found


def as_toml(lines: Sequence[Line]) -> str:
    written = []
    for table in dict.fromkeys(line.table for line in lines):
        keys = (key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else toml_string(key) for key in table)
        written.append(f"[{'.'.join(keys)}]" if table else "# above the first table")
        written += (f"{line.setting} = {_inline(line.value)}" for line in lines if line.table == table)
    return "\n".join(written)


def _inline(value: Any) -> str:
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_defaults=True)
        value = value["path"] if value.keys() == {"path"} else value
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{name} = {_inline(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    is_literal = "\\" in value and "'" not in value and value.isprintable()
    return f"'{value}'" if is_literal else toml_string(value)


def with_lines(policy: Policy, lines: Sequence[Line]) -> Policy:
    """Raises `ValueError` if that is no valid policy."""
    return Policy.model_validate(overlay(policy.model_dump(exclude_unset=True), tomllib.loads(as_toml(lines))))
