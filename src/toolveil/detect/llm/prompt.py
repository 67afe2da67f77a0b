"""The prompt files, and the messages made from them."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from toolveil.errors import ConfigError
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


class Prompt:
    def __init__(self, reply: str, folder: Path | None) -> None:
        if folder and not folder.is_dir():
            raise ConfigError(f"llm.prompts names {folder}, which is not a folder")
        text = _read(f"{reply}.txt", folder)
        parts = _TURN.split(text)
        self._turns = [(role, content.strip()) for role, content in zip(parts[1::2], parts[2::2], strict=True)]
        if parts[0].strip() or parts[1:2] != ["system"] or "[RAW_PAYLOAD]" not in text:
            raise ConfigError(f'the prompt {reply}.txt must start with "=== system" and hold [RAW_PAYLOAD]')
        self._retry = _read("retry.txt", folder).strip()
        self.reply_schema: dict[str, Any] = json.loads(_read(f"{reply}.schema.json", None))
        self.digest = hashlib.sha256((text + self._retry).encode()).hexdigest()[:8]

    def messages(
        self, payload: str, categories: Mapping[str, str], exempt: Sequence[str], *, is_retry: bool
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
        if is_retry:
            messages[0]["content"] += "\n\n" + self._retry
        return messages
