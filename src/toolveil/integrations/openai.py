"""The OpenAI tool-call loop, for Chat Completions and for Responses."""

import asyncio
from collections.abc import Iterable
from typing import Any

from toolveil.formats.calls import full_name
from toolveil.formats.results import RESPONSES, TEXT_ONLY, Parts
from toolveil.gateway import Gateway
from toolveil.integrations.toolbox import Functions, Outcome, Toolbox, as_dict, echoed
from toolveil.session import Session

_CHAT_CALLS = ("function", "custom")
_RESPONSES_CALLS = ("function_call", "custom_tool_call")


def run_tool_calls(
    guard: Gateway | Session, calls: Iterable[Any] | None, functions: Functions, *, tools: Iterable[Any] = ()
) -> list[Any]:
    """Redact each call, run its function, and return the messages to append to the conversation.

    `calls` is `message.tool_calls` or `response.output`, and `tools` is the list that the model was given, for its
    schemas. A blocked call comes back as an error message, and its function does not run.
    """
    toolbox = Toolbox(guard, functions, _schemas(tools))
    return [_message(item, toolbox.run(item, _parts(item), free_text=_is_custom(item))) for item in _calls(calls)]


async def arun_tool_calls(
    guard: Gateway | Session, calls: Iterable[Any] | None, functions: Functions, *, tools: Iterable[Any] = ()
) -> list[Any]:
    """As `run_tool_calls`. The calls run at the same time, and the functions may be async."""
    toolbox, items = Toolbox(guard, functions, _schemas(tools)), _calls(calls)
    outcomes = await asyncio.gather(*(toolbox.arun(item, _parts(item), free_text=_is_custom(item)) for item in items))
    return list(map(_message, items, outcomes))


def _calls(items: Iterable[Any] | None) -> list[dict[str, Any]]:
    """A response's output also holds messages, reasoning and hosted tools, which have already run."""
    return [
        item for item in map(as_dict, items or ()) if (item.get("type") or "function") in _CHAT_CALLS + _RESPONSES_CALLS
    ]


def _parts(item: dict[str, Any]) -> Parts:
    """A tool message of Chat Completions holds only text."""
    return RESPONSES if item.get("type") in _RESPONSES_CALLS else TEXT_ONLY


def _is_custom(item: dict[str, Any]) -> bool:
    return str(item.get("type")).startswith("custom")


def _schemas(tools: Iterable[Any]) -> dict[str, Any]:
    definitions = (tool.get("function") or tool for tool in map(as_dict, tools))
    schemas: dict[str, Any] = {}
    for definition in definitions:
        is_group = definition.get("type") == "namespace"
        group = {"namespace": definition["name"]} if is_group else {}
        members = map(as_dict, definition["tools"]) if is_group else [definition]
        schemas |= {full_name(tool["name"], group): tool.get("parameters") for tool in members if "name" in tool}
    return schemas


def _message(item: dict[str, Any], outcome: Outcome) -> dict[str, Any]:
    if item.get("type") in _RESPONSES_CALLS:
        message = {"type": f"{item['type']}_output", "call_id": item["call_id"], "output": outcome.content}
        return message | echoed(item, "caller")
    return {"role": "tool", "tool_call_id": item["id"], "content": outcome.content}
