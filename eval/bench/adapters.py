"""What each framework adapter adds. No model is asked: a framework is entered where it runs a tool."""

import asyncio
import json
from typing import Any

from bench import overhead
from bench.inputs import SCHEMA
from bench.measure import BenchmarkError
from bench.overhead import RoundTrip
from bench.plan import Plan
from bench.report import table
from bench.sides import default_gateway
from toolveil import Gateway, Session

# A call without the adapter, and the same call with it.
Pair = tuple[RoundTrip, RoundTrip]


def echo(body: str) -> str:
    """Give the body back."""
    return body


async def aecho(body: str) -> str:
    """Give the body back."""
    return body


def _langchain(gateway: Gateway, is_async: bool) -> Pair:
    from langchain_core.tools import StructuredTool
    from langgraph.prebuilt.tool_node import ToolCallRequest, ToolRuntime

    from toolveil.integrations.langchain import ToolveilMiddleware

    tool, middleware = StructuredTool.from_function(echo, aecho), ToolveilMiddleware(gateway)
    runtime = ToolRuntime({}, None, {"configurable": {"thread_id": "1"}}, print, "1", None)
    wrap = middleware.awrap_tool_call if is_async else middleware.wrap_tool_call

    def request(body: str) -> ToolCallRequest:
        call = {"type": "tool_call", "id": "1", "name": tool.name, "args": {"body": body}}
        return ToolCallRequest(call, tool, {"messages": []}, runtime)

    def handler(request: ToolCallRequest) -> Any:
        return (tool.ainvoke if is_async else tool.invoke)(request.tool_call)

    return lambda body: handler(request(body)), lambda body: wrap(request(body), handler)


def _anthropic(gateway: Gateway, is_async: bool) -> Pair:
    from anthropic.types import ToolUseBlock

    from toolveil.integrations.anthropic import arun_tool_calls, run_tool_calls

    run, function = (arun_tool_calls, aecho) if is_async else (run_tool_calls, echo)
    session, tools = gateway.session(), [{"name": "echo", "input_schema": SCHEMA}]

    def block(body: str) -> ToolUseBlock:
        return ToolUseBlock(type="tool_use", id="1", name="echo", input={"body": body})

    return (
        lambda body: function(**block(body).input),
        lambda body: run(session, [block(body)], {"echo": function}, tools=tools),
    )


def _openai_agents(gateway: Gateway, _: bool) -> Pair:
    from agents import Agent, function_tool
    from agents.tool import invoke_function_tool
    from agents.tool_context import ToolContext

    from toolveil.integrations.openai_agents import protect

    plain = Agent(name="support", tools=[function_tool(aecho, name_override="echo")])
    guarded = protect(plain.clone(), gateway)
    context = ToolContext(None, tool_name="echo", tool_call_id="1", tool_arguments="{}")

    async def turn(agent: Agent, body: str) -> Any:
        [tool] = await agent.get_all_tools(context)
        return await invoke_function_tool(function_tool=tool, context=context, arguments=json.dumps({"body": body}))

    return lambda body: turn(plain, body), lambda body: turn(guarded, body)


def _pydantic_ai(gateway: Gateway, _: bool) -> Pair:
    from pydantic_ai import RunContext, RunUsage, ToolCallPart, ToolDefinition
    from pydantic_ai.models.test import TestModel

    from toolveil.integrations.pydantic_ai import Toolveil

    capability, tool = Toolveil(gateway), ToolDefinition(name="echo", parameters_json_schema=SCHEMA)
    context = RunContext(deps=None, model=TestModel(), usage=RunUsage(), conversation_id="1")

    async def handler(arguments: dict[str, str]) -> str:
        return await aecho(**arguments)

    async def guarded(body: str) -> Any:
        await capability.prepare_tools(context, [tool])
        call = ToolCallPart(tool.name, {"body": body})
        return await capability.wrap_tool_execute(context, call=call, tool_def=tool, args=call.args, handler=handler)

    return lambda body: handler({"body": body}), guarded


_ADAPTERS = {
    "LangChain, sync": (_langchain, False),
    "LangChain, async": (_langchain, True),
    "Anthropic, sync": (_anthropic, False),
    "Anthropic, async": (_anthropic, True),
    "OpenAI Agents": (_openai_agents, True),
    "Pydantic AI": (_pydantic_ai, True),
}


def _gateway_alone(session: Session, is_async: bool, as_text: bool) -> RoundTrip:
    call, function = (session.acall, aecho) if is_async else (session.call, echo)
    write, read = (json.dumps, json.loads) if as_text else (dict, dict)
    return lambda body: call("echo", write({"body": body}), lambda sent: function(**read(sent)), schema=SCHEMA)


def adapters(plan: Plan) -> str:
    rows = []
    with default_gateway() as gateway, default_gateway() as other:
        for name, (adapter, is_async) in _ADAPTERS.items():
            try:
                plain, wrapped = adapter(gateway, is_async)
            except ModuleNotFoundError as error:
                raise BenchmarkError(f"{error.name} is not installed; eval/bench.sh installs it") from None
            alone = _gateway_alone(other.session(), is_async, as_text=adapter is _openai_agents)
            rows += ([name, *row] for row in asyncio.run(overhead.rows(plan, plain, alone, wrapped)))
    return table(["Adapter", *overhead.HEADER], rows)
