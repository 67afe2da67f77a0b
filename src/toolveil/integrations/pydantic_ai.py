"""A Pydantic AI capability, which meets every tool call however the tool was registered."""

import dataclasses
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from pydantic import BaseModel, ValidationError

from toolveil.errors import Blocked, ConfigError
from toolveil.formats.results import with_note
from toolveil.gateway import Gateway, pipeline_of
from toolveil.integrations.conversations import MAX_CONVERSATIONS, Conversations
from toolveil.integrations.extras import needs_extra
from toolveil.session import Session, aprepare_call, error_redactor, is_inside
from toolveil.support.offload import offload
from toolveil.tool_errors import aredacting_errors

with needs_extra("pydantic-ai"):
    from pydantic_ai import RunContext
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.exceptions import (
        ApprovalRequired,
        CallDeferred,
        ModelRetry,
        SkipToolExecution,
        ToolFailed,
        ToolFailedError,
        ToolRetryError,
    )
    from pydantic_ai.messages import ToolCallPart, ToolReturn
    from pydantic_ai.tools import ToolDefinition

# What the framework turns into a message for the model.
_SHOWN = (ToolRetryError, ToolFailedError, ModelRetry, ToolFailed, SkipToolExecution, ValidationError)


class Toolveil(AbstractCapability[Any]):
    """`Agent(..., capabilities=[Toolveil(gateway)])`."""

    def __init__(self, gateway: Gateway, *, max_conversations: int = MAX_CONVERSATIONS) -> None:
        self._conversations = Conversations(gateway, max_conversations)
        self._judges = pipeline_of(gateway).judges

    @classmethod
    def get_serialization_name(cls) -> None:
        """An agent spec cannot hold a gateway."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def prepare_tools(self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]) -> list[ToolDefinition]:
        for tool in tool_defs:
            if tool.kind == "external" and not self._judges.tool(tool.name).bypass:
                raise ConfigError(
                    f"{tool.name} is an external tool, which runs where toolveil cannot guard it; redact its calls "
                    f'yourself, and add bypass = true under [tools."{tool.name}"] in the policy'
                )
        return tool_defs

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        session = self._conversations.session(ctx.conversation_id or ctx.run_id)
        name, schema = call.tool_name, tool_def.parameters_json_schema
        try:
            parameter = await _sole_object(args, call, schema)
            prepared = await aprepare_call(session, name, args[parameter] if parameter else args, schema)
            args = {parameter: prepared.arguments} if parameter else prepared.arguments
            try:
                async with aredacting_errors(error_redactor(session, name), (*_SHOWN, ApprovalRequired, CallDeferred)):
                    with session:
                        result = await handler(args)
            except _SHOWN as error:
                raise await _received_error(session, name, error, prepared.note) from None
            return _noted(await _received(session, name, result), prepared.note)
        except Blocked as problem:
            # Not `ModelRetry`: a second block would use up the tool's retries and end the run.
            raise ToolFailed(problem.for_agent) from None


async def _sole_object(args: dict[str, Any], call: ToolCallPart, schema: Mapping[str, Any]) -> str | None:
    """A tool with one object for a parameter shows the model that object's fields, so paths and schema start there."""
    if len(args) != 1:
        return None
    [(parameter, value)] = args.items()
    is_object = isinstance(value, BaseModel) or dataclasses.is_dataclass(value)
    is_typed_dict = isinstance(value, dict) and parameter not in await offload(lambda _: call.args_as_dict(), call.args)
    return parameter if (is_object or is_typed_dict) and schema.get("properties", {}).keys() - {parameter} else None


async def _received(session: Session, name: str, result: Any) -> Any:
    receive = partial(session.areceive, name)
    if not isinstance(result, ToolReturn):
        return await receive(result)
    # The metadata is the application's, and the model never sees it.
    return dataclasses.replace(
        result,
        return_value=await receive(result.return_value),
        content=result.content and await receive(result.content),
        metadata=result.metadata if is_inside(session, name) else await receive(result.metadata),
    )


def _noted(result: Any, note: str) -> Any:
    """A result that is not text keeps its type, and the note follows it."""
    if not note or isinstance(result, str):
        return with_note(result, note)
    whole = result if isinstance(result, ToolReturn) else ToolReturn(result)
    if isinstance(whole.return_value, str):
        return dataclasses.replace(whole, return_value=with_note(whole.return_value, note))
    content = [whole.content] if isinstance(whole.content, str) else whole.content or ()
    return dataclasses.replace(whole, content=[*content, note])


async def _received_error(session: Session, name: str, error: Exception, note: str) -> Exception:
    async def receive(content: Any) -> Any:
        shown = await session.areceive(name, content)
        return with_note(shown, note) if isinstance(shown, str) else shown

    match error:
        case ToolRetryError(tool_retry=retry):
            # In place: the framework has noted the attempt on it.
            ToolRetryError.__init__(error, dataclasses.replace(retry, content=await receive(retry.content)))
        case ToolFailedError(tool_failed=failed):
            return ToolFailedError(dataclasses.replace(failed, content=await receive(failed.content)))
        case SkipToolExecution(result=result):
            return SkipToolExecution(_noted(await _received(session, name, result), note))
        case ToolFailed(message=message):
            return ToolFailed(await receive(message))
        case ValidationError() if is_inside(session, name):
            # Its own text cuts long values short, and half an address is not recognised.
            return ModelRetry(await receive(error.json(include_url=False, include_context=False)))
        case ModelRetry(message=message):
            return ModelRetry(await receive(message))
    return error
