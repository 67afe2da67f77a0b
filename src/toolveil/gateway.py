"""The gateway: the pipeline, as an application sees it."""

import functools
import os
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from toolveil.call import SanitizedCall
from toolveil.detect import Detector
from toolveil.detect.stages import Stages
from toolveil.errors import ConfigError
from toolveil.formats.signatures import FunctionTool
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.steps import Pipeline
from toolveil.policy import Policy, load_policy
from toolveil.session import Known, Session, entered_session, memory_of
from toolveil.store import Store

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
        stages = Stages(self.policy, detectors, llm_transport)
        self.store = store or Store(self.policy)
        self._pipeline = Pipeline(self.policy, stages, self.store, account)
        # Tied to the pipeline, which a session may use for longer than anyone keeps the gateway.
        self._closers = [weakref.finalize(self._pipeline, stages.close)]
        if not store:
            self._closers.append(weakref.finalize(self._pipeline, self.store.close))
        try:
            self.store.check_may_serve()
        except ConfigError:
            self.close()
            raise

    def redact(
        self, tool_name: str, arguments: Any, *, schema: Mapping[str, Any] | None = None, trace_id: str = ""
    ) -> SanitizedCall:
        """The call as it may be dispatched. Raises `Blocked` if it may not be.

        `arguments` is a JSON value, JSON text or plain text; `schema` is the tool's JSON Schema.
        Inside a session's `with` block, the call joins that session.
        """
        return current_session(self).redact(tool_name, arguments, schema=schema, trace_id=trace_id)

    async def aredact(
        self, tool_name: str, arguments: Any, *, schema: Mapping[str, Any] | None = None, trace_id: str = ""
    ) -> SanitizedCall:
        return await current_session(self).aredact(tool_name, arguments, schema=schema, trace_id=trace_id)

    def collect(self, id: str, *, wait: float = 0) -> SanitizedCall:
        """A held call of this account, once a reviewer has approved it, and only once.

        Without `wait`, a call that is still held raises `Held`. With it, one that is not approved within that many
        seconds is blocked for good. An id that this account never held raises `NotFound`.
        """
        return self._pipeline.collect(id, wait, memory_of(current_session(self))).result()

    async def acollect(self, id: str, *, wait: float = 0) -> SanitizedCall:
        return await self._pipeline.collect(id, wait, memory_of(current_session(self))).aresult()

    def session(self, id: str | None = None, *, known: Known | None = None, ttl: float | None = None) -> Session:
        """One conversation. With an `id` its tokens are kept in the vault for `ttl` seconds, and not only in memory."""
        session = Session(self._pipeline, self._pipeline.new_memory(id, ttl))
        if known:
            session.know(known)
        return session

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
        if function is None:
            return functools.partial(self.guard, name=name, schema=schema, skip=skip)
        tool = FunctionTool(function, name, skip)

        def guarded(*args: Any, **kwargs: Any) -> Any:
            return current_session(self).call(tool.name, *tool.bind(args, kwargs), schema=schema)

        async def aguarded(*args: Any, **kwargs: Any) -> Any:
            return await current_session(self).acall(tool.name, *tool.bind(args, kwargs), schema=schema)

        return functools.wraps(function)(aguarded if tool.is_async else guarded)

    def close(self) -> None:
        """Deliver waiting alerts and records, and let go of the store. This also happens at exit."""
        for close in self._closers:
            close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


# For toolveil's own adapters and commands.


def pipeline_of(gateway: Gateway) -> Pipeline:
    return gateway._pipeline


def current_session(gateway: Gateway) -> Session:
    """The session whose `with` block this is, or else one that lasts for a single call."""
    return entered_session(gateway._pipeline) or Session(gateway._pipeline, Memory(gateway.store))
