"""Rendering. Every reply of the console passes through here, and so does every piece of text on a page."""

import asyncio
import re
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime, tzinfo
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from markupsafe import Markup, escape
from starlette.exceptions import HTTPException

from toolveil.errors import Conflict, Forbidden, NotFound, Refused, StoreError
from toolveil.oversight.trail.overview import REACHED
from toolveil.store.tables import now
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
_BEYOND_ASCII = re.compile(r"[^\t\n -~]")
# Python calls these printable, though they show as nothing: fillers, variation selectors, the empty Braille cell.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


class SignInFirst(Exception):
    """The request has no valid session."""


def _with_codes(text: str, form: str) -> str:
    def shown(match: re.Match[str]) -> str:
        return match[0] if match[0].isprintable() and not _BLANK.match(match[0]) else form.format(ord(match[0]))

    return _BEYOND_ASCII.sub(shown, text)


def _plain(value: Any) -> Any:
    """For all that a template writes, also into attributes: no character may hide or reorder others."""
    return _with_codes(value, "[U+{:04X}]") if isinstance(value, str) and not isinstance(value, Markup) else value


def _payload(text: str) -> Markup:
    return Markup(_with_codes(str(escape(text)), '<span class="code">U+{:04X}</span>'))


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
    finalize=_plain,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "payload": _payload,
    "moment": moment,
    "distance": _distance,
    "tone": tone,
    "number": "{:,}".format,
}
_TEMPLATES.globals["link"] = link


def page(request: Request, template: str, status: int = 200, **facts: Any) -> Response:
    visit = getattr(request.state, "visit", None)
    return HTMLResponse(_TEMPLATES.get_template(f"{template}.html").render(visit=visit, **facts), status)


def go_to(page: str, **query: Any) -> Response:
    return RedirectResponse(link(page, **query), 303)


def status_of(refusal: Refused) -> int:
    return _STATUS.get(type(refusal), 422)


async def _problem(request: Request, status: int, problem: str) -> Response:
    return await asyncio.to_thread(page, request, "problem", status, problem=problem)


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                response = await handle(request)
            except SignInFirst:
                response = go_to("sign-in")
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
