"""An LLM's replies, recorded once and replayed with no server.

In a replay the rules and the tagger run as they are now, and the LLM is shown what it was shown when it was recorded.
"""

import asyncio
import hashlib
import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import httpx2
from pydantic import BaseModel, ConfigDict, Field

from toolveil.detect import Scan
from toolveil.detect.llm.client import LONGEST_PAUSE
from toolveil.detect.llm.completion import OPTIONAL_FIELDS, Token, Unavailable, read_completion, refused_fields
from toolveil.detect.llm.excerpt import Excerpt
from toolveil.evaluation.cases import Case, DatasetError
from toolveil.evaluation.excerpts import KeptExcerpt, call_key
from toolveil.evaluation.files import read_model, write_entries
from toolveil.policy import LLMSettings
from toolveil.support.retry_after import retry_after


class Reply(BaseModel):
    """Only what the gateway reads. An error's body is left out, since it can echo the request."""

    model_config = ConfigDict(extra="forbid")

    status: int = 200
    content: str | None = None
    finish_reason: str | None = None
    is_refusal: bool = False
    tokens: list[Token] = []
    # Seconds, from Retry-After. Only a live server gets them.
    pause: float = Field(default=0, exclude=True)
    # "abandoned": another piece of the same call failed first.
    failure: Literal["timeout", "unreachable", "abandoned", "not a completion"] | None = None

    async def play(self) -> httpx2.Response:
        if self.failure == "abandoned":
            await asyncio.Event().wait()
        if self.failure in ("timeout", "unreachable"):
            raise httpx2.ConnectError("this attempt failed when it was recorded")
        tokens = [
            {"token": token, "top_logprobs": [{"token": other, "logprob": value} for other, value in likeliest.items()]}
            for token, likeliest in self.tokens
        ]
        message = {"content": self.content, "refusal": self.is_refusal}
        choice = {"message": message, "finish_reason": self.finish_reason, "logprobs": {"content": tokens}}
        body = json.dumps({} if self.failure else {"choices": [choice]})
        return httpx2.Response(self.status, headers={"retry-after": str(self.pause)}, content=body)


class _File(BaseModel):
    model: str
    calls: dict[str, KeptExcerpt] = {}
    replies: dict[str, Reply]


def _key(request: httpx2.Request) -> str:
    """The request's body, less the fields that the gateway leaves out once a model has refused them."""
    body = {name: part for name, part in json.loads(request.content).items() if not name.endswith(OPTIONAL_FIELDS)}
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _reply(response: httpx2.Response) -> Reply:
    if not response.is_success:
        # A longer pause would cost the retry, which a replay then asks for.
        return Reply(status=response.status_code, pause=min(retry_after(response.headers), LONGEST_PAUSE))
    try:
        content, finish_reason, is_refusal, tokens = read_completion(response.content)
        rounded = [
            (token, {other: round(value, 2) for other, value in likeliest.items()}) for token, likeliest in tokens
        ]
        return Reply(content=content, finish_reason=finish_reason, is_refusal=is_refusal, tokens=rounded)
    except (Unavailable, ValueError):
        return Reply(failure="not a completion")


class Recording(httpx2.AsyncBaseTransport):
    """Asks the real server. The gateway gets what a replay will give it, so the two runs cannot differ."""

    def __init__(self, file: Path, settings: LLMSettings, cases: Iterable[Case]) -> None:
        self._file = file
        self._settings = settings
        self._server = httpx2.AsyncHTTPTransport()
        self._replies: dict[str, Reply] = {}
        self._calls = {call_key(case.tool_name, case.arguments): KeptExcerpt() for case in cases}

    def shown(self, scan: Scan, excerpt: Excerpt) -> Excerpt:
        self._calls[call_key(scan.tool_name, scan.payload.arguments)] = KeptExcerpt.of(scan, excerpt)
        return excerpt

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        key, started = _key(request), time.monotonic()
        if key not in self._replies:
            try:
                response = await self._ask(request)
            except asyncio.CancelledError:
                timed_out = time.monotonic() - started > 0.9 * self._settings.timeout
                self._replies.setdefault(key, Reply(failure="timeout" if timed_out else "abandoned"))
                raise
            if response and refused_fields(response.status_code, response.content, json.loads(request.content)):
                return response  # the gateway asks again without them, and that reply is the one to keep
            self._replies.setdefault(key, _reply(response) if response else Reply(failure="unreachable"))
        return await self._replies[key].play()

    async def _ask(self, request: httpx2.Request) -> httpx2.Response | None:
        try:
            response = await self._server.handle_async_request(request)
            try:
                await response.aread()
            finally:
                await response.aclose()
        except httpx2.HTTPError:
            return None
        return response

    async def aclose(self) -> None:
        await self._server.aclose()

    def finish(self) -> None:
        if self._replies and all(reply.content is None for reply in self._replies.values()):
            raise DatasetError(
                "the LLM answered no request, so nothing was recorded; check llm.base_url, llm.model and llm.timeout"
            )
        replies = {key: reply.model_dump(exclude_defaults=True) for key, reply in self._replies.items()}
        calls = {key: kept.model_dump(exclude_defaults=True) for key, kept in self._calls.items()}
        write_entries(self._file, {"model": self._settings.model}, calls=calls, replies=replies)


class StaleRecording(DatasetError):
    """The gateway asked something that was never recorded."""


class Replay(httpx2.AsyncBaseTransport):
    """Never opens a connection."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._advice = f"with the LLM running, repeat this command with --record {file} in place of --replay"
        recorded = read_model(_File, file, "recording", self._advice)
        self._calls, self._replies = recorded.calls, recorded.replies
        self._missing = 0

    def shown(self, scan: Scan, excerpt: Excerpt) -> Excerpt:
        kept = self._calls.get(call_key(scan.tool_name, scan.payload.arguments))
        return kept.within(scan) if kept else excerpt

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if (reply := self._replies.get(_key(request))) is None:
            self._missing += 1
            reply = Reply(failure="unreachable")
        return await reply.play()

    def finish(self) -> None:
        """The gateway turns a missing reply into a blocked call, which must not be scored as if it were real."""
        if self._missing:
            raise StaleRecording(
                f"{self._file} has no reply to {self._missing} requests: the prompt, the model or the cases have "
                f"changed. To record again: {self._advice}"
            )
