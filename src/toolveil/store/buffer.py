"""Audit rows that wait on disk while the database is down. Any process that shares the folder may deliver them."""

import json
from collections.abc import Callable
from pathlib import Path

from toolveil.logs import log
from toolveil.store.chain import Batch
from toolveil.store.files import write_private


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
        for path in self.files():
            try:
                batch = json.loads(path.read_bytes())["rows"]
                for original in batch["audit_originals"]:
                    original["sealed"] = bytes.fromhex(original["sealed"])
            except FileNotFoundError:
                continue
            except (ValueError, KeyError, TypeError):
                log.error("audit_buffer_damaged", file=str(path.replace(path.with_suffix(".damaged"))))
                continue
            insert(batch)
            path.unlink(missing_ok=True)
