"""Sends the chains' heads out of the database's reach, to the log and the webhooks, and reads them back from there."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import sqlalchemy as sa

from toolveil.alerts import HEADS_EVENT, Alerts
from toolveil.errors import StoreError
from toolveil.store.chain import Head
from toolveil.store.database import Database
from toolveil.store.tables import audit_records, now
from toolveil.support import forks
from toolveil.support.chores import Chores

_WRITTEN = re.compile(r"\b([0-9a-f]{16})-(\d{1,18})-([0-9a-f]{64})\b")
_SENT_UNTIL = "heads_sent_until"
# A record's time is from before its commit, and from another host's clock.
_MARGIN = 60_000_000
_HEADS_PER_MESSAGE = 300  # Slack cuts a text at 40,000 characters

_record = audit_records.c
# Grouped by an expression, so that the database goes by the index on the time and does not walk every chain.
_chain = _record.chain.concat(sa.literal_column("''"))
_ends = sa.select(_chain, sa.func.max(_record.seq)).where(_record.at > sa.bindparam("since")).group_by(_chain)
_NEWER = sa.select(_record.chain, _record.seq, _record.hash).where(sa.tuple_(_record.chain, _record.seq).in_(_ends))


class Heads:
    """A process that lives for `seconds` sends the heads that have moved, that often and at its end.

    Its own it knows by heart. From the database it adds those of processes that were too short-lived to send any.
    """

    def __init__(self, database: Database, alerts: Alerts, seconds: float) -> None:
        self._database, self._alerts, self._seconds = database, alerts, seconds
        self._start_afresh()
        forks.register(in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._own: dict[str, Head] = {}
        self._last: set[Head] = set()
        self._timer: Chores | None = None
        self._is_long_running = False

    def note(self, head: Head) -> None:
        """This process has written a chain up to here."""
        self._own[head.chain] = head
        if not self._timer:
            with suppress(RuntimeError):  # no thread is to be had, which must not fail a record that is written
                self._start_timer()

    def keep_sending(self) -> None:
        """For a process that is meant to run for long, however soon it ends."""
        self._is_long_running = True
        if not self._timer:
            self._start_timer()

    def close(self) -> None:
        if self._timer:
            self._timer.close()
        if self._is_long_running:
            self._send()
            self._is_long_running = False

    def _start_timer(self) -> None:
        timer = Chores()
        timer.repeat("heads", self._seconds, self._send, at_once=False)
        self._timer = timer

    def _send(self) -> None:
        self._is_long_running = True
        heads, at = set(self._own.copy().values()), now()
        try:
            since = int(self._database.fact(_SENT_UNTIL) or 0) - _MARGIN
            with self._database.snapshot() as connection:
                found = (Head(*row) for row in connection.execute(_NEWER, {"since": since}))
                heads.update(head for head in found if head.chain not in self._own)
            self._database.set_fact(_SENT_UNTIL, str(at))
        except (StoreError, ValueError):  # the others' then wait for the next time
            pass
        moved, self._last = [f"{chain}-{seq}-{hash}" for chain, seq, hash in sorted(heads - self._last)], heads
        with forks.postponed():
            for start in range(0, len(moved), _HEADS_PER_MESSAGE):
                self._alerts.send_heads(moved[start : start + _HEADS_PER_MESSAGE])


def heads_in(lines: Iterable[str]) -> Iterator[Head]:
    """From a log, or from what a webhook received, in whatever form it was kept."""
    for line in lines:
        if (found := _WRITTEN.findall(line)) and not _is_another_event(line):
            yield from (Head(chain, int(seq), hash) for chain, seq, hash in found)


def _is_another_event(line: str) -> bool:
    """Those name tools, and a caller could choose a name that reads as a head."""
    with suppress(ValueError):
        return bool(json.loads(line[line.index("{") :]).get("event", HEADS_EVENT) != HEADS_EVENT)
    return False
