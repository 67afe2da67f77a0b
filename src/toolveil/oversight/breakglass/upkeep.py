"""What the operator, or the service's timer, does now and then."""

from pathlib import Path

import sqlalchemy as sa

from toolveil.errors import ConfigError
from toolveil.oversight.breakglass.erasure import Erased, erase_originals
from toolveil.oversight.breakglass.grants import drop_expired_grants
from toolveil.oversight.trail.filters import DAY
from toolveil.pipeline.review_queue import Queue
from toolveil.store import Store
from toolveil.store.chain import Entry
from toolveil.store.keys import make_audit_key
from toolveil.store.tables import audit_records, notes, now, vault_entries
from toolveil.store.vault import start_epoch


def apply_retention(store: Store, days: float | None) -> Erased:
    """Delete expired held calls and grants and, with `days`, every account's older originals, notes and tokens."""
    held_calls = Queue(store).expire()
    drop_expired_grants(store)
    if days is None:
        return Erased(held_calls=held_calls)
    if not days > 0:
        raise ConfigError("the retention period is more than 0 days")
    cutoff = int(max(now() - days * DAY, 0))
    originals = erase_originals(store, [audit_records.c.at < cutoff], {"retention_days": days})
    with store.database.begin() as connection:
        old_notes = connection.execute(notes.delete().where(notes.c.at < cutoff)).rowcount
        # These expire by themselves, but may be from before the period was set.
        is_old = vault_entries.c.issued_at < cutoff
        start_epoch(connection, connection.scalars(sa.select(vault_entries.c.scope).where(is_old).distinct()))
        tokens = connection.execute(vault_entries.delete().where(is_old)).rowcount
    if originals or old_notes or tokens:
        store.vaults.scrub()
    return Erased(originals, tokens, held_calls, old_notes)


def rotate_audit_key(store: Store, private_folder: Path) -> Path:
    """Gateways that start from now on seal to a new key. Returns the file of its private half."""
    store.private_keys.check_is_away(private_folder)
    path = make_audit_key(store.keys.folder, private_folder)
    store.audit.append(Entry("key", "rotated", detail={"from": store.keys.audit_key_id, "to": path.stem}))
    return path
