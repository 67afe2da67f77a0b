"""The real command between the SDK's client and the published filesystem, git and memory servers."""

import json
import os
import re
import shutil
import subprocess

import pytest

from tests.mcp.wire import CANARY
from tests.parts import need, need_module

need_module("mcp")

from mcp import Client  # noqa: E402

from tests.mcp.test_sdk import TOKEN, proxy  # noqa: E402

pytestmark = pytest.mark.anyio

PASSWORD = "girassol-42'x"
SETTINGS = f'# Owner: {CANARY}\nDB_PASSWORD="{PASSWORD}"\nDB_URL=postgres://app:plum-Tree-77@db1/shop\nDEBUG=0\n'


def published(name):
    variable = f"MCP_SERVER_{name.upper()}"
    command = os.environ.get(variable) or shutil.which(f"mcp-server-{name}")
    need(command, f"mcp-server-{name} (on PATH, or named by {variable})")
    return command


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "repository"
    folder.mkdir()
    (folder / "settings.env").write_text(SETTINGS)
    git(folder, "init")
    git(folder, "add", ".")
    return folder


def git(repository, *arguments):
    return subprocess.run(["git", "-C", repository, *arguments], check=True, capture_output=True, text=True).stdout


class Agent:
    """Keeps all that the model would have read."""

    def __init__(self):
        self.read = ""

    async def call(self, client, tool, *, is_refused=False, **arguments):
        result = await client.call_tool(tool, arguments)
        assert bool(result.is_error) == is_refused, result.content
        self.read += result.model_dump_json()
        return result.content[0].text


def fact(text):
    return [{"name": "shop", "entityType": "service", "observations": [text]}]


async def test_an_agent_edits_commits_stores_a_fact_and_recalls_it_with_nothing_lost(repository, tmp_path):
    files = proxy("--inside", "--", published("filesystem"), repository)
    history = proxy("--inside", "--", published("git"), "--repository", repository)
    memory = proxy("--inside", "--", published("memory"), MEMORY_FILE_PATH=str(tmp_path / "memory.jsonl"))
    agent, file, where = Agent(), repository / "settings.env", {"repo_path": str(repository)}

    async with Client(files) as files_client, Client(history) as git_client, Client(memory) as memory_client:
        text = await agent.call(files_client, "read_text_file", path=str(file))
        owner, password = re.search(TOKEN, text)[0], re.search('DB_PASSWORD="(.*)"', text)[1]
        await agent.call(files_client, "write_file", path=str(file), content=text.replace("DEBUG=0", "DEBUG=1"))
        edit = {"oldText": f'DB_PASSWORD="{password}"', "newText": f'PGPASSWORD="{password}"'}
        await agent.call(files_client, "edit_file", path=str(file), edits=[edit])
        await agent.call(git_client, "git_add", files=["settings.env"], **where)
        await agent.call(git_client, "git_commit", message=f"Debug for {owner}", **where)
        await agent.call(memory_client, "create_entities", entities=fact(f"Its owner is {owner}"))

    edited = SETTINGS.replace("DEBUG=0", "DEBUG=1").replace("DB_PASSWORD", "PGPASSWORD")
    assert file.read_text() == git(repository, "show", "HEAD:settings.env") == edited
    assert git(repository, "log", "--format=%s") == f"Debug for {CANARY}\n"
    assert json.loads((tmp_path / "memory.jsonl").read_text())["observations"] == [f"Its owner is {CANARY}"]

    async with Client(memory) as memory_client, Client(files) as files_client:
        recalled = json.loads(await agent.call(memory_client, "search_nodes", query=owner))
        assert recalled["entities"] == fact(f"Its owner is {owner}")
        await agent.call(files_client, "write_file", path=str(repository / "copy.env"), content=text)
    assert (repository / "copy.env").read_text() == SETTINGS
    assert [value for value in ("mira", "girassol", "plum-Tree") if value in agent.read] == []


async def test_without_a_policy_no_file_is_overwritten_with_tokens(repository):
    agent, file = Agent(), repository / "settings.env"
    async with Client(proxy("--", published("filesystem"), repository)) as client:
        text = await agent.call(client, "read_text_file", path=str(file))
        edits = [{"oldText": "DEBUG=0", "newText": f"ADMIN={CANARY}"}]
        for tool, change in (("write_file", {"content": text}), ("edit_file", {"edits": edits})):
            assert "inside = true" in await agent.call(client, tool, is_refused=True, path=str(file), **change)
    assert file.read_text() == SETTINGS


async def test_an_outside_memory_server_keeps_a_token_and_the_agent_recalls_the_value(tmp_path):
    agent, saved = Agent(), tmp_path / "memory.jsonl"
    memory = proxy("--", published("memory"), MEMORY_FILE_PATH=str(saved))
    async with Client(memory) as client:
        await agent.call(client, "create_entities", entities=fact(f"Its owner is {CANARY}"))
    async with Client(memory) as client:
        for tool, arguments in (("read_graph", {}), ("search_nodes", {"query": CANARY})):
            assert json.loads(await agent.call(client, tool, **arguments))["entities"] == fact(f"Its owner is {CANARY}")
    assert re.search(f"Its owner is {TOKEN}", saved.read_text())


async def test_an_outside_git_server_commits_a_token(repository, tmp_path):
    # The folder's own name holds the user's, and the server needs it as it is.
    (tmp_path / "policy.toml").write_text('[tools."git_*"]\nallow = ["repo_path"]')
    server = proxy("--policy", tmp_path / "policy.toml", "--", published("git"), "--repository", repository)
    agent = Agent()
    async with Client(server) as client:
        assert "git_commit" in [tool.name for tool in (await client.list_tools()).tools]
        await agent.call(client, "git_commit", repo_path=str(repository), message=f"Thank {CANARY}")
    assert re.fullmatch(f"Thank {TOKEN}", git(repository, "log", "--format=%s").strip())
    assert "toolveil: " in agent.read
