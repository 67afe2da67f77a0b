"""What toolveil raises. No message here ever holds a value from a call."""

import traceback
from enum import StrEnum
from pathlib import PurePath

from toolveil.call import Finding


class ToolveilError(Exception):
    """Base of every toolveil error."""


class ConfigError(ToolveilError):
    """The policy, the keys, the store or the model cannot be used as set up."""


class StoreError(ToolveilError):
    """The database could not be read or written."""


class Refused(ToolveilError):
    """What a reviewer or an auditor asked for cannot be done."""


class NotFound(Refused):
    """This account has nothing with that id."""


class Forbidden(Refused):
    """Not with this key."""


class Conflict(Refused):
    """Someone else was first, or the time is up."""


class Cause(StrEnum):
    """Why a call was blocked."""

    POLICY = "policy"
    SHAPE = "shape"
    UNREADABLE = "unreadable"
    DEADLINE = "deadline"
    ABANDONED = "abandoned"
    REVIEW = "review"
    LLM_REPLY = "llm_reply"
    LLM_UNAVAILABLE = "llm_unavailable"
    VERIFY = "verify"
    STORE = "store"
    INTERNAL = "internal"

    @property
    def is_fault(self) -> bool:
        """Whether something broke, as opposed to the gateway doing what it was asked to."""
        return self not in (Cause.POLICY, Cause.SHAPE, Cause.REVIEW, Cause.ABANDONED)


class Blocked(ToolveilError):
    """The call must not be dispatched. The message is safe to log and to show to the agent."""

    def __init__(self, reason: str, cause: Cause = Cause.POLICY) -> None:
        super().__init__(reason)
        self.reason = reason
        self.cause = cause
        self.tool_name = ""
        self.call_id = ""
        self.findings: tuple[Finding, ...] = ()

    def __reduce__(self) -> tuple[object, ...]:
        # The subclasses are made from other things than the `args` that they keep.
        return BaseException.__new__, (type(self), *self.args), self.__dict__

    @property
    def for_agent(self) -> str:
        """The text to return to the model in place of the tool's result."""
        return f"toolveil blocked this call, and the tool did not run: {self.reason}"


class Held(Blocked):
    """The call waits for a reviewer and must not be dispatched yet. `Gateway.collect(id)` gives it once approved."""

    def __init__(self, id: str) -> None:
        super().__init__("the call waits for a person to review it", Cause.REVIEW)
        self.id = self.call_id = id

    @property
    def for_agent(self) -> str:
        return (
            f"toolveil is holding this call for a person to review (id {self.id}), and the tool did not run. "
            "Do not send it again; tell the user that it needs approval."
        )


class Withheld(Blocked):
    """An inside tool has run, and its result could not be redacted."""

    def __init__(self, problem: Blocked) -> None:
        super().__init__(problem.reason, problem.cause)
        self.tool_name, self.call_id, self.findings = problem.tool_name, problem.call_id, problem.findings

    @property
    def for_agent(self) -> str:
        return f"The tool ran, so do not repeat the call, but toolveil withheld its result: {self.reason}"


def as_blocked(error: Exception) -> Blocked:
    """The block that a failure leads to, cut loose from tracebacks and causes, which can hold the payload."""
    if isinstance(error, Blocked):
        error.__context__ = error.__cause__ = None
        return error.with_traceback(None)
    if isinstance(error, StoreError):
        return Blocked(str(error), Cause.STORE)
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{PurePath(place.filename).name}:{place.lineno}"
    return Blocked(f"internal error ({type(error).__name__} at {where})", Cause.INTERNAL)
