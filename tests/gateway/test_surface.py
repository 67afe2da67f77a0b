"""The gateway and the session show an application what the manual describes, and nothing else."""

import gc

from tests.samples import EMAIL
from toolveil import Gateway, Policy


def public_names(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def with_async(names):
    return {f"{prefix}{name}" for name in names.split() for prefix in ("", "a")}


def test_the_public_names(gateway):
    assert public_names(gateway) == {"policy", "store", "session", "guard", "close", *with_async("redact collect")}
    both_ways = with_async("redact call prepare receive restore restore_stream")
    assert public_names(gateway.session()) == {"id", "know", "fill", *both_ways}


def test_a_session_outlives_the_last_reference_to_its_gateway(monkeypatch):
    closed = []
    monkeypatch.setattr("toolveil.detect.stages.Stages.close", lambda _: closed.append(True))
    session = Gateway(Policy(rules_only=True)).session("kept")
    gc.collect()
    assert session.restore(session.redact("t", EMAIL).arguments) == EMAIL
    assert not closed
    del session
    gc.collect()
    assert closed
