"""Rendering. Every reply of the console passes through here, and so does every piece of text on a page."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from toolveil.call import IN_CLEAR
from toolveil.errors import Conflict, Forbidden, NotFound, Refused, StoreError
from toolveil.oversight.trail.filters import REACHED
from toolveil.oversight.trail.state import known_problems, place_of
from toolveil.server.console import text
from toolveil.store.tables import now
from toolveil.support.direction import direction
from toolveil.support.logs import log

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_STATUS = {NotFound: 404, Forbidden: 403, Conflict: 409}
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


class SignInFirst(Exception):
    """The request has no valid session."""

    def __init__(self, *, keeps_form: bool) -> None:
        self.keeps_form = keeps_form


def moment(at: int, zone: tzinfo = UTC) -> datetime:
    return datetime.fromtimestamp(at // 10**6, zone)


def _distance(at: int) -> str:
    seconds = abs(now() - at) // 10**6
    return next((f"{seconds // size} {unit}" for unit, size in _UNITS if seconds >= size), f"{seconds} s")


def tone(outcome: str) -> str:
    """Which colour an outcome has."""
    if outcome in REACHED:
        return "reached"
    if outcome in ("blocked", "rejected", "expired", "timed_out", "withdrawn", "erased"):
        return "stopped"
    return "held" if outcome == "held" else "other"


def link(page: str, **query: Any) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"/console/{page}{'?' if given else ''}{given}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=text.plain,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "payload": text.payload,
    "exact_json": text.exact_json,
    "paragraphs": text.paragraphs,
    "direction": direction,
    "moment": moment,
    "distance": _distance,
    "seconds_left": lambda at: (at - now()) // 10**6,
    "tone": tone,
    "number": "{:,}".format,
}
_TEMPLATES.globals |= {"link": link, "IN_CLEAR": IN_CLEAR}


def page(request: Request, template: str, status: int = 200, **facts: Any) -> Response:
    visit = getattr(request.state, "visit", None)
    breaks = {}
    with suppress(StoreError):  # there is a page for that too
        breaks = {problem: place_of(problem) for problem in (known_problems(visit.service.store) if visit else ())}
    return HTMLResponse(_TEMPLATES.get_template(f"{template}.html").render(visit=visit, breaks=breaks, **facts), status)


def go_to(page: str, **query: Any) -> Response:
    return RedirectResponse(link(page, **query), 303)


def go_back(address: str, status: int = 303) -> Response:
    """To an address that a browser gave, which is taken to be one of the console's."""
    return RedirectResponse(link(address.removeprefix("/console/")), status)


def _to_sign_in(request: Request, keeps_form: bool) -> Response:
    """A 307 has the browser send its form along."""
    here = quote(request.scope["path"]) + (f"?{query}" if (query := request.url.query) else "")
    is_wanted = keeps_form or (request.method == "GET" and here != link(""))
    return RedirectResponse(link("sign-in", then=is_wanted and here), 307 if keeps_form else 303)


def status_of(refusal: Refused) -> int:
    return _STATUS.get(type(refusal), 422)


async def _problem(request: Request, status: int, problem: str) -> Response:
    typed = getattr(request.state, "form", {})
    return await asyncio.to_thread(page, request, "problem", status, problem=problem, typed=typed)


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                response = await handle(request)
            except SignInFirst as ended:
                response = _to_sign_in(request, ended.keeps_form)
            except Refused as refusal:
                response = await _problem(request, status_of(refusal), str(refusal))
            except HTTPException as error:
                response = await _problem(request, error.status_code, error.detail)
                response.headers.update(error.headers or {})
            except StoreError as error:
                log.error("request_failed", cause="store", reason=str(error))
                response = await _problem(request, 503, "the database is unavailable")
            response.headers.update(_HEADERS)
            return response

        return answer


def console_router() -> APIRouter:
    return APIRouter(route_class=_PageRoute, include_in_schema=False)
