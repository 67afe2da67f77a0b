"""Step 8: writing the audit trail. Each writer has a chain of its own, so none waits on a shared head."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import sqlalchemy as sa

from toolveil.alerts import Alert, Alerts
from toolveil.errors import StoreError
from toolveil.store.buffer import Buffer
from toolveil.store.chain import Entry, Head
from toolveil.store.database import Database
from toolveil.store.heads import Heads
from toolveil.store.sqlite_file import SECONDS_TO_WAIT
from toolveil.store.tables import Batch
from toolveil.support import forks

_SECONDS_BETWEEN_RETRIES = 0.5
_LONGEST_TURN_TAKING = 3 * SECONDS_TO_WAIT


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
    def __init__(self, database: Database, buffer: Buffer, alerts: Alerts, heads: Heads, *, may_buffer: bool) -> None:
        self._database = database
        self._alerts = alerts
        self._heads = heads
        self._may_buffer = may_buffer
        self.buffer = buffer
        self._start_writer()
        forks.register(in_child=self._start_writer)
        self.deliver_buffered()

    def _start_writer(self) -> None:
        """A forked child is a new writer, and has none of its parent's threads."""
        self._head: Head | None = None
        self._writing = threading.Lock()
        self._joining = threading.Lock()
        self._group = _Group()
        self._retrier: threading.Thread | None = None
        self._closed = threading.Event()

    def append(self, entry: Entry) -> None:
        """Returns once the entry is in the database or the buffer, and raises `StoreError` if it is in neither."""
        with forks.postponed():
            with self._joining:
                group = self._group
                group.entries.append(entry)
            with self._writing:
                if group is self._group:
                    with self._joining:
                        self._group = _Group()
                    try:
                        head, batch = self._extend(group.entries)
                        self._keep(batch)
                        self._head, group.is_written = head, True
                        self._heads.note(head)
                    except StoreError as error:
                        group.failure = str(error)
        if not group.is_written:
            raise StoreError(group.failure or "the audit record could not be written")

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Changes to other tables and the entries that record them: both commit, or neither does."""
        asked = time.monotonic()
        with forks.postponed(), self._writing:
            if time.monotonic() - asked > _LONGEST_TURN_TAKING:  # or each in the line would wait out a lock anew
                raise StoreError("the database is locked, or too slow for the records that wait for it")
            with self._database.begin() as connection:
                transaction = Transaction(connection, [])
                yield transaction
                if self._retrier:  # the chain's end waits in the buffer, and these records must not overtake it
                    self._head = None
                head, batch = self._extend(transaction.entries)
                self._database.add_rows_within(connection.connection, batch)
            self._head = head
            if head.seq:
                self._heads.note(head)

    def deliver_buffered(self) -> None:
        self.buffer.drain(self._database.add_rows)

    def close(self) -> None:
        self._closed.set()
        if (retrier := self._retrier) and retrier is not threading.current_thread():
            retrier.join(SECONDS_TO_WAIT)
            with suppress(StoreError, OSError):  # then the next start delivers them
                self.deliver_buffered()

    def _extend(self, entries: list[Entry]) -> tuple[Head, Batch]:
        """The chain ends here unless the caller stores the new head.

        A write that fails or is interrupted may still have happened, and a second record in its place would be dropped.
        """
        head, self._head = self._head or Head.new(), None
        return head.extend(entries)

    def _keep(self, batch: Batch) -> None:
        if self._retrier is None:
            try:
                # Only a redaction map is worth waiting for the disk.
                self._database.add_rows(batch, durable=bool(batch["audit_values"]))
                return
            except StoreError as error:
                if not self._may_buffer:
                    raise
                self._alerts.send(Alert("audit_buffering", "store", f"{error}; records wait on disk"))
                retrier = threading.Thread(target=self._retry, name="toolveil-audit", daemon=True)
                retrier.start()
                self._retrier = retrier
        try:
            self.buffer.put(batch)
        except OSError as error:
            raise StoreError(f"neither the database nor the buffer can be written: {error.strerror}") from None

    def _retry(self) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_RETRIES):
            with suppress(StoreError, OSError), forks.postponed():
                self.deliver_buffered()
                with self._writing:  # nothing may slip into the buffer after its last delivery
                    self.deliver_buffered()
                    self._retrier = None
                    return
