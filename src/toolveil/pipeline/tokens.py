"""Where a conversation keeps its tokens, and how tokens in a stream become values again."""

import re
import threading
from collections.abc import Callable, Collection, Container, Iterator
from contextlib import contextmanager
from urllib.parse import quote

from toolveil.payload import jsontext
from toolveil.placeholders import Values, new_token
from toolveil.store.chain import Entry


class MemoryTokens:
    """As a `Vault`, for a conversation that stays in one process. There, `Memory` alone knows what spreads."""

    def __init__(self, record: Callable[[Entry], None]) -> None:
        self._record = record
        self._tokens: dict[str, str] = {}
        self._values: dict[str, str] = {}
        # Re-entrant, since an interrupt can leave `redeem` suspended for as long as its traceback is kept.
        self._lock = threading.RLock()

    def values_of(self, tokens: Collection[str]) -> dict[str, str]:
        with self._lock:
            return {token: self._values[token] for token in tokens if token in self._values}

    def issue(self, values: Values, present: Container[str], doubtful: Container[str]) -> dict[str, str]:
        with self._lock:
            for value, category in values.items():
                if value not in self._tokens:
                    token = new_token(category, self._values, present)
                    # In this order, an interrupt cannot leave a token that is handed out and never restored.
                    self._values[token] = value
                    self._tokens[value] = token
            return {value: self._tokens[value] for value in values}

    @contextmanager
    def redeem(
        self, tokens: Collection[str], consume: bool, spread: bool, entry: Callable[[Collection[str]], Entry]
    ) -> Iterator[dict[str, str]]:
        with self._lock:
            values = self.values_of(tokens)
            yield values
            if values:
                self._record(entry(values))
            for token in values if consume else ():
                self._tokens.pop(self._values[token], None)
                del self._values[token]


# In a URL a token is written with its brackets percent-encoded.
_WRITTEN_TOKEN = re.compile(r"(?:\[|%5[Bb])([A-Z][A-Z0-9_]{0,39}_[0-9A-F]{8})(\]|%5[Dd])")
_UNFINISHED_TOKEN = re.compile(r"(?:(?:\[|%5[Bb])[A-Z0-9_]{0,49})?(?:%5?)?\Z")
_LONGEST_TOKEN = 55
_LONG_CHUNK = 10_000


class StreamRestorer:
    """Restores text that arrives in chunks, holding back only what could be the start of a token."""

    def __init__(self, look_up: Callable[[list[str]], dict[str, str]], *, in_json: bool) -> None:
        self._look_up = look_up
        self._in_json = in_json
        self._held = ""
        # A token is looked up once, so that one which is consumed is still restored when it repeats.
        self._resolved: dict[str, str | None] = {}

    def may_be_slow(self, chunk: str) -> bool:
        """Whether feeding it could read the store, or take long by its size."""
        return len(chunk) > _LONG_CHUNK or bool(_WRITTEN_TOKEN.search(self._held + chunk))

    def feed(self, chunk: str) -> str:
        text = self._held + chunk
        unfinished = _UNFINISHED_TOKEN.search(text, max(len(text) - _LONGEST_TOKEN, 0))
        cut = unfinished.start() if unfinished else len(text)
        text, self._held = text[:cut], text[cut:]
        if new := {f"[{match[1]}]" for match in _WRITTEN_TOKEN.finditer(text)} - self._resolved.keys():
            self._resolved |= dict.fromkeys(new) | self._look_up(list(new))
        return _WRITTEN_TOKEN.sub(self._value, text)

    def _value(self, match: re.Match[str]) -> str:
        value = self._resolved[f"[{match[1]}]"]
        if value is None:
            return match[0]
        if match[2] != "]":
            return quote(value, safe="", errors="surrogatepass")
        return jsontext.dumps(value)[1:-1] if self._in_json else value

    def finish(self) -> str:
        held, self._held = self._held, ""
        return held
