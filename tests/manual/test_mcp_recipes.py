"""The MCP recipes of docs/recipes.md: the real command and default detectors, between the SDK's client and servers."""

import sys
from functools import partial
from pathlib import Path

import pytest

from tests.manual.reader import TOP, is_shown
from tests.parts import need_module

need_module("mcp")

from mcp import Client  # noqa: E402

from tests.manual import recipe_servers  # noqa: E402
from tests.mcp.conftest import anyio_backend  # noqa: E402, F401
from tests.mcp.test_sdk import proxy, serving  # noqa: E402

pytestmark = pytest.mark.anyio

EMAIL = "mira@example.org"
NOTES = f"Customer: Mira Holt <{EMAIL}>\nDB_PASSWORD=girassol-42\n"


def file_server(*options):
    return Client(proxy(*options, "--", sys.executable, recipe_servers.__file__))


async def answer(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.content[0].text


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


@pytest.fixture
def notes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("files", EMAIL).mkdir(parents=True)
    Path("files", EMAIL, "Mira Holt.txt").touch()
    file = Path("files", EMAIL, "notes.txt")
    file.write_text(NOTES, encoding="utf-8")
    return file


async def test_a_local_server_is_read_as_tokens_and_edited_without_loss(notes):
    async with file_server("--policy", TOP / "examples/local-mcp.toml") as client:
        folder = "files/" + await answer(client, "list_directory", path="files")
        assert is_shown(folder, "files/[EMAIL_3F9A1B2C]")
        text = await answer(client, "read_text_file", path=f"{folder}/notes.txt")
        assert is_shown(text, "Customer: [PERSON_NAME_3F9A1B2C] <[EMAIL_3F9A1B2C]> DB_PASSWORD=[SECRET_3F9A1B2C]")
        await answer(client, "write_file", path=f"{folder}/notes.txt", content=f"{text}DEBUG=1\n")

        name, _ = (await answer(client, "list_directory", path=folder)).splitlines()
        assert is_shown(name, "[PERSON_NAME_3F9A1B2C].txt")
        await answer(client, "write_file", path=f"{folder}/{name}", content=name)
    assert notes.read_text(encoding="utf-8") == f"{NOTES}DEBUG=1\n"
    assert notes.with_name("Mira Holt.txt").read_text() == "Mira Holt.txt"


async def test_an_inside_server_edits_without_loss(notes):
    async with file_server("--inside") as client:
        text = await answer(client, "read_text_file", path=str(notes))
        assert [value for value in ("Holt", EMAIL, "girassol") if value in text] == []
        await answer(client, "write_file", path=str(notes), content=f"{text}DEBUG=1\n")
    assert notes.read_text(encoding="utf-8") == f"{NOTES}DEBUG=1\n"


async def test_an_outside_server_gets_the_requester_and_otherwise_tokens(tmp_path):
    tickets, body = [], "Call Mira Holt on 415-555-0137, or write to help@acme.example"
    with serving(tmp_path / "upstream", partial(recipe_servers.help_desk, tickets)) as url:
        help_desk = proxy("--policy", TOP / "examples/outside-mcp.toml", "--url", url)
        async with Client(help_desk) as client:
            opened, note = (await client.call_tool("create_ticket", {"requester": EMAIL, "body": body})).content
            assert (opened.text, note.text[:9]) == (f"Opened: {body}", "toolveil:")
            card = await refusal(client, "create_ticket", requester=EMAIL, body="Card 4111 1111 1111 1111")
            assert "blocks CREDIT_CARD" in card
            assert "blocks PERSON_NAME" in await refusal(client, "search_tickets", query="Mira Holt")
        async with Client(help_desk) as client:
            assert await answer(client, "search_tickets", query="Call") == body
            await answer(client, "create_ticket", requester=EMAIL, body=EMAIL)
            await answer(client, "create_ticket", requester=tickets[1]["body"], body="Again")

    first, second, third = tickets
    assert first["requester"] == EMAIL
    assert is_shown(first["body"], "Call [PERSON_NAME_3F9A1B2C] on [PHONE_3F9A1B2C], or write to help@acme.example")
    assert third["requester"] == EMAIL != second["body"]
    assert [value for value in ("Holt", "555-0137", "4111 1111") if value in (tmp_path / "upstream").read_text()] == []
