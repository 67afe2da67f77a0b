"""A transport that times requests, for checks and benchmarks."""

import time

import httpx2


class Stopwatch(httpx2.AsyncHTTPTransport):
    def __init__(self) -> None:
        super().__init__()
        # One entry for each attempt, answered or not.
        self.seconds: list[float] = []

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        start = time.perf_counter()
        try:
            response = await super().handle_async_request(request)
            await response.aread()
            return response
        finally:
            self.seconds.append(time.perf_counter() - start)
