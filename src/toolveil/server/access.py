"""Who may call a route: `key: Annotated[ApiKey, Depends(KeyWith(Role.REDACT))]`."""

from fastapi import HTTPException, Request
from fastapi.security import HTTPBearer
from fastapi.security.utils import get_authorization_scheme_param

from toolveil.roles import Role
from toolveil.server.service import service_of
from toolveil.store.api_keys import ApiKey


class KeyWith(HTTPBearer):
    """The request's key, if it is valid (401), within its rate (429) and has the role (403). Reads no body."""

    def __init__(self, role: Role) -> None:
        super().__init__(scheme_name="key", description="Made by `toolveil keys create`.")
        self._role = role

    async def __call__(self, request: Request) -> ApiKey:  # type: ignore[override]
        key = await still_valid(request)
        request.state.key_id = key.id
        service_of(request).limiter.charge(key.id)
        require(key, self._role)
        return key


def require(key: ApiKey, role: Role) -> None:
    if role not in key.roles:
        raise HTTPException(403, f"This key lacks the {role} role")


async def still_valid(request: Request) -> ApiKey:
    scheme, secret = get_authorization_scheme_param(request.headers.get("authorization"))
    key = await service_of(request).authenticate(secret) if scheme.lower() == "bearer" and secret else None
    if key is None:
        raise HTTPException(401, "Missing or invalid API key", {"WWW-Authenticate": "Bearer"})
    return key
