"""`toolveil redact` for one call, and collecting a call that was held."""

import asyncio
from types import NoneType
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response

from toolveil.call import SanitizedCall
from toolveil.errors import Blocked, NotFound
from toolveil.formats.calls import read_call
from toolveil.formats.outcomes import outcome_json
from toolveil.hosting.wire import public_reason
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.request import Request as CallRequest
from toolveil.pipeline.steps import Pipeline
from toolveil.pipeline.wait import Steps, Wait
from toolveil.roles import Role
from toolveil.server import models
from toolveil.server.access import require
from toolveil.server.monitoring import metrics_of
from toolveil.server.routes.common import ERRORS, Redactor, answer, conversation
from toolveil.server.service import service_of
from toolveil.server.waiting import for_caller
from toolveil.server.wire import invalid, json_body, read_body, reply
from toolveil.session import Session
from toolveil.support.tracing import TRACEPARENT, continue_trace

router = APIRouter(prefix="/v1", responses=ERRORS)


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

    return await answer(request, key, models.ToolCallRequest, work)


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
    memory = conversation(pipeline, body.vault_id) if body.vault_id else Memory(pipeline.store)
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
