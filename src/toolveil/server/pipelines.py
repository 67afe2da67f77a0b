"""Which policies each account has, and one pipeline for each, all on one store."""

import threading
from collections.abc import Iterator
from pathlib import Path

from toolveil.detect.known import KnownValues
from toolveil.detect.stages import Stages
from toolveil.errors import ConfigError
from toolveil.payload import Payload
from toolveil.pipeline.request import Request
from toolveil.pipeline.steps import Pipeline
from toolveil.policy import Policy, load_policy
from toolveil.store import Store
from toolveil.store.api_keys import NAME

DEFAULT = "default"
_WARM_UP = {"body": "Mira Holt, 12 Elm Street, mira@example.com, +1 415 555 0137, CPF 419.815.118-06"}

# By account and slug.
OwnPolicies = dict[tuple[str, str], Policy]


def read_policies(folder: Path, shared: Policy) -> OwnPolicies:
    """Every `ACCOUNT/SLUG.toml`. Anything else is an error: a skipped file would leave an account on `shared`."""
    policies: OwnPolicies = {}
    for account in _visible(folder):
        for file in _visible(account) if account.is_dir() else [account]:
            is_named_well = NAME.fullmatch(account.name) and NAME.fullmatch(file.stem) and file.suffix == ".toml"
            if file == account or not is_named_well:
                raise ConfigError(
                    f"{file} is not a policy: each is {folder}/ACCOUNT/SLUG.toml, "
                    "named with up to 64 letters, digits, dots, dashes and underscores"
                )
            policies[account.name, file.stem] = _own_policy(file, shared)
    return policies


def _visible(folder: Path) -> Iterator[Path]:
    try:
        return (path for path in sorted(folder.iterdir()) if not path.name.startswith("."))
    except OSError as error:
        raise ConfigError(f"cannot read the policies in {folder}: {error.strerror}") from None


def _own_policy(file: Path, shared: Policy) -> Policy:
    policy = load_policy(file)
    if "slug" in policy.model_fields_set and policy.slug != file.stem:
        raise ConfigError(f'in {file}: the slug is the file\'s name, "{file.stem}"; remove the slug line')
    for section in ("store", "alerts"):
        own, common = getattr(policy, section), getattr(shared, section)
        for name in own.model_fields_set - {"never_store"}:
            if getattr(own, name) != getattr(common, name):
                raise ConfigError(f"in {file}: all accounts share {section}.{name}; set it in the service's --policy")
    never_store = {*policy.store.never_store, *shared.store.never_store} & policy.all_categories.keys()
    store = shared.store.model_copy(update={"never_store": tuple(sorted(never_store))})
    return policy.model_copy(update={"slug": file.stem, "store": store, "alerts": shared.alerts})


class Pipelines:
    """Every account has the `shared` policy as its `default`, unless it has its own of that name."""

    def __init__(self, store: Store, shared: Policy, own: OwnPolicies) -> None:
        self._store, self._shared, self._own = store, shared, own
        self._made: dict[tuple[str, str], Pipeline] = {}
        self._making = threading.Lock()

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
                self._made[account, slug] = _warmed(Pipeline(policy, Stages(policy), self._store, account))
            return self._made[account, slug]

    def slugs(self, account: str) -> list[str]:
        return [DEFAULT, *(slug for owner, slug in self._own if owner == account and slug != DEFAULT)]

    def warm(self) -> None:
        """Load what every policy needs, so that one which cannot run stops the start and not a request."""
        for account, slug in [(DEFAULT, self._shared.slug), *self._own]:
            self.find(account, slug)

    def close(self) -> None:
        for pipeline in self._made.values():
            pipeline.stages.close()


def _warmed(pipeline: Pipeline) -> Pipeline:
    """Detection alone: nothing is recorded, and no LLM is asked."""
    judge = pipeline.judges.of(Request("warm_up", _WARM_UP))
    pipeline.stages.find_locally(judge.scan(Payload(_WARM_UP)), KnownValues())
    return pipeline
