"""Server-sent events, read so that one which is not changed can go on with its own bytes."""

import re
from typing import Any, NamedTuple

from toolveil.errors import Blocked, Cause
from toolveil.payload import jsontext

_END = re.compile(rb"(?:\r\n|\n|\r(?!\n)){2}")
# In bytes. The last event of a response repeats all of it, with its images.
LARGEST = 256 << 20


class Event(NamedTuple):
    raw: bytes
    # None for a comment.
    data: str | None


class Splitter:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> list[Event]:
        searched = max(len(self._buffer) - 3, 0)
        self._buffer += chunk
        ends = [match.end() for match in _END.finditer(self._buffer, searched)]
        events = [_event(bytes(self._buffer[start:end])) for start, end in zip([0, *ends], ends, strict=False)]
        del self._buffer[: ends[-1] if ends else 0]
        if len(self._buffer) > LARGEST:
            raise Blocked(f"an event of the reply is larger than {LARGEST >> 20} MB", Cause.UNREADABLE)
        return events

    def finish(self) -> list[Event]:
        """Some servers leave out the last blank line. A line that has no end may have been cut off."""
        return self.feed(b"\n\n") if self._buffer.endswith((b"\n", b"[DONE]")) and self._buffer.strip() else []


def _event(raw: bytes) -> Event:
    fields = (line.partition(b":") for line in raw.removeprefix(b"\xef\xbb\xbf").splitlines())
    lines = [value.removeprefix(b" ") for name, _, value in fields if name == b"data"]
    return Event(raw, b"\n".join(lines).decode(errors="replace") if lines else None)


def written(data: dict[str, Any], *, is_named: bool) -> bytes:
    name = f"event: {jsontext.dumps(data.get('type'))[1:-1]}\n" if is_named else ""
    return f"{name}data: {jsontext.dumps(data)}\n\n".encode()
