"""What goes into the pipeline."""

import secrets
import time
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from toolveil.payload import Path
from toolveil.payload.objects import from_plain, to_plain

# Arguments on their way to a tool; a tool's result on its way to the agent; a piece of a list of messages; or such
# pieces on their way to a model's provider.
Purpose = Literal["call", "result", "message", "prompt"]


def _new_call_id() -> str:
    """Sorts by time, so that the trail's index only ever grows at its end."""
    return f"{time.time_ns() // 1_000_000:012x}{secrets.token_hex(10)}"


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    tool_name: str
    arguments: Any
    schema: Mapping[str, Any] | None = None
    trace_id: str = ""
    purpose: Purpose = "call"
    # The arguments may hold Python objects that are not JSON.
    has_objects: bool = False
    # toolveil runs or relays the tool, and does not just return the call.
    will_run: bool = False
    # The tool says of itself that it may overwrite or delete data.
    is_destructive: bool = False
    # Opaque values that the tool issued itself. One that is a whole argument passes, though it looks like a secret.
    handles: Container[str] = ()
    # A path that may change its shape whatever the policy says, because no tool depends on it.
    loose_path: str = ""
    # Otherwise a call that would come back with a token's value is blocked.
    may_restore: bool = True
    # Otherwise the policy is enforced even where it says `observe`.
    may_observe: bool = True
    # The parts of a message that stand for something other than text: each one's path and type.
    media: Sequence[tuple[Path, str]] = ()
    # Values that were restored in this text, with their categories. They are found wherever they stand as words.
    echoes: Mapping[str, str] = field(default_factory=dict)
    # Is shown the `Redaction`, to explain it, before the call is recorded.
    onlooker: Callable[[Any], None] | None = None
    call_id: str = field(default_factory=_new_call_id)

    def as_json(self, given: Any) -> Any:
        return to_plain(given) if self.has_objects else given

    def as_given(self, given: Any, before: Any, after: Any) -> Any:
        """`given` in its own types, with the changes that turned its JSON form `before` into `after`."""
        if not self.has_objects:
            return after
        return from_plain(given, before, after, may_become_text=self.purpose == "result")
