"""What a process keeps between the requests of a conversation, so that none of them reads the whole vault."""

import threading
import time
from collections import OrderedDict
from typing import Any

from toolveil.detect.known import KnownValues
from toolveil.placeholders import token_category
from toolveil.store.vault import Vault
from toolveil.support.recent import Recent

_MOST_VALUES = 200_000
_COST_OF_A_VAULT = 20
# A token that expires by itself tells nobody, and its value stays here until then.
_SECONDS_KEPT = 3600
_ROOM_FOR_MESSAGES = 64 << 20


class Recollection:
    """A vault's values that spread."""

    def __init__(self, epoch: int = 0) -> None:
        self.known = KnownValues()
        self.epoch, self.made_at = epoch, time.monotonic()
        self.counted = self._version = 0

    def catch_up(self, vault: Vault) -> None:
        added, version = vault.added_since(self._version)
        self.known.learn((token_category(token), value) for token, value in added.items())
        self._version = version  # only now, or another thread could go on without these values


class Recollections:
    def __init__(self) -> None:
        # As they were sent, and so with no value that was found.
        self.messages: Recent[tuple[Any, ...], Any] = Recent(_ROOM_FOR_MESSAGES)
        self._by_scope: OrderedDict[str, Recollection] = OrderedDict()
        self._size = 0
        self._changing = threading.Lock()

    def of(self, scope: str, epoch: int) -> Recollection:
        """An erasure starts a new epoch, and so does a vault that is made again."""
        too_old = time.monotonic() - _SECONDS_KEPT
        with self._changing:
            kept = self._by_scope.pop(scope, None)
            self._size -= kept.counted if kept else 0
            if not kept or kept.epoch != epoch or kept.made_at < too_old:
                kept = Recollection(epoch)
            kept.counted = len(kept.known) + _COST_OF_A_VAULT
            self._size += kept.counted
            while self._by_scope and (
                self._size > _MOST_VALUES or next(iter(self._by_scope.values())).made_at < too_old
            ):
                self._size -= self._by_scope.popitem(last=False)[1].counted
            self._by_scope[scope] = kept
            return kept
