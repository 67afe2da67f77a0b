"""Neither side is told of what the other has and the proxy cannot relay."""

from collections.abc import Callable
from typing import Any

from toolveil.mcp.rpc import dig

# It needs no method but those of tools and resources. The proxy refuses the methods that other extensions bring.
APPS = "io.modelcontextprotocol/ui"


def relayed_capabilities(capabilities: Any) -> Any:
    if not isinstance(capabilities, dict):
        return capabilities
    kept = {key: item for key, item in capabilities.items() if key not in ("tasks", "io.modelcontextprotocol/tasks")}
    if isinstance(extensions := kept.get("extensions"), dict):
        kept["extensions"] = {key: item for key, item in extensions.items() if key == APPS}
    return kept


def relayed_tools(tools: list[Any], as_recorded: Callable[[str], str]) -> list[Any]:
    """Without those that run only as a task, or whose name the gateway refuses. The others are ordinary calls."""
    kept = []
    for tool in tools:
        name, task_support = dig(tool, "name"), dig(tool, "execution", "taskSupport")
        if isinstance(name, str) and as_recorded(name) != name:
            continue
        if task_support == "optional":
            kept.append(tool | {"execution": tool["execution"] | {"taskSupport": "forbidden"}})
        elif task_support != "required":
            kept.append(tool)
    return kept
