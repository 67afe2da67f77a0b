"""One request to an OpenAI-compatible server, with everything that the client would do on its own switched off."""

import asyncio
import json
from typing import Any

import httpx2
import openai

from toolveil.detect.llm.replies import InvalidReply
from toolveil.policy import LLMSettings

_ADVICE = {
    400: "; the request may not fit its context (lower llm.max_chars), "
    'or it takes no JSON Schema (set llm.json_mode = "json_object")',
    401: "; check llm.api_key",
    403: "; check llm.api_key",
    404: "; check llm.model, and that llm.base_url ends as the server wants, usually in /v1",
}


class Unavailable(Exception):
    """No reply came. Its text is ours alone: a server's error can echo the request."""


class _Plain(httpx2.AsyncBaseTransport):
    """Lets through the address and the body on the way out, and the status and the body on the way back.

    The client adds OPENAI_* keys and headers that are meant for the agent's own model. It also logs a reply's
    reason phrase and request id, in which a server can echo the call.
    """

    def __init__(self, settings: LLMSettings, transport: httpx2.AsyncBaseTransport) -> None:
        self._transport = transport
        self._headers = {"content-type": "application/json", "accept": "application/json"}
        if settings.api_key:
            self._headers["authorization"] = f"Bearer {settings.api_key.get_secret_value().strip()}"

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        plain = httpx2.Request("POST", request.url, headers=self._headers, content=await request.aread())
        response = await self._transport.handle_async_request(plain)
        try:
            return httpx2.Response(response.status_code, content=await response.aread())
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

    async def complete(self, messages: list[dict[str, str]], schema: dict[str, Any]) -> str:
        settings = self._settings
        response_format: dict[str, Any] = {"type": settings.json_mode}
        if settings.json_mode == "json_schema":
            response_format["json_schema"] = {"name": "redaction", "schema": schema}
        try:
            # The client's own timeout is for each read, so a dripping server would outlast it.
            async with asyncio.timeout(settings.timeout):
                response = await self._completions.create(
                    model=settings.model, messages=messages, response_format=response_format, temperature=0
                )
        except TimeoutError:
            raise Unavailable(
                f"no reply within {settings.timeout:g} s; raise llm.timeout (TOOLVEIL_LLM__TIMEOUT) for a slower model"
            ) from None
        except openai.APIStatusError as error:
            status = error.status_code
            raise Unavailable(f"the server answered HTTP {status}{_ADVICE.get(status, '')}") from None
        except (openai.OpenAIError, httpx2.HTTPError):
            raise Unavailable("the server at llm.base_url could not be reached") from None
        return _content(response.content)

    async def close(self) -> None:
        await self._http.aclose()


def _content(body: bytes) -> str:
    try:
        choice = json.loads(body)["choices"][0]
        content, finish_reason = choice["message"]["content"], choice.get("finish_reason")
    except (ValueError, LookupError, TypeError, RecursionError):
        raise Unavailable("the server's answer is not a chat completion") from None
    if finish_reason in ("length", "content_filter") or not isinstance(content, str):
        raise InvalidReply("the reply was cut off or empty")
    return content
