"""Middleware for LangChain's `create_agent`, and the same hooks for a LangGraph `ToolNode`."""

import copy
import dataclasses
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from toolveil.errors import Blocked
from toolveil.formats.results import with_note
from toolveil.gateway import Gateway
from toolveil.integrations.conversations import MAX_CONVERSATIONS, Conversations
from toolveil.integrations.extras import needs_extra
from toolveil.session import Session, aprepare_call, error_redactor, is_inside, prepare_call
from toolveil.tool_errors import aredacting_errors, redacting_errors

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware
    from langchain_core.messages import BaseMessage, ToolMessage
    from langgraph.errors import GraphBubbleUp
    from langgraph.prebuilt import ToolNode
    from langgraph.prebuilt.tool_node import ToolCallRequest
    from langgraph.runtime import DEFAULT_RUNTIME
    from langgraph.types import Command, Overwrite, Send


class ToolveilMiddleware(AgentMiddleware[Any, Any]):
    """`create_agent(..., middleware=[ToolveilMiddleware(gateway)])`. Put it last, so that it is next to the tool."""

    def __init__(self, gateway: Gateway, *, max_conversations: int = MAX_CONVERSATIONS) -> None:
        super().__init__()
        self._conversations = Conversations(gateway, max_conversations)

    def tool_node(self, tools: Sequence[Any], **options: Any) -> ToolNode:
        """In place of `ToolNode(tools, **options)`, in a graph of your own."""
        return ToolNode(tools, wrap_tool_call=self.wrap_tool_call, awrap_tool_call=self.awrap_tool_call, **options)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        session, call = self._session(request), request.tool_call
        name = call["name"]
        try:
            prepared = prepare_call(session, name, call["args"], _schema(request))
            with redacting_errors(error_redactor(session, name), (GraphBubbleUp,)), session:
                returned = handler(request.override(tool_call={**call, "args": prepared.arguments}))
            result = _Result(returned, request, session, prepared.note)
            return result.with_parts([session.receive(name, part) for part in result.parts])
        except Blocked as problem:
            return _refusal(request, problem)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        session, call = self._session(request), request.tool_call
        name = call["name"]
        try:
            prepared = await aprepare_call(session, name, call["args"], _schema(request))
            async with aredacting_errors(error_redactor(session, name), (GraphBubbleUp,)):
                with session:
                    returned = await handler(request.override(tool_call={**call, "args": prepared.arguments}))
            result = _Result(returned, request, session, prepared.note)
            return result.with_parts([await session.areceive(name, part) for part in result.parts])
        except Blocked as problem:
            return _refusal(request, problem)

    def _session(self, request: ToolCallRequest) -> Session:
        # A node is not told which run it is in, but each run makes its own stream writer. Outside a graph there is
        # one for everybody.
        writer = request.runtime.stream_writer
        run = None if writer is DEFAULT_RUNTIME.stream_writer else writer
        return self._conversations.session(request.runtime.config.get("configurable", {}).get("thread_id"), run)


def _refusal(request: ToolCallRequest, problem: Blocked) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(problem.for_agent, tool_call_id=call["id"], name=call["name"], status="error")


def _schema(request: ToolCallRequest) -> Mapping[str, Any] | None:
    """What the model was shown, which leaves out injected arguments."""
    described = request.tool.tool_call_schema if request.tool else None
    return _json_schema(described) if isinstance(described, type) else described


@lru_cache(maxsize=1024)
def _json_schema(model: Any) -> Mapping[str, Any]:
    schema: Mapping[str, Any] = model.model_json_schema() if issubclass(model, BaseModel) else model.schema()
    return schema


