"""The OpenAI Agents SDK. Its guardrails cannot rewrite arguments, so an agent's tools are wrapped as it lists them."""

import inspect
import json
from collections.abc import Awaitable, Callable
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

from toolveil.errors import Blocked, ConfigError
from toolveil.formats.results import is_read_by_code, with_note
from toolveil.gateway import Gateway, pipeline_of
from toolveil.integrations.conversations import MAX_CONVERSATIONS, Conversations
from toolveil.integrations.extras import needs_extra
from toolveil.integrations.toolbox import as_dict
from toolveil.session import Session, around_trip
from toolveil.support.offload import offload

with needs_extra("openai-agents"):
    import agents
    from agents import AgentBase, CustomTool, FunctionTool, Handoff, ItemHelpers, RunContextWrapper, ShellTool
    from agents.tool import _DEFAULT_FAILURE_HANDLED_ATTR
    from agents.tool_context import ToolContext
    from agents.util._approvals import evaluate_function_tool_approval

AnyAgent = TypeVar("AnyAgent", bound=AgentBase[Any])

# These run at the provider, before the call is reported to us.
_HOSTED = (
    *(agents.WebSearchTool, agents.FileSearchTool, agents.CodeInterpreterTool, agents.ImageGenerationTool),
    *(agents.HostedMCPTool, agents.ToolSearchTool, agents.ProgrammaticToolCallingTool),
)


def protect(agent: AnyAgent, gateway: Gateway, *, max_conversations: int = MAX_CONVERSATIONS) -> AnyAgent:
    """Guard this agent in place, with its MCP servers, its clones, and every agent that it hands off to or calls.

    Raises `ConfigError` for a tool that runs on this machine and cannot be guarded.
    """
    _guards.setdefault(gateway, _Guard(gateway, max_conversations)).protect(agent)
    return agent


class _Run:
    """Marks a run's `Usage`, which its tools and nested agents share, and which a paused run copies."""

    group_id: str | None = None

    def __deepcopy__(self, _: object) -> Self:
        return self


