"""Takes the messages of OpenAI's Chat Completions and Responses, and of Anthropic's Messages, apart into pieces.

Whatever is in no piece belongs to the protocol, and must arrive as it is. Everything else is read, so a field that
nobody knows counts as text, and a part that nobody knows as one that cannot be read.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from toolveil.formats.calls import full_name
from toolveil.payload import Path, check_depth


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Members of a request that set the model and its tools up.
SETTINGS = _words("""
    model tools functions tool_choice function_call response_format text output_config output_format mcp_servers
    thinking reasoning include stream_options cache_control prompt_cache_options modalities audio betas container
    max_tokens max_completion_tokens max_output_tokens n seed temperature top_p top_k logit_bias fallbacks
    fallback_credit_token resumption thread diagnostics conversation
""")
# These are left alone only while they look like an id, a keyword or ciphertext.
_IDS = _words("""
    role type id call_id tool_call_id tool_use_id item_id file_id container_id tool_id caller_id approval_request_id
    previous_response_id prompt_cache_key status phase execution namespace toolset_name tool_name
    server_label server_name media_type detail format fingerprint signature thought_signature encrypted_content
    encrypted_index encrypted_stdout reasoning_effort service_tier
""")
_ID = re.compile(r"[\w.:/+=|-]*+", re.ASCII)
_MARKERS = _words("cache_control prompt_cache_breakpoint")
# What the user is shown of a reply; its thinking is not.
_SHOWN = _words("content text refusal")
_TEXTS = _SHOWN | _words("output system instructions input thinking reasoning reasoning_content")
_WRAPPERS = _words("tool_calls function custom function_call")
_STRUCTURES = _WRAPPERS | _words("""
    content output system summary source citations annotations caller prediction thinking_blocks
    reasoning_details extra_content google provider_specific_fields image_url input_audio file
""")
_PART_LISTS = _words("content output system")

_CALLS = _words("tool_use function_call custom_tool_call")
# Tools that are built into the Responses API and run by the agent, with where their arguments are.
_BUILT_IN = {
    "shell_call": ("action",),
    "local_shell_call": ("action",),
    "apply_patch_call": ("operation",),
    "computer_call": ("action", "actions"),
    "tool_search_call": ("arguments",),
}
_DEFINITIONS = _words("""
    additional_tools configuration_update tool_search_output mcp_list_tools mcp_tool_listing tool_addition tool_removal
""")
_SIGNED = _words("thinking reasoning.text compaction")
_ENCRYPTED = _words("redacted_thinking reasoning.encrypted")
_TEXT_PARTS = _words("message text output_text refusal")
# The model writes these items, which have no role.
_REPLY_ITEM = re.compile(r".*_call|reasoning|compaction|program|mcp_approval_request")
_READABLE = re.compile(
    r"message|(?:input_|output_|summary_|reasoning_)?text|refusal|thinking|reasoning|compaction(?:_trigger)?|fallback"
    r"|(?:server_|mcp_)?tool_use|\w+_result|\w+_reference|browser_state|program(?:_output)?|mcp_approval_\w+"
    r"|\w*code_execution_output|current_time_reminder|reasoning_deadline|(?!image_generation|video_read)\w+_call(?:_output)?"
)
_MEDIA_REFERENCES = _words("input_video_reference")
_FILE_KEYS = _words("data file_data result")
_FILE_URL = re.compile("data:(?!text/)")


class Piece(NamedTuple):
    # Leads to the object that holds it.
    path: Path
    # Its member there. Without one, `value` has those members of the object that are in no other piece.
    key: str
    value: Any
    # The model wrote it.
    is_reply: bool = False
    # For a call's arguments, the tool's full name.
    tool: str = ""
    # The arguments are JSON in a string.
    is_json: bool = False
    # It is text that the user is shown.
    is_shown: bool = False
    # For a part that is not text, its type. `value` is all of it, and what can be read of it is in further pieces.
    media: str = ""
    # The provider's own digest of the conversation before it. It is never changed.
    is_summary: bool = False

    def __repr__(self) -> str:
        return "Piece(...)"

    @property
    def members(self) -> dict[str, Any]:
        return {self.key: self.value} if self.key else self.value

    @property
    def place(self) -> Path:
        return (*self.path, self.key) if self.key else self.path


def is_from_model(item: dict[str, Any]) -> bool:
    return item.get("role") == "assistant" or bool(_REPLY_ITEM.fullmatch(_type(item)))


def pieces_in(item: dict[str, Any], base: Path, *, is_reply: bool | None = None) -> list[Piece]:
    """Of a message or a part that stands at `base`, or of a request's members. `ValueError` quotes nothing of it."""
    is_reply = is_from_model(item) if is_reply is None else is_reply
    return list(_pieces(item, base, is_reply, is_part=base[-2:-1] in (("input",), ("content",))))


def put(item: dict[str, Any], base: Path, piece: Piece, value: Any) -> None:
    """Write a new value of one of the item's pieces into it. Members keep their order, even if their keys change."""
    holder = value_at(item, piece.path[len(base) :])
    if piece.key:
        holder[piece.key] = value
        return
    changed = dict(zip(piece.value, value.items(), strict=True))
    members = [changed.get(member[0], member) for member in holder.items()]
    holder.clear()
    holder.update(members)


