"""The policy as a whole."""

import hashlib
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, StringConstraints, field_validator, model_validator

from toolveil.categories import BUILT_IN, canonical
from toolveil.policy.settings import AlertSettings, CustomCategory, LLMSettings, StoreSettings, TaggerSettings
from toolveil.policy.tools import Categories, Exemptions, Section, Selector, Style, ToolPolicy, combine

# The name under which the text of messages is judged and audited. No vendor allows it for a tool.
MESSAGES = "@messages"


class Policy(Section):
    """What to redact, what each tool may have, and where the gateway keeps and sends things."""

    # A counted `\w` in the pattern would take 15 ms and 10 MB to compile.
    slug: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][\w.-]*$", max_length=64)] = "default"
    categories: Categories | None = None
    custom: dict[Annotated[str, StringConstraints(pattern=r"^[A-Z][A-Z0-9_]{0,39}$")], CustomCategory] = Field(
        default_factory=dict
    )
    style: Style | None = None
    exempt: Exemptions = Exemptions()
    rules_only: bool = False
    observe: bool = False
    review: bool = False
    note: bool = True
    review_wait: NonNegativeFloat = 0
    review_ttl: PositiveFloat = 86400
    # Enough for the largest call, as prose, on one core.
    deadline: PositiveFloat = 300
    tools: dict[str, ToolPolicy] = Field(default_factory=dict)
    tagger: TaggerSettings = TaggerSettings()
    llm: LLMSettings | None = None
    store: StoreSettings = StoreSettings()
    alerts: AlertSettings = AlertSettings()

    @field_validator("custom", mode="before")
    @classmethod
    def _with_canonical_names(cls, custom: Any) -> Any:
        if not isinstance(custom, Mapping):
            return custom
        renamed = {canonical(str(name)): category for name, category in custom.items()}
        if len(renamed) < len(custom):
            raise ValueError("two categories have the same name, spelled in two ways")
        return renamed

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        known = self.all_categories
        selectors = [selector for tool in self.tools.values() for selector in tool.selectors]
        named = {*(self.categories or ()), *self.store.never_store}
        named.update(name for tool in self.tools.values() for name in tool.categories or ())
        named.update(name for selector in selectors for name in selector.categories if name != "*")
        if unknown := sorted(named - known.keys()):
            raise ValueError(f"unknown category {unknown[0] or '(empty)'}; the categories are {', '.join(known)}")
        if mistaken := [selector.path for selector in selectors if selector.path in known and not selector.categories]:
            raise ValueError(f'"{mistaken[0]}" would be read as a path; write {{categories = ["{mistaken[0]}"]}}')
        if self.rules_only and self.llm:
            raise ValueError("rules_only is set, and so is an LLM; remove one of them")
        if not (self.rules_only or self.tagger.enabled or self.llm):
            raise ValueError("with the tagger off and no LLM nothing finds names; if you mean that, set rules_only")
        task = self.llm and self.llm.task
        if task == "referee" and not self.tagger.enabled:
            raise ValueError('llm.task is "referee", but with the tagger off there are no doubts to judge')
        if task != "find" and (described := self.only_described):
            needs = 'llm.task = "find"; a referee only judges the tagger\'s doubts' if task else "an LLM to find"
            raise ValueError(f"custom category {described[0]} has only a description, which takes {needs}")
        return self

    @property
    def only_described(self) -> list[str]:
        """The categories that nothing but the LLM can find."""
        return [name for name, custom in self.custom.items() if not (custom.pattern or custom.words or custom.detector)]

    @property
    def all_categories(self) -> dict[str, str]:
        """Each category's name and description."""
        described = {
            name: custom.description or BUILT_IN.get(name, name.replace("_", " ").lower())
            for name, custom in self.custom.items()
        }
        return BUILT_IN | described

    def digest(self) -> str:
        """Identifies the decisions that this policy makes; where records and alerts go is no part of it."""
        apart: dict[str, Any] = {"store": True, "alerts": True, "deadline": True, "llm": {"api_key", "base_url"}}
        text = self.model_dump_json(exclude=apart)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def for_tool(self, tool_name: str) -> ToolPolicy:
        """Every entry whose glob matches, laid over the policy's defaults, the most specific last."""
        defaults = ToolPolicy(
            categories=tuple(self.all_categories) if self.categories is None else (*self.categories, *self.custom),
            style=self.style,
            exempt=self.exempt,
            observe=self.observe,
            review=self.review,
            note=self.note,
        )
        return combine([defaults, *(self.tools[glob] for glob in self.globs_for(tool_name))])

    def globs_for(self, tool_name: str) -> list[str]:
        globs = [glob for glob in self.tools if glob == tool_name or fnmatchcase(tool_name, glob)]
        return sorted(globs, key=lambda glob: (glob == tool_name, len(glob.replace("*", ""))))

    def for_messages(self, tool_name: str) -> ToolPolicy:
        """For a list of messages: its text, under the name `MESSAGES`, or one of the tool calls that it holds."""
        # Only tokens can be turned back, and only by whoever has the role for it.
        changes: dict[str, Any] = {"style": Style.TOKEN, "restore": ()}
        if tool_name != MESSAGES:
            return self.for_tool(tool_name).model_copy(update=changes)
        # What was written for some tools is not meant for text. A model reads text, so its shape may change.
        general = {glob: tool for glob, tool in self.tools.items() if glob in ("*", MESSAGES)}
        changes |= {"bypass": False, "inside": False, "reshape": (Selector(path="**"),)}
        return self.model_copy(update={"tools": general}).for_tool(MESSAGES).model_copy(update=changes)
