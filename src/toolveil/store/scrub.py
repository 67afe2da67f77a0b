"""Making sure that what was deleted is gone from SQLite's log too."""

from contextlib import suppress

from toolveil.errors import StoreError
from toolveil.store import Store


def scrub(store: Store) -> None:
    """Leaves it to the vaults' purge, which does not hold up calls for a long reader, and tries again later."""
    store.vaults.needs_scrub = True
    with suppress(StoreError):  # the deletion has committed, and must be reported as made
        store.vaults.purge()
    if store.vaults.needs_scrub:
        store.vaults.keep_purged()
