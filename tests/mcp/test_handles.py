"""Opaque values that a server issued go back to it."""

import base64
import json
import random
import string
import uuid

import pytest

from tests.mcp.test_inbound import saying
from tests.mcp.wire import CANARY, Wire, text_of
from tests.oversight.people import desk_for
from toolveil.oversight.trail import Filter, Trail

pytestmark = pytest.mark.anyio

DICE = random.Random(14)


def noise(length):
    return "".join(DICE.choices(string.ascii_letters + string.digits, k=length))


def encoded(value):
    return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")


JWT = f"{encoded({'alg': 'HS256'})}.{encoded({'sub': CANARY})}.{noise(43)}"
HANDLES = [
    JWT,
    noise(16),
    f"sess_{noise(24)}",
    f"cart:{noise(20)}",
    DICE.randbytes(16).hex(),
    base64.b64encode(DICE.randbytes(31)).decode(),
    str(uuid.UUID(int=DICE.getrandbits(128))),
]
WAYS = {
    "structured": lambda handle: {"structuredContent": {"handle": handle}},
    "JSON text": lambda handle: saying(json.dumps({"text": f"Made:\n{handle}"})),
    "prose": lambda handle: saying(f"Your handle is {handle}. Keep it."),
    "labelled": lambda handle: saying(f"ok handle={handle}"),
}


async def issue(wire, result, tool="note"):
    wire.call(0, tool)
    await wire.answer(result=result)


async def passed_back(wire, value):
    wire.call(1, "note", {"access_token": value})
    return (await wire.answer(result={}))[0]["params"]["arguments"]["access_token"]


@pytest.mark.parametrize("way", WAYS)
async def test_a_handle_goes_back_whole_and_is_recorded_as_passed(gateway, way):
    async with Wire(gateway) as wire:
        for handle in HANDLES:
            await issue(wire, WAYS[way](handle))
            assert [await passed_back(wire, handle) for _ in range(2)] == [handle] * 2
    findings = [finding for record in Trail(gateway.store, "default").all(Filter()) for finding in record.findings]
    assert [(finding.category, finding.action) for finding in findings] == [("SECRET", "passed")] * 2 * len(HANDLES)
    assert b"toolveil:" not in wire.client_bytes


async def test_only_a_whole_argument_on_the_same_connection_is_a_handle(gateway):
    async with Wire(gateway) as wire, Wire(gateway) as other:
        await issue(wire, saying(JWT))
        for connection, value in ((other, JWT), (wire, f"Bearer {JWT}"), (wire, JWT[:-1]), (wire, JWT + "x")):
            assert "eyJ" not in await passed_back(connection, value)


@pytest.mark.parametrize(
    "value",
    [CANARY, "GB33BUKB20201555555555", "4111111111111111", "Summer2024!", "girassol-4242", f"gh{'p'}_{noise(36)}"],
)
async def test_a_personal_value_a_guessed_password_and_a_vendors_key_are_no_handles(gateway, value):
    async with Wire(gateway) as wire:
        await issue(wire, saying(value))
        assert value not in await passed_back(wire, value)


async def test_a_restored_secret_and_an_inside_tools_secret_are_no_handles(make_gateway):
    restored, inside = noise(24), noise(24)
    async with Wire(make_gateway(tools={"crm": {"inside": True}}), tools=("note", "crm")) as wire:
        await issue(wire, saying(token := await passed_back(wire, restored)))
        assert restored.encode() in wire.client_bytes
        assert await passed_back(wire, restored) == token
        await issue(wire, saying(inside), "crm")
        assert await passed_back(wire, inside) != inside


async def test_a_block_wins(make_gateway):
    async with Wire(make_gateway(tools={"note": {"block": [{"categories": ["SECRET"]}]}})) as wire:
        await issue(wire, saying(JWT))
        wire.call(1, "note", {"handle": JWT})
        assert "blocks SECRET" in text_of(await wire.client_hears())


async def test_a_call_with_a_handle_can_be_approved(make_gateway):
    gateway = make_gateway(tools={"note": {"review": True}})
    async with Wire(gateway) as wire:
        await issue(wire, saying(JWT))
        wire.call(1, "note", {"handle": JWT, "to": CANARY})
        assert "holding" in text_of(await wire.client_hears())
    [held] = Trail(gateway.store, "default").all(Filter(outcome="held"))
    desk_for(gateway).approve(held.call_id)
    assert gateway.collect(held.call_id).arguments["handle"] == JWT
