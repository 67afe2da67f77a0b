"""Where a message holds what tools have returned."""

from typing import Any

from toolveil.payload import Path


def tool_results_in(item: dict[str, Any]) -> dict[Path, dict[str, Any]]:
    """By the path, within the item, of what each tool returned."""
    if item.get("role") in ("tool", "function"):
        return {("content",): item}
    if str(item.get("type")).endswith("_call_output"):
        return {("output",): item}
    return {("content", at, "content"): part for at, part in enumerate(_parts(item)) if _is_result(part)}


def holds_only_results(item: dict[str, Any]) -> bool:
    results = tool_results_in(item)
    return any(result is item for result in results.values()) or 0 < len(results) == len(_parts(item))


def can_hold_a_note(result: dict[str, Any]) -> bool:
    """A computer's result has to be a screenshot."""
    return result.get("type") != "computer_call_output"


def as_output(kind: Any, note: str) -> Any:
    """A note of ours, in the form that a result of this type has."""
    if kind == "shell_call_output":
        return [{"stdout": "", "stderr": note, "outcome": {"type": "exit", "exit_code": 1}}]
    return note


def _parts(item: dict[str, Any]) -> list[Any]:
    return parts if isinstance(parts := item.get("content"), list) else []


def _is_result(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") == "tool_result"
