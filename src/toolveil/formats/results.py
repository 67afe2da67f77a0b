"""The shapes in which a tool's result is shown to a model."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Parts(NamedTuple):
    """A vendor's content parts: the type of a text, and each other type with the members that can hold its data."""

    text: str
    media: Mapping[str, tuple[str, ...]]

    def is_text(self, part: Any) -> bool:
        return isinstance(part, Mapping) and part.get("type") == self.text and isinstance(part.get("text"), str)

    def is_media(self, part: Any) -> bool:
        kind = part.get("type") if isinstance(part, Mapping) else None
        return isinstance(kind, str) and any(member in part for member in self.media.get(kind, ()))

    def listed(self, result: Any) -> list[Any]:
        """A result that is made of parts, not all of them text. Empty for any other, which is just data."""
        parts = list(result) if isinstance(result, list | tuple) else [result]
        is_content = any(map(self.is_media, parts)) and all(self.is_media(p) or self.is_text(p) for p in parts)
        return parts if is_content else []


TEXT_ONLY = Parts("text", {})
ANTHROPIC = Parts("text", {"image": ("source",), "document": ("source",), "browser_state": ("tabs",)})
RESPONSES = Parts(
    "input_text",
    {
        "input_image": ("image_url", "file_id"),
        "input_file": ("file_data", "file_id", "file_url"),
        "input_audio": ("audio_url", "file_id"),
    },
)


def with_note(content: Any, note: str, parts: Parts = TEXT_ONLY) -> Any:
    """Text, or a list of parts, with toolveil's note at its end."""
    if note and isinstance(content, list):
        return [*content, {"type": parts.text, "text": note}]
    if note and isinstance(content, str):
        return f"{content}\n\n{note}" if content else note
    return content


def is_read_by_code(caller: Any) -> bool:
    """Whether a call's `caller` is a program of the model's, which a note would keep from parsing the result."""
    return isinstance(caller, Mapping) and caller.get("type", "direct") != "direct"
