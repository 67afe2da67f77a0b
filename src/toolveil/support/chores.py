"""Work that a long-lived process does on a timer, each in a thread of its own."""

import threading
import time
from collections.abc import Callable

from toolveil.errors import as_blocked
from toolveil.support.logs import log

_LONGEST_PAUSE_AFTER_FAILURE = 60
_SECONDS_TO_FINISH = 5


class Chores:
    def __init__(self) -> None:
        self._closed = threading.Event()
        self._threads: list[threading.Thread] = []

    def repeat(self, name: str, seconds: float, chore: Callable[[], object], *, at_once: bool = True) -> None:
        seconds = min(seconds, threading.TIMEOUT_MAX)
        arguments = name, 0 if at_once else seconds, seconds, chore
        thread = threading.Thread(target=self._run, args=arguments, name=f"toolveil-{name}", daemon=True)
        thread.start()
        self._threads.append(thread)

    def close(self) -> None:
        self._closed.set()
        end = time.monotonic() + _SECONDS_TO_FINISH
        for thread in self._threads:
            if thread is not threading.current_thread():  # the collector may close a gateway from any thread
                thread.join(max(end - time.monotonic(), 0))

    def _run(self, name: str, pause: float, seconds: float, chore: Callable[[], object]) -> None:
        is_failing = False
        while not self._closed.wait(pause):
            try:
                chore()
                is_failing = False
            except Exception as error:
                if not is_failing:
                    log.error("upkeep_failed", chore=name, reason=as_blocked(error).reason)
                is_failing = True
            pause = min(seconds, _LONGEST_PAUSE_AFTER_FAILURE) if is_failing else seconds
