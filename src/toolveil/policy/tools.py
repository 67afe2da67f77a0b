"""What a policy says about one tool."""

import re
from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self, TypeVar

import re2
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from toolveil.categories import canonical
from toolveil.payload import Path

# Keys are matched with a NUL between them, since a key can hold dots.
_PIECES = {"**.": r"(?:.*\x00)?", "**": ".*", "*": r"[^\x00]*", ".": r"\x00", "\\.": r"\."}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, allow_inf_nan=False)


class Style(StrEnum):
    TYPED = "typed"
    TOKEN = "token"
    HASHED = "hashed"
    MASKED = "masked"

    @classmethod
    def _missing_(cls, value: object) -> "Style | None":
        return cls.__members__.get(str(value).strip().upper())


def compile_pattern(pattern: str) -> Any:
    """Users' patterns run on RE2, which takes linear time whatever they wrote."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(f"not an RE2 pattern: {error.args[0].decode(errors='replace')}") from None


def _checked_pattern(pattern: str) -> str:
    compile_pattern(pattern)
    return pattern


def comma_separated(text: str) -> list[str]:
    """Commas alone do not make an empty list: for categories, that would redact nothing."""
    return [item.strip() for item in text.split(",") if item.strip()] or [text]


Pattern = Annotated[str, AfterValidator(_checked_pattern)]
# One item may be written without the brackets.
Item = TypeVar("Item")
Items = Annotated[tuple[Item, ...], BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)]
Names = Items[str]
Category = Annotated[str, AfterValidator(canonical)]
Categories = Annotated[
    Items[Category], BeforeValidator(lambda value: comma_separated(value) if isinstance(value, str) else value)
]


class Exemptions(Section):
    terms: Names = ()
    patterns: Items[Pattern] = ()
    email_domains: Names = ()


class Selector(Section):
    """Picks values by where they are, by what they are, or by both."""

    _pieces: ClassVar[dict[str, str]] = _PIECES

    path: str | None = None
    categories: Categories = ()

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if not self.path and not self.categories:
            raise ValueError("give a path, categories, or both")
        if self.path and re.search(r"\[\d+\]", self.path):
            raise ValueError("a path covers every item of a list: leave the index out")
        return self

    @cached_property
    def _path_pattern(self) -> re.Pattern[str]:
        path = re.sub(r"\[\*?\]", "", self.path or "**").removeprefix("$.").removeprefix(".")
        pattern = re.sub(r"\*\*\.?|\\\.|.", lambda piece: self._pieces.get(piece[0]) or re.escape(piece[0]), path)
        return re.compile(pattern + r"(?:\x00|\Z)", re.DOTALL)

    def covers_path(self, path: Path) -> bool:
        # A key can be megabytes long, and stand above any number of values.
        keys = (key if len(key) <= 256 else key[:128] + key[-128:] for key in path if isinstance(key, str))
        return bool(self._path_pattern.match("\0".join(key.replace("\0", "\ufffd") for key in keys)))

    def covers(self, path: Path, category: str) -> bool:
        any_category = not self.categories or "*" in self.categories
        return (any_category or category in self.categories) and self.covers_path(path)


class Allowance(Selector):
    known_only: bool = False


class Prohibition(Selector):
    """Writing nested keys as one, with a dot, must not get a value past a block."""

    _pieces: ClassVar[dict[str, str]] = _PIECES | {"**.": r"(?:.*[\x00.])?", ".": r"[\x00.]"}


class ToolPolicy(Section):
    """Settings that are `None` come from the top of the policy."""

    categories: Categories | None = None
    style: Style | None = None
    exempt: Exemptions = Exemptions()
    allow: Items[Allowance] = ()
    block: Items[Prohibition] = ()
    reshape: Items[Selector] = ()
    attachments: Items[Selector] = ()
    skip_llm: bool = False
    bypass: bool = False
    observe: bool | None = None
    review: bool | None = None
    inside: bool = False
    # Unset, an inside tool gets every token back.
    restore: Items[Selector] | None = None
    save_placeholders: bool = False
    note: bool | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.bypass and (self.block or self.review):
            raise ValueError("bypass reads nothing of a call, so block and review would have no effect")
        if any(entry.categories for entry in self.attachments):
            raise ValueError("attachments are not read, so they take paths and no categories")
        if self.restore and not self.inside:
            raise ValueError("restore narrows what an inside tool gets back, so it needs inside = true")
        return self

    def for_results(self) -> "ToolPolicy":
        """What an inside tool returns is redacted whole. A model reads it, so its shape may change."""
        kept = {
            name: getattr(self, name)
            for name in ("categories", "style", "exempt", "attachments", "skip_llm", "observe")
        }
        return ToolPolicy(**kept, reshape=(Selector(path="**"),))

    @property
    def selectors(self) -> tuple[Selector, ...]:
        return (*self.allow, *self.block, *self.reshape, *self.attachments, *(self.restore or ()))


def combine(entries: Iterable[ToolPolicy]) -> ToolPolicy:
    """Selectors and exemptions add up; for any other setting the last entry that gives it wins."""
    merged = ToolPolicy()
    for entry in entries:
        update = {name: getattr(entry, name) for name in entry.model_fields_set if getattr(entry, name) is not None}
        for name in ("allow", "block", "reshape", "attachments", "restore"):
            if name in update:
                update[name] = (getattr(merged, name) or ()) + update[name]
        update["exempt"] = Exemptions(**{name: items + getattr(entry.exempt, name) for name, items in merged.exempt})
        merged = merged.model_copy(update=update)
    return merged if merged.inside else merged.model_copy(update={"restore": None})
