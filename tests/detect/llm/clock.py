"""`llm.timeout` runs only once a stand-in has begun to stall, so that a slow machine times out no other request."""

import asyncio

from toolveil.detect.llm import client


class Clock:
    """Takes the place of `asyncio` in the client. For one request at a time."""

    sleep = staticmethod(asyncio.sleep)

    def __init__(self, monkeypatch):
        monkeypatch.setattr(client, "asyncio", self)

    def timeout(self, seconds):
        loop, timer = asyncio.get_running_loop(), asyncio.timeout(120)
        self.start = lambda: loop.call_soon_threadsafe(timer.reschedule, loop.time() + seconds)
        return timer

    def running_in(self, reply):
        def stall(request):
            self.start()
            return reply(request)

        return stall if callable(reply) else reply
