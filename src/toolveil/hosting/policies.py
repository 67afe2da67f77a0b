"""The policy files of a service: the shared one, and the accounts' own."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from toolveil.errors import ConfigError
from toolveil.policy import Policy, StoreSettings, load_policy
from toolveil.store.api_keys import NAME

# By account and slug.
OwnPolicies = dict[tuple[str, str], Policy]

# The others belong to a store that is open already.
_RELOADABLE = {"never_store", "retention_days"}


class Policies(NamedTuple):
    shared: Policy
    own: OwnPolicies

    @classmethod
    def read(cls, policy: Policy | Path | None, folder: Path | None) -> "Policies":
        shared = load_policy(policy)
        return cls(shared, read_policies(folder, shared) if folder else {})

    def check_can_follow(self, earlier: "Policies") -> None:
        for name in sorted(StoreSettings.model_fields.keys() - _RELOADABLE):
            if getattr(self.shared.store, name) != getattr(earlier.shared.store, name):
                raise ConfigError(f"a change to store.{name} takes a restart")

    def changes_from(self, earlier: "Policies") -> Iterator[tuple[str, Policy | None, Policy | None]]:
        """The account, which is empty for the shared policy, and the policy before and after."""
        if self.shared != earlier.shared:
            yield "", earlier.shared, self.shared
        for name in sorted(self.own.keys() | earlier.own.keys()):
            if self.own.get(name) != earlier.own.get(name):
                yield name[0], earlier.own.get(name), self.own.get(name)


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
