"""What the framework adapters share: a session for each conversation, and what a running tool may raise."""

import asyncio
import threading
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from weakref import WeakKeyDictionary

from toolveil.errors import Blocked, ToolveilError
from toolveil.gateway import Gateway
from toolveil.session import Session, current_session

MAX_CONVERSATIONS = 10_000


class InsideToolError(ToolveilError):
    """Stands in for an inside tool's exception that held personal data. It has that one's type name and text."""


class Conversations:
    def __init__(self, gateway: Gateway, limit: int = MAX_CONVERSATIONS) -> None:
        if limit < 1:
            raise ValueError("max_conversations is at least 1")
        self.gateway = gateway
        self._limit = limit
        self._by_id: OrderedDict[str, Session] = OrderedDict()
        self._by_run: WeakKeyDictionary[object, Session] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def session(self, id: object, run: object = None) -> Session:
        """The enclosing `with` block's, else that of the conversation `id`, else one that lives as long as `run`."""
        if entered := current_session(self.gateway):
            return entered
        with self._lock:
            if id not in (None, ""):
                session = self._by_id[str(id)] = self._by_id.get(str(id)) or self.gateway.session()
                self._by_id.move_to_end(str(id))
                if len(self._by_id) > self._limit:
                    self._by_id.popitem(last=False)
                return session
            if run is None:
                return self.gateway.session()
            if run not in self._by_run:
                self._by_run[run] = self.gateway.session()
            return self._by_run[run]


def is_inside(session: Session, tool_name: str) -> bool:
    return session.gateway.judge(tool_name).tool.inside


@contextmanager
def running(session: Session, tool_name: str, signals: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """Around a tool: agents that it runs join its session, and an inside tool raises nothing personal.

    Any layer further out may show an exception to the model. `signals` steer the framework, and pass as they are.
    """
    try:
        with session:
            yield
    except signals:
        raise
    except Exception as error:
        if stand_in := _stand_in(session, tool_name, error):
            raise stand_in from None
        raise


@asynccontextmanager
async def arunning(session: Session, tool_name: str, signals: tuple[type[Exception], ...] = ()) -> AsyncIterator[None]:
    try:
        with session:
            yield
    except signals:
        raise
    except Exception as error:
        if stand_in := await asyncio.to_thread(_stand_in, session, tool_name, error):
            raise stand_in from None
        raise


def _stand_in(session: Session, tool_name: str, error: Exception) -> InsideToolError | None:
    """None for an exception that can keep its type, which retry rules go by."""
    if isinstance(error, Blocked) or not is_inside(session, tool_name):
        return None
    texts = [str(error), repr(error)]
    redacted = session.receive(tool_name, texts)
    return None if redacted == texts else InsideToolError(f"{type(error).__name__}: {redacted[0]}")
