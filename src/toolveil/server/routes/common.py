"""What the `/v1` routes share: their keys, their errors, and how they answer."""

import secrets
from collections.abc import Callable, Generator
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request, Response

from toolveil.pipeline.memory import Memory
from toolveil.pipeline.steps import Pipeline
from toolveil.pipeline.wait import Steps
from toolveil.roles import Role
from toolveil.server import models
from toolveil.server.access import KeyWith
from toolveil.server.service import service_of
from toolveil.server.waiting import run_steps
from toolveil.server.wire import read_body, reply
from toolveil.store.api_keys import ApiKey

Body = TypeVar("Body", bound=models.WithPolicy)
Redactor = Annotated[ApiKey, Depends(KeyWith(Role.REDACT))]
Restorer = Annotated[ApiKey, Depends(KeyWith(Role.RESTORE))]

ERRORS: dict[int | str, dict[str, Any]] = {
    status: {"model": models.Error, "description": description}
    for status, description in {
        401: "The key is missing or invalid.",
        403: "The key lacks the role.",
        404: "The key's account has no such policy.",
        422: "The body is invalid, or the policy refuses it.",
        429: "Over the rate limit; see Retry-After.",
        500: "An internal error.",
        503: "The database or the LLM is unavailable.",
    }.items()
}
ERRORS[413] = {"description": "The body is over the limit."}


async def answer(
    request: Request, key: ApiKey, model: type[Body], work: Callable[[Pipeline, Body, Any], Any]
) -> Response:
    """Reply with what `work` makes of the policy's pipeline and the body, as checked and as sent.

    It runs in a thread, and may be `Steps`.
    """

    def steps(data: bytes) -> Steps[Response]:
        body, sent = read_body(data, model)
        content = work(service_of(request).pipeline(key.account, body.policy), body, sent)
        return reply((yield from content) if isinstance(content, Generator) else content)

    return await run_steps(request, steps(await request.body()))


def new_id(kind: str) -> str:
    # The audit trail knows this form, and hashes a vault's id of any other.
    return f"{kind}_{secrets.token_hex(12).translate(str.maketrans('0123456789', 'ghijklmnop'))}"


def conversation(pipeline: Pipeline, vault_id: str | None, ttl: float | None = None) -> Memory:
    memory = pipeline.new_memory(vault_id or new_id("vault"), ttl=ttl)
    return memory.resume(pipeline.recollections) if vault_id else memory
