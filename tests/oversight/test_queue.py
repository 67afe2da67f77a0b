import asyncio
import datetime
import logging
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from tests.oversight.people import (
    EMAIL,
    database_files,
    desk_for,
    everything_stored,
    first_in,
    hold,
    key_for,
    outcomes,
    rows,
)
from toolveil import Blocked, Cause, Held, NotFound
from toolveil.errors import Conflict, Forbidden, Refused
from toolveil.formats.outcomes import outcome_json
from toolveil.oversight.review.desk import Desk
from toolveil.oversight.trail import Trail
from toolveil.store.integrity import check_trail
from toolveil.store.tables import reviews


def test_a_held_call_survives_a_restart_and_is_released_once_as_corrected(database, make_gateway):
    first = make_gateway(review=True)
    id = hold(first)
    first.close()
    gateway = make_gateway()
    with pytest.raises(Held) as held:
        gateway.collect(id)
    assert outcome_json(held.value).items() >= {"status": "held", "id": id, "tool_name": "send"}.items()

    desk = desk_for(gateway)
    desk.redact(id, "zorbo")
    desk.approve(id, "Zorbo is a nickname")
    stored = everything_stored(gateway)
    assert "zorbo" not in stored
    assert EMAIL not in stored

    call = gateway.collect(id)
    assert call.arguments == {"body": "Tell <PERSON_NAME_1> at <EMAIL_1>"}
    assert [(f.category, f.detector) for f in call.findings] == [("EMAIL", "rules"), ("PERSON_NAME", "reviewer")]
    with pytest.raises(Blocked, match="only once"):
        gateway.collect(id)
    assert outcomes(gateway, id) == ["held", "redacted", "approved", "released"]
    approval = Trail(gateway.store, "default").call(id)[2]
    assert (approval.detail["by"], approval.note) == ("rita", "Zorbo is a nickname")
    assert rows(gateway, reviews) == []
    assert check_trail(gateway.store.database).problems == []


def test_only_calls_with_a_redaction_are_held_and_only_for_the_tools_named(make_gateway):
    gateway = make_gateway(tools={"send*": {"review": True}, "send_watch": {"observe": True}})
    assert gateway.redact("send", {"body": "hello"}).status == "allowed"
    assert gateway.redact("search", {"body": EMAIL}).status == "allowed"
    assert gateway.redact("send_watch", {"body": EMAIL}).status == "observed"
    id = hold(gateway)
    assert [item.id for item in desk_for(gateway).items()] == [id]


def test_a_rejected_call_is_blocked_and_gone_from_the_disk(make_gateway, home):
    gateway = make_gateway(review=True)
    id = hold(gateway)
    (row,) = rows(gateway, reviews)
    assert row.encrypted[:40] in database_files(home)
    desk_for(gateway).reject(id, "not for Zorbo")
    assert row.encrypted[:40] not in database_files(home)
    with pytest.raises(Blocked, match="rejected") as blocked:
        gateway.collect(id)
    assert type(blocked.value) is Blocked
    assert "Zorbo" not in blocked.value.for_agent


def test_a_long_reader_does_not_hold_up_a_decision(make_gateway, monkeypatch):
    monkeypatch.setattr("toolveil.store.sqlite_file.SECONDS_TO_WAIT", 600)
    gateway = make_gateway(review=True)
    id, desk = hold(gateway), desk_for(gateway)
    with ThreadPoolExecutor(1) as reviewer, gateway.store.database.snapshot() as reader:
        reader.execute(reviews.select()).all()
        reviewer.submit(desk.reject, id).result(timeout=120)
    assert desk.items() == []


def test_one_of_many_reviewers_decides_and_one_of_many_callers_collects(database, make_gateway):
    replicas = [make_gateway(review=True) for _ in range(3)]
    id = hold(replicas[0])
    desks = [desk_for(replica, f"r{n}") for n, replica in enumerate(replicas * 2)]
    with ThreadPoolExecutor(6) as pool:
        decisions = [future.exception() for future in [pool.submit(desk.approve, id) for desk in desks]]
        takes = [future.exception() for future in [pool.submit(replica.collect, id) for replica in replicas * 2]]
    assert sorted(type(error).__name__ for error in decisions) == ["Conflict"] * 5 + ["NoneType"]
    assert sorted(type(error).__name__ for error in takes) == ["Blocked"] * 5 + ["NoneType"]
    assert outcomes(replicas[0], id) == ["held", "approved", "released"]


