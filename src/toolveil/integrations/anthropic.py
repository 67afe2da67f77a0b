"""The tool-call loop of Anthropic's Messages API."""

import asyncio
from collections.abc import Iterable
from typing import Any

from toolveil.formats.results import ANTHROPIC
from toolveil.gateway import Gateway
from toolveil.integrations.toolbox import Functions, Outcome, Toolbox, as_dict, echoed
from toolveil.session import Session
from toolveil.support.offload import offload


def run_tool_calls(
    guard: Gateway | Session, content: Iterable[Any], functions: Functions, *, tools: Iterable[Any] = ()
) -> list[Any]:
    """Redact each `tool_use` block, run its function, and return the messages to append: one, or none without calls.

    `content` is `response.content`, and `tools` is the list that the model was given, for its schemas. A blocked call
    comes back with `is_error`, and its function does not run.
    """
    toolbox, uses = Toolbox(guard, functions, _schemas(tools)), _uses(content)
    return _messages(uses, [toolbox.run(use, ANTHROPIC) for use in uses])


async def arun_tool_calls(
    guard: Gateway | Session, content: Iterable[Any], functions: Functions, *, tools: Iterable[Any] = ()
) -> list[Any]:
    """As `run_tool_calls`. The calls run at the same time, and the functions may be async."""
    toolbox, uses = Toolbox(guard, functions, _schemas(tools)), await offload(_uses, content)
    return _messages(uses, await asyncio.gather(*(toolbox.arun(use, ANTHROPIC) for use in uses)))


def _uses(content: Iterable[Any]) -> list[dict[str, Any]]:
    """A reply also holds text, thinking and server tools, which have already run."""
    blocks = [] if isinstance(content, str) else list(map(as_dict, content))
    if not all(isinstance(block, dict) for block in blocks):
        raise TypeError("expected a list of content blocks, such as response.content")
    return [block for block in blocks if block.get("type") == "tool_use"]


def _schemas(tools: Iterable[Any]) -> dict[str, Any]:
    return {tool["name"]: tool.get("input_schema") for tool in map(as_dict, tools) if "name" in tool}


def _messages(uses: list[dict[str, Any]], outcomes: list[Outcome]) -> list[Any]:
    results = [
        {"type": "tool_result", "tool_use_id": use["id"], "content": outcome.content, "is_error": outcome.is_error}
        | echoed(use, "toolset_name")
        for use, outcome in zip(uses, outcomes, strict=True)
    ]
    return [{"role": "user", "content": results}] if results else []
