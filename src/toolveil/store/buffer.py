"""Audit rows that wait on disk while the database is down. Any process that shares the folder may deliver them."""

import json
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from toolveil.store.tables import Batch, audit_originals, audit_records, audit_values
from toolveil.support.files import write_private
from toolveil.support.logs import log

_TABLES = (audit_records, audit_values, audit_originals)
_FILES_PER_COMMIT = 100


class Buffer:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def files(self) -> list[Path]:
        return sorted(self._folder.glob("*.json"))

    def put(self, batch: Batch) -> None:
        chain, seq, *_ = batch["audit_records"][0]
        rows = {t.name: [dict(zip(t.columns.keys(), row, strict=True)) for row in batch[t.name]] for t in _TABLES}
        path = self._folder / f"{chain}-{seq:012}.json"
        write_private(path, json.dumps({"version": 1, "rows": rows}, default=bytes.hex).encode())

    def drain(self, insert: Callable[[Batch], None]) -> None:
        """`insert` must ignore rows that are already there: a crash can come between it and the delete."""
        files = iter(self.files())
        # One commit for many files, or the delivery would never catch up with a busy gateway.
        while paths := list(islice(files, _FILES_PER_COMMIT)):
            batches = [batch for path in paths if (batch := _read(path))]
            insert({table.name: [row for batch in batches for row in batch[table.name]] for table in _TABLES})
            for path in paths:
                path.unlink(missing_ok=True)


def _read(path: Path) -> Batch | None:
    """A damaged file is set aside, so that it holds up no other."""
    try:
        rows = json.loads(path.read_bytes())["rows"]
        return {t.name: [tuple(_cell(c, row[c.name]) for c in t.columns) for row in rows[t.name]] for t in _TABLES}
    except FileNotFoundError:  # another process delivered it
        return None
    except (ValueError, KeyError, TypeError, IsADirectoryError):
        with suppress(FileNotFoundError):
            log.error("audit_buffer_damaged", file=str(path.replace(path.with_suffix(".damaged"))))
        return None


def _cell(column: sa.ColumnElement[Any], stored: Any) -> Any:
    """A value that the database would refuse counts as damage, or its file would be retried for ever."""
    if isinstance(column.type, sa.LargeBinary):
        return bytes.fromhex(stored)
    if isinstance(column.type, sa.Integer):
        is_valid = isinstance(stored, int) and 0 <= stored < (
            2**63 if isinstance(column.type, sa.BigInteger) else 2**31
        )
    else:
        is_valid = isinstance(stored, str) and b"\0" not in stored.encode()
    if not is_valid:
        raise ValueError(column.name)
    return stored
