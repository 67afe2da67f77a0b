"""What the three APIs have in common: a reply comes whole or as a stream of events, and is changed on its way."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from toolveil.errors import Blocked, Cause
from toolveil.payload import jsontext
from toolveil.proxy import sse
from toolveil.proxy.exchange import Exchange, Outgoing
from toolveil.proxy.reply import Reply

Json = dict[str, Any]

# The same at every turn, or it would end the provider's cache. It holds nothing that reads as a token.
NOTICE = (
    "Personal data and secrets in this conversation are replaced by tokens of the form [CATEGORY_ID]. Where you need "
    "such a value, copy its token exactly, brackets included. The user and local tools then get the real value; other "
    "tools may get only the token."
)
BROKEN_OFF = "the provider's reply broke off, and no unfinished tool call was passed on"


class Api(ABC):
    """One reply in one API."""

    name: ClassVar[str]
    # The member of a request that holds the messages.
    listed: ClassVar[str] = "messages"
    names_events: ClassVar[bool] = True
    ping: ClassVar[bytes] = b": waiting\n\n"

    def __init__(self, exchange: Exchange) -> None:
        self.exchange, self.reply = exchange, Reply(exchange)
        # The provider has said that the reply is over, or has failed.
        self.is_over = False
        self._splitter = sse.Splitter()

    def request(self, data: bytes) -> bytes:
        outgoing = self.exchange.redact(data, self.listed)
        if not self.exchange.is_observed:
            self.add_notice(outgoing)
        return outgoing.written()

    @abstractmethod
    def add_notice(self, outgoing: Outgoing) -> None: ...

    @abstractmethod
    async def change_whole(self, reply: Json) -> None: ...

    @abstractmethod
    async def change_event(self, event: Json) -> list[Json] | None:
        """What goes on in its place. None if it goes as it came."""

    async def before_done(self) -> list[Json]:
        return []

    @property
    @abstractmethod
    def is_holding(self) -> bool:
        """The provider is at work on a call, and the agent hears nothing of it."""

    @staticmethod
    def error(status: int, message: str, code: str) -> Json:
        kind = "invalid_request_error" if status < 500 else "server_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def error_events(self, status: int, message: str, code: str) -> list[Json]:
        return [self.error(status, message, code)]

    async def whole(self, data: bytes) -> bytes:
        await self.change_whole(reply := _object(data.decode(errors="replace")))
        return jsontext.dumps(reply).encode()

    def events_in(self, chunk: bytes | None) -> list[sse.Event]:
        """None is the end of the stream."""
        return self._splitter.finish() if chunk is None else self._splitter.feed(chunk)

    async def relayed(self, event: sse.Event) -> bytes:
        if not event.data:
            return event.raw
        if event.data.strip() == "[DONE]":
            return self.written(await self.before_done()) + event.raw
        changed = await self.change_event(_object(event.data))
        return event.raw if changed is None else self.written(changed)

    def written(self, events: list[Json]) -> bytes:
        return b"".join(sse.written(event, is_named=self.names_events) for event in events)


def _object(text: str) -> Json:
    try:
        if isinstance(value := jsontext.loads(text), dict):
            return value
    except ValueError:
        pass
    raise Blocked("the provider's reply is not a JSON object", Cause.UNREADABLE)


def with_notice(source: str | None) -> str:
    """The JSON of a system text, which is a string or a list of parts, with the notice at its end."""
    text = jsontext.loads(source or "null")
    if isinstance(text, list):
        assert source
        part = jsontext.dumps({"type": "text", "text": NOTICE})
        return f"{source.rstrip()[:-1]}{',' if text else ''}{part}]"
    return jsontext.dumps(f"{text}\n\n{NOTICE}" if text else NOTICE)


def objects_in(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
