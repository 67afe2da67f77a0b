"""Step 5: a small LLM reads what is left. Nothing that it writes is dispatched; its reply only points at text."""

import asyncio
import os
import re
import threading
from collections.abc import Iterator, Mapping

import httpx2
import tenacity

from toolveil.detect import Scan, Span
from toolveil.detect.llm.client import Client, Unavailable
from toolveil.detect.llm.pieces import Piece, split
from toolveil.detect.llm.prompt import Prompt
from toolveil.detect.llm.replies import TYPED, InvalidReply, Reported, call_schema, read_reply
from toolveil.detect.phrases import splits_a_word
from toolveil.errors import Blocked, Cause
from toolveil.payload import Field, jsontext
from toolveil.policy import LLMSettings


class _Connection:
    """The private event loop that all requests run on, and the client that belongs to it."""

    def __init__(self, settings: LLMSettings, transport: httpx2.AsyncBaseTransport | None) -> None:
        self.pid = os.getpid()
        self.client = Client(settings, transport)
        self.slots = asyncio.Semaphore(settings.concurrency)
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, name="toolveil-llm", daemon=True)
        self._thread.start()

    def close(self) -> None:
        async def finish() -> None:
            await self.client.close()
            await self.loop.shutdown_asyncgens()

        if self.pid == os.getpid() and threading.current_thread() is not self._thread:
            asyncio.run_coroutine_threadsafe(finish(), self.loop).result()
            self.loop.call_soon_threadsafe(self.loop.stop)
            self._thread.join()
            self.loop.close()


class LLMStage:
    def __init__(
        self, settings: LLMSettings, descriptions: Mapping[str, str], transport: httpx2.AsyncBaseTransport | None
    ) -> None:
        self._settings = settings
        self._descriptions = descriptions
        self._transport = transport
        self._prompt = Prompt(settings.reply, settings.prompts)
        self._connection = _Connection(settings, transport)
        self.version = f"llm:{settings.model}:{settings.reply}:{self._prompt.digest}"

    def close(self) -> None:
        self._connection.close()

    def detect(self, scan: Scan) -> list[Span]:
        pieces = split(scan, self._settings.max_chars)
        if not pieces:
            return []
        if self._connection.pid != os.getpid():  # threads do not survive a fork
            self._connection = _Connection(self._settings, self._transport)
        try:
            replies = asyncio.run_coroutine_threadsafe(self._read_all(scan, pieces), self._connection.loop).result()
        except (InvalidReply, Unavailable) as failure:
            cause = Cause.LLM_REPLY if isinstance(failure, InvalidReply) else Cause.LLM_UNAVAILABLE
            raise Blocked(f"the LLM stage failed twice: {failure}", cause) from None
        values: dict[Field, set[tuple[str, str]]] = {}
        for piece, reported in zip(pieces, replies, strict=True):
            for field in piece.fields:
                values.setdefault(field, set()).update(reported)
        return list(_spans(scan, values))

    async def _read_all(self, scan: Scan, pieces: list[Piece]) -> list[Reported]:
        try:
            async with asyncio.TaskGroup() as group:  # the first failure cancels the rest
                tasks = [group.create_task(self._read(scan, piece)) for piece in pieces]
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return [task.result() for task in tasks]

    async def _read(self, scan: Scan, piece: Piece) -> Reported:
        form = self._settings.reply
        payload = {"tool_name": scan.tool_name, "arguments": piece.arguments}
        enabled = {name: self._descriptions[name] for name in scan.tool.categories or ()}
        retrying = tenacity.AsyncRetrying(
            stop=tenacity.stop_after_attempt(2),
            retry=tenacity.retry_if_exception_type((InvalidReply, Unavailable)),
            reraise=True,
        )
        async with self._connection.slots:  # time spent waiting here is not part of the deadline
            async for attempt in retrying:
                with attempt:
                    is_retry = attempt.retry_state.attempt_number > 1
                    text = jsontext.dumps(payload)
                    messages = self._prompt.messages(text, enabled, scan.tool.exempt.terms, is_retry=is_retry)
                    content = await self._connection.client.complete(messages, call_schema(form, payload, enabled))
                    reported = read_reply(form, content, payload, enabled, self._prompt.reply_schema)
        return reported


def _spans(scan: Scan, values: Mapping[Field, set[tuple[str, str]]]) -> Iterator[Span]:
    """Every place where a value stands as whole words; inside a longer word only if it stands nowhere else."""
    places: dict[str, list[Span]] = {}
    for field, reported in values.items():
        text = scan.unread(field)
        for category, value in sorted(reported):
            # What stands around a placeholder is new, and the placeholder is not.
            for part in TYPED.split(value)[::2]:
                if len(part := part.strip()) > 1 or part.isalpha():
                    matches = re.finditer(re.escape(part), text) if any(map(str.isalnum, part)) else ()
                    places.setdefault(part, []).extend(Span(field, *m.span(), category, "llm") for m in matches)
    for part in sorted(places, key=len, reverse=True):
        whole = [s for s in places[part] if not any(splits_a_word(s.field.text, edge) for edge in (s.start, s.end))]
        yield from whole or places[part]
