"""The private event loop that all requests run on, and the client that belongs to it."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import wait
from typing import Any, TypeVar

import httpx2

from toolveil.detect.llm.client import Client
from toolveil.errors import Blocked, Cause
from toolveil.policy import LLMSettings
from toolveil.support import deadline

Result = TypeVar("Result")

_SECONDS_BETWEEN_LOOKS = 0.2


class Connection:
    def __init__(self, settings: LLMSettings, transport: httpx2.AsyncBaseTransport | None) -> None:
        self.client = Client(settings, transport)
        self.slots = asyncio.Semaphore(settings.concurrency)
        self._loop = asyncio.new_event_loop()
        self._admitting = threading.Lock()
        self._is_closed = False
        self._thread = threading.Thread(target=self._loop.run_forever, name="toolveil-llm", daemon=True)
        self._thread.start()

    def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        """Wait for `work`, from any thread."""
        with self._admitting:
            if self._is_closed:
                work.close()
                raise Blocked("the gateway is closed", Cause.LLM_UNAVAILABLE)
            future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            while not future.done():
                deadline.refuse_if_abandoned()
                wait([future], _SECONDS_BETWEEN_LOOKS)
            return future.result()
        finally:
            future.cancel()  # an interrupted caller leaves no requests behind

    def close(self) -> None:
        if threading.current_thread() is self._thread:
            return
        with self._admitting:
            self._is_closed = True
        asyncio.run_coroutine_threadsafe(self._finish(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _finish(self) -> None:
        """Calls that are under way are blocked; on a stopped loop they would wait for ever."""
        under_way = asyncio.all_tasks() - {asyncio.current_task()}
        for task in under_way:
            task.cancel()
        await asyncio.gather(*under_way, return_exceptions=True)
        await self.client.close()
        await self._loop.shutdown_asyncgens()
