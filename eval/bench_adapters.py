"""What each framework adapter adds to a call, beyond the gateway's own time.

    python eval/bench_adapters.py [--calls N]

Each round times three things in turn, so that all meet the same load: the framework running a tool, the gateway's
round trip on that call (redact, audit, restore), and the framework running the tool through the adapter. The adapter's
share is the third less the other two, round by round. No model is asked: the frameworks are entered where they run a
tool, and for Pydantic AI, where they call a capability.
"""

import argparse
import asyncio
import inspect
import json
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

from toolveil import Gateway, Session

WARM_UP = 30
SCHEMA = {"type": "object", "properties": {"body": {"type": "string"}}, "required": ["body"]}
BODIES = {
    "nothing personal": "The export to CSV stops after the first page.",
    "an email and a phone": "Write to mira.holt@mailbox.org or call 415-555-0137.",
}
# A call without the adapter, and the same call with it.
Pair = tuple[Callable[[], Any], Callable[[], Any]]


def create_ticket(body: str) -> str:
    """Open a ticket."""
    return body


async def acreate_ticket(body: str) -> str:
    """Open a ticket."""
    return body


def langchain(gateway: Gateway, arguments: dict[str, str], is_async: bool) -> Pair:
    from langchain_core.tools import StructuredTool
    from langgraph.prebuilt.tool_node import ToolCallRequest, ToolRuntime

    from toolveil.integrations.langchain import ToolveilMiddleware

    tool, middleware = StructuredTool.from_function(create_ticket, acreate_ticket), ToolveilMiddleware(gateway)
    call = {"type": "tool_call", "id": "1", "name": tool.name, "args": arguments}
    runtime = ToolRuntime({}, None, {"configurable": {"thread_id": "1"}}, print, "1", None)
    request = ToolCallRequest(call, tool, {"messages": []}, runtime)
    wrap = middleware.awrap_tool_call if is_async else middleware.wrap_tool_call

    def handler(request: ToolCallRequest) -> Any:
        return (tool.ainvoke if is_async else tool.invoke)(request.tool_call)

    return lambda: handler(request), lambda: wrap(request, handler)


def openai_agents(gateway: Gateway, arguments: dict[str, str], is_async: bool) -> Pair:
    from agents import Agent, function_tool
    from agents.tool import invoke_function_tool
    from agents.tool_context import ToolContext

    from toolveil.integrations.openai_agents import protect

    tool, text = function_tool(acreate_ticket, name_override="create_ticket"), json.dumps(arguments)
    context = ToolContext(None, tool_name=tool.name, tool_call_id="1", tool_arguments=text)
    plain = Agent(name="support", tools=[tool])
    guarded = protect(plain.clone(), gateway)

    async def turn(agent: Agent) -> Any:
        [listed] = await agent.get_all_tools(context)
        return await invoke_function_tool(function_tool=listed, context=context, arguments=text)

    return lambda: turn(plain), lambda: turn(guarded)


def pydantic_ai(gateway: Gateway, arguments: dict[str, str], is_async: bool) -> Pair:
    from pydantic_ai import RunContext, RunUsage, ToolCallPart, ToolDefinition
    from pydantic_ai.models.test import TestModel

    from toolveil.integrations.pydantic_ai import Toolveil

    capability, tool = Toolveil(gateway), ToolDefinition(name="create_ticket", parameters_json_schema=SCHEMA)
    context = RunContext(deps=None, model=TestModel(), usage=RunUsage(), conversation_id="1")
    call = ToolCallPart(tool.name, arguments)

    async def handler(arguments: dict[str, str]) -> str:
        return await acreate_ticket(**arguments)

    async def guarded() -> Any:
        await capability.prepare_tools(context, [tool])
        return await capability.wrap_tool_execute(context, call=call, tool_def=tool, args=arguments, handler=handler)

    return lambda: handler(arguments), guarded


def anthropic(gateway: Gateway, arguments: dict[str, str], is_async: bool) -> Pair:
    from anthropic.types import ToolUseBlock

    from toolveil.integrations.anthropic import arun_tool_calls, run_tool_calls

    run, function = (arun_tool_calls, acreate_ticket) if is_async else (run_tool_calls, create_ticket)
    content = [ToolUseBlock(type="tool_use", id="1", name="create_ticket", input=arguments)]
    session, tools = gateway.session(), [{"name": "create_ticket", "input_schema": SCHEMA}]
    return lambda: function(**arguments), lambda: run(session, content, {"create_ticket": function}, tools=tools)


def gateway_alone(session: Session, arguments: Any, is_async: bool) -> Callable[[], Any]:
    call, function = (session.acall, acreate_ticket) if is_async else (session.call, create_ticket)

    def dispatch(redacted: Any) -> Any:
        return function(**json.loads(redacted) if isinstance(redacted, str) else redacted)

    return lambda: call("create_ticket", arguments, dispatch, schema=SCHEMA)


async def milliseconds(call: Callable[[], Any], body: str) -> float:
    start = time.perf_counter()
    result = call()
    result = await result if inspect.isawaitable(result) else result
    elapsed = time.perf_counter() - start
    if body not in str(result):  # a blocked call would be timed as a fast one
        raise SystemExit(f"the call did not come back whole: {result}")
    return elapsed * 1000


async def one_round(timed: tuple[Callable[[], Any], ...], body: str) -> list[float]:
    """In a new order each time: whatever follows the wait for the disk starts on cold caches."""
    times = {call: await milliseconds(call, body) for call in random.sample(timed, len(timed))}
    return [times[call] for call in timed]


async def measure(gateway: Gateway, calls: int) -> None:
    print("| Adapter | Call | Gateway, median ms | Adapter adds, median ms | Under 1 ms |\n|---|---|---|---|---|")
    both = [(adapter, is_async) for adapter in (langchain, anthropic) for is_async in (False, True)]
    for adapter, is_async in [*both, (openai_agents, True), (pydantic_ai, True)]:
        for label, body in BODIES.items():
            arguments = {"body": body}
            plain, guarded = adapter(gateway, arguments, is_async)
            given = json.dumps(arguments) if adapter is openai_agents else arguments
            timed = plain, gateway_alone(gateway.session(), given, is_async), guarded
            rounds = [await one_round(timed, body) for _ in range(WARM_UP + calls)][WARM_UP:]
            own = statistics.median(own for _, own, _ in rounds)
            added = statistics.median(whole - own - tool for tool, own, whole in rounds)
            name = f"{adapter.__name__}, {'async' if is_async else 'sync'}"
            print(f"| {name} | {label} | {own:.2f} | {added:.2f} | {'yes' if added < 1 else 'no'} |")


def main() -> None:
    random.seed(0)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=1000)
    calls = parser.parse_args().calls
    if calls < 1:
        parser.error("--calls is at least 1")
    with tempfile.TemporaryDirectory() as home:
        os.environ.pop("TOOLVEIL_DATABASE_URL", None)  # these calls do not belong in a real audit trail
        os.environ.update(TOOLVEIL_HOME=home, OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false")
        with Gateway() as gateway:
            asyncio.run(measure(gateway, calls))


if __name__ == "__main__":
    main()
