"""Step 3: whatever a pattern, a check digit or a key's name can settle. Every rule takes linear time."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from toolveil.detect import TAKEN, Scan, Span, blank
from toolveil.detect.phrases import Phrases
from toolveil.detect.rules.assignments import assignments, passwords_in_prose, tables
from toolveil.detect.rules.context import kind_of_key
from toolveil.detect.rules.network import SPELLED_SIGN, emails, ip_addresses
from toolveil.detect.rules.numbers import birth_dates, labelled_numbers, shaped_numbers
from toolveil.detect.rules.secrets import secrets
from toolveil.detect.rules.shapes import Match, labelled_value
from toolveil.payload import Field
from toolveil.policy import CustomCategory, compile_pattern

Rule = Callable[[str, str | None], Iterable[Match]]

_FEW_DIGITS = re.compile(r"\d\D{0,7}\d\D{0,7}\d")
_ANY_SIGN = re.compile(r"[\d:=<@\n(\[{-]|_\w{20}|[A-Za-z]{20}| dot ", re.IGNORECASE)
_ANYTHING = re.compile(r"\w")
# In order of precedence, each with what a text must hold for the rule to be worth running.
# Here and in the rules, a pattern that searches whole texts starts with a character, and only then looks behind:
# `re` skips ahead quickly to a first character, but tries a leading lookbehind at every position.
_RULES: tuple[tuple[re.Pattern[str], Rule], ...] = (
    (_ANYTHING, secrets),
    (re.compile(r"[:=<]"), assignments),
    (re.compile(f"@|{SPELLED_SIGN.pattern}"), emails),
    (re.compile(r"\.\]?\d{1,3}\[?\.\]?\d|:(?<=[23][\dA-Fa-f]{3}:)[\dA-Fa-f]{0,4}:"), ip_addresses),
    (re.compile(r"[\n(]"), tables),
    (_FEW_DIGITS, birth_dates),
    (_FEW_DIGITS, labelled_numbers),
    (_FEW_DIGITS, shaped_numbers),
    (re.compile(r"[ :是は]\S{0,40}\d"), passwords_in_prose),
)


class Rules:
    def __init__(self, custom: Mapping[str, CustomCategory]) -> None:
        self._patterns = {name: compile_pattern(entry.pattern) for name, entry in custom.items() if entry.pattern}
        self._words = Phrases()
        for name, entry in custom.items():
            for word in entry.words:
                self._words.add(word, name)
        self._has_custom = bool(custom)
        self._rules = ((_ANYTHING, self._custom), *_RULES) if custom else _RULES

    def detect(self, scan: Scan, fields: Iterable[Field] | None = None) -> Iterator[Span]:
        # Large payloads repeat their keys, and often their values.
        results: dict[tuple[str, str], tuple[Match, ...]] = {}
        for field in scan.fields if fields is None else fields:
            label, text = field.label, scan.remaining(field)
            if (matches := results.get((label, text))) is None:
                matches = results[label, text] = tuple(self.find(text, kind_of_key(label[-120:]) if label else None))
            for start, end, category in matches:
                yield Span(field, start, end, category, "rules")

    def find(self, text: str, key_kind: str | None = None) -> list[Match]:
        """Each rule sees the text with earlier finds blanked out, so the matches never overlap."""
        found: list[Match] = []
        if key_kind and (whole := labelled_value(key_kind, text, 0, len(text))):
            found.append(whole)
            text = blank(text, [whole[:2]])
        for sign, rule in self._rules if self._has_custom or _ANY_SIGN.search(text) else ():
            if sign.search(text) and (matches := list(rule(text, key_kind))):
                found += _without_overlaps(matches) if len(matches) > 1 else matches
                text = blank(text, [match[:2] for match in matches])
                if not text.strip(TAKEN):
                    break
        return found

    def _custom(self, text: str, key_kind: str | None) -> Iterator[Match]:
        for name, pattern in self._patterns.items():
            yield from ((match.start(), match.end(), name) for match in pattern.finditer(text) if match[0])
        if self._words:
            yield from self._words.find(text)


def _without_overlaps(matches: Iterable[Match]) -> list[Match]:
    """Matches that overlap become one, of the first one's category."""
    merged: list[Match] = []
    for start, end, category in sorted(matches, key=lambda match: (match[0], -match[1])):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1]), merged[-1][2]
        else:
            merged.append((start, end, category))
    return merged
