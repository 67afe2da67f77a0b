"""Signing in and out, and the files that pages load."""

import asyncio
import secrets
from importlib.resources import files

from fastapi import Request, Response

from toolveil.errors import Forbidden, NotFound
from toolveil.oversight.access import require
from toolveil.roles import Role
from toolveil.server.console import visits
from toolveil.server.console.pages import console_router, go_back, go_to, page
from toolveil.server.console.visits import SESSION, Anyone, set_cookie
from toolveil.server.service import service_of

# Ties the sign-in form to one browser, so that no other site can sign someone in as a stranger.
_NEWCOMER = "toolveil_sign_in"
_ENDED = "your sign-in has ended, so nothing was decided or changed. Sign in to go back, with what you typed"
_STATIC = {
    name: ((files(__package__) / "static" / name).read_bytes(), media_type)
    for name, media_type in (
        ("console.css", "text/css"),
        ("console.js", "text/javascript"),
        ("icon.svg", "image/svg+xml"),
    )
}

router = console_router()


@router.get("/")
@router.get("/console")
async def to_console() -> Response:
    return go_to("")


@router.get("/console/")
async def home(visit: Anyone) -> Response:
    return go_to("queue" if Role.REVIEWER in visit.key.roles else "overview")


@router.get("/console/sign-in")
def sign_in_form(request: Request) -> Response:
    return _form(request)


@router.post("/console/sign-in")
async def sign_in(request: Request, then: str = "") -> Response:
    service, form = service_of(request), await visits.posted_form(request)
    if "key" not in form:  # another page's, sent on
        return await asyncio.to_thread(_form, request, 401, _ENDED)
    if not visits.is_made_for(service.store, request.cookies.get(_NEWCOMER, ""), form):
        raise Forbidden(visits.OUT_OF_DATE)
    address = request.client.host if request.client else ""
    service.sign_in_limiter.charge(address)
    key = await asyncio.to_thread(service.keys.authenticate, form["key"].strip())
    if key is None:
        return await asyncio.to_thread(_form, request, 401, "that key is not valid, or was revoked")
    try:
        require(key, *visits.ROLES)
    except Forbidden as refusal:
        return await asyncio.to_thread(_form, request, 403, str(refusal))
    service.sign_in_limiter.refund(address)
    request.state.key_id = key.id
    response = go_back(then, 307 if then and _carried(request) else 303)
    set_cookie(request, response, SESSION, visits.new_session(service.store, key), visits.SESSION_SECONDS)
    return response


def _carried(request: Request) -> dict[str, str]:
    """Another page's fields. They wait in the sign-in form, and so rest nowhere."""
    return {name: text for name, text in getattr(request.state, "form", {}).items() if name not in ("key", "token")}


def _form(request: Request, status: int = 200, problem: str = "") -> Response:
    known = request.cookies.get(_NEWCOMER)
    cookie = known or secrets.token_hex(16)
    token = visits.form_token(service_of(request).store, cookie)
    then = request.query_params.get("then", "")
    # A link on another site comes without the session's cookie.
    may_be_signed_in = then.startswith("/console/") and request.headers.get("sec-fetch-site") == "cross-site"
    facts = {"then": then, "carried": _carried(request), "may_be_signed_in": may_be_signed_in}
    response = page(request, "sign_in", status, token=token, problem=problem, **facts)
    if not known:
        set_cookie(request, response, _NEWCOMER, cookie)
    return response


@router.post("/console/sign-out")
def sign_out(visit: Anyone) -> Response:
    visits.end_sessions(visit.service.store, visit.key)
    response = go_to("sign-in")
    set_cookie(visit.request, response, SESSION, "", 0)
    return response


@router.get("/console/static/{name}")
async def static(name: str) -> Response:
    if name not in _STATIC:
        raise NotFound("there is no such file")
    content, media_type = _STATIC[name]
    return Response(content, media_type=media_type)


@router.get("/console/{rest:path}")
async def elsewhere(visit: Anyone) -> Response:
    raise NotFound("there is no such page")