def test_one_of_two_waiting_processes_gets_the_call(make_gateway):
    gateway = make_gateway(review=True)
    id = hold(gateway)
    code = (
        f"import toolveil as t; g = t.Gateway(t.Policy(rules_only=True)); print(flush=True); g.collect({id!r}, wait=99)"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    children = [subprocess.Popen([sys.executable, "-c", code], **pipes) for _ in range(2)]
    for child in children:
        child.stdout.readline()
    desk_for(gateway).approve(id)
    assert sorted(b"only once" in child.communicate()[1] for child in children) == [False, True]
    assert sorted(child.returncode for child in children) == [0, 1]


def test_accounts_and_roles_are_kept_apart(database, make_gateway):
    gateway = make_gateway(review=True)
    id = hold(gateway)
    stranger = desk_for(gateway, account="other")
    assert stranger.items() == []
    for attempt in (stranger.show, stranger.approve, make_gateway(options={"account": "other"}).collect):
        with pytest.raises(NotFound):
            attempt(id)
    with pytest.raises(NotFound):
        gateway.collect("a\0\ud800")
    with pytest.raises(Forbidden):
        Desk(gateway.store, key_for(gateway, "ada", "auditor")[1])


def test_editing_the_row_approves_nothing(make_gateway):
    gateway = make_gateway(review=True)
    id = hold(gateway)
    with gateway.store.database.begin() as connection:
        connection.execute(reviews.update().values(state="approved"))
    with pytest.raises(Blocked, match="altered"):
        gateway.collect(id)


def test_a_call_expires_as_blocked(database, make_gateway):
    gateway = make_gateway(review=True, review_ttl=0.01)
    id = hold(gateway)
    time.sleep(0.02)
    with pytest.raises(Conflict, match="expired"):
        desk_for(gateway).approve(id)
    with pytest.raises(Blocked, match="expired"):
        gateway.collect(id)
    assert rows(gateway, reviews) == []


@pytest.mark.parametrize("how", ["redact", "aredact", "collect", "acollect"])
def test_after_a_timeout_the_call_can_never_be_released(make_gateway, how):
    gateway = make_gateway(review=True, review_wait=0.05 if "redact" in how else 0)
    arguments, options = (("send", {"to": EMAIL}), {}) if "redact" in how else ((hold(gateway),), {"wait": 0.05})
    run = asyncio.run if how.startswith("a") else str
    with pytest.raises(Blocked) as blocked:
        run(getattr(gateway, how)(*arguments, **options))
    assert (type(blocked.value), blocked.value.cause) == (Blocked, Cause.REVIEW)
    with pytest.raises(Conflict):
        desk_for(gateway).approve(blocked.value.call_id)


@dataclass
class Visit:
    day: datetime.date
    notes: tuple


def test_a_guarded_tool_waits_and_gets_its_own_types_back(make_gateway):
    gateway = make_gateway(review=True, review_wait=60)
    desk, day = desk_for(gateway), datetime.date(2027, 3, 1)
    book = gateway.guard(name="book")(lambda visit: visit)
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(book, Visit(day, (EMAIL, "ask Zorbo", 1.5)))
        desk.redact(id := first_in(desk), "Zorbo")
        assert not result.done()
        desk.approve(id)
        assert result.result() == Visit(day, ("<EMAIL_1>", "ask <PERSON_NAME_1>", 1.5))


def test_async_waits_share_one_thread(make_gateway):
    gateway = make_gateway(review=True, review_wait=60)
    desk, session = desk_for(gateway), gateway.session()

    async def echo(arguments):
        return arguments

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        call = ("send", {"to": EMAIL})
        waits = gateway.aredact(*call), session.aredact(*call), session.acall(*call, echo), gateway.aredact(*call)
        *tasks, cancelled = map(asyncio.create_task, waits)
        async with asyncio.timeout(30):
            while len(items := await asyncio.to_thread(desk.items)) < 4:
                await asyncio.sleep(0.01)
        await asyncio.sleep(0.05)
        cancelled.cancel()
        await asyncio.wait([cancelled])
        assert outcomes(gateway, items[3].id) == ["held", "withdrawn"]
        for item in items[:3]:
            desk.approve(item.id)
        return await asyncio.gather(*tasks)

    lone, in_session, round_trip = asyncio.run(main())
    assert lone.arguments == {"to": "<EMAIL_1>"}
    assert session.restore(in_session.arguments) == round_trip == {"to": EMAIL}


def test_a_session_learns_what_the_reviewer_took_out(make_gateway):
    gateway = make_gateway(tools={"send": {"review": True}})
    desk = desk_for(gateway)
    with gateway.session() as session:
        desk.redact(id := hold(session), "Zorbo")
        desk.approve(id)
        assert "Zorbo" not in gateway.collect(id).arguments["body"]
        assert "Zorbo" not in session.redact("search", "about Zorbo").arguments


@pytest.mark.parametrize("on_review", [True, False])
def test_a_new_item_notifies_only_if_asked(make_gateway, caplog, on_review):
    hold(make_gateway(review=True, alerts={"on_review": on_review}))
    (alert,) = [record for record in caplog.records if "review_needed" in record.message]
    assert (alert.levelno == logging.ERROR) == on_review
    assert EMAIL not in caplog.text


def test_a_decision_that_cannot_be_recorded_is_not_made(database, make_gateway):
    gateway = make_gateway(review=True)
    id, desk = hold(gateway), desk_for(gateway)
    with pytest.raises(Refused, match="at most"):
        desk.approve(id, "x" * 5000)
    assert [item.state for item in desk.items()] == ["held"]
    assert outcomes(gateway, id) == ["held"]
