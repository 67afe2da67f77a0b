"""The review queue: the waiting calls beside the one that is open."""

import re

from fastapi import Response

from toolveil.categories import canonical
from toolveil.errors import Conflict, Refused
from toolveil.oversight.review.desk import Desk
from toolveil.server.console.pages import console_router, go_to, page, status_of
from toolveil.server.console.visits import Reviewer, Visit

_MOST_LISTED = 100
_DONE = {
    "approved": "The last call was approved, and its caller can collect it.",
    "rejected": "The last call is closed, and stays blocked.",
}

router = console_router()


@router.get("/console/queue")
def first(visit: Reviewer, done: str = "") -> Response:
    if items := _desk(visit).items(1):
        return go_to(f"queue/{items[0].id}", done=done)
    return page(visit.request, "queue_empty", notice=_DONE.get(done, ""))


@router.get("/console/queue/{id}")
def show(visit: Reviewer, id: str, done: str = "") -> Response:
    return _review(visit, id, notice=_DONE.get(done, ""))


@router.post("/console/queue/{id}")
def act(visit: Reviewer, id: str) -> Response:
    desk, form = _desk(visit), visit.form
    action, text, note = form.get("action"), form.get("text", ""), form.get("note", "").replace("\r\n", "\n")
    try:
        if action == "redact":
            field = int(form["field"]) if re.fullmatch(r"[0-9]{1,9}", form.get("field", "")) else None
            places = len(desk.redact(id, text, canonical(form.get("category", "")), field))
            return _review(visit, id, notice=f"Redacted in {places} {'place' if places == 1 else 'places'}.")
        if action not in ("approve", "reject"):
            raise Refused("the action is redact, approve or reject")
        if action == "approve" and text.strip():
            raise Refused("text is marked but not redacted yet; redact it, or clear the box, and then approve")
        ids = [item.id for item in desk.items(_MOST_LISTED)]
        (desk.approve if action == "approve" else desk.reject)(id, note)
    except Conflict:
        raise
    except Refused as refusal:
        return _review(visit, id, status_of(refusal), problem=str(refusal), text=text)
    later = ids[ids.index(id) + 1 :] if id in ids else []
    return go_to(f"queue/{later[0]}" if later else "queue", done="approved" if action == "approve" else "rejected")


def _desk(visit: Visit) -> Desk:
    return Desk(visit.service.store, visit.key)


def _review(visit: Visit, id: str, status: int = 200, notice: str = "", problem: str = "", text: str = "") -> Response:
    desk = _desk(visit)
    shown, items = desk.show(id), desk.items(_MOST_LISTED + 1)
    listed = {"items": items[:_MOST_LISTED], "has_more": len(items) > _MOST_LISTED}
    return page(visit.request, "queue", status, shown=shown, notice=notice, problem=problem, text=text, **listed)
