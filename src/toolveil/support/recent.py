"""What a long-lived process remembers of the messages that have passed."""

import threading
from collections import OrderedDict
from typing import Any, Generic, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

# In characters.
_ROOM = 8 << 20
_COST_OF_AN_ENTRY = 200


class Recent(Generic[Key, Value]):
    """A mapping that forgets its oldest entries, to stay within its room."""

    def __init__(self, room: int | None = None) -> None:
        self._room = room or _ROOM
        self._entries: OrderedDict[Key, tuple[Value, int]] = OrderedDict()
        self._size = 0
        self._changing = threading.Lock()

    def put(self, key: Key, value: Value, size: int | None = None) -> None:
        size = (len(str(key)) + len(str(value)) if size is None else size) + _COST_OF_AN_ENTRY
        with self._changing:
            self._size += size - self._entries.get(key, (None, 0))[1]
            self._entries[key] = value, size
            self._entries.move_to_end(key)
            while self._size > self._room and len(self._entries) > 1:
                self._size -= self._entries.popitem(last=False)[1][1]

    def get(self, key: Key) -> Value | None:
        return self._entries.get(key, (None, 0))[0]


class Issued(Recent[str, str]):
    """Strings that came from one side, which learns nothing by getting them back as it wrote them."""

    def add(self, original: Any, shown: Any = None) -> None:
        """`shown` is what the other side was given in its place."""
        if isinstance(original, str):
            self.put(shown if isinstance(shown, str) else original, original)

    def __contains__(self, value: Any) -> bool:
        return isinstance(value, str) and self.get(value) is not None
