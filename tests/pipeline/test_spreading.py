"""Which values are looked for in later calls: in the session that met them, and in other processes on its vault."""

import asyncio
import re

import pytest
import sqlalchemy as sa

from tests.mcp.wire import Wire, text_of
from tests.oversight.people import desk_for, hold, key_for
from tests.parts import need_module
from tests.samples import EMAIL
from toolveil.detect import Span
from toolveil.gateway import pipeline_of
from toolveil.pipeline.request import Request
from toolveil.session import memory_of
from toolveil.store.tables import vaults

# No detector finds the name in this.
BARE = "tell Zorbo now"
TOOLS = {
    "allowed": {"allow": ["**"]},
    "masked": {"style": "masked"},
    "reviewed": {"review": True},
    "inside": {"inside": True, "restore": [{"path": "to", "categories": ["PERSON_NAME"]}]},
}


class Cued:
    """Doubts the name after "maybe", and is sure of the one after "surely"."""

    def detect(self, scan):
        for field in scan.fields:
            for match in re.finditer(r"(maybe|surely) ([A-Z]\w+(?: [A-Z]\w+)?)", scan.remaining(field)):
                yield Span(field, *match.span(2), "PERSON_NAME", "cued", 0.5 if match[1] == "maybe" else 0.99)


@pytest.fixture
def gateway(database, make_gateway):
    """With a store of its own, on each database."""
    return make_gateway(tools=TOOLS, store={}, options={"detectors": [Cued()]})


@pytest.fixture(params=[None, "chat"], ids=["in memory", "in a vault"])
def session(request, gateway):
    return gateway.session(request.param)


@pytest.fixture
def spreads(gateway, session):
    """Whether the name is found without its cue. On a vault, a session that has read it and a new one must agree."""
    others = [gateway.session("chat")] if session.id == "chat" else []

    def ask():
        readers = [*others, *(gateway.session("chat") for _ in others), session]
        # A find that passes gets no token, so asking changes nothing for the next reader.
        [verdict] = {bool(reader.redact("allowed", BARE).findings) for reader in readers}
        return verdict

    return ask


def doubt(session):
    token = session.redact("t", "maybe Zorbo").arguments.removeprefix("maybe ")
    assert token.startswith("[PERSON_NAME_")
    return token


def test_a_doubtful_word_keeps_its_token_and_does_not_spread(session, spreads):
    assert doubt(session) == doubt(session)
    assert not spreads()


@pytest.mark.parametrize("text", ["surely Zorbo", "maybe Zorbo, surely Zorbo", "surely Zorbo, maybe Zorbo"])
def test_a_sure_word_spreads(session, spreads, text):
    assert not spreads()
    session.redact("t", text)
    assert spreads()


def test_a_doubtful_full_name_spreads(gateway):
    gateway.session("chat").redact("t", "maybe Zorbo Quill")
    assert "Zorbo" not in gateway.session("chat").redact("t", "tell Zorbo Quill now").arguments


@pytest.mark.parametrize("tool", ["t", "allowed", "masked"])
def test_a_doubtful_word_spreads_once_it_is_found_surely(session, spreads, tool):
    token = doubt(session)
    assert not spreads()
    session.redact(tool, "surely Zorbo")
    assert spreads()
    assert session.redact("t", BARE).arguments == f"tell {token} now"


RESTORES = {
    "restore": lambda session, token: session.restore(token),
    "stream": lambda session, token: "".join(session.restore_stream(token)),
    "result": lambda session, token: session.receive("t", token),
    "async result": lambda session, token: asyncio.run(session.areceive("t", token)),
}


@pytest.mark.parametrize("how", RESTORES)
def test_a_doubtful_word_spreads_once_the_agent_has_it_back(session, spreads, how):
    token = doubt(session)
    assert not spreads()
    assert RESTORES[how](session, token) == "Zorbo"
    assert spreads()


def test_a_consumed_word_spreads(session, spreads):
    assert session.restore(doubt(session), once=True) == "Zorbo"
    assert spreads()
    assert "Zorbo" not in session.redact("t", BARE).arguments


def test_a_word_that_the_agent_did_not_get_back_does_not_spread(session, spreads):
    token = doubt(session)
    assert session.prepare("inside", {"to": token}) == {"to": "Zorbo"}
    assert session.receive("another tool", token) == token
    assert not spreads()


def test_a_reviewers_correction_is_sure(gateway, session, spreads):
    doubt(session)
    desk, id = desk_for(gateway), hold(session, {"body": f"{BARE} at {EMAIL}"}, "reviewed")
    desk.redact(id, "Zorbo")
    desk.approve(id)
    assert not spreads()
    with session:
        gateway.collect(id)
    assert spreads()


@pytest.mark.parametrize(("cue", "is_found"), [("maybe", False), ("surely", True)])
def test_texts_that_are_read_together_share_only_sure_finds(gateway, session, spreads, cue, is_found):
    requests = [Request("t", BARE), Request("t", f"{cue} Zorbo")]
    first, second = (call for _, call in pipeline_of(gateway).start_together(requests, memory_of(session)))
    assert (bool(first.findings), bool(second.findings), spreads()) == (is_found, True, is_found)


def test_spreading_does_not_lengthen_a_vaults_life(gateway):
    def expiry():
        with gateway.store.database.begin() as connection:
            return connection.scalar(sa.select(vaults.c.expires_at))

    token, before = doubt(gateway.session("chat", ttl=600)), expiry()
    assert gateway.session("chat").restore(token) == "Zorbo"
    assert expiry() == before


def test_a_word_that_is_unredacted_over_http_spreads(gateway):
    need_module("fastapi")
    import httpx2

    from toolveil.hosting.host import Host
    from toolveil.server.app import create_app
    from toolveil.server.service import Service

    async def found_before_and_after(client):
        async def post(route, text, **more):
            body = {"messages": [{"role": "user", "content": text}], "policy": "default", "vault_id": "chat"}
            return (await client.post(f"/v1/pii/{route}", json=body | more)).json()

        async with client:
            before = await post("redact", BARE)
            await post("unredact", token, one_time_restore=False)
            return before["redacted"], (await post("redact", BARE))["redacted"]

    token, headers = (
        doubt(gateway.session("chat")),
        {"Authorization": f"Bearer {key_for(gateway, '', 'redact', 'restore')[0]}"},
    )
    with Host(gateway.policy) as host:
        transport = httpx2.ASGITransport(create_app(Service(host)))
        client = httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1", headers=headers)
        assert asyncio.run(found_before_and_after(client)) == (False, True)


def test_a_word_that_an_mcp_server_gives_back_spreads(gateway):
    async def converse():
        async with Wire(gateway) as wire:

            async def call(text, *, echo):
                wire.call(text, "note", {"text": text})
                heard = await wire.server_hears()
                sent = heard["params"]["arguments"]["text"]
                wire.server_says(id=heard["id"], result={"content": [{"type": "text", "text": sent if echo else "ok"}]})
                assert text_of(await wire.client_hears()) == (text if echo else "ok")
                return sent

            await call("maybe Zorbo", echo=False)
            assert await call(BARE, echo=False) == BARE
            await call("maybe Zorbo", echo=True)
            assert "Zorbo" not in await call(BARE, echo=False)

    asyncio.run(converse())
