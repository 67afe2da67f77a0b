"""One request to an OpenAI-compatible server, with everything that the client would do on its own switched off."""

import asyncio
import math
import time
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from toolveil.detect.llm.completion import Completion, Unavailable, read_completion, refused_fields
from toolveil.policy import LLMSettings
from toolveil.support.retry_after import retry_after

_ADVICE = {
    400: "; the request may not fit its context (lower llm.max_chars), it may take no JSON Schema "
    '(set llm.json_mode = "json_object"), or it may not know a field of llm.extra_body',
    401: "; check llm.api_key",
    403: "; check llm.api_key",
    404: "; check llm.model, and that llm.base_url ends as the server wants, usually in /v1",
    429: "; lower llm.concurrency, or raise the server's limit",
}
# A call waits this long, or `llm.timeout`, for a server that has asked for a pause. Past that, it is blocked at once.
LONGEST_PAUSE = 5
# The most that Azure gives.
_ALTERNATIVES = 5


class _Plain(httpx2.AsyncBaseTransport):
    """Lets through the body on the way out, and the status, the body and a pause on the way back.

    The client adds OPENAI_* keys and headers that are meant for the agent's own model, and puts its path after a
    query. It also logs a reply's reason phrase and request id, in which a server can echo the call.
    """

    def __init__(self, settings: LLMSettings, transport: httpx2.AsyncBaseTransport) -> None:
        self._transport = transport
        url = urlsplit(settings.base_url)
        self._url = url._replace(
            path=url.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        ).geturl()
        self._headers = {"content-type": "application/json", "accept": "application/json"}
        if settings.api_key:
            key = settings.api_key.get_secret_value().strip()
            # An Azure deployment takes a bearer token for one of Entra's.
            self._headers |= (
                {"api-key": key} if "/openai/deployments/" in url.path else {"authorization": f"Bearer {key}"}
            )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        plain = httpx2.Request("POST", self._url, headers=self._headers, content=await request.aread())
        response = await self._transport.handle_async_request(plain)
        try:
            pause = {"retry-after": str(retry_after(response.headers))}
            return httpx2.Response(response.status_code, headers=pause, content=await response.aread())
        finally:
            await response.aclose()

    async def aclose(self) -> None:
        await self._transport.aclose()


class Client:
    def __init__(self, settings: LLMSettings, transport: httpx2.AsyncBaseTransport | None) -> None:
        self._settings = settings
        # The stage has its own limit. One here would make requests queue on their deadline.
        transport = transport or httpx2.AsyncHTTPTransport(limits=httpx2.Limits(max_connections=None))
        self._http = httpx2.AsyncClient(transport=_Plain(settings, transport), trust_env=False, follow_redirects=False)
        client = openai.AsyncOpenAI(
            base_url=settings.base_url, api_key="unset", max_retries=0, timeout=None, http_client=self._http
        )
        self._completions: Any = client.chat.completions.with_raw_response
        self._unsupported: frozenset[str] = frozenset()
        self._paused_until = -math.inf

    async def complete(
        self, messages: list[dict[str, str]], schema: dict[str, Any], *, refused: frozenset[str]
    ) -> Completion:
        """`refused` holds the optional fields that the attempt before this one failed for."""
        settings = self._settings
        # A server names one field at a time, and there is only one retry, so that leaves them all out.
        fields = {} if refused else self._optional_fields()
        await self._sit_out_pause()
        try:
            # The client's own timeout is for each read, so a dripping server would outlast it.
            async with asyncio.timeout(settings.timeout):
                response = await self._completions.create(
                    model=settings.model,
                    messages=messages,
                    response_format=self._response_format(schema),
                    extra_body=fields | settings.extra_body,
                )
        except TimeoutError:
            raise Unavailable(
                f"no reply within {settings.timeout:g} s; raise llm.timeout (TOOLVEIL_LLM__TIMEOUT) for a slower model"
            ) from None
        except openai.APIStatusError as error:
            status = error.status_code
            self._paused_until = max(self._paused_until, time.monotonic() + retry_after(error.response.headers))
            named = refused_fields(status, error.response.content, fields)
            raise Unavailable(f"the server answered HTTP {status}{_ADVICE.get(status, '')}", named) from None
        except (openai.OpenAIError, httpx2.HTTPError):
            raise Unavailable("the server at llm.base_url could not be reached") from None
        self._unsupported |= refused  # only now: an error that echoes the request names every field
        return read_completion(response.content)

    def _optional_fields(self) -> dict[str, Any]:
        if "temperature" in self._unsupported:  # a reasoning model, which would go on to refuse the rest
            return {}
        unwanted = self._unsupported.union(self._settings.extra_body)
        fields: dict[str, Any] = {} if "temperature" in unwanted else {"temperature": 0}
        if "logprobs" not in unwanted:
            fields |= {"logprobs": True, "top_logprobs": _ALTERNATIVES}
        return fields

    def _response_format(self, schema: dict[str, Any]) -> dict[str, Any]:
        if self._settings.json_mode == "json_object":
            return {"type": "json_object"}
        return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema, "strict": _is_closed(schema)}}

    async def _sit_out_pause(self) -> None:
        pause = self._paused_until - time.monotonic()
        if pause > max(self._settings.timeout, LONGEST_PAUSE):
            raise Unavailable(f"the server is busy, and has asked for no requests in the next {math.ceil(pause)} s")
        if pause > 0:
            await asyncio.sleep(pause)

    async def close(self) -> None:
        await self._http.aclose()


def _is_closed(schema: dict[str, Any]) -> bool:
    """OpenAI refuses `strict` for an object with keys of the model's own choosing, as a `redaction_map` has."""
    return not any(member.get("additionalProperties") for member in schema["properties"].values())
