"""The LLM as a referee: it is shown each of the tagger's doubts with the text around it, and says what that is."""

import math
import re
from bisect import bisect_right
from collections.abc import Collection
from functools import partial
from itertools import accumulate

from toolveil.categories import PERSON_NAME
from toolveil.detect import Scan, Span
from toolveil.detect.doubts import Verdicts
from toolveil.detect.llm.asking import Asker, Question
from toolveil.detect.llm.completion import Completion, Token
from toolveil.detect.llm.excerpt import Excerpt, Shown
from toolveil.detect.llm.prompt import Prompt
from toolveil.payload import jsontext
from toolveil.policy import Policy

# Characters shown on each side of a doubt.
_REACH = 60
# The log-odds of a verdict that comes with no probabilities. It outweighs any doubt.
_DECISIVE = 30.0
_ANSWER_STARTS = re.compile(r'.*"is"\s*:\s*"', re.DOTALL)


class Referee:
    def __init__(self, policy: Policy, prompt: Prompt, asker: Asker) -> None:
        self._asker = asker
        self._descriptions = policy.all_categories
        self._prompt = prompt
        self._kinds: list[str] = self._prompt.reply_schema["properties"]["is"]["enum"]
        self._schema = {name: part for name, part in self._prompt.reply_schema.items() if name != "$schema"}

    def judge(self, scan: Scan, doubts: list[Span]) -> Verdicts:
        standing = [span for span, cleared_by in scan.doubts if not cleared_by]
        excerpt = self._asker.swap(scan, Excerpt([*scan.spans, *standing], doubts))
        if not excerpt.asked:
            return {}
        shown = Shown(scan, excerpt.found)
        # Rows repeat a value under one key, and the same question has the same answer.
        alike: dict[tuple[str, str], list[Span]] = {}
        for span in excerpt.asked:
            alike.setdefault((_in_context(scan, span, shown), span.category), []).append(span)
        answers = self._asker.ask([self._question(scan, *asked) for asked in alike])
        return {span[:3]: odds for spans, odds in zip(alike.values(), answers, strict=True) for span in spans}

    def _question(self, scan: Scan, text: str, category: str) -> Question[float]:
        personal = ("person", "private") if category == PERSON_NAME else ("private",)

        def read(answer: Completion) -> float:
            is_personal = self._prompt.reply_in(answer.text)["is"] in personal
            odds = _log_odds(answer.tokens, personal, self._kinds)
            return (_DECISIVE if is_personal else -_DECISIVE) if odds is None else odds

        enabled = {name: self._descriptions[name] for name in scan.tool.categories or ()}
        messages = partial(self._prompt.messages, text, enabled, scan.tool.exempt.terms)
        return Question(messages, self._schema, read)


def _in_context(scan: Scan, span: Span, shown: Shown) -> str:
    field, start, end = span[:3]
    parts = shown.text(field, start - _REACH, start), span.text, shown.text(field, end, end + _REACH)
    # The text's own guillemets would move the mark.
    before, phrase, after = (part.replace("«", '"').replace("»", '"') for part in parts)
    text = f"{before}«{phrase}»{after}"
    return jsontext.dumps({"tool": scan.tool_name, "key": shown.name(field), "text": text, "phrase": phrase})


def _log_odds(tokens: list[Token], personal: Collection[str], kinds: Collection[str]) -> float | None:
    """Of the `personal` kinds, from the token with which the answer starts. `None` if that tells nothing."""
    if not (lead := _ANSWER_STARTS.match("".join(token for token, _ in tokens))):
        return None
    starts = [0, *accumulate(len(token) for token, _ in tokens[:-1])]
    index = bisect_right(starts, lead.end()) - 1
    (token, alternatives), offset = tokens[index], lead.end() - starts[index]

    def meaning(other: str) -> str | None:
        start = other[offset:].partition('"')[0]
        fitting = [each for each in kinds if each.startswith(start)]
        return fitting[0] if len(fitting) == 1 and other.startswith(token[:offset]) else None

    chances = {other: math.exp(max(logprob, -_DECISIVE)) for other, logprob in alternatives.items() if logprob <= 0}
    if len(chances) < 2 or token not in chances or not meaning(token):
        return None
    yes = sum(chance for other, chance in chances.items() if meaning(other) in personal)
    no = sum(chance for other, chance in chances.items() if meaning(other) not in (*personal, None))
    unlisted = min(chances.values())  # the most that a side can have which is not among the likeliest
    return math.log((yes or unlisted) / (no or unlisted))
