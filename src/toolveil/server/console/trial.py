"""Pasting a call to see what a policy does to it. It runs on a throwaway store, and leaves nothing behind."""

import threading
from contextlib import suppress
from typing import Any

from fastapi import Response

from toolveil.call import SanitizedCall
from toolveil.errors import Blocked, ConfigError, Refused, StoreError
from toolveil.formats.callfile import read_records
from toolveil.formats.calls import ToolCall, read_call
from toolveil.gateway import pipeline_of
from toolveil.oversight.explain import Explanation, explain, watch
from toolveil.oversight.explain.case import corrected_case
from toolveil.oversight.review.rows import rows_of
from toolveil.oversight.trail.export import json_lines
from toolveil.payload import Payload, jsontext
from toolveil.pipeline.draft import exact_spans
from toolveil.policy import Policy
from toolveil.server.console.pages import console_router, page
from toolveil.server.console.trail import Download
from toolveil.server.console.visits import STALE, Anyone, AnyoneReturning, Visit
from toolveil.trial import trial_gateway

_EXAMPLE = """{
  "tool_name": "create_ticket",
  "arguments": {
    "subject": "Refund for order 88213",
    "body": "Mira Holt was charged twice. Reach her at mira@example.com or 415-555-0137.",
    "priority": 2
  }
}"""
# Each trial sets up a store, which the calls being served should not have to compete with.
_ONE_AT_A_TIME = threading.Lock()

router = console_router()


@router.get("/console/try")
def form(visit: Anyone) -> Response:
    return _page(visit, _EXAMPLE)


@router.post("/console/try")
def run(visit: AnyoneReturning) -> Response:
    """With `save`, the reply is the corrected case, as a download: the service keeps no value in clear."""
    text, result = visit.form.get("call", ""), None
    if visit.is_stale:
        return _page(visit, text, 403, problem=STALE)
    policy = visit.service.pipeline(visit.key.account, visit.form.get("policy")).policy
    try:
        with _ONE_AT_A_TIME:
            given = _read(text)
            with trial_gateway(policy) as gateway:
                watched = watch(pipeline_of(gateway), given)
            try:
                why = explain(policy, watched, _listed(visit, "missed"), show_values=True)
            except Refused:  # a correction is wrong, and the form in which to mend it must stay
                result = _result(policy, given, watched.outcome, explain(policy, watched, show_values=True))
                raise
            result = _result(policy, given, watched.outcome, why)
        if "save" not in visit.form:
            return _page(visit, text, result=result)
        case = corrected_case(watched, _listed(visit, "missed"), _listed(visit, "harmless"))
        return Download(json_lines([case]), f"{case['id']}.jsonl", "application/x-ndjson")
    except Refused as refusal:
        return _page(visit, text, 422, str(refusal), result)
    except (OSError, ConfigError, StoreError):
        return _page(visit, text, 503, problem="a trial needs a temporary store, which cannot be written")


def _listed(visit: Visit, name: str) -> list[str]:
    """The lines that were typed, and the boxes that were ticked."""
    typed = filter(str.strip, visit.form.get(name, "").splitlines())
    return [*typed, *(value for field, value in visit.form.items() if field.startswith(f"{name}-"))]


def _page(visit: Visit, text: str, status: int = 200, problem: str = "", result: Any = None) -> Response:
    slugs = visit.service.pipelines.slugs(visit.key.account)
    return page(visit.request, "trial", status, text=text, slugs=slugs, problem=problem, result=result)


def _read(text: str) -> ToolCall:
    records = list(read_records([text]))  # in one piece, since no line of it is a call of its own
    if broken := next((record for record in records if record.problem), None):
        raise Refused(f"line {broken.line}: {broken.problem}")
    if len(records) != 1:
        raise Refused("paste one call, as JSON")
    try:
        return read_call(records[0].value)
    except ValueError as error:
        raise Refused(str(error)) from None


def _result(policy: Policy, given: ToolCall, call: SanitizedCall | Blocked, why: Explanation) -> dict[str, Any]:
    if isinstance(call, Blocked):
        return {"status": "blocked", "reason": call.reason, "why": why}
    written = {f.placeholder: f.category for f in call.findings if f.action == "redacted" and f.placeholder}
    is_held = bool(written) and policy.for_tool(given.name).review
    written.pop("0", None)  # a reshaped number, which cannot be told from other zeros
    fields = []
    with suppress(Blocked):  # a bypassed or observed call goes on even if it cannot be read
        payload = Payload(call.arguments)
        fields = rows_of(payload, exact_spans(payload.fields, written))
    status = "held" if is_held else call.status
    return {"status": status, "fields": fields, "arguments": jsontext.dumps(call.arguments), "why": why}
