"""The `/v1` routes: Guardion's DLP interface, and `toolveil redact` for one call."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Callable, Generator
from types import NoneType
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from toolveil.call import SanitizedCall
from toolveil.errors import Blocked, Held, NotFound
from toolveil.formats.calls import read_call
from toolveil.formats.outcomes import outcome_json
from toolveil.hosting.wire import public_reason
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.request import Request as CallRequest
from toolveil.pipeline.steps import Pipeline
from toolveil.pipeline.wait import Steps, Wait
from toolveil.roles import Role
from toolveil.server import models
from toolveil.server.access import KeyWith, require
from toolveil.server.messages import RedactedMessages, redact_messages, restore_messages
from toolveil.server.monitoring import metrics_of
from toolveil.server.service import service_of
from toolveil.server.waiting import for_caller, run_steps
from toolveil.server.wire import invalid, json_body, read_body, reply
from toolveil.session import Session
from toolveil.store.api_keys import ApiKey
from toolveil.support.tracing import TRACEPARENT, continue_trace

Body = TypeVar("Body", bound=models.WithPolicy)
Redactor = Annotated[ApiKey, Depends(KeyWith(Role.REDACT))]
Restorer = Annotated[ApiKey, Depends(KeyWith(Role.RESTORE))]

ERRORS: dict[int | str, dict[str, Any]] = {
    status: {"model": models.Error, "description": description}
    for status, description in {
        401: "The key is missing or invalid.",
        403: "The key lacks the role.",
        404: "The key's account has no such policy.",
        422: "The body is invalid, or the policy refuses it.",
        429: "Over the rate limit; see Retry-After.",
        500: "An internal error.",
        503: "The database or the LLM is unavailable.",
    }.items()
}
ERRORS[413] = {"description": "The body is over the limit."}

router = APIRouter(prefix="/v1", responses=ERRORS)


async def _answer(
    request: Request, key: ApiKey, model: type[Body], work: Callable[[Pipeline, Body, Any], Any]
) -> Response:
    """Reply with what `work` makes of the policy's pipeline and the body, as checked and as sent.

    It runs in a thread, and may be `Steps`.
    """

    def steps(data: bytes) -> Steps[Response]:
        body, sent = read_body(data, model)
        content = work(service_of(request).pipeline(key.account, body.policy), body, sent)
        return reply((yield from content) if isinstance(content, Generator) else content)

    return await run_steps(request, steps(await request.body()))


def _new_id(kind: str) -> str:
    # The audit trail knows this form, and hashes a vault's id of any other.
    return f"{kind}_{secrets.token_hex(12).translate(str.maketrans('0123456789', 'ghijklmnop'))}"


def _conversation(pipeline: Pipeline, vault_id: str | None, ttl: float | None = None) -> Memory:
    memory = pipeline.new_memory(vault_id or _new_id("vault"), ttl=ttl)
    return memory.resume(pipeline.recollections) if vault_id else memory


@router.post(
    "/pii/redact",
    response_model=models.Redacted,
    responses={409: {"model": models.Error, "description": "The policy holds the request for review."}},
    openapi_extra=json_body(models.RedactRequest),
)
async def redact(request: Request, key: Redactor) -> Response:
    """Replace personal data with tokens, and keep the values in a vault."""

    def work(pipeline: Pipeline, body: models.RedactRequest, sent: Any) -> Steps[dict[str, Any]]:
        ttl = body.vault_ttl or (body.config.vault_ttl if body.config else None)
        memory = _conversation(pipeline, body.vault_id, ttl)
        result = yield from redact_messages(
            pipeline, memory, sent, _new_id("redact"), is_guard=False, is_first=not body.vault_id
        )
        metrics_of(request).count_findings(result.findings)
        found = result.replaced
        return {"messages": result.messages, "vault_id": memory.id, "redacted": found > 0, "entities_found": found}

    return await _answer(request, key, models.RedactRequest, work)


@router.post("/pii/unredact", response_model=models.Unredacted, openapi_extra=json_body(models.UnredactRequest))
async def unredact(request: Request, key: Restorer) -> Response:
    """Turn a vault's tokens back into values. A token that cannot be resolved stays as it is."""

    def work(pipeline: Pipeline, body: models.UnredactRequest, sent: Any) -> dict[str, Any]:
        memory, once = pipeline.new_memory(body.vault_id), body.one_time_restore is not False
        try:
            messages, count = restore_messages(pipeline, memory, sent["messages"], once=once)
        except ValueError as error:
            raise invalid(str(error)) from None
        metrics_of(request).restored.inc(count)
        return {"messages": messages, "restored": count > 0, "tokens_restored": count}

    return await _answer(request, key, models.UnredactRequest, work)


