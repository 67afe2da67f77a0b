"""Each framework's own loop over plain functions, as `run(prompt, conversation_id)`. Errors are shown to the model."""

import asyncio
import functools
import inspect

from tests.parts import need_module


def chat_model():
    need_module("langchain_openai")
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="scripted", max_retries=0, default_headers={"Connection": "close"})


def _langgraph_runner(graph, is_async):
    def run(prompt, id=None):
        given = {"messages": [("user", prompt)]}, {"configurable": {"thread_id": id}} if id else {}
        return asyncio.run(graph.ainvoke(*given)) if is_async else graph.invoke(*given)

    return run


def langchain(gateway, functions, is_async=False):
    need_module("langchain")
    from langchain.agents import create_agent
    from langchain.agents.middleware import ToolRetryMiddleware

    from toolveil.integrations.langchain import ToolveilMiddleware

    middleware = [ToolRetryMiddleware(max_retries=0), ToolveilMiddleware(gateway)]
    return _langgraph_runner(create_agent(chat_model(), functions, middleware=middleware), is_async)


def tool_node(gateway, functions, is_async=False):
    need_module("langchain")
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import tools_condition

    from toolveil.integrations.langchain import ToolveilMiddleware

    model = chat_model().bind_tools(functions)
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolveilMiddleware(gateway).tool_node(functions, handle_tool_errors=True))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return _langgraph_runner(graph.compile(), is_async)


async def run_agent(agent, input, group_id=None):
    from agents import OpenAIProvider, RunConfig, Runner
    from openai import AsyncOpenAI

    async with AsyncOpenAI(max_retries=0) as client:
        config = RunConfig(
            model="scripted",
            model_provider=OpenAIProvider(openai_client=client),
            tracing_disabled=True,
            group_id=group_id,
        )
        return await Runner.run(agent, input, run_config=config)


def openai_agents(gateway, functions):
    need_module("agents")
    from agents import Agent, function_tool

    from toolveil.integrations.openai_agents import protect

    tools = [function_tool(f, failure_error_function=lambda _, error: str(error)) for f in functions]
    agent = protect(Agent(name="support", tools=tools), gateway)
    return lambda prompt, id=None: asyncio.run(run_agent(agent, prompt, id))


def run_pydantic(agent, prompt=None, **options):
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def run():
        async with AsyncOpenAI(max_retries=0) as client:
            model = OpenAIChatModel("scripted", provider=OpenAIProvider(openai_client=client))
            return await agent.run(prompt, model=model, **options)

    return asyncio.run(run())


def pydantic_ai(gateway, functions):
    need_module("pydantic_ai")
    from pydantic_ai import Agent, ModelRetry

    from toolveil.integrations.pydantic_ai import Toolveil

    def retrying(function):
        @functools.wraps(function)
        def tool(**arguments):
            try:
                return function(**arguments)
            except LookupError as error:
                raise ModelRetry(str(error)) from error

        return tool

    agent = Agent(tools=list(map(retrying, functions)), capabilities=[Toolveil(gateway)])
    return lambda prompt, id=None: run_pydantic(agent, prompt, conversation_id=id)


def anthropic(gateway, functions, is_async=False):
    need_module("anthropic")
    from anthropic import Anthropic
    from pydantic import TypeAdapter

    from toolveil.gateway import pipeline_of
    from toolveil.integrations.anthropic import arun_tool_calls, run_tool_calls
    from toolveil.session import entered_session

    tools = [{"name": f.__name__, "input_schema": TypeAdapter(f).json_schema()} for f in functions]
    sessions = {}

    def run(prompt, id=None):
        """The loop is the user's own, and so is keeping a session for each conversation."""
        session = entered_session(pipeline_of(gateway)) or sessions.setdefault(id or object(), gateway.session())
        messages = [{"role": "user", "content": prompt}]
        with Anthropic(max_retries=0) as client:
            while True:
                content = client.messages.create(
                    model="scripted", max_tokens=99, messages=messages, tools=tools
                ).content
                results = (arun_tool_calls if is_async else run_tool_calls)(session, content, functions, tools=tools)
                if not (results := asyncio.run(results) if inspect.iscoroutine(results) else results):
                    return
                messages += [{"role": "assistant", "content": content}, *results]

    return run


LOOPS = {
    **{loop.__name__: loop for loop in (langchain, tool_node, openai_agents, pydantic_ai, anthropic)},
    **{f"{loop.__name__}_async": functools.partial(loop, is_async=True) for loop in (langchain, tool_node, anthropic)},
}