class _Result:
    """The parts of a tool's result that go through the gateway.

    The model reads the content of new messages. Artifacts and other state are the application's: they get an outside
    tool's tokens restored, and keep an inside tool's real values.
    """

    def __init__(self, result: Any, request: ToolCallRequest, session: Session, note: str) -> None:
        self._result, self._state, self._call_id = result, request.state, request.tool_call["id"]
        # The result of such a tool is the agent's answer.
        self._note = "" if request.tool and request.tool.return_direct else note
        self._is_inside = is_inside(session, request.tool_call["name"])
        self._replacements: Any = None
        self.parts: list[Any] = []
        self._output(result)

    def with_parts(self, parts: list[Any]) -> Any:
        if not self._note and all(new is old for new, old in zip(parts, self.parts, strict=True)):
            return self._result
        self._replacements = iter(parts)
        return self._output(self._result)

    def _shown(self, part: Any) -> Any:
        """The first walk collects the parts, and the second replaces them."""
        if self._replacements is None:
            self.parts.append(part)
            return part
        return next(self._replacements)

    def _content(self, content: Any, call_id: str | None) -> Any:
        return with_note(self._shown(content), self._note if call_id == self._call_id else "")

    def _kept(self, part: Any) -> Any:
        return part if part is None or self._is_inside else self._shown(part)

    def _output(self, output: Any) -> Any:
        if isinstance(output, list):
            return [self._output(item) for item in output]
        if isinstance(output, Command):
            return dataclasses.replace(output, update=self._update(output.update), goto=self._goto(output.goto))
        return self._messages(output)

    def _goto(self, goto: Any) -> Any:
        if isinstance(goto, list | tuple):
            return type(goto)(map(self._goto, goto))
        return _changed(goto, {"arg": self._update(goto.arg)}) if isinstance(goto, Send) else goto

    def _update(self, update: Any) -> Any:
        if isinstance(update, Mapping):
            return dict(self._channels(update.items()))
        if isinstance(update, BaseModel) and not isinstance(update, BaseMessage):
            return _changed(update, dict(self._channels(update)))
        if dataclasses.is_dataclass(update):
            channels = ((field.name, getattr(update, field.name)) for field in dataclasses.fields(update))
            return _changed(update, dict(self._channels(channels)))
        if isinstance(update, list | tuple) and update and all(isinstance(item, tuple) for item in update):
            return self._channels(update)
        return self._messages(update) if _holds_messages(update) else self._kept(update)

    def _channels(self, channels: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
        return [
            (name, self._messages(value) if name == "messages" or _holds_messages(value) else self._kept(value))
            for name, value in channels
        ]

    def _messages(self, value: Any) -> Any:
        if isinstance(value, Overwrite):
            return Overwrite(self._messages(value.value))
        if isinstance(value, list):
            # A handoff passes the history on, and the model has read that already.
            history = self._history()
            return [m if isinstance(m, BaseMessage) and history.get(m.id) == m else self._messages(m) for m in value]
        if isinstance(value, tuple):
            return tuple(map(self._messages, value))
        if isinstance(value, Mapping) and "content" in value:
            return {**value, "content": self._content(value["content"], value.get("tool_call_id"))}
        if not isinstance(value, BaseMessage):
            return self._shown(value)
        artifact = {"artifact": self._kept(value.artifact)} if isinstance(value, ToolMessage) else {}
        content = self._content(value.content, getattr(value, "tool_call_id", None))
        return value.model_copy(update={"content": content, **artifact})

    def _history(self) -> dict[str | None, BaseMessage]:
        state = self._state
        messages = state.get("messages", ()) if isinstance(state, Mapping) else getattr(state, "messages", state)
        return {m.id: m for m in messages if isinstance(m, BaseMessage)} if isinstance(messages, list) else {}


def _holds_messages(value: Any) -> bool:
    if isinstance(value, Overwrite):
        return _holds_messages(value.value)
    return any(
        isinstance(item, BaseMessage) or (isinstance(item, Mapping) and ("role" in item or "tool_call_id" in item))
        for item in (value if isinstance(value, list | tuple) else [value])
    )


def _changed(original: Any, members: dict[str, Any]) -> Any:
    changed = copy.copy(original)
    for name, value in members.items():
        object.__setattr__(changed, name, value)
    return changed
