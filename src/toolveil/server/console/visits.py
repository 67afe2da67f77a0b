"""Who is looking. A session is a signed cookie that names a key, so any replica can check it."""

import asyncio
import hmac
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Request, Response

from toolveil.errors import Forbidden, Refused
from toolveil.oversight.access import require
from toolveil.roles import Role
from toolveil.server.console.pages import SignInFirst
from toolveil.server.service import Service, service_of
from toolveil.store import Store
from toolveil.store.api_keys import ApiKey
from toolveil.store.tables import now
from toolveil.support.offload import offload

SESSION = "toolveil_session"
SESSION_SECONDS = 8 * 3600
ROLES = (Role.REVIEWER, Role.AUDITOR)
OUT_OF_DATE = "this form is out of date, or did not come from the console; open the page again"
STALE = "your sign-in had ended, so nothing was decided or changed. What you typed is still here"
_MOST_FIELDS = 200
_LARGEST_FORM = 1 << 20
_COOKIE = re.compile(r"(?P<facts>(?P<key>[0-9a-f]{12})\.(?P<since>[0-9]{1,18})\.[0-9a-f]{32})\.(?P<seal>[0-9a-f]{64})")


@dataclass(frozen=True, slots=True, repr=False)
class Visit:
    request: Request
    service: Service
    key: ApiKey
    # Every form carries this.
    token: str
    form: Mapping[str, str]
    # The form is from an earlier sign-in. It may be shown again, but must not be acted on.
    is_stale: bool = False


def new_session(store: Store, key: ApiKey) -> str:
    facts = f"{key.id}.{now()}.{secrets.token_hex(16)}"
    return f"{facts}.{store.keys.digest('console session', facts).hex()}"


def end_sessions(store: Store, key: ApiKey) -> None:
    """All of the key's, so that a copied cookie ends too."""
    store.database.set_fact(f"signed_out:{key.id}", str(now()))


def _key_of(service: Service, cookie: str) -> ApiKey | None:
    store, parts = service.store, _COOKIE.fullmatch(cookie)
    if not parts or not hmac.compare_digest(parts["seal"], store.keys.digest("console session", parts["facts"]).hex()):
        return None
    signed_out = int(store.database.fact(f"signed_out:{parts['key']}") or 0)
    is_current = int(parts["since"]) > max(signed_out, now() - SESSION_SECONDS * 10**6)
    return service.keys.live(parts["key"]) if is_current else None


def set_cookie(request: Request, response: Response, name: str, value: str, seconds: int | None = None) -> None:
    # Behind a proxy the service sees plain HTTP, but the browser says where its form came from.
    is_secure = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(name, value, seconds, path="/console", secure=is_secure, httponly=True, samesite="strict")


def form_token(store: Store, cookie: str) -> str:
    return store.keys.digest("console form", cookie).hex()


async def posted_form(request: Request) -> dict[str, str]:
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise Forbidden(OUT_OF_DATE)
    request.state.form = form = await offload(_fields, await request.body())
    return form


def is_made_for(store: Store, cookie: str, form: Mapping[str, str]) -> bool:
    sent = form.get("token", "").encode(errors="replace")
    return bool(cookie) and hmac.compare_digest(sent, form_token(store, cookie).encode())


def _fields(body: bytes) -> dict[str, str]:
    if len(body) > _LARGEST_FORM:
        raise Refused(f"a form holds at most {_LARGEST_FORM >> 20} MB")
    try:
        return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True, max_num_fields=_MOST_FIELDS))
    except ValueError:
        raise Refused(f"a form has at most {_MOST_FIELDS} fields") from None


class _VisitBy:
    def __init__(self, *roles: Role, keeps_form: bool = False) -> None:
        self._roles, self._keeps_form = roles, keeps_form

    async def __call__(self, request: Request) -> Visit:
        service, cookie = service_of(request), request.cookies.get(SESSION, "")
        form = await posted_form(request) if request.method == "POST" else {}
        key = await asyncio.to_thread(_key_of, service, cookie)
        if key is None:
            raise SignInFirst(keeps_form=self._keeps_form)
        request.state.key_id = key.id
        service.limiter.charge(key.id)
        is_stale = request.method == "POST" and not is_made_for(service.store, cookie, form)
        if is_stale and not self._keeps_form:
            raise Forbidden(OUT_OF_DATE)
        request.state.visit = visit = Visit(request, service, key, form_token(service.store, cookie), form, is_stale)
        require(key, *self._roles)
        return visit


Reviewer = Annotated[Visit, Depends(_VisitBy(Role.REVIEWER))]
Auditor = Annotated[Visit, Depends(_VisitBy(Role.AUDITOR))]
Anyone = Annotated[Visit, Depends(_VisitBy(*ROLES))]
# Their forms outlast a sign-in, so a route must look at `is_stale`.
ReturningReviewer = Annotated[Visit, Depends(_VisitBy(Role.REVIEWER, keeps_form=True))]
AnyoneReturning = Annotated[Visit, Depends(_VisitBy(*ROLES, keeps_form=True))]
