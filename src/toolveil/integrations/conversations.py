"""A session for each conversation. Adapters enter it around a tool, so that agents which the tool runs join it."""

import threading
from collections import OrderedDict
from weakref import WeakKeyDictionary

from toolveil.gateway import Gateway
from toolveil.session import Session, current_session

MAX_CONVERSATIONS = 10_000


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
