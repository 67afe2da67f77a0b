"""One request to an OpenAI-compatible server, with everything that the client would do on its own switched off."""

import asyncio
import json
from typing import Any

import httpx2
import openai

from toolveil.detect.llm.replies import InvalidReply
from toolveil.policy import LLMSettings

_OWN_HEADERS = ("host", "content-type", "content-length", "accept")


class Unavailable(Exception):
    """No reply came. Its text is ours alone: a server's error can echo the request."""


class Client:
    def __init__(self, settings: LLMSettings, transport: httpx2.AsyncBaseTransport | None) -> None:
        self._settings = settings
        self._http = httpx2.AsyncClient(
            transport=transport or httpx2.AsyncHTTPTransport(),
            trust_env=False,
            follow_redirects=False,
            event_hooks={"request": [self._set_headers]},
        )
        client = openai.AsyncOpenAI(
            base_url=settings.base_url, api_key="unset", max_retries=0, timeout=None, http_client=self._http
        )
        self._completions: Any = client.chat.completions.with_raw_response

    async def _set_headers(self, request: httpx2.Request) -> None:
        """The client picks up OPENAI_* keys and headers that are meant for the agent's own model."""
        request.headers = httpx2.Headers(
            {name: request.headers[name] for name in _OWN_HEADERS if name in request.headers}
        )
        if self._settings.api_key:
            request.headers["authorization"] = f"Bearer {self._settings.api_key.get_secret_value()}"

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
            raise Unavailable(f"the server answered HTTP {error.status_code}") from None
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