class _Guard:
    def __init__(self, gateway: Gateway, max_conversations: int) -> None:
        self._judges = pipeline_of(gateway).judges
        self._conversations = Conversations(gateway, max_conversations)
        self._classes: dict[type, type] = {}

    def protect(self, agent: AgentBase[Any]) -> None:
        if (guard := getattr(agent, "_toolveil", None)) is self:
            return
        if guard:
            raise ConfigError(f"the agent {agent.name} is already protected by another gateway")
        # A subclass, since `clone()` keeps the class and would drop anything set on the instance.
        plain = type(agent)
        agent.__class__ = self._classes.get(plain) or self._classes.setdefault(plain, self._subclass(plain))
        self._follow_handoffs(agent)
        for tool in agent.tools:
            self._guarded(tool)  # refuses now what it would refuse at the first turn

    def _subclass(self, plain: Any) -> type:
        async def get_all_tools(agent: AgentBase[Any], run_context: RunContextWrapper[Any]) -> list[Any]:
            self._follow_handoffs(agent)
            return [self._guarded(tool) for tool in await plain.get_all_tools(agent, run_context)]

        return type(plain.__name__, (plain,), {"get_all_tools": get_all_tools, "_toolveil": self})

    def _follow_handoffs(self, agent: AgentBase[Any]) -> None:
        for target in getattr(agent, "handoffs", ()):
            if not isinstance(target, Handoff):
                self.protect(target)
            elif getattr(target.on_invoke_handoff, "_toolveil", None) is not self:
                self._guard_handoff(target)

    def _guard_handoff(self, handoff: Handoff[Any, Any]) -> None:
        invoke, on_failure = handoff.on_invoke_handoff, handoff.failure_error_function

        async def on_invoke_handoff(context: RunContextWrapper[Any], arguments: str) -> Any:
            if handoff.input_json_schema.get("properties"):
                session = self._session(context)
                arguments = await session.aprepare(handoff.tool_name, arguments, schema=handoff.input_json_schema)
            self.protect(target := await invoke(context, arguments))
            return target

        def failure_error_function(context: RunContextWrapper[Any], error: Exception) -> Any:
            if isinstance(error, Blocked):
                return error.for_agent
            if on_failure is None:
                raise error
            return on_failure(context, error)

        if target := handoff._agent_ref and handoff._agent_ref():
            self.protect(target)
        vars(on_invoke_handoff)["_toolveil"] = self
        handoff.on_invoke_handoff, handoff.failure_error_function = on_invoke_handoff, failure_error_function

    def _guarded(self, tool: Any) -> Any:
        if isinstance(tool, FunctionTool):
            if tool._agent_instance is not None:
                self.protect(tool._agent_instance)
            invoke = self._invoker(tool, tool.qualified_name, tool.params_json_schema)
            return _with(tool, on_invoke_tool=invoke, needs_approval=_approval_rule(tool))
        if isinstance(tool, CustomTool):
            return _with(tool, on_invoke_tool=self._invoker(tool, tool.name, None))
        is_hosted = isinstance(tool, _HOSTED) or (isinstance(tool, ShellTool) and tool.executor is None)
        if is_hosted or self._judges.tool(tool.name).bypass:
            return tool
        raise ConfigError(
            f"toolveil cannot guard {type(tool).__name__}; use a function tool in its place, or let it run unguarded "
            f'with bypass = true under [tools."{tool.name}"] in the policy'
        )

    def _invoker(self, tool: Any, name: str, schema: dict[str, Any] | None) -> Callable[..., Awaitable[Any]]:
        async def on_invoke_tool(context: ToolContext[Any], arguments: str) -> Any:
            async def dispatch(redacted: str) -> Any:
                with session:
                    result = tool.on_invoke_tool(context, redacted)
                    return await result if inspect.isawaitable(result) else result

            session = self._session(context)
            try:
                result, note = await around_trip(session, name, arguments, dispatch, schema)
            except Blocked as problem:
                setattr(context, _DEFAULT_FAILURE_HANDLED_ATTR, True)  # an error need not fit the output schema
                return problem.for_agent
            return await offload(_noted, result, note) if note and _takes_a_note(tool, context) else result

        return on_invoke_tool

    def _session(self, context: RunContextWrapper[Any]) -> Session:
        run = vars(context.usage).setdefault("_toolveil_run", _Run())
        if config := getattr(context, "run_config", None):  # a handoff is not given it
            run.group_id = config.group_id or run.group_id
        return self._conversations.session(run.group_id, run)


# One for each gateway, so that agents protected one by one still share a conversation's session.
_guards: WeakValueDictionary[Gateway, _Guard] = WeakValueDictionary()


def _takes_a_note(tool: Any, context: ToolContext[Any]) -> bool:
    """Not if code reads the result, if it has to fit a schema, or if it may be the run's final output."""
    behavior = getattr(context.agent, "tool_use_behavior", "run_llm_again")
    if isinstance(behavior, dict):
        may_end_run = bool({tool.name, getattr(tool, "qualified_name", "")} & set(behavior["stop_at_tool_names"]))
    else:
        may_end_run = behavior != "run_llm_again"
    caller = as_dict(getattr(context.tool_call, "caller", None))
    return not (may_end_run or getattr(tool, "output_json_schema", None) or is_read_by_code(caller))


def _noted(result: Any, note: str) -> Any:
    """The SDK shows images and the like as parts, and any other result as its `str`."""
    if ItemHelpers._convert_tool_output_as_structured(result) is None:
        return with_note(str(result), note)
    return with_note(list(result) if isinstance(result, list | tuple) else [result], note)


def _approval_rule(tool: FunctionTool) -> Any:
    """The SDK also asks for approval when validation would change the arguments, but only of a tool that it made."""

    async def needs_approval(context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        text = await offload(json.dumps, arguments)
        return (await evaluate_function_tool_approval(tool, context, text, call_id)).outcome != "invoke"

    return needs_approval if callable(tool.needs_approval) else tool.needs_approval


def _with(tool: Any, **changes: Any) -> Any:
    """Other agents may use the tool too. `copy.copy` would work its schema out again on every turn."""
    changed = object.__new__(type(tool))
    vars(changed).update(vars(tool), **changes)
    return changed
