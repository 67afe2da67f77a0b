"""Waiting for a reviewer."""

import asyncio
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import TypeVar

from toolveil.call import SanitizedCall
from toolveil.errors import Held, NotFound, StoreError, as_blocked
from toolveil.pipeline.draft import Draft
from toolveil.pipeline.review_item import time_in
from toolveil.pipeline.review_queue import Queue

_SECONDS_BETWEEN_LOOKS = 0.2


class Wait:
    """One caller's wait for one call. It polls, since the reviewer may be on another replica.

    `new` is the call if it was held just now, and so is known to nobody else.
    """

    def __init__(
        self,
        queue: Queue,
        account: str,
        id: str,
        seconds: float,
        release: Callable[[Draft], SanitizedCall],
        new: SanitizedCall | None = None,
    ) -> None:
        self._queue, self._account, self._id, self._release, self._new = queue, account, id, release, new
        self.last_for(seconds)

    def last_for(self, seconds: float) -> None:
        """In place of the policy's `review_wait`. The call still expires when the policy says."""
        self._seconds, self._deadline = seconds, time.monotonic() + seconds
        self._until = time_in(seconds)  # as the reviewer is told

    def result(self) -> SanitizedCall:
        try:
            while not (call := self._look()):
                time.sleep(self._pause())
        except KeyboardInterrupt:
            self._withdraw()
            raise
        return call

    async def aresult(self) -> SanitizedCall:
        """Takes a thread for each look, and none in between."""
        try:
            while not (call := await asyncio.to_thread(self._look)):
                await asyncio.sleep(self._pause())
        except asyncio.CancelledError:
            await asyncio.shield(asyncio.to_thread(self._withdraw))
            raise
        return call

    def _pause(self) -> float:
        return max(0, min(_SECONDS_BETWEEN_LOOKS, self._deadline - time.monotonic()))

    def _look(self) -> SanitizedCall | None:
        try:
            draft = self._take()
            return self._release(draft) if draft else None
        except NotFound:
            raise
        except Exception as error:
            problem = as_blocked(error)
        problem.call_id = self._id
        if self._new:
            problem.tool_name, problem.findings = self._new.tool_name, self._new.findings
        raise problem

    def _take(self) -> Draft | None:
        if not self._seconds:
            if self._new:
                raise Held(self._id)
            return self._queue.take(self._account, self._id)
        is_last = time.monotonic() >= self._deadline
        with suppress(Held, StoreError):  # the database may be back before the deadline
            return self._queue.take(self._account, self._id, self._until)
        if not is_last:
            return None
        self._queue.end(self._account, self._id, "timed_out")
        raise self._queue.ending(self._account, self._id)

    def _withdraw(self) -> None:
        with suppress(StoreError):
            if self._new:
                self._queue.end(self._account, self._id, "withdrawn")
            else:  # it has the id, and can come back
                self._queue.stop_waiting(self._account, self._id, self._until)


Result = TypeVar("Result")
# Work that yields each wait, and is resumed with the approved call or with the block.
Steps = Generator[Wait, SanitizedCall, Result]
