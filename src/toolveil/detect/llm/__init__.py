"""Step 5: a small LLM reads what is left. Nothing that it writes is dispatched; its reply only points at text."""

import asyncio
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError

import httpx2
import tenacity

from toolveil.detect import Scan, Span
from toolveil.detect.llm.client import Unavailable
from toolveil.detect.llm.connection import Connection
from toolveil.detect.llm.pieces import Excerpt, Piece, excerpt_of, split
from toolveil.detect.llm.prompt import Prompt
from toolveil.detect.llm.replies import TYPED, InvalidReply, Reported, call_schema, read_reply
from toolveil.detect.phrases import splits_a_word
from toolveil.errors import Blocked, Cause
from toolveil.payload import Field, jsontext
from toolveil.policy import LLMSettings
from toolveil.support import forks
from toolveil.support.logs import log

_LONGEST_WORD = 40
# In a forked child: the parent's event loops and sockets, which it must neither use nor close.
_inherited: list[Connection | None] = []


class LLMStage:
    def __init__(
        self, settings: LLMSettings, descriptions: Mapping[str, str], transport: httpx2.AsyncBaseTransport | None
    ) -> None:
        self._settings = settings
        self._descriptions = descriptions
        self._transport = transport
        self._prompt = Prompt(settings.reply, settings.prompts)
        self._connection: Connection | None = Connection(settings, transport)
        self._connecting = threading.Lock()
        self.version = f"llm:{settings.model}:{settings.reply}:{self._prompt.digest}"
        # A replay puts the excerpts of its recording here, so that the requests are those that were answered.
        self.shown: Callable[[Scan, Excerpt], Excerpt] = lambda scan, excerpt: excerpt
        forks.register(in_child=self._after_fork)

    def _after_fork(self) -> None:
        _inherited.append(self._connection)
        self._connection, self._connecting = None, threading.Lock()

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def detect(self, scan: Scan) -> list[Span]:
        pieces = (
            split(scan, self.shown(scan, excerpt_of(scan)), self._settings.max_chars) if scan.tool.categories else []
        )
        if not pieces:
            return []
        with self._connecting:
            connection = self._connection = self._connection or Connection(self._settings, self._transport)
        try:
            replies = connection.run(self._read_all(connection, scan, pieces))
        except (InvalidReply, Unavailable) as failure:
            cause = Cause.LLM_REPLY if isinstance(failure, InvalidReply) else Cause.LLM_UNAVAILABLE
            raise Blocked(f"the LLM stage failed twice: {failure}", cause) from None
        except CancelledError:
            raise Blocked("the gateway was closed during the call", Cause.LLM_UNAVAILABLE) from None
        values: dict[Field, set[tuple[str, str]]] = {}
        for piece, reported in zip(pieces, replies, strict=True):
            for field in piece.fields:
                values.setdefault(field, set()).update(reported)
        return list(_spans(scan, values))

    async def _read_all(self, connection: Connection, scan: Scan, pieces: list[Piece]) -> list[Reported]:
        try:
            async with asyncio.TaskGroup() as group:  # the first failure cancels the rest
                tasks = [group.create_task(self._read(connection, scan, piece)) for piece in pieces]
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return [task.result() for task in tasks]

    async def _read(self, connection: Connection, scan: Scan, piece: Piece) -> Reported:
        form = self._settings.reply
        payload = {"tool_name": scan.tool_name, "arguments": piece.arguments}
        enabled = {name: self._descriptions[name] for name in scan.tool.categories or ()}
        retrying = tenacity.AsyncRetrying(
            stop=tenacity.stop_after_attempt(2),
            retry=tenacity.retry_if_exception_type((InvalidReply, Unavailable)),
            before_sleep=_log_retry,
            reraise=True,
        )
        async with connection.slots:  # time spent waiting here is not part of the deadline
            async for attempt in retrying:
                with attempt:
                    is_retry = attempt.retry_state.attempt_number > 1
                    text = jsontext.dumps(payload)
                    messages = self._prompt.messages(text, enabled, scan.tool.exempt.terms, is_retry=is_retry)
                    content = await connection.client.complete(messages, call_schema(form, payload, enabled))
                    reported = read_reply(form, content, payload, enabled, self._prompt.reply_schema)
        return reported


def _log_retry(state: tenacity.RetryCallState) -> None:
    assert state.outcome
    log.info("llm_retry", reason=str(state.outcome.exception()))


def _parts(value: str, scan: Scan) -> list[str]:
    """What stands around a placeholder is new, and the placeholder is not."""
    parts = TYPED.split(value)[::2]
    for placeholder in scan.placeholders_present:
        if placeholder in value:
            parts = [side for part in parts for side in part.split(placeholder)]
    return [part for part in map(str.strip, parts) if any(map(str.isalnum, part)) and (len(part) > 1 or part.isalpha())]


def _spans(scan: Scan, values: Mapping[Field, set[tuple[str, str]]]) -> Iterator[Span]:
    """Every place where a value stands as whole words; if there is none, the words that it is a piece of."""
    places: dict[str, list[Span]] = {}
    parts = {value: _parts(value, scan) for _, value in set().union(*values.values())}
    for field, reported in values.items():
        text = scan.unread(field)
        for category, value in sorted(reported):
            for part in parts[value]:
                matches = re.finditer(re.escape(part), text)
                places.setdefault(part, []).extend(Span(field, *match.span(), category, "llm") for match in matches)
    for part in sorted(places, key=len, reverse=True):
        whole = [s for s in places[part] if not any(splits_a_word(s.field.text, edge) for edge in (s.start, s.end))]
        yield from whole or map(_widened, places[part])


def _widened(span: Span) -> Span:
    """A small model can stop in the middle of a name, and report "No" for "Noor"."""
    text, start, end = span.field.text, span.start, span.end
    while span.start - start < _LONGEST_WORD and splits_a_word(text, start):
        start -= 1
    while end - span.end < _LONGEST_WORD and splits_a_word(text, end):
        end += 1
    return span._replace(start=start, end=end)
