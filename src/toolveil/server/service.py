"""What all routes share: the store, the keys, the pipelines and the rate limit."""

import asyncio
import time

from fastapi import HTTPException, Request

from toolveil.errors import StoreError
from toolveil.hosting.host import Host
from toolveil.hosting.limits import RateLimiter
from toolveil.hosting.pipelines import DEFAULT, Pipelines
from toolveil.pipeline.steps import Pipeline
from toolveil.store.api_keys import NAME, ApiKey, ApiKeys, hash_of

_SECONDS_TO_TRUST_A_KEY = 1
_FAILED_SIGN_INS_A_MINUTE = 10


class Service:
    def __init__(self, host: Host, rate_limit: int = 0) -> None:
        self.host, self.store = host, host.store
        self.keys = ApiKeys(self.store)
        self.limiter = RateLimiter("key", rate_limit, host.ledger)
        self.sign_in_limiter = RateLimiter("address", _FAILED_SIGN_INS_A_MINUTE, host.ledger)
        self._trusted: dict[str, tuple[ApiKey, float]] = {}
        self._last_keys: dict[str, ApiKey] = {}
        if host.policy.store.persistent_buffer:
            self._remember_keys()
            host.chores.repeat("keys", 2, self._remember_keys, at_once=False)

    @property
    def pipelines(self) -> Pipelines:
        return self.host.pipelines

    def _remember_keys(self) -> None:
        """A replica that works on through an outage must still know its callers."""
        self._last_keys = self.keys.in_use()

    async def authenticate(self, secret: str) -> ApiKey | None:
        """Asks the database about a valid key once a second, so a revoked one ends within that on every replica."""
        digest, now = hash_of(secret), time.monotonic()
        if (trusted := self._trusted.get(digest)) and now < trusted[1]:
            return trusted[0]
        if key := await asyncio.to_thread(self._look_up, secret):
            self._trusted[digest] = key, now + _SECONDS_TO_TRUST_A_KEY
        return key

    def _look_up(self, secret: str) -> ApiKey | None:
        try:
            return self.keys.authenticate(secret)
        except StoreError:
            if key := self._last_keys.get(hash_of(secret)):
                return key
            raise

    def pipeline(self, account: str, slug: str | None) -> Pipeline:
        """The account's pipeline for that policy, or the 404 for it."""
        slug = DEFAULT if slug is None else slug
        if pipeline := self.pipelines.find(account, slug):
            return pipeline
        may_repeat = NAME.fullmatch(slug) and self.pipeline(account, DEFAULT).recorder.shown(slug) == slug
        raise HTTPException(404, f"Policy '{slug}' not found" if may_repeat else "Policy not found")


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service
