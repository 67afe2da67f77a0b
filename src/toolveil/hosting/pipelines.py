"""One pipeline for each account and policy, all on one store."""

import threading
import weakref

from toolveil.detect.known import KnownValues
from toolveil.detect.stages import Stages
from toolveil.hosting.policies import Policies
from toolveil.payload import Payload
from toolveil.pipeline.request import Request
from toolveil.pipeline.steps import Pipeline
from toolveil.store import Store

DEFAULT = "default"
_WARM_UP = {"body": "Mira Holt, 12 Elm Street, mira@example.com, +1 415 555 0137, CPF 419.815.118-06"}


class Pipelines:
    """Every account has the shared policy as its `default`, unless it has its own of that name.

    Making this loads what every policy needs, so that one which cannot run is refused now and fails no request.
    """

    def __init__(self, store: Store, policies: Policies) -> None:
        self.policies = policies
        self._store = store
        self._shared, self._own = policies
        self._made: dict[tuple[str, str], Pipeline] = {}
        self._closers: list[weakref.finalize[[], Pipeline]] = []
        self._making = threading.Lock()
        for account, slug in [(DEFAULT, self._shared.slug), *self._own]:
            self.find(account, slug)

    def find(self, account: str, slug: str = DEFAULT) -> Pipeline | None:
        if slug == DEFAULT and (account, slug) not in self._own:
            slug = self._shared.slug
        if pipeline := self._made.get((account, slug)):
            return pipeline
        policy = self._own.get((account, slug), self._shared if slug == self._shared.slug else None)
        if policy is None:
            return None
        with self._making:
            if (account, slug) not in self._made:
                pipeline = Pipeline(policy, Stages(policy), self._store, account)
                # After a reload, the last request that has the pipeline lets go of its LLM.
                self._closers.append(weakref.finalize(pipeline, pipeline.stages.close))
                self._made[account, slug] = _warmed(pipeline)
            return self._made[account, slug]

    def slugs(self, account: str) -> list[str]:
        return [DEFAULT, *(slug for owner, slug in self._own if owner == account and slug != DEFAULT)]

    def close(self) -> None:
        for close in self._closers:
            close()


def _warmed(pipeline: Pipeline) -> Pipeline:
    """Detection alone: nothing is recorded, and no LLM is asked."""
    judge = pipeline.judges.of(Request("warm_up", _WARM_UP))
    pipeline.stages.find_locally(judge.scan(Payload(_WARM_UP)), KnownValues())
    return pipeline
