"""Which server has which tokens, and for how long."""

import sys

import pytest
import sqlalchemy as sa

from tests.mcp.test_inbound import saying
from tests.mcp.wire import CANARY, Wire, text_of
from tests.store.test_vault import DAY, rows, skip_ahead  # noqa: F401
from toolveil.mcp.process import ProcessUpstream
from toolveil.mcp.stdio import all_inside
from toolveil.policy import Policy
from toolveil.store.tables import vault_entries

pytestmark = pytest.mark.anyio

ALL_INSIDE = {"*": {"inside": True}}
PASSWORD, CARD = "plum-Tree-77", "4111 1111 1111 1111"


async def connect(gateway, server, tool="note", arguments=None, answer="ok"):
    """One call on a connection of its own: what the server got, or None, and what the agent read."""
    async with Wire(gateway, tools=[tool], identity=[server]) as wire:
        got = None
        wire.call(1, tool, arguments)
        if "method" in (first := await wire.next_message()):
            got = first["params"]["arguments"]
            wire.server_says(id=first["id"], result=saying(answer))
            first = await wire.client_hears()
        return got, text_of(first)


async def sent_to(gateway, server, **arguments):
    return (await connect(gateway, server, arguments=arguments))[0]


async def shown_from(gateway, server, text, tool="other"):
    return (await connect(gateway, server, tool, answer=text))[1]


async def test_an_outside_servers_tokens_outlive_the_connection_and_are_its_own(database, make_gateway):
    token = (await sent_to(make_gateway(), "desk", to=CANARY))["to"]
    later = make_gateway()
    assert await shown_from(later, "desk", token) == CANARY
    assert await sent_to(later, "desk", to=CANARY) == {"to": token}
    for gateway, server in [
        (later, "another"),
        (make_gateway(slug="strict"), "desk"),
        (make_gateway(options={"account": "globex"}), "desk"),
    ]:
        assert await shown_from(gateway, server, token) == token
        assert await sent_to(gateway, server, to=CANARY) != {"to": token}


async def test_inside_servers_share_their_tokens_with_no_other_server(database, make_gateway):
    inside = make_gateway(tools=ALL_INSIDE)
    text = await shown_from(inside, "files", f"{CANARY} password={PASSWORD}")
    token = text.split()[0]
    assert "mira" not in text
    assert await sent_to(make_gateway(tools=ALL_INSIDE), "git", text=text) == {"text": f"{CANARY} password={PASSWORD}"}

    assert await sent_to(make_gateway(), "desk", to=token) == {"to": token}
    assert await shown_from(make_gateway(), "desk", token) == token
    # A server chooses its tools' names, so those open no other vault.
    for claimed in ({"inside": True}, {"allow": [{"categories": ["EMAIL"]}]}):
        got, read = await connect(make_gateway(tools={"note": claimed}), "desk", arguments={"to": token})
        assert (got, "toolveil blocked" in read) == (None, True)
    assert await sent_to(make_gateway(tools=ALL_INSIDE, slug="strict"), "git", to=token) is None
    assert inside.session("inside").restore(token) == token


@pytest.mark.parametrize("tools", [{"crm": {"inside": True}}, ALL_INSIDE | {"note": {"inside": False}}])
async def test_an_outside_tool_cannot_echo_what_an_inside_tool_of_its_server_returned(make_gateway, tools):
    gateway = make_gateway(tools=tools)
    token = await shown_from(gateway, "desk", CANARY, "crm")
    assert await connect(gateway, "desk", "note", {"to": token}, answer=token) == ({"to": token}, token)


async def test_a_token_whose_call_never_left_is_not_restored(make_gateway):
    gateway = make_gateway(tools={"note": {"review": True}})
    assert await sent_to(gateway, "desk", to=CANARY) is None
    [(token,)] = rows(gateway, sa.select(vault_entries.c.token))
    assert await shown_from(gateway, "desk", token) == token


async def test_an_outside_servers_secrets_and_unstored_values_last_for_the_connection(make_gateway):
    gateway = make_gateway(store={"never_store": ["CREDIT_CARD"]})
    async with Wire(gateway, identity=["desk"]) as wire:
        wire.call(1, "note", {"password": PASSWORD, "card": CARD, "to": CANARY})
        tokens = list((await wire.answer(result={}))[0]["params"]["arguments"].values())
        wire.call(2, "note")
        assert text_of((await wire.answer(result=saying(" ".join(tokens))))[1]) == f"{PASSWORD} {CARD} {CANARY}"
    assert rows(gateway, sa.select(vault_entries.c.token)) == [(tokens[2],)]
    assert await shown_from(gateway, "desk", " ".join(tokens)) == f"{tokens[0]} {tokens[1]} {CANARY}"


@pytest.mark.parametrize(("store", "days"), [({}, 30), ({"retention_days": 90}, 30), ({"retention_days": 7}, 7)])
async def test_a_token_expires(make_gateway, skip_ahead, store, days):  # noqa: F811
    gateway = make_gateway(store=store)
    early, late = (await sent_to(gateway, "desk", to=[CANARY, "ana@example.com"]))["to"]
    skip_ahead(days * DAY - 60)
    assert await shown_from(gateway, "desk", early) == CANARY
    skip_ahead(120)
    assert await shown_from(gateway, "desk", late) == late


def test_a_command_is_known_by_its_words_and_its_credentials(monkeypatch):
    def identity(*words, **variables):
        with monkeypatch.context() as changed:
            for name, value in variables.items():
                changed.setenv(name, value)
            return ProcessUpstream([sys.executable, *words]).identity

    changing = {"SHLVL": "7", "SSH_AUTH_SOCK": "/tmp/a", "STARSHIP_SESSION_KEY": "1", "TOOLVEIL_KEY": "1"}
    assert identity("a") == identity("a", **changing) != identity("b")
    for name, value in {"DESK_TOKEN": "1", "apiKey": "1", "PGPASSWORD": "1", "DB": "postgres://a:b@db1"}.items():
        assert identity("a", **{name: value}) != identity("a")


def test_inside_is_a_default_that_the_policy_can_narrow():
    policy = all_inside(Policy(tools={"*": {"block": ["pin"]}, "fetch": {"inside": False}}))
    tools = [policy.for_tool(name) for name in ("read_file", "fetch")]
    assert [(tool.inside, len(tool.block)) for tool in tools] == [(True, 1), (False, 1)]
