"""A real gateway that leaves no trace, for trying a policy out."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from toolveil.gateway import Gateway
from toolveil.policy import Policy, StoreSettings, load_policy

if TYPE_CHECKING:
    import httpx2


@contextmanager
def trial_gateway(
    policy: Policy | str | Path | None = None, *, llm_transport: "httpx2.AsyncBaseTransport | None" = None
) -> Iterator[Gateway]:
    """The policy's gateway on a throwaway store: it audits as usual, calls no webhook and holds nothing for review."""
    real = load_policy(policy)
    with TemporaryDirectory(prefix="toolveil-trial-") as folder:
        # Each of these is given outright, since the environment fills in whatever a policy leaves unset.
        store = StoreSettings(
            home=Path(folder), keys=None, database_url=None, persistent_buffer=None, never_store=real.store.never_store
        )
        changes = {
            "store": store,
            "alerts": real.alerts.model_copy(update={"webhooks": ()}),
            "review": False,
            "tools": {glob: tool.model_copy(update={"review": False}) for glob, tool in real.tools.items()},
        }
        with Gateway(real.model_copy(update=changes), llm_transport=llm_transport) as gateway:
            yield gateway
