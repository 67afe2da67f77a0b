"""The caller's side of review: putting a call into the queue, and waiting for it."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from toolveil.alerts import Alert
from toolveil.call import Request, SanitizedCall
from toolveil.errors import Blocked, Cause, Held, NotFound, StoreError, as_blocked
from toolveil.pipeline.draft import Draft
from toolveil.pipeline.inspection import Inspection
from toolveil.policy import Policy
from toolveil.store import Store
from toolveil.store.chain import Entry
from toolveil.store.review_queue import Item, Queue, State
from toolveil.store.tables import now
from toolveil.support.logs import log

_SECONDS_BETWEEN_LOOKS = 0.2
_LONGEST_STAY = 3650 * 86400  # a policy may say `inf`


class Holding:
    def __init__(self, store: Store, policy: Policy, account: str) -> None:
        self._queue, self._alerts, self._policy, self._account = Queue(store), store.alerts, policy, account

    def hold(self, inspection: Inspection, call: SanitizedCall, entry: Entry) -> "Wait":
        wait, ttl = self._policy.review_wait, self._policy.review_ttl
        entry.outcome = "held"
        categories = sorted({finding.category for finding in call.findings if finding.action == "redacted"})
        reason = f"the policy asks for a review, and the call held {', '.join(categories)}"
        # A call that is waited for expires with the wait, so that it cannot outlive a caller that crashed.
        item = self._item(inspection.request, "held", reason, min(wait or ttl, ttl))
        self._queue.add(item, inspection.draft(call.findings), entry)
        alert = Alert("review_needed", Cause.REVIEW, reason, item.tool, item.id)
        self._alerts.send(alert, notify=self._policy.alerts.on_review)
        return Wait(self._queue, self._account, item.id, wait, inspection.release_approved, call)

    def keep_for_inspection(self, inspection: Inspection, problem: Blocked) -> None:
        """Queue a call that a bad reply or step 7 blocked. It stays blocked whether or not this works."""
        if problem.cause not in (Cause.LLM_REPLY, Cause.VERIFY) or inspection.tool.observe:
            return
        try:
            item = self._item(inspection.request, "blocked", problem.reason, self._policy.review_ttl)
            self._queue.add(item, inspection.draft_of_blocked())
        except Exception as error:
            log.error("blocked_call_not_queued", reason=as_blocked(error).reason)

    def wait_for(self, id: str, seconds: float, release: Callable[[Draft], SanitizedCall]) -> "Wait":
        if not seconds >= 0:
            raise ValueError("wait is a number of seconds, 0 or more")
        return Wait(self._queue, self._account, id, seconds, release)

    def _item(self, request: Request, state: State, reason: str, seconds: float) -> Item:
        expires_at = (at := now()) + int(min(seconds, _LONGEST_STAY) * 1e6)
        return Item(request.call_id, self._account, request.tool_name, state, reason, 0, at, expires_at)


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
            return self._queue.take(self._account, self._id)
        if not is_last:
            return None
        self._queue.end(self._account, self._id, "timed_out")
        raise self._queue.ending(self._account, self._id)

    def _withdraw(self) -> None:
        if self._new:  # anyone else has the id, and can come back
            with suppress(StoreError):
                self._queue.end(self._account, self._id, "withdrawn")
