"""What a worker has, whatever its routes: the store, the pipelines, and the chores that keep the store in order."""

import asyncio
from contextlib import ExitStack, closing, suppress
from ctypes import c_double
from functools import partial
from pathlib import Path
from typing import Literal, Self

from toolveil.alerts import Alert
from toolveil.errors import ConfigError, StoreError, as_blocked
from toolveil.hosting.limits import CELLS, Ledger
from toolveil.hosting.pipelines import Pipelines
from toolveil.hosting.policies import Policies
from toolveil.oversight.breakglass.upkeep import apply_retention
from toolveil.oversight.trail import catch_up, chain_state
from toolveil.pipeline.review_queue import Queue
from toolveil.policy import Policy
from toolveil.store import Store
from toolveil.store.api_keys import ApiKeys
from toolveil.store.chain import Entry
from toolveil.support.chores import Chores
from toolveil.support.logs import notices

_SECONDS_TO_ANSWER = 10


class Host:
    """Raises `ConfigError` unless every policy can run. Once made it is warm.

    A reload replaces `pipelines`, so look a pipeline up for each request. Workers share a `ledger`, and one that
    joins others starts with the policies that they have `in_force`, whatever the files say by now.
    """

    def __init__(
        self,
        policy: Policy | Path | None,
        policies: Path | None = None,
        *,
        is_exposed: bool = False,
        ledger: Ledger | None = None,
        in_force: Policies | None = None,
    ) -> None:
        self._read = partial(Policies.read, policy, policies)
        self.ledger = ledger or (c_double * CELLS)()
        first = in_force or self._read()
        with ExitStack() as opened:
            self.store = store = opened.enter_context(Store(first.shared))
            store.check_may_serve(is_exposed=is_exposed)
            self.pipelines = Pipelines(store, first)
            opened.callback(lambda: self.pipelines.close())
            store.vaults.keep_purged()
            store.heads.keep_sending()
            # Every replica does all of these, and any number may at once.
            self.chores = opened.enter_context(closing(Chores()))
            self.chores.repeat("trail", 5, partial(catch_up, store.database))
            self.chores.repeat("chain", 300, partial(chain_state, store))  # so that a gap shows on every page
            self.chores.repeat("queue", 5, Queue(store).expire)
            self.chores.repeat("retention", 3600, lambda: apply_retention(store, self.policy.store.retention_days))
            self._opened = opened.pop_all()

    @property
    def policy(self) -> Policy:
        """The shared one."""
        return self.pipelines.policies.shared

    async def readiness(self) -> Literal["ready", "buffering", "unavailable"]:
        try:
            await asyncio.wait_for(asyncio.to_thread(self.store.database.check_can_write), _SECONDS_TO_ANSWER)
        except (StoreError, TimeoutError):
            return "buffering" if self.policy.store.persistent_buffer else "unavailable"
        return "ready"

    def reload(self) -> None:
        """Read the files again. All of them take effect, once the trail says so, or none does."""
        try:
            policies, earlier = self._read(), self.pipelines.policies
            policies.check_can_follow(earlier)
            pipelines = Pipelines(self.store, policies)
            # An auditor sees only her own account's records, and the shared policy is every account's.
            everyone = sorted({key.account for key in ApiKeys(self.store).in_use().values()}) or [""]
            entries = [
                _change(account, before, after)
                for owner, before, after in policies.changes_from(earlier)
                for account in ([owner] if owner else everyone)
            ]
            with self.store.audit.transaction() as transaction:
                transaction.entries.extend(entries)
        except Exception as error:
            problem = str(error) if isinstance(error, ConfigError) else as_blocked(error).reason
            with suppress(StoreError):  # without the reason, which can quote the file
                self.store.audit.append(Entry("policy", "refused", detail=_facts(self.policy)))
            self.store.alerts.send(Alert("policy_not_reloaded", "policy", f"{problem}; the old policy stays in force"))
            return
        self.pipelines = pipelines
        self.store.alerts.follow(policies.shared.alerts)
        notices.info("policy_reloaded", **_facts(self.policy), has_changed=bool(entries))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()


def _facts(policy: Policy) -> dict[str, str]:
    return {"policy": policy.slug, "policy_hash": policy.digest()}


def _change(account: str, before: Policy | None, after: Policy | None) -> Entry:
    outcome = "reloaded" if before and after else "added" if after else "removed"
    detail = _facts(after or before or Policy())
    if before and after:
        changed = [name for name, value in after if value != getattr(before, name)]
        detail |= {"previous_hash": before.digest(), "changed": " ".join(changed)}
    return Entry("policy", outcome, account, detail=detail)
