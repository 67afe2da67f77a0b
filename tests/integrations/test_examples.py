import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.integrations.model import TOKEN
from tests.parts import need_module
from toolveil import integrations

EXAMPLES = {
    "langchain_agent": "langchain_openai",
    "openai_agents_agent": "agents",
    "pydantic_ai_agent": "pydantic_ai",
    "anthropic_loop": "anthropic",
}


@pytest.mark.parametrize(("example", "module"), EXAMPLES.items())
def test_the_example_runs(model, example, module):
    need_module(module)
    assert_opens_a_ticket(model, Path(__file__).parents[2] / "examples" / f"{example}.py")


def assert_opens_a_ticket(model, program):
    prompt = model.script("I am Mira Holt", ("create_ticket", {"body": "Call Mira Holt on 415-555-0137"}))
    command = [sys.executable, program, "scripted"]

    done = subprocess.run(
        command, env=os.environ | {"TOOLVEIL_RULES_ONLY": "true"}, capture_output=True, text=True, timeout=300
    )

    assert done.returncode == 0, done.stderr
    assert TOKEN.sub("TOKEN", done.stdout) == "the help desk received: Call TOKEN on TOKEN\nthe agent answered: done\n"
    assert "Call Mira Holt on 415-555-0137" in model.results(prompt)[0]


@pytest.mark.parametrize(("adapter", "module"), [("openai_agents", "agents"), ("pydantic_ai", "pydantic_ai")])
def test_a_missing_framework_is_named_by_its_extra(monkeypatch, adapter, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"needs toolveil's {adapter.replace('_', '-')} extra"):
        runpy.run_path(str(Path(integrations.__file__).with_name(f"{adapter}.py")))
