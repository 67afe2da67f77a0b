"""Audit rows that wait on disk while the database is down. Any process that shares the folder may deliver them."""

import json
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from toolveil.logs import log
from toolveil.store.chain import Batch
from toolveil.store.files import write_private
from toolveil.store.tables import audit_originals, audit_records, audit_values

_COLUMNS = {table.name: table.columns.keys() for table in (audit_records, audit_values, audit_originals)}
_FILES_PER_COMMIT = 100


class Buffer:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def files(self) -> list[Path]:
        return sorted(self._folder.glob("*.json"))

    def put(self, batch: Batch) -> None:
        first = batch["audit_records"][0]
        path = self._folder / f"{first['chain']}-{first['seq']:012}.json"
        write_private(path, json.dumps({"version": 1, "rows": batch}, default=bytes.hex).encode())

    def drain(self, insert: Callable[[Batch], None]) -> None:
        """`insert` must ignore rows that are already there: a crash can come between it and the delete."""
        files = iter(self.files())
        # One commit for many files, or the delivery would never catch up with a busy gateway.
        while paths := list(islice(files, _FILES_PER_COMMIT)):
            batches = [batch for path in paths if (batch := _read(path))]
            insert({table: [row for batch in batches for row in batch[table]] for table in _COLUMNS})
            for path in paths:
                path.unlink(missing_ok=True)


def _read(path: Path) -> Batch | None:
    """A damaged file is set aside, so that it holds up no other."""
    try:
        rows = json.loads(path.read_bytes())["rows"]
        batch = {table: [{name: row[name] for name in _COLUMNS[table]} for row in rows[table]] for table in _COLUMNS}
        for original in batch["audit_originals"]:
            original["sealed"] = bytes.fromhex(original["sealed"])
        return batch
    except FileNotFoundError:  # another process delivered it
        return None
    except (ValueError, KeyError, TypeError):
        with suppress(FileNotFoundError):
            log.error("audit_buffer_damaged", file=str(path.replace(path.with_suffix(".damaged"))))
        return None
