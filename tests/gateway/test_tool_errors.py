"""An inside tool's exception, which a framework or the user's own loop may show to the model."""

import asyncio
import traceback

import pytest

from tests.samples import EMAIL, PDF
from toolveil import Blocked
from toolveil.integrations import anthropic, openai
from toolveil.tool_errors import InsideToolError

USE = [{"type": "tool_use", "id": "1", "name": "lookup", "input": {}}]
CALL = [{"type": "function", "id": "1", "function": {"name": "lookup", "arguments": "{}"}}]
CALLERS = {
    "guard": lambda gateway, tool, _: gateway.guard(name="lookup")(tool)(),
    "async guard": lambda gateway, _, tool: asyncio.run(gateway.guard(name="lookup")(tool)()),
    "openai": lambda gateway, tool, _: openai.run_tool_calls(gateway, CALL, {"lookup": tool}),
    "async openai": lambda gateway, _, tool: asyncio.run(openai.arun_tool_calls(gateway, CALL, {"lookup": tool})),
    "anthropic": lambda gateway, tool, _: anthropic.run_tool_calls(gateway, USE, {"lookup": tool}),
    "async anthropic": lambda gateway, tool, _: asyncio.run(anthropic.arun_tool_calls(gateway, USE, {"lookup": tool})),
}


@pytest.fixture(params=CALLERS)
def fail_with(request, make_gateway):
    gateway = make_gateway(tools={"lookup": {"inside": True}})

    def fail_with(error):
        def tool():
            raise error

        async def async_tool():
            raise error

        return CALLERS[request.param](gateway, tool, async_tool)

    return fail_with


def test_no_part_of_the_exception_holds_the_value(fail_with):
    caused, noted = OSError("no answer"), OSError("no answer")
    caused.__cause__ = KeyError(EMAIL)
    noted.add_note(EMAIL)
    for error in (KeyError(EMAIL), caused, noted, ExceptionGroup("all failed", [caused])):
        with pytest.raises(InsideToolError, match=type(error).__name__) as caught:
            fail_with(error)
        assert EMAIL not in "".join(traceback.format_exception(caught.value))
        assert caught.value.__context__ is None


def test_a_harmless_exception_keeps_its_type_and_an_unreadable_one_is_withheld(fail_with):
    with pytest.raises(TimeoutError, match="try again"):
        fail_with(TimeoutError("try again"))
    try:
        shown = str(fail_with(ValueError(PDF)))
    except Blocked as withheld:
        shown = withheld.for_agent
    assert "The tool ran" in shown
    assert PDF not in shown
