"""Opaque values that a server issued, such as a JWT or a random id. They look like secrets, and it needs them back."""

import re
from typing import Any

from toolveil.categories import SECRET
from toolveil.detect.rules import Rules
from toolveil.payload import jsontext
from toolveil.support.recent import Issued

_SHORTEST, _LONGEST = 12, 8192
# In JSON text, however often it is nested, an escape ends a word.
_WORD = re.compile(rf"\\++[nrt]?|([\w.~+/=:|%-]{{{_SHORTEST},}}+)", re.ASCII)
_LABEL = re.compile(r"\A[\w.-]{1,40}[=:](?!=)")
# Random text often turns from letters to digits, or to a capital. A password that a server could guess does not.
_TURN = re.compile(r"[a-z](?=[A-Z])|[A-Za-z](?=\d)|\d(?=[A-Za-z])")
_FEWEST_TURNS = 3
_JWT = "vendor-key:JWT"  # anyone can issue one


class Handles:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._issued = Issued()

    def learn(self, sent: Any) -> None:
        """From data as the server wrote it, before any token in it is restored."""
        for match in _WORD.finditer(jsontext.dumps(sent)):
            if (word := match[1]) and len(word) <= _LONGEST:
                whole = word.rstrip(".:")
                for value in filter(_is_opaque, {whole, _LABEL.sub("", whole)}):
                    self._issued.add(value)

    def __contains__(self, value: object) -> bool:
        """Never a personal value, whatever its key says, nor a key that opens more than this server."""
        if not isinstance(value, str) or value not in self._issued:
            return False
        return all(
            category == SECRET and (rule == _JWT or not rule.startswith(("vendor-key:", "custom-")))
            for _, _, category, rule in self._rules.find(value)
        )


def _is_opaque(value: str) -> bool:
    return len(value) >= _SHORTEST and "://" not in value and _TURN.subn("", value, _FEWEST_TURNS)[1] == _FEWEST_TURNS
