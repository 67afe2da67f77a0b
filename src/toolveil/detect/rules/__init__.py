"""Step 3: whatever a pattern, a check digit or a key's name can settle. Every rule takes linear time."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping

from toolveil.detect import TAKEN, Scan, Span, blank
from toolveil.detect.phrases import Phrases
from toolveil.detect.rules.assignments import assignments
from toolveil.detect.rules.clearing import Match, listening
from toolveil.detect.rules.context import kind_of_key
from toolveil.detect.rules.neighbours import kinds_from_neighbours, word_lists
from toolveil.detect.rules.network import emails, ip_addresses
from toolveil.detect.rules.numbers import birth_dates, labelled_numbers, listed_numbers, shaped_numbers
from toolveil.detect.rules.secrets import CODE_WORD, LINK, one_time_codes, passwords_in_prose, secrets
from toolveil.detect.rules.shapes import labelled_value
from toolveil.detect.rules.signs import Signs
from toolveil.detect.rules.tables import tables
from toolveil.payload import Field
from toolveil.policy import CustomCategory, compile_pattern
from toolveil.support import deadline

Rule = Callable[[str, str | None], Iterable[Match]]

_ANY_SIGN = re.compile(r"[\d:=<#@\r\n(\[{-]|_\w{16}|[A-Za-z]{20}| dot |code ", re.IGNORECASE)
_FEW_DIGITS = r"\pN\PN{0,7}\pN\PN{0,7}\pN"
# In order of precedence, each with what a text must hold for the rule to be worth running.
# These signs are searched as one automaton, which a long counted run in any of them would make large and slow.
# In the rules, a pattern that searches whole texts starts with a character, and only then looks behind:
# `re` skips ahead quickly to a first character, but tries a leading lookbehind at every position.
_RULES: tuple[tuple[str, Rule], ...] = (
    (r"(?s)^.{12}", secrets),
    (r"[:=]|</|#define|\( ?[\"']", assignments),
    (r"@|(?i:at[\])}]|dot[\])} ])", emails),
    (r"\.\]?\d{1,3}\[?\.\]?\d|[23][\dA-Fa-f]{3}:[\dA-Fa-f]{0,4}:", ip_addresses),
    (r"[\r\n]|<td|(?i:insert)", tables),
    (rf"(?s)(?:{CODE_WORD}).*(?:\d|[A-Z]-[A-Z])", one_time_codes),
    (r"\d{4}|\d[-/.]\d\d?[-/.]\d\d", birth_dates),
    (_FEW_DIGITS, labelled_numbers),
    (_FEW_DIGITS, shaped_numbers),
    (r"\d\d[ ]?[,;|\r\n]|[,;|\r\n]\W{0,2}\d\d", listed_numbers),
    (rf"(?:{LINK})\S*(?:\d\S*[A-Za-z]|[A-Za-z]\S*\d)", passwords_in_prose),
)
_SIGNS = Signs(sign for sign, _ in _RULES)


class Rules:
    def __init__(self, custom: Mapping[str, CustomCategory]) -> None:
        self._patterns = {name: compile_pattern(entry.pattern) for name, entry in custom.items() if entry.pattern}
        self._words = Phrases()
        for name, entry in custom.items():
            for word in entry.words:
                self._words.add(word, name)
        self._first: list[Rule] = [self._custom] if custom else []

    def detect(self, scan: Scan, fields: Iterable[Field] | None = None) -> Iterator[Span]:
        """With `fields`, this is a second look at those, after other stages have found something."""
        # Large payloads repeat their keys, and often their values.
        results: dict[tuple[str, str], list[Match]] = {}
        kinds = kinds_from_neighbours(scan.fields) if fields is None else {}
        for index, field in enumerate(scan.fields if fields is None else fields):
            label, text = field.label, scan.remaining(field)
            if (matches := results.get((label, text))) is None:
                matches = results[label, text] = self.find(text, kind_of_key(label[-120:]) if label else None)
            if index in kinds:
                matches = self.find(text, kinds[index])
            for start, end, category, rule in matches:
                yield Span(field, start, end, category, "rules", rule=rule)
        if fields is None or scan.spans:
            yield from self._across_words(scan)

    def near_misses(self, scan: Scan) -> Iterator[tuple[Span, str]]:
        """What the rules weigh and leave, in the text that nothing has claimed, each with the reason."""
        kinds = kinds_from_neighbours(scan.fields)
        for index, field in enumerate(scan.fields):
            with listening() as heard:
                self.find(scan.remaining(field), kinds.get(index) or kind_of_key(field.label[-120:]))
            for (start, end, category, rule), why in heard:
                yield Span(field, start, end, category, "rules", rule=rule), why

    def find(self, text: str, key_kind: str | None = None) -> list[Match]:
        """Each rule sees the text with earlier finds blanked out, so the matches never overlap."""
        deadline.check()
        found: list[Match] = []
        if key_kind and (whole := labelled_value(key_kind, text, 0, len(text), "key-label")):
            found.append(whole)
            text = blank(text, [whole[:2]])
        rules = self._first
        if _ANY_SIGN.search(text):
            rules = rules + [_RULES[index][1] for index in _SIGNS.found_in(text)]
        for rule in rules:
            deadline.check()
            if matches := list(rule(text, key_kind)):
                found += _without_overlaps(matches) if len(matches) > 1 else matches
                text = blank(text, [match[:2] for match in matches])
                if not text.strip(TAKEN):
                    break
        return found

    def _across_words(self, scan: Scan) -> Iterator[Span]:
        """A transcript lists its words one by one, so a value there is spread over several fields."""
        found_so_far = None
        for words, starts, text in word_lists(scan.fields):
            if found_so_far is None:
                found_so_far = Phrases()
                for span in scan.spans:
                    if not span.text.isalnum():
                        found_so_far.add(span.text, span.category)
            for start, end, category in (*(match[:3] for match in self.find(text)), *found_so_far.find(text)):
                for index in range(bisect_right(starts, start) - 1, bisect_right(starts, end - 1)):
                    word, offset = words[index], starts[index]
                    first, last = max(start - offset, 0), min(end - offset, len(word.text))
                    yield Span(word, first, last, category, "rules", rule="word-list")

    def _custom(self, text: str, key_kind: str | None) -> Iterator[Match]:
        for name, pattern in self._patterns.items():
            yield from ((m.start(), m.end(), name, "custom-pattern") for m in pattern.finditer(text) if m[0])
        if self._words:
            yield from ((*found, "custom-word") for found in self._words.find(text))


def _without_overlaps(matches: Iterable[Match]) -> list[Match]:
    """Matches that overlap become one, of the first one's category and rule."""
    merged: list[Match] = []
    for match in sorted(matches, key=lambda match: (match[0], -match[1])):
        if merged and match[0] < merged[-1][1]:
            start, end, category, rule = merged[-1]
            merged[-1] = start, max(end, match[1]), category, rule
        else:
            merged.append(match)
    return merged
