"""The gateway. Every door leads to `Gateway.run` or `arun`, and `_sanitize` is the path of a call."""

import asyncio
import os
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from toolveil.call import Request, SanitizedCall
from toolveil.detect import Detector
from toolveil.detect.stages import Stages
from toolveil.errors import Blocked, Cause, as_blocked
from toolveil.guard import guarded
from toolveil.pipeline.decide import Judge, cached_by_name
from toolveil.pipeline.draft import Draft
from toolveil.pipeline.hold import Holding, Wait
from toolveil.pipeline.inspection import Inspection
from toolveil.pipeline.record import Recorder
from toolveil.policy import Policy, load_policy
from toolveil.session import Known, Session, current_session
from toolveil.store import Store
from toolveil.store.vault import DEFAULT_TTL
from toolveil.support import forks

if TYPE_CHECKING:
    import httpx2

Function = TypeVar("Function", bound=Callable[..., Any])


class Gateway:
    """Redacts tool calls, or blocks them. One gateway serves any number of threads and conversations.

    `policy` is a `Policy` or a TOML file. `detectors` are your own, and run after the tagger. `account` scopes
    vaults and names the owner of audit records. Gateways can share one `store`, which its maker then closes.
    """

    def __init__(
        self,
        policy: Policy | str | os.PathLike[str] | None = None,
        *,
        detectors: Sequence[Detector] = (),
        account: str = "default",
        store: Store | None = None,
        llm_transport: "httpx2.AsyncBaseTransport | None" = None,
    ) -> None:
        self.policy = load_policy(policy)
        self.account = account
        self.stages = Stages(self.policy, detectors, llm_transport)
        self.store = store or Store(self.policy)
        self.recorder = Recorder(self.store, self.policy, account, self.stages.rules, self.stages.versions)
        self._holding = Holding(self.store, self.policy, account)
        self.judge = cached_by_name(partial(Judge, self.policy))
        self._closers = [
            weakref.finalize(self, part.close) for part in (self.stages, *(() if store else (self.store,)))
        ]

    def inspect(self, request: Request, session: Session) -> Inspection:
        return Inspection(request, session, self.judge(request.tool_name, request.is_result))  # 2 policy

    def _sanitize(self, inspection: Inspection) -> SanitizedCall | Wait:
        request, session = inspection.request, inspection.session
        try:
            if not inspection.tool.bypass:
                inspection.parse()  # 1 parse
                inspection.find_locally()  # 3 rules, 4 tagger
                inspection.find_with_llm()  # 5 LLM
                inspection.replace()  # 6 replace
                inspection.verify()  # 7 verify
        except Exception as error:
            inspection.problem = as_blocked(error)
            self._holding.keep_for_inspection(inspection, inspection.problem)
        call, originals = inspection.conclude()
        entry = self.recorder.call_entry(request, session.id, call.status, call.findings, originals, inspection.problem)
        if inspection.tool.review and inspection.needs_review():
            return self._holding.hold(inspection, call, entry)  # 8 audit, 9 hold for review
        self.store.audit.append(entry)  # 8 audit
        return inspection.release(call)  # 9 release

    def run(self, request: Request, session: Session) -> SanitizedCall:
        outcome = self.begin(request, session)
        return outcome.result() if isinstance(outcome, Wait) else outcome

    async def arun(self, request: Request, session: Session) -> SanitizedCall:
        """As `run`, in a thread that is free again while the call waits for a reviewer."""
        outcome = await asyncio.to_thread(self.begin, request, session)
        return await outcome.aresult() if isinstance(outcome, Wait) else outcome

    def begin(self, request: Request, session: Session, inspection: Inspection | None = None) -> SanitizedCall | Wait:
        """`run`, short of waiting for a reviewer. Any failure ends as `Blocked`, with an audit record and an alert.

        A door that reads ahead, or wants the spans, passes what `inspect` gave it for this request.
        """
        if not isinstance(request.tool_name, str) or not isinstance(request.trace_id, str):
            raise TypeError("tool_name and trace_id are strings")
        with forks.postponed():
            try:
                return self._sanitize(inspection or self.inspect(request, session))
            except Exception as error:
                problem = as_blocked(error)
            self.recorder.blocked(request, session.id, problem)
        # Raised out here, so that it has no `__context__`: the first exception may hold the payload.
        raise problem

    def redact(
        self, tool_name: str, arguments: Any, *, schema: Mapping[str, Any] | None = None, trace_id: str = ""
    ) -> SanitizedCall:
        """The call as it may be dispatched. Raises `Blocked` if it may not be.

        `arguments` is a JSON value, JSON text or plain text; `schema` is the tool's JSON Schema.
        Inside a session's `with` block, the call joins that session.
        """
        return self.run(Request(tool_name, arguments, schema, trace_id), self.conversation())

    async def aredact(
        self, tool_name: str, arguments: Any, *, schema: Mapping[str, Any] | None = None, trace_id: str = ""
    ) -> SanitizedCall:
        return await self.arun(Request(tool_name, arguments, schema, trace_id), self.conversation())

    def collect(self, id: str, *, wait: float = 0) -> SanitizedCall:
        """A held call of this account, once a reviewer has approved it, and only once.

        Without `wait`, a call that is still held raises `Held`. With it, one that is not approved within that many
        seconds is blocked for good. An id that this account never held raises `NotFound`.
        """
        return self._collection(id, wait).result()

    async def acollect(self, id: str, *, wait: float = 0) -> SanitizedCall:
        return await self._collection(id, wait).aresult()

    def _collection(self, id: str, wait: float) -> Wait:
        session = self.conversation()

        def release(draft: Draft) -> SanitizedCall:
            request = Request(draft.tool_name, draft.arguments, call_id=id)
            return self.inspect(request, session).release_collected(draft, draft.arguments)

        return self._holding.wait_for(id, wait, release)

    def refuse(self, reason: str, tool_name: str = "", cause: Cause = Cause.UNREADABLE) -> Blocked:
        """Record and alert on a call that a door could not even hand over. `reason` must quote nothing of it."""
        problem = Blocked(reason, cause)
        with forks.postponed():
            self.recorder.blocked(Request(tool_name, None), "", problem)
        return problem

    def session(self, id: str | None = None, *, known: Known | None = None, ttl: float = DEFAULT_TTL) -> Session:
        """One conversation. With an `id` its tokens are kept in the vault for `ttl` seconds, and not only in memory."""
        return Session(self, known, id, ttl)

    def conversation(self) -> Session:
        """The session whose `with` block this is, or else one that lasts for a single call."""
        return current_session(self) or Session(self, remembers=False)

    @overload
    def guard(self, function: Function, /) -> Function: ...

    @overload
    def guard(
        self, /, *, name: str | None = None, schema: Mapping[str, Any] | None = None, skip: Collection[str] = ()
    ) -> Callable[[Function], Function]: ...

    def guard(
        self,
        function: Any = None,
        /,
        *,
        name: str | None = None,
        schema: Mapping[str, Any] | None = None,
        skip: Collection[str] = (),
    ) -> Any:
        """Decorate a tool, sync or async, so that it only ever runs on redacted arguments.

        `name` is the tool's name in the policy; `skip` lists parameters that are not data, such as a client.
        """
        decorate = partial(guarded, self, name=name, schema=schema, skip=skip)
        return decorate if function is None else decorate(function)

    def close(self) -> None:
        """Deliver waiting alerts and records, and let go of the store. This also happens at exit."""
        for close in self._closers:
            close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