@router.post("/guard", response_model=models.Evaluation, openapi_extra=json_body(models.GuardRequest))
async def guard(request: Request, key: Redactor) -> Response:
    """Judge messages. Unless `deny` is true, go on with `correction.choices`."""

    def work(pipeline: Pipeline, body: models.GuardRequest, sent: Any) -> Steps[dict[str, Any]]:
        started, evaluation_id = time.perf_counter(), _new_id("eval")
        session = body.session if body.session and body.session.strip() else None
        memory = _conversation(pipeline, session)
        denial: dict[str, str] = {}
        try:
            result = yield from redact_messages(
                pipeline, memory, sent, evaluation_id, is_guard=True, is_first=not session
            )
        except Blocked as blocked:
            metrics_of(request).count_block(blocked)
            result = RedactedMessages(findings=list(blocked.findings))
            result.counts.update((finding.category, finding.action) for finding in blocked.findings)
            denial = {"reason": public_reason(blocked)} | ({"held_id": blocked.id} if isinstance(blocked, Held) else {})
        metrics_of(request).count_findings(result.findings)
        breakdown = _breakdown(pipeline.policy.slug, result.counts)
        return {
            "id": evaluation_id,
            "object": "eval",
            "time": round((time.perf_counter() - started) * 1000, 3),
            "created": int(time.time()),
            "flagged": bool(denial or breakdown),
            "deny": bool(denial),
            "redacted": not denial and result.replaced > 0,
            "breakdown": breakdown,
            "correction": None if denial else {"choices": result.messages},
            "redaction_spans": result.spans,
            "vault_id": memory.id,
        } | denial

    return await _answer(request, key, models.GuardRequest, work)


def _breakdown(policy: str, fates: Counter[tuple[str, str]]) -> list[dict[str, Any]]:
    counts = Counter(category for category, action in fates.elements() if action != "passed")
    labels = [label for label, _ in counts.most_common()]
    if not labels:
        return []
    verdict = {"policy": policy, "detector": "pii", "detected": True, "threshold": 1.0, "score": 1.0}
    return [verdict | {"top_label": labels[0], "labels": labels, "label_scores": [1.0] * len(labels)}]


@router.post("/tool-calls", response_model=models.Outcome, openapi_extra=json_body(models.ToolCallRequest))
async def tool_calls(request: Request, key: Redactor) -> Response:
    """Redact one tool call, as `toolveil redact` does. Dispatch it only if the reply has `arguments`."""

    def work(pipeline: Pipeline, body: models.ToolCallRequest, sent: Any) -> Steps[dict[str, Any]]:
        try:
            given = read_call(sent)
        except ValueError as error:
            raise invalid(str(error)) from None
        call = CallRequest(*given, trace_id=_trace_id(request, body, sent), may_restore=Role.RESTORE in key.roles)
        outcome: SanitizedCall | Blocked | Wait
        try:
            outcome = pipeline.start(call, _memory_for(pipeline, body))
            if isinstance(outcome, Wait):
                if body.wait is not None:
                    outcome.last_for(body.wait)
                outcome = yield outcome
        except Blocked as blocked:
            metrics_of(request).count_block(blocked)
            outcome = blocked
        metrics_of(request).count_findings(outcome.findings)
        return _outcome(outcome)

    return await _answer(request, key, models.ToolCallRequest, work)


@router.post(
    "/tool-calls/{id}/collect",
    response_model=models.Outcome,
    responses={404: {"model": models.Error, "description": "The key's account never held a call with that id."}},
    openapi_extra=json_body(models.CollectRequest, required=False),
)
async def collect(request: Request, key: Redactor, id: str) -> Response:
    """What became of a held call. Once it is approved, exactly one reply has its `arguments`."""
    body, _ = await asyncio.to_thread(read_body, await request.body() or b"{}", models.CollectRequest)
    pipeline = await asyncio.to_thread(service_of(request).pipeline, key.account, body.policy)
    if body.vault_id:  # beforehand, since a call can be collected only once
        require(key, Role.RESTORE)
    memory = await asyncio.to_thread(_memory_for, pipeline, body)
    outcome: SanitizedCall | Blocked
    try:
        outcome = await for_caller(request, pipeline.collect(id, body.wait or 0, memory).aresult())
    except NotFound as error:
        raise HTTPException(404, str(error)) from None
    except Blocked as blocked:
        if blocked.cause.is_fault:  # the call may still be there, so this must not read as its end
            raise
        outcome = blocked
    return await asyncio.to_thread(lambda: reply(_outcome(outcome)))


def _trace_id(request: Request, body: models.ToolCallRequest, sent: Any) -> str:
    """Also makes the call's span a child of the caller's. A bad header is ignored, as its standard asks."""
    if body.traceparent and not TRACEPARENT.fullmatch(body.traceparent):
        raise invalid("traceparent is not a W3C trace context", "traceparent")
    meta = params.get("_meta") if isinstance(params := sent.get("params", sent), dict) else None
    in_meta = meta.get("traceparent") if isinstance(meta, dict) else None
    trace_id = continue_trace(body.traceparent or in_meta or request.headers.get("traceparent"))
    return body.trace_id or trace_id


def _memory_for(pipeline: Pipeline, body: models.WithVault) -> Memory:
    memory = _conversation(pipeline, body.vault_id) if body.vault_id else Memory(pipeline.store)
    if body.known:
        lists = (values if isinstance(values, list) else [values] for values in body.known.values())
        if any(type(value) not in (str, int, NoneType) for values in lists for value in values):
            raise invalid("each category has a string, an integer, or a list of them", "known")
        try:
            Session(pipeline, memory).know(body.known)
        except ValueError as error:
            raise invalid(str(error), "known") from None
    return memory


def _outcome(outcome: SanitizedCall | Blocked) -> dict[str, Any]:
    reason = {"reason": public_reason(outcome)} if isinstance(outcome, Blocked) else {}
    return outcome_json(outcome) | reason | {"id": outcome.call_id}
