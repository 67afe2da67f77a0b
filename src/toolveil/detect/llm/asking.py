"""Questions for the LLM. Each has the deadline and one retry, and one that fails twice blocks the call."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import httpx2
import tenacity

from toolveil.detect import Scan
from toolveil.detect.llm.completion import Completion, InvalidReply, Unavailable
from toolveil.detect.llm.connection import Connection
from toolveil.detect.llm.excerpt import Excerpt
from toolveil.errors import Blocked, Cause
from toolveil.policy import LLMSettings
from toolveil.support import forks
from toolveil.support.logs import log

Answer = TypeVar("Answer")

# In a forked child: the parent's event loops and sockets, which it must neither use nor close.
_inherited: list[Connection | None] = []


@dataclass(frozen=True, slots=True, repr=False)
class Question(Generic[Answer]):
    # Given whether to add the stricter instruction.
    messages: Callable[[bool], list[dict[str, str]]]
    schema: dict[str, Any]
    # Raises `InvalidReply`.
    read: Callable[[Completion], Answer]


class Asker:
    def __init__(self, settings: LLMSettings, transport: httpx2.AsyncBaseTransport | None) -> None:
        self._settings = settings
        self._transport = transport
        self._connection: Connection | None = Connection(settings, transport)
        self._connecting = threading.Lock()
        # A replay puts the excerpts of its recording in the place of the live ones, so that it asks what was answered.
        self.swap: Callable[[Scan, Excerpt], Excerpt] = lambda scan, excerpt: excerpt
        forks.register(in_child=self._after_fork)

    def _after_fork(self) -> None:
        _inherited.append(self._connection)
        self._connection, self._connecting = None, threading.Lock()

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def ask(self, questions: Sequence[Question[Answer]]) -> list[Answer]:
        if not questions:
            return []
        with self._connecting:
            connection = self._connection = self._connection or Connection(self._settings, self._transport)
        try:
            return connection.run(_ask_all(connection, questions))
        except (InvalidReply, Unavailable) as failure:
            cause = Cause.LLM_REPLY if isinstance(failure, InvalidReply) else Cause.LLM_UNAVAILABLE
            raise Blocked(f"the LLM stage failed twice: {failure}", cause) from None
        except CancelledError:
            raise Blocked("the gateway was closed during the call", Cause.LLM_UNAVAILABLE) from None


async def _ask_all(connection: Connection, questions: Sequence[Question[Answer]]) -> list[Answer]:
    try:
        async with asyncio.TaskGroup() as group:  # the first failure cancels the rest
            tasks = [group.create_task(_ask(connection, question)) for question in questions]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]


async def _ask(connection: Connection, question: Question[Answer]) -> Answer:
    refused: frozenset[str] = frozenset()

    def before_retry(state: tenacity.RetryCallState) -> None:
        nonlocal refused
        failure = state.outcome.exception() if state.outcome else None
        refused = failure.refused_fields if isinstance(failure, Unavailable) else frozenset()
        log.info("llm_retry", reason=f"the model takes no {' or '.join(sorted(refused))}" if refused else str(failure))

    retrying = tenacity.AsyncRetrying(
        stop=tenacity.stop_after_attempt(2),
        retry=tenacity.retry_if_exception_type((InvalidReply, Unavailable)),
        before_sleep=before_retry,
        reraise=True,
    )
    async with connection.slots:  # time spent waiting here is not part of the deadline
        async for attempt in retrying:
            with attempt:
                messages = question.messages(attempt.retry_state.attempt_number > 1 and not refused)
                completion = await connection.client.complete(messages, question.schema, refused=refused)
                answer = question.read(completion)
    return answer
