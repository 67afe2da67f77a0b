"""The prompt files, and the messages made from them."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jsonschema

from toolveil.detect.llm.completion import InvalidReply
from toolveil.errors import Blocked, ConfigError
from toolveil.payload import jsontext
from toolveil.support.files import bundled_folder

_TURN = re.compile(r"^=== (system|user|assistant) *\n", re.MULTILINE)
_VARIABLE = re.compile(r"\[(RAW_PAYLOAD|PII_CATEGORIES|REDACTION_STYLE|EXEMPTION_LIST)\]")


def _read(name: str, folder: Path | None) -> str:
    """A user's folder needs only the files that it changes."""
    path = folder / name if folder and (folder / name).exists() else bundled_folder("prompts") / name
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError):
        raise ConfigError(f"cannot read the prompt file {path} as UTF-8 text") from None


def parsed(text: str) -> Any:
    try:
        return jsontext.loads(text)
    except (ValueError, Blocked):
        raise InvalidReply("the reply is not bare, complete JSON") from None


class Prompt:
    def __init__(self, name: str, folder: Path | None) -> None:
        if folder and not folder.is_dir():
            raise ConfigError(f"llm.prompts names {folder}, which is not a folder")
        self.text = text = _read(f"{name}.txt", folder)
        parts = _TURN.split(text if _TURN.search(text) else f"=== user\n{text}")
        self._turns = [(role, content.strip()) for role, content in zip(parts[1::2], parts[2::2], strict=True)]
        if parts[0].strip() or "[RAW_PAYLOAD]" not in text:
            raise ConfigError(f'the prompt {name}.txt must hold [RAW_PAYLOAD], and no text before its first "===" line')
        self._retry = _read("retry.txt", folder).strip()
        self.reply_schema: dict[str, Any] = json.loads(_read(f"{name}.schema.json", None))
        self._validator = jsonschema.Draft202012Validator(self.reply_schema)
        self.version = f"{name}:{hashlib.sha256((text + self._retry).encode()).hexdigest()[:8]}"

    def messages(
        self, payload: str, categories: Mapping[str, str], exempt: Sequence[str], is_retry: bool
    ) -> list[dict[str, str]]:
        variables = {
            "RAW_PAYLOAD": payload,
            "PII_CATEGORIES": "\n".join(f"{name}: {description}" for name, description in categories.items()),
            "REDACTION_STYLE": "<CATEGORY_INDEX>",
            "EXEMPTION_LIST": json.dumps(list(exempt), ensure_ascii=False) if exempt else "none",
        }
        # One pass, so that a payload which says "[EXEMPTION_LIST]" stays text.
        messages = [
            {"role": role, "content": _VARIABLE.sub(lambda match: variables[match[1]], content)}
            for role, content in self._turns
        ]
        if is_retry:  # at the end, or the server would read the whole prompt again, for this call and for the next
            messages[-1]["content"] += "\n\n" + self._retry
        return messages

    def reply_in(self, text: str) -> dict[str, Any]:
        reply: dict[str, Any] = parsed(text)
        if not self._validator.is_valid(reply):
            raise InvalidReply("the reply does not fit the JSON Schema")
        return reply
