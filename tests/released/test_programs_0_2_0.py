"""A program that follows the manual of 0.2.0 still runs. The files in programs_0_2_0/ are never edited."""

import inspect
from pathlib import Path
from pkgutil import resolve_name

import pytest

from tests.integrations.conftest import model  # noqa: F401
from tests.integrations.test_examples import EXAMPLES, assert_opens_a_ticket
from tests.manual.reader import Reader, blocks_of
from tests.parts import need_module
from toolveil import load_policy

OLD = Path(__file__).with_name("programs_0_2_0")
# Each import path that the manual showed, and the parameters that it named.
DOCUMENTED = {
    **dict.fromkeys(["Blocked", "Cause", "ConfigError", "Finding", "Held", "NotFound", "Policy"], ""),
    **dict.fromkeys(["SanitizedCall", "StoreError", "Style", "ToolveilError", "load_policy"], ""),
    "Gateway": "policy detectors account",
    **dict.fromkeys(["Gateway.redact", "Gateway.aredact", "Session.redact", "Session.aredact"], "schema trace_id"),
    **dict.fromkeys(["Gateway.collect", "Gateway.acollect"], "id wait"),
    "Gateway.session": "id known ttl",
    "Gateway.guard": "name schema skip",
    **dict.fromkeys(["Gateway.close", "Session.know", "Session.fill", "Session.receive", "Session.areceive"], ""),
    **dict.fromkeys(["Session.prepare", "Session.aprepare", "Session.call", "Session.acall"], "schema"),
    **dict.fromkeys(["Session.restore", "Session.arestore"], "once"),
    **dict.fromkeys(["Session.restore_stream", "Session.arestore_stream"], "once in_json"),
    "detect.Span": "",
    "tool_errors.InsideToolError": "",
    **{f"integrations.{sdk}.{a}run_tool_calls": "tools" for sdk in ("openai", "anthropic") for a in ("", "a")},
    "integrations.langchain.ToolveilMiddleware": "max_conversations",
    "integrations.langchain.ToolveilMiddleware.tool_node": "",
    "integrations.openai_agents.protect": "max_conversations",
    "integrations.pydantic_ai.Toolveil": "max_conversations",
}
FRAMEWORKS = {"langchain": "langchain_openai", "openai_agents": "agents", "pydantic_ai": "pydantic_ai"}


@pytest.mark.parametrize(("path", "parameters"), DOCUMENTED.items())
def test_a_documented_name_is_where_it_was(path, parameters):
    for adapter in FRAMEWORKS.keys() & path.split("."):
        need_module(FRAMEWORKS[adapter])
    found = resolve_name(f"toolveil.{path}")
    assert callable(found)
    assert not parameters or set(parameters.split()) <= inspect.signature(found).parameters.keys()


def test_the_library_examples_print_what_they_did(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = blocks_of(OLD / "library.md")
    assert len(blocks) == 6
    with Reader() as reader:
        for block in blocks:
            reader.follow(block)


def test_the_example_policy_loads():
    assert load_policy(OLD / "support-agent.toml").for_tool("send_email").allow


@pytest.mark.parametrize(("program", "module"), [*EXAMPLES.items(), ("openai_loop", "openai")])
def test_an_example_program_runs(model, program, module):  # noqa: F811
    need_module(module)
    assert_opens_a_ticket(model, OLD / f"{program}.py")
