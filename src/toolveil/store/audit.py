"""Step 8: writing the audit trail. Each writer has a chain of its own, so none waits on a shared head."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import sqlalchemy as sa

from toolveil.alerts import Alert, Alerts
from toolveil.errors import StoreError
from toolveil.store.buffer import Buffer
from toolveil.store.chain import Batch, Entry, Head
from toolveil.store.database import Database
from toolveil.store.tables import audit_originals, audit_records, audit_values

_SECONDS_BETWEEN_RETRIES = 0.5


@dataclass(slots=True)
class _Group:
    """Entries that arrived during one commit, and share the next."""

    entries: list[Entry] = field(default_factory=list)
    is_written: bool = False
    failure: str | None = None


@dataclass(frozen=True, slots=True)
class Transaction:
    connection: sa.Connection
    entries: list[Entry]


class AuditLog:
    def __init__(self, database: Database, buffer: Buffer, alerts: Alerts, *, may_buffer: bool) -> None:
        self._database = database
        self._alerts = alerts
        self._may_buffer = may_buffer
        self.buffer = buffer
        self._inserts = {
            table.name: database.insert(table).on_conflict_do_nothing()
            for table in (audit_records, audit_values, audit_originals)
        }
        self._start_writer()
        self.deliver_buffered()

    def _start_writer(self) -> None:
        self._pid = os.getpid()
        self._head = Head.new()
        self._writing = threading.Lock()
        self._joining = threading.Lock()
        self._group = _Group()
        self._retrier: threading.Thread | None = None
        self._closed = threading.Event()

    def append(self, entry: Entry) -> None:
        """Returns once the entry is in the database or the buffer, and raises `StoreError` if it is in neither."""
        if self._pid != os.getpid():
            self._start_writer()
        with self._joining:
            group = self._group
            group.entries.append(entry)
        with self._writing:
            if group is self._group:
                with self._joining:
                    self._group = _Group()
                try:
                    self._write(group.entries)
                    group.is_written = True
                except StoreError as error:
                    group.failure = str(error)
        if not group.is_written:
            raise StoreError(group.failure or "the audit record could not be written")

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Changes to other tables and the entries that record them: both commit, or neither does."""
        if self._pid != os.getpid():
            self._start_writer()
        with self._writing:
            head = self._head
            with self._database.begin() as connection:
                transaction = Transaction(connection, [])
                yield transaction
                head, batch = head.extend(transaction.entries)
                self._head = Head.new()  # see _write
                self._insert(connection, batch)
            self._head = head

    def deliver_buffered(self) -> None:
        def insert(batch: Batch) -> None:
            with self._database.begin() as connection:
                self._insert(connection, batch)

        self.buffer.drain(insert)

    def close(self) -> None:
        self._closed.set()
        if self._pid == os.getpid() and (retrier := self._retrier):
            retrier.join()
            with suppress(StoreError, OSError):  # then the next start delivers them
                self.deliver_buffered()

    def _insert(self, connection: sa.Connection, batch: Batch) -> None:
        for table, rows in batch.items():
            if rows:
                connection.execute(self._inserts[table], rows)

    def _write(self, entries: list[Entry]) -> None:
        head, batch = self._head.extend(entries)
        # A commit that reports failure may still have happened. Unless all goes well, go on with a new chain.
        self._head = Head.new()
        if self._retrier is None:
            try:
                with self._database.begin(durable=bool(batch["audit_values"])) as connection:
                    self._insert(connection, batch)
            except StoreError as error:
                if not self._may_buffer:
                    raise
                self._alerts.send(Alert("audit_buffering", "store", f"{error}; records wait on disk"))
                self._retrier = threading.Thread(target=self._retry, name="toolveil-audit", daemon=True)
                self._retrier.start()
        if self._retrier:
            try:
                self.buffer.put(batch)
            except OSError as error:
                raise StoreError(f"neither the database nor the buffer can be written: {error.strerror}") from None
        self._head = head

    def _retry(self) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_RETRIES):
            with suppress(StoreError, OSError):
                self.deliver_buffered()
                with self._writing:  # nothing may slip into the buffer after its last delivery
                    self.deliver_buffered()
                    self._retrier = None
                    return
