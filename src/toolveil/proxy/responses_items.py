"""Items and events of the Responses API that the proxy writes itself."""

from toolveil.formats.tool_results import as_output
from toolveil.proxy.api import Json

# For the calls whose arguments are text: the member that holds it, and the name of its events.
_STREAMED = {
    "function_call": ("arguments", "response.function_call_arguments"),
    "custom_tool_call": ("input", "response.custom_tool_call_input"),
}


def notice_item(id: str, text: str) -> Json:
    part = {"type": "output_text", "text": text, "annotations": []}
    return {"id": id, "type": "message", "role": "assistant", "status": "completed", "content": [part]}


def result_for(call: Json, reason: str) -> list[Json]:
    """A provider that keeps the conversation takes no further turn until each call has a result."""
    kind = f"{call['type']}_output"
    result = {"type": kind, "call_id": call.get("call_id"), "output": as_output(kind, reason)}
    match call["type"]:
        case "function_call" | "custom_tool_call" | "shell_call":
            return [result]
        case "local_shell_call":
            return [result | {"id": call.get("call_id")}]
        case "apply_patch_call":
            return [result | {"status": "failed"}]
        case "tool_search_call":
            return [{"type": "tool_search_output", "call_id": call.get("call_id"), "execution": "client", "tools": []}]
    return []  # a computer's result is a screenshot


def events_for(item: Json, first: Json) -> list[Json]:
    """All events of a call or a notice, in the place of the call that began with `first`."""
    place: Json = {key: first[key] for key in ("output_index", "sequence_number") if key in first}
    inner, empty = place | {"item_id": item.get("id")}, item | {"status": "in_progress"}
    between: list[Json] = []
    if item["type"] == "message":
        [part], inner, empty["content"] = item["content"], inner | {"content_index": 0}, []
        between = [
            {"type": "response.content_part.added", **inner, "part": part | {"text": ""}},
            {"type": "response.output_text.delta", **inner, "delta": part["text"], "logprobs": []},
            {"type": "response.output_text.done", **inner, "text": part["text"], "logprobs": []},
            {"type": "response.content_part.done", **inner, "part": part},
        ]
    elif item["type"] in _STREAMED:
        key, name = _STREAMED[item["type"]]
        empty[key] = ""
        between = [
            {"type": f"{name}.delta", **inner, "delta": item[key]},
            {"type": f"{name}.done", **inner, key: item[key]},
        ]
    added = {"type": "response.output_item.added", **place, "item": empty}
    return [added, *between, {"type": "response.output_item.done", **place, "item": item}]
