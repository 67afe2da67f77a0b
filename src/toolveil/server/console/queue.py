"""The review queue: the waiting calls beside the one that is open.

Whatever goes wrong, the reviewer stays at her call, with what she typed and a sentence on what happened.
"""

import re
from collections.abc import Mapping
from contextlib import suppress

from fastapi import Response

from toolveil.categories import canonical
from toolveil.errors import Conflict, NotFound, Refused
from toolveil.oversight.review.desk import Desk
from toolveil.server.console.pages import console_router, go_back, go_to, page, status_of
from toolveil.server.console.visits import STALE, ReturningReviewer, Reviewer, Visit

_TYPED = ("note", "text", "within", "category", "field")

router = console_router()


@router.get("/console/queue")
def first(visit: Reviewer, after: str = "") -> Response:
    if items := _desk(visit).items(1):
        return go_to(f"queue/{items[0].id}", after=after)
    return page(visit.request, "queue_empty", notice=_receipt(visit, after))


@router.get("/console/queue/{id}")
def show(visit: Reviewer, id: str, after: str = "") -> Response:
    return _review(visit, id, notice=_receipt(visit, after))


@router.post("/console/queue/{id}")
def act(visit: ReturningReviewer, id: str) -> Response:
    desk, form = _desk(visit), visit.form
    typed = {name: form.get(name, "").replace("\r\n", "\n") for name in _TYPED}
    if visit.is_stale:
        return _review(visit, id, 403, typed, problem=STALE)
    action, revision = form.get("action"), _number(form.get("revision", ""))
    status, notice, problem = 200, "", ""
    try:
        match action:
            case "leave":
                desk.keep(id, typed)
                return go_back(form.get("then", ""))
            case "approve" if typed["text"].strip():
                raise Refused("text is marked but not redacted yet; redact it, or clear the box, and then approve")
            case "approve" | "reject":
                decided = (desk.approve if action == "approve" else desk.reject)(id, typed["note"], revision)
                following = desk.next_after(decided.place)
                return go_to(f"queue/{following}" if following else "queue", after=id)
            case "redact":
                category, field = canonical(typed["category"]), _number(typed["field"])
                notice = str(desk.redact(id, typed["text"], category, field, typed["within"], revision))
                typed |= {"text": "", "within": "", "field": ""}
            case "undo":
                desk.undo(id, revision)
                notice = "Your last redaction was undone."
            case _:
                raise Refused("the action is redact, undo, approve or reject")
    except Refused as refusal:
        status, problem = status_of(refusal), str(refusal)
    with suppress(Conflict):
        desk.keep(id, typed)
    return _review(visit, id, status, typed, notice, problem)


def _desk(visit: Visit) -> Desk:
    return Desk(visit.service.store, visit.key)


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else None


def _receipt(visit: Visit, id: str) -> str:
    """From the trail, so that an address cannot claim a decision that was never made."""
    with suppress(NotFound):
        if id and (last := _desk(visit).closed(id)).key == visit.key.id:
            return f"You {last.outcome} the last call, to {last.tool}."
    return ""


def _review(
    visit: Visit,
    id: str,
    status: int = 200,
    typed: Mapping[str, str] | None = None,
    notice: str = "",
    problem: str = "",
) -> Response:
    desk = _desk(visit)
    try:
        shown = desk.show(id)
    except Conflict:
        closed = desk.closed(id)
        facts = {"call": closed, "listing": desk.around(closed.place), "typed": typed, "notice": notice}
        return page(visit.request, "queue_closed", 409 if typed else 200, **facts)
    typed = dict.fromkeys(_TYPED, "") | dict(typed or shown.typed)
    facts = {"call": shown.item, "listing": desk.around(shown.item.place), "typed": typed, "notice": notice}
    return page(visit.request, "queue", status, shown=shown, problem=problem, **facts)
