"""What all routes share: the store, the keys, the pipelines and the rate limit."""

import asyncio
import time
from contextlib import ExitStack
from ctypes import c_double
from pathlib import Path
from typing import Self

from fastapi import HTTPException, Request

from toolveil.errors import StoreError
from toolveil.pipeline.steps import Pipeline
from toolveil.policy import Policy, load_policy
from toolveil.server.limits import CELLS, Ledger, RateLimiter
from toolveil.server.pipelines import DEFAULT, Pipelines, read_policies
from toolveil.store import Store
from toolveil.store.api_keys import NAME, ApiKey, ApiKeys, hash_of

_SECONDS_TO_TRUST_A_KEY = 1
_FAILED_SIGN_INS_A_MINUTE = 10


class Service:
    """Raises `ConfigError` unless every policy can run. Once made it is warm. Workers share a `ledger`."""

    def __init__(
        self,
        policy: Policy | Path | None,
        policies: Path | None = None,
        *,
        rate_limit: int = 0,
        ledger: Ledger | None = None,
    ) -> None:
        policy = load_policy(policy)
        own = read_policies(policies, policy) if policies else {}
        with ExitStack() as opened:
            self.store = opened.enter_context(Store(policy))
            self.pipelines = Pipelines(self.store, policy, own)
            opened.callback(self.pipelines.close)
            self.pipelines.warm()
            self.store.vaults.keep_purged()
            self.keys = ApiKeys(self.store)
            ledger = ledger or (c_double * CELLS)()
            self.limiter = RateLimiter("key", rate_limit, ledger)
            self.sign_in_limiter = RateLimiter("address", _FAILED_SIGN_INS_A_MINUTE, ledger)
            self.retention_days = policy.store.retention_days
            self._trusted: dict[str, tuple[ApiKey, float]] = {}
            self.outlasts_outages = bool(policy.store.persistent_buffer)
            self._last_keys: dict[str, ApiKey] = {}
            self.remember_keys()
            self._opened = opened.pop_all()

    def remember_keys(self) -> None:
        """A replica that works on through an outage must still know its callers."""
        if self.outlasts_outages:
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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service
