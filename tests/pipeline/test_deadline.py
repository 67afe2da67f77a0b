"""Work ends at the deadline, or when nobody waits for it. The clock here is the tests' own."""

import asyncio
import threading
from itertools import count

import pytest
import sqlalchemy as sa

from toolveil import Blocked, Cause, Gateway, Policy
from toolveil.detect.tagger.cascade import Cascade
from toolveil.store.tables import audit_records
from toolveil.support import deadline

EMAIL = "mira@example.com"


def outcomes(gateway, tool):
    with gateway.store.database.begin() as connection:
        return connection.scalars(sa.select(audit_records.c.outcome).where(audit_records.c.tool == tool)).all()


@pytest.fixture
def clock(monkeypatch):
    """It moves by a second whenever it is read."""
    ticks = count()
    monkeypatch.setattr(deadline, "monotonic", ticks.__next__)
    return ticks


def test_the_rules_stop_at_the_deadline_and_the_next_call_has_its_own(make_gateway, clock):
    gateway = make_gateway(deadline=100)
    with pytest.raises(Blocked, match="within the deadline of 100 s") as raised:
        gateway.redact("upload", [f"row {number} for {EMAIL}" for number in range(5000)])
    assert raised.value.cause is Cause.DEADLINE
    assert next(clock) < 200
    assert gateway.redact("upload", {"to": EMAIL}).arguments == {"to": "<EMAIL_1>"}
    assert sorted(outcomes(gateway, "upload")) == ["allowed", "blocked"]


def test_the_tagger_stops_at_the_deadline_in_all_of_its_threads(monkeypatch):
    batches, read = [], Cascade.read
    monkeypatch.setattr(deadline, "monotonic", lambda: len(batches))
    monkeypatch.setattr(Cascade, "read", lambda *given: batches.append(1) or read(*given))
    with Gateway(Policy(deadline=1)) as gateway, pytest.raises(Blocked, match="deadline"):
        gateway.redact("note", {"text": "the parcel is on its way and will be there soon " * 20_000})
    assert len(batches) <= 10  # of about 200


def test_time_that_has_a_limit_of_its_own_does_not_count(clock):
    with deadline.Deadline(10):
        with deadline.paused():
            for _ in range(100):
                deadline.check()
        deadline.check()
        with pytest.raises(Blocked):
            [deadline.check() for _ in range(10)]


def test_an_observed_call_that_is_too_slow_goes_on(make_gateway, caplog):
    assert make_gateway(deadline=1e-9, observe=True).redact("send", {"to": EMAIL}).arguments == {"to": EMAIL}
    assert "call_would_be_blocked" in caplog.text


@pytest.mark.parametrize("observe", [False, True])
def test_a_cancelled_call_stops_and_is_not_recorded_as_sent(make_gateway, caplog, observe):
    entered, cancelled, reached = threading.Event(), threading.Event(), []

    class Slow:
        def detect(self, scan):
            reached.append(self)
            entered.set()
            assert cancelled.wait(120)
            return ()

    gateway = make_gateway(observe=observe, options={"detectors": [Slow(), Slow()]})

    async def cancel():
        call = asyncio.create_task(gateway.aredact(f"slow_{observe}", {"to": EMAIL}))
        await asyncio.to_thread(entered.wait, 120)
        call.cancel()
        await asyncio.wait([call])
        cancelled.set()

    asyncio.run(cancel())
    assert (len(reached), outcomes(gateway, f"slow_{observe}")) == (1, ["blocked"])
    assert [record.levelname for record in caplog.records if "abandoned" in record.message] == ["WARNING"]
