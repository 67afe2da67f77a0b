"""A session for each conversation. Adapters enter it around a tool, so that agents which the tool runs join it."""

import threading
from functools import lru_cache
from weakref import WeakKeyDictionary

from toolveil.gateway import Gateway, pipeline_of
from toolveil.session import Session, entered_session

MAX_CONVERSATIONS = 10_000


class Conversations:
    def __init__(self, gateway: Gateway, limit: int = MAX_CONVERSATIONS) -> None:
        if limit < 1:
            raise ValueError("max_conversations is at least 1")
        self._gateway = gateway
        self._by_id = lru_cache(maxsize=limit)(lambda id: gateway.session())
        self._by_run: WeakKeyDictionary[object, Session] = WeakKeyDictionary()
        self._lock = threading.Lock()  # or two threads could each make a session for one conversation

    def session(self, id: object, run: object = None) -> Session:
        """The enclosing `with` block's, else that of the conversation `id`, else one that lives as long as `run`."""
        if entered := entered_session(pipeline_of(self._gateway)):
            return entered
        with self._lock:
            if id not in (None, ""):
                return self._by_id(str(id))
            if run is None:
                return self._gateway.session()
            if run not in self._by_run:
                self._by_run[run] = self._gateway.session()
            return self._by_run[run]
