"""An LLM's replies, recorded once and replayed with no server.

In a replay the rules and the tagger run as they are now, and the LLM is shown what it was shown when it was recorded.
"""

import asyncio
import hashlib
import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import httpx2
from pydantic import BaseModel, ConfigDict

from toolveil.detect import Scan
from toolveil.detect.llm.pieces import Excerpt
from toolveil.evaluation.cases import Case, DatasetError
from toolveil.evaluation.excerpts import KeptExcerpt, call_key
from toolveil.evaluation.files import read_model, write_entries
from toolveil.policy import LLMSettings


class Reply(BaseModel):
    """Only what the gateway reads. An error's body is left out, since it can echo the request."""

    model_config = ConfigDict(extra="forbid")

    status: int = 200
    content: str | None = None
    finish_reason: str | None = None
    # "abandoned": another piece of the same call failed first.
    failure: Literal["timeout", "unreachable", "abandoned", "not a completion"] | None = None

    async def play(self) -> httpx2.Response:
        if self.failure == "abandoned":
            await asyncio.Event().wait()
        if self.failure in ("timeout", "unreachable"):
            raise httpx2.ConnectError("this attempt failed when it was recorded")
        choice = {"message": {"content": self.content}, "finish_reason": self.finish_reason}
        return httpx2.Response(self.status, content=json.dumps({} if self.failure else {"choices": [choice]}))


class _File(BaseModel):
    model: str
    calls: dict[str, KeptExcerpt] = {}
    replies: dict[str, Reply]


def _key(request: httpx2.Request) -> str:
    """The model, the messages, the reply's schema and the sampling settings; not the server or the API key."""
    return hashlib.sha256(json.dumps(json.loads(request.content), sort_keys=True).encode()).hexdigest()


def _reply(response: httpx2.Response) -> Reply:
    if not response.is_success:
        return Reply(status=response.status_code)
    try:
        choice: Any = json.loads(response.content)["choices"][0]
        return Reply(content=choice["message"]["content"], finish_reason=choice.get("finish_reason"))
    except (ValueError, LookupError, TypeError, RecursionError):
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
                self._replies.setdefault(key, await self._ask(request))
            except asyncio.CancelledError:
                timed_out = time.monotonic() - started > 0.9 * self._settings.timeout
                self._replies.setdefault(key, Reply(failure="timeout" if timed_out else "abandoned"))
                raise
        return await self._replies[key].play()

    async def _ask(self, request: httpx2.Request) -> Reply:
        try:
            response = await self._server.handle_async_request(request)
            try:
                await response.aread()
            finally:
                await response.aclose()
        except httpx2.HTTPError:
            return Reply(failure="unreachable")
        return _reply(response)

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
