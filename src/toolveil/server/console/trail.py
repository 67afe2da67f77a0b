"""The audit trail: its records, one call's story, the chain's state and exports."""

import asyncio
import re
import threading
from collections.abc import Generator, Iterator
from itertools import islice

from fastapi import Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from toolveil.errors import Conflict, NotFound, Refused
from toolveil.oversight.trail import Trail, chain_state, verify_and_remember
from toolveil.oversight.trail.export import records_as_csv, records_as_json_lines
from toolveil.server.console.pages import console_router, go_to, page
from toolveil.server.console.question import Question, choices
from toolveil.server.console.visits import Auditor, Visit
from toolveil.store.tables import checked_id

_FORMATS = {"csv": (records_as_csv, "text/csv"), "jsonl": (records_as_json_lines, "application/x-ndjson")}
_LINES_PER_CHUNK = 500
_VERIFYING = threading.Lock()

router = console_router()


class Download(StreamingResponse):
    def __init__(self, lines: Iterator[str], name: str, media_type: str) -> None:
        self._chunks = _chunks(lines)
        super().__init__(self._chunks, 200, {"Content-Disposition": f'attachment; filename="{name}"'}, media_type)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            # A download that is given up must let go of the database.
            await asyncio.shield(asyncio.to_thread(self._chunks.close))


def _chunks(lines: Iterator[str]) -> Generator[str, None, None]:
    """Each costs a trip to a thread."""
    while chunk := "".join(islice(lines, _LINES_PER_CHUNK)):
        yield chunk


def _trail(visit: Visit) -> Trail:
    return Trail(visit.service.store, visit.key.account)


@router.get("/console/trail")
def records(visit: Auditor, cursor: str = "") -> Response:
    asked, found, problem = Question.of(visit), None, ""
    try:
        found = _trail(visit).page(asked.filter(), cursor)
    except Refused as refusal:
        problem = str(refusal)
    facts = {"found": found, "problem": problem, "cursor": cursor, "chain": chain_state(visit.service.store)}
    return page(visit.request, "trail", 422 if problem else 200, **facts, **choices(visit, asked))


@router.post("/console/trail/verify")
def verify(visit: Auditor) -> Response:
    if not _VERIFYING.acquire(blocking=False):
        raise Conflict("a check is already running; the trail's page will show its result")
    try:
        verify_and_remember(visit.service.store)
    finally:
        _VERIFYING.release()
    return go_to("trail", **Question.of(visit).but())


@router.get("/console/trail.{format}")
def export(visit: Auditor, format: str) -> Response:
    if format not in _FORMATS:
        raise NotFound("an export is csv or jsonl")
    write, media_type = _FORMATS[format]
    return Download(write(_trail(visit).all(Question.of(visit).filter())), f"trail.{format}", media_type)


@router.get("/console/trail/{id}")
def call(visit: Auditor, id: str) -> Response:
    chain_state(visit.service.store)  # one of this call's records may be gone
    return page(visit.request, "call", asked=Question.of(visit), records=_trail(visit).call(id))


@router.get("/console/trail/{chain}/{number}")
def record(visit: Auditor, chain: str, number: str) -> Response:
    if not re.fullmatch(r"[0-9]{1,18}", number):
        raise NotFound("no record has that number")
    records = _trail(visit).up_to(checked_id(chain, "chain"), int(number))
    return page(visit.request, "record", asked=Question.of(visit), records=records, chain=chain, seq=int(number))
