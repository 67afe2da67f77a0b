"""The bodies of requests and replies. They check a request and describe the interface; messages travel as sent."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from toolveil.call import Finding
from toolveil.store.vault import MAX_TTL

VaultId = Annotated[str, Field(min_length=1, max_length=256, pattern=r"\S")]
Seconds = Annotated[float, Field(gt=0, le=MAX_TTL, description="How long the vault lasts. Default: at least 3600.")]
LONGEST_WAIT = 3600
Patience = Annotated[
    float, Field(ge=0, le=LONGEST_WAIT, description="Seconds to wait for a reviewer. If they run out, it is blocked.")
]
Slug = Annotated[str, Field(description="A policy of the key's account.", examples=["default"])]
# An object whose keys pydantic does not visit.
Object = Annotated[dict[Any, Any], Field(json_schema_extra={"additionalProperties": True})]


class Sent(BaseModel):
    """Other fields are accepted, as Guardion's clients send many. None of them changes what is redacted."""

    model_config = ConfigDict(strict=True, hide_input_in_errors=True)


class Part(Sent):
    type: str = Field(examples=["text"])
    text: str | None = None


class Message(Sent):
    role: str = Field(examples=["user"])
    content: str | Annotated[list[Part], Field(fail_fast=True)] | None = Field(
        None, examples=["Meu CPF é 419.815.118-06"]
    )
    tool_calls: Annotated[list[Object], Field(fail_fast=True)] | None = None
    tool_call_id: str | None = None
    name: str | None = None


class WithPolicy(Sent):
    policy: Slug | None = None


class WithMessages(WithPolicy):
    messages: list[Message] = Field(fail_fast=True)


class RedactConfig(Sent):
    vault_ttl: Seconds | None = None


class RedactRequest(WithMessages):
    vault_id: VaultId | None = None
    vault_ttl: Seconds | None = None
    config: RedactConfig | None = None


class UnredactRequest(WithMessages):
    policy: Slug
    vault_id: VaultId
    one_time_restore: bool | None = Field(None, description="Whether restored tokens are consumed. Default: true.")


class GuardRequest(WithMessages):
    session: Annotated[str, Field(max_length=256)] | None = Field(None, description="Used as the vault id.")


class WithVault(WithPolicy):
    vault_id: VaultId | None = Field(
        None, description="Its tokens are restored where the policy grants them. That takes the restore role."
    )
    known: Object | None = Field(
        None,
        description="The conversation's own values, for `known_only`: a value or a list for each category.",
        examples=[{"EMAIL": ["mira@example.com"]}],
    )


class ToolCallRequest(WithVault):
    """`tool_name` and `arguments`, or an OpenAI, Anthropic or MCP tool-call object."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"tool_name": "send_sms", "arguments": {"to": "415-555-0137"}}]}
    )

    tool_name: str | None = None
    arguments: Any = None
    wait: Patience | None = None
    trace_id: str | None = Field(None, max_length=256, description="For the audit trail. Default: `traceparent`'s.")
    traceparent: str | None = Field(None, description="A W3C trace context. It may also be a header, or in `_meta`.")


class CollectRequest(WithVault):
    wait: Patience | None = None


class Redacted(BaseModel):
    messages: list[Message]
    vault_id: str
    redacted: bool
    entities_found: int = Field(description="How many places were replaced.")


class Unredacted(BaseModel):
    messages: list[Message]
    restored: bool
    tokens_restored: int = Field(description="How many places were restored.")


class Breakdown(BaseModel):
    policy: str
    detector: Literal["pii"]
    detected: bool
    threshold: float
    score: float = Field(description="Always 1: a value is found or it is not.")
    top_label: str
    labels: list[str]
    label_scores: list[float]


class Correction(BaseModel):
    choices: list[Message]


class RedactionSpan(BaseModel):
    index: int = Field(description="The message's position.")
    start: int = Field(description="In code points of the string as it was sent.")
    end: int
    label: str
    token: str
    path: str = Field(description="Where that string is.")


class Evaluation(BaseModel):
    id: str
    object: Literal["eval"]
    time: float = Field(description="Milliseconds.")
    created: int
    flagged: bool
    deny: bool
    redacted: bool
    breakdown: list[Breakdown]
    correction: Correction | None = Field(description="Null when the request is denied.")
    redaction_spans: list[RedactionSpan]
    vault_id: str
    reason: str | None = Field(None, description="Why the request is denied.")
    held_id: str | None = Field(None, description="Set when it is denied because it waits for review.")


class Outcome(BaseModel):
    status: Literal["allowed", "observed", "blocked", "held"]
    tool_name: str
    arguments: Any = Field(None, description="Only when allowed or observed.")
    findings: list[Finding]
    reason: str | None = None
    id: str | None = Field(None, description="The call's id in the audit trail, and for collecting it if it is held.")


class Problem(BaseModel):
    loc: list[str | int]
    msg: str
    type: str


class Error(BaseModel):
    detail: str | list[Problem]
    cause: str | None = Field(None, description="Set when the gateway blocked the request.")
    id: str | None = Field(None, description="The id of the call that was blocked or held.")
