"""Guardion's DLP interface, for messages."""

import time
from collections import Counter
from typing import Any

from fastapi import APIRouter, Request, Response

from toolveil.errors import Blocked, Held
from toolveil.hosting.wire import public_reason
from toolveil.pipeline.steps import Pipeline
from toolveil.pipeline.wait import Steps
from toolveil.server import models
from toolveil.server.messages import RedactedMessages, redact_messages, restore_messages
from toolveil.server.monitoring import metrics_of
from toolveil.server.routes.common import ERRORS, Redactor, Restorer, answer, conversation, new_id
from toolveil.server.wire import invalid, json_body

router = APIRouter(prefix="/v1", responses=ERRORS)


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
        memory = conversation(pipeline, body.vault_id, ttl)
        result = yield from redact_messages(
            pipeline, memory, sent, new_id("redact"), is_guard=False, is_first=not body.vault_id
        )
        metrics_of(request).count_findings(result.findings)
        found = result.replaced
        return {"messages": result.messages, "vault_id": memory.id, "redacted": found > 0, "entities_found": found}

    return await answer(request, key, models.RedactRequest, work)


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

    return await answer(request, key, models.UnredactRequest, work)


@router.post("/guard", response_model=models.Evaluation, openapi_extra=json_body(models.GuardRequest))
async def guard(request: Request, key: Redactor) -> Response:
    """Judge messages. Unless `deny` is true, go on with `correction.choices`."""

    def work(pipeline: Pipeline, body: models.GuardRequest, sent: Any) -> Steps[dict[str, Any]]:
        started, evaluation_id = time.perf_counter(), new_id("eval")
        session = body.session if body.session and body.session.strip() else None
        memory = conversation(pipeline, session)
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

    return await answer(request, key, models.GuardRequest, work)


def _breakdown(policy: str, fates: Counter[tuple[str, str]]) -> list[dict[str, Any]]:
    counts = Counter(category for category, action in fates.elements() if action != "passed")
    labels = [label for label, _ in counts.most_common()]
    if not labels:
        return []
    verdict = {"policy": policy, "detector": "pii", "detected": True, "threshold": 1.0, "score": 1.0}
    return [verdict | {"top_label": labels[0], "labels": labels, "label_scores": [1.0] * len(labels)}]