def tool_results_in(item: dict[str, Any]) -> list[dict[str, Any]]:
    if item.get("role") in ("tool", "function") or _type(item).endswith("_call_output"):
        return [item]
    return [part for _, part in _objects(item.get("content"), ()) if _type(part) == "tool_result"]


def value_at(value: Any, path: Path) -> Any:
    for step in path:
        value = value[step]
    return value


def _type(holder: dict[str, Any]) -> str:
    return kind if isinstance(kind := holder.get("type"), str) else ""


def _pieces(
    holder: dict[str, Any],
    path: Path,
    is_reply: bool,
    *,
    is_part: bool,
    outer: dict[str, Any] | None = None,
    in_media: bool = False,
) -> Iterator[Piece]:
    check_depth(len(path))
    kind = _type(holder)
    if kind == "compaction":
        summary = holder.get("encrypted_content") or holder.get("content")
        yield Piece(path, "", {"summary": summary}, is_reply, is_summary=True)
    opaque = _opaque_in(holder, is_reply)
    if is_part and kind and not (opaque or _is_readable(holder)):
        in_media = True
        yield Piece(path, "", {key: holder[key] for key in holder if key not in _MARKERS}, is_reply, media=kind)
    tool, argument_keys = _call_in(holder, path, outer or {})
    names_a_tool = bool(tool) or (bool(kind) and "role" not in holder) or holder.get("role") in ("tool", "function")
    is_shown = is_reply and (kind in _TEXT_PARTS if kind else "role" in holder)
    others = {}
    for key, value in holder.items():
        if key in argument_keys:
            yield Piece(path, key, value, is_reply, tool, is_json=key == "arguments" and isinstance(value, str))
        elif (
            key in _MARKERS
            or key in opaque
            or (key.isidentifier() and (value in (None, "", [], {}) or isinstance(value, bool)))
        ):
            continue
        elif isinstance(value, str):
            if (key in _IDS or (key == "name" and names_a_tool)) and _ID.fullmatch(value):
                continue
            if key in _TEXTS:
                yield Piece(path, key, value, is_reply, is_shown=is_shown and key in _SHOWN)
            elif not (in_media and (_FILE_URL.match(value) or (key in _FILE_KEYS and kind != "text"))):
                others[key] = value
        elif key in _STRUCTURES and (below := _objects(value, (*path, key))):
            # The one object that a screenshot is, too.
            is_part = key in _PART_LISTS and (isinstance(value, list) or key == "output")
            for place, inner in below:
                yield from _pieces(inner, place, is_reply, is_part=is_part, outer=holder, in_media=in_media)
        else:
            others[key] = value
    if others:
        yield Piece(path, "", others, is_reply)


def _opaque_in(holder: dict[str, Any], is_reply: bool) -> tuple[str, ...]:
    """The members that define tools, or that the provider has signed or encrypted."""
    if (kind := _type(holder)) in _DEFINITIONS:
        return "tools", "tool", "text", "reasoning"
    if is_reply and kind in _SIGNED and holder.get("signature"):
        return "thinking", "text", "content", "tool_changes", "signature"
    return ("data",) if is_reply and kind in _ENCRYPTED else ()


def _objects(value: Any, path: Path) -> list[tuple[Path, dict[str, Any]]]:
    """None of a list that holds anything else."""
    if isinstance(value, list) and all(isinstance(inner, dict) for inner in value):
        return [((*path, index), inner) for index, inner in enumerate(value)]
    return [(path, value)] if isinstance(value, dict) else []


def _is_readable(part: dict[str, Any]) -> bool:
    """An image's address is text, but what the model fetches from it is not."""
    if part["type"] == "document":
        return isinstance(source := part.get("source"), dict) and source.get("type") in ("text", "content")
    return part["type"] not in _MEDIA_REFERENCES and bool(_READABLE.fullmatch(part["type"]))


def is_call(item: dict[str, Any]) -> bool:
    """Whether an item or a part asks the agent to run a tool. The provider's own tools have run already."""
    kind, environment = _type(item), item.get("environment")
    is_hosted = item.get("execution") == "server" or (isinstance(environment, dict) and "container_id" in environment)
    return kind in _CALLS or (kind in _BUILT_IN and not is_hosted)


def _call_in(holder: dict[str, Any], path: Path, outer: dict[str, Any]) -> tuple[str, list[str]]:
    """The tool's full name and the members that hold its arguments, if this object is a call."""
    if not (is_call(holder) or next((step for step in reversed(path) if isinstance(step, str)), "") in _WRAPPERS):
        return "", []
    if (kind := _type(holder)) in _BUILT_IN:
        return kind.removesuffix("_call"), [key for key in _BUILT_IN[kind] if holder.get(key) is not None]
    if not (isinstance(name := holder.get("name"), str) and name):
        return "", []
    key = "arguments" if "arguments" in holder else "input"
    return full_name(name, holder, outer), [key] if key in holder else []
