"""The LLM as a finder: it reads the text that is left, and points at values in it."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from toolveil.categories import BUILT_IN, PERSON_NAME
from toolveil.detect import Scan, Span
from toolveil.detect.doubts import suspected
from toolveil.detect.llm.asking import Asker, Question
from toolveil.detect.llm.completion import Completion
from toolveil.detect.llm.pieces import Piece, left_to_read, split
from toolveil.detect.llm.plausible import could_be, plausible
from toolveil.detect.llm.prompt import Prompt
from toolveil.detect.llm.replies import TYPED, Reported, read_reply, reply_schema
from toolveil.detect.phrases import splits_a_word
from toolveil.payload import Field, jsontext
from toolveil.policy import LLMSettings, Policy

_LONGEST_WORD = 40
_POSSESSIVE = re.compile(r"['’]s$")
# For each value in a reply. Below it the model hesitates, and on the validation split it was then mostly wrong.
_SURE = math.log(0.7)

_Values = dict[Field, set[tuple[str, str]]]


class _Answer(NamedTuple):
    reported: Reported
    is_sure: bool


class Finder:
    def __init__(self, policy: Policy, settings: LLMSettings, prompt: Prompt, asker: Asker) -> None:
        self._settings = settings
        self._asker = asker
        self._descriptions = policy.all_categories
        self._described = {name for name, custom in policy.custom.items() if custom.description}
        # No other stage knows what these look like, so there is no evidence to ask for.
        self._own = set(policy.only_described) - BUILT_IN.keys()
        self._has_tagger = policy.tagger.enabled
        self._prompt = prompt

    def detect(self, scan: Scan) -> list[Span]:
        enabled = {name: self._descriptions[name] for name in scan.tool.categories or ()}
        excerpt = self._asker.swap(scan, left_to_read(scan, takes_codes=not self._described.isdisjoint(enabled)))
        pieces = list(split(scan, excerpt, self._settings.max_chars)) if enabled and excerpt.asked else []
        answers = self._asker.ask([self._question(scan, piece, enabled) for piece in pieces])
        sure, hesitant = _Values(), _Values()
        for piece, (reported, is_sure) in zip(pieces, answers, strict=True):
            for category, value in reported:
                values = sure if is_sure or not self._tagger_knows(category) else hesitant
                parts = [(category, part) for part in _parts(category, value, scan)]
                for field in piece.fields:
                    values.setdefault(field, set()).update(parts)
        own, checked = list[Span](), list[Span]()
        for span in (*_spans(scan, sure), *suspected(scan, list(_spans(scan, hesitant)))):
            (own if span.category in self._own else checked).append(span)
        return [*own, *plausible(checked, scan.fields)]

    def _tagger_knows(self, category: str) -> bool:
        return self._has_tagger and category in BUILT_IN and category not in self._described

    def _question(self, scan: Scan, piece: Piece, enabled: Mapping[str, str]) -> Question[_Answer]:
        form, prompt = self._settings.reply, self._prompt

        def read(answer: Completion) -> _Answer:
            reported = read_reply(form, prompt.reply_in(answer.text), scan.tool_name, piece.arguments, enabled)
            return _Answer(reported, not answer.log_probability < _SURE * len(reported))

        call = jsontext.dumps({"tool_name": scan.tool_name, "arguments": piece.arguments})
        messages = partial(prompt.messages, call, enabled, scan.tool.exempt.terms)
        return Question(messages, reply_schema(form, prompt.text, piece.arguments, enabled), read)


def _parts(category: str, value: str, scan: Scan) -> list[str]:
    """What stands around a placeholder is new, and the placeholder is not. Nothing, if it is no such value."""
    parts = TYPED.split(_POSSESSIVE.sub("", value) if category == PERSON_NAME else value)[::2]
    for placeholder in scan.placeholders_present:
        if placeholder in value:
            parts = [side for part in parts for side in part.split(placeholder)]
    if not could_be(category, "".join(parts).strip()):
        return []
    return [part for part in map(str.strip, parts) if any(map(str.isalnum, part)) and (len(part) > 1 or part.isalpha())]


def _spans(scan: Scan, values: _Values) -> Iterator[Span]:
    """Every place where a value stands as whole words; if there is none, the words that it is a piece of."""
    places: dict[str, list[Span]] = {}
    for field, reported in values.items():
        text = scan.unread(field)
        for category, part in sorted(reported):
            matches = re.finditer(re.escape(part), text)
            places.setdefault(part, []).extend(Span(field, *match.span(), category, "llm") for match in matches)
    for part in sorted(places, key=len, reverse=True):
        whole = [s for s in places[part] if not any(splits_a_word(s.field.text, edge) for edge in (s.start, s.end))]
        yield from whole or map(_widened, places[part])


def _widened(span: Span) -> Span:
    """A small model can stop in the middle of a name, and report "No" for "Noor"."""
    text, start, end = span.field.text, span.start, span.end
    while span.start - start < _LONGEST_WORD and splits_a_word(text, start):
        start -= 1
    while end - span.end < _LONGEST_WORD and splits_a_word(text, end):
        end += 1
    return span._replace(start=start, end=end)
