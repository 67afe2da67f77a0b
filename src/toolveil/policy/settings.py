"""The sections of a policy that say where things run and are kept."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    model_validator,
)

from toolveil.policy.tools import Categories, Names, Pattern, Section

_ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


def _checked_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be an address that starts with http:// or https://")
    return url


def _checked_secret_url(url: SecretStr) -> SecretStr:
    _checked_url(url.get_secret_value())
    return url


def _from_json(value: Any) -> Any:
    """An environment variable holds a table as JSON text."""
    with suppress(TypeError, ValueError):
        return json.loads(value)
    return value


def _only_extra(fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if taken := sorted(fields.keys() & {"model", "messages", "response_format", "stream"}):
        raise ValueError(f"toolveil decides on {taken[0]} itself")
    return fields


_ExtraFields = Annotated[dict[str, JsonValue], BeforeValidator(_from_json), AfterValidator(_only_extra)]


class CustomCategory(Section):
    pattern: Pattern | None = None
    words: Names = ()
    description: str | None = None
    # One of the gateway's own `detectors` finds it.
    detector: bool = False

    @model_validator(mode="after")
    def _can_be_found(self) -> Self:
        if not (self.pattern or self.words or self.description or self.detector):
            raise ValueError("give a pattern, words, a description for the LLM, or detector = true")
        return self


class TaggerSettings(Section):
    enabled: bool = True
    model: Path | None = None
    # Unset: the value that the model was calibrated with.
    threshold: float | None = Field(default=None, gt=0, lt=1)
    screen: bool = True


class LLMSettings(Section):
    base_url: Annotated[str, AfterValidator(_checked_url)]
    model: str
    api_key: SecretStr | None = None
    timeout: PositiveFloat = 0.5
    task: Annotated[Literal["find", "referee"], _ANY_CASE] = "find"
    reply: Annotated[Literal["payload", "values"], _ANY_CASE] = "payload"
    json_mode: Annotated[Literal["json_schema", "json_object"], _ANY_CASE] = "json_schema"
    prompts: Path | None = None
    max_chars: int = Field(default=4000, ge=500)
    concurrency: PositiveInt = 8
    extra_body: _ExtraFields = {}  # noqa: RUF012 (pydantic copies it)


class StoreSettings(Section):
    home: Path | None = None
    keys: Path | None = None
    database_url: SecretStr | None = None
    # Unset: true with SQLite, whose own file lies on this disk, and false with a database server.
    persistent_buffer: bool | None = None
    never_store: Categories = ()
    retention_days: PositiveFloat | None = None
    heads_seconds: PositiveFloat = 3600


class Webhook(Section):
    url: Annotated[SecretStr, AfterValidator(_checked_secret_url)]
    format: Annotated[Literal["json", "slack", "pagerduty"], _ANY_CASE] = "json"
    routing_key: SecretStr | None = None

    @model_validator(mode="after")
    def _can_be_routed(self) -> Self:
        if self.format == "pagerduty" and not self.routing_key:
            raise ValueError("PagerDuty needs a routing_key")
        return self


class AlertSettings(Section):
    webhooks: tuple[Webhook, ...] = ()
    group_seconds: PositiveFloat = 60
    on_review: bool = False
