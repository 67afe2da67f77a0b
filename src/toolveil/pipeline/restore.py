"""Turning tokens back into values. Each way of doing so says which tokens it may turn back, and is recorded."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from toolveil.call import SanitizedCall
from toolveil.detect.rules import Rules
from toolveil.errors import Blocked, Cause, StoreError
from toolveil.payload import Edit, Field, Kind, Payload
from toolveil.payload.splice import with_its_quotes
from toolveil.pipeline.decide import Judge
from toolveil.pipeline.grants import grant
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.mentions import find_mentions
from toolveil.pipeline.record import Recorder
from toolveil.pipeline.request import Request
from toolveil.pipeline.stream import StreamRestorer
from toolveil.pipeline.tokens import Place
from toolveil.placeholders import TOKEN
from toolveil.support import forks

Choose = Callable[[list[Place]], list[Place]]

_MEMBER = re.compile(r'"([^"]*)"\s*:\s*"\Z')
_LONGEST_MEMBER = 200


class Restored(NamedTuple):
    value: Any
    occurrences: int

    def __repr__(self) -> str:
        return f"Restored(occurrences={self.occurrences})"


class Restorer:
    def __init__(self, recorder: Recorder, rules: Rules) -> None:
        self._recorder, self._rules = recorder, rules

    def everywhere(self, value: Any, memory: Memory, *, once: bool = False) -> Restored:
        """Every token of the conversation. With `once` none of them is restored again."""
        return self._fill(value, list, memory, "", once=once)

    def stream(self, memory: Memory, *, once: bool, in_json: bool) -> StreamRestorer:
        """As `everywhere`, for text in chunks."""

        def look_up(tokens: list[str]) -> dict[str, str]:
            values = self.everywhere(tokens, memory, once=once).value
            return {token: value for token, value in zip(tokens, values, strict=True) if value != token}

        return StreamRestorer(look_up, memory.spellings, in_json=in_json)

    def in_arguments(self, request: Request, call: SanitizedCall, judge: Judge, memory: Memory) -> SanitizedCall:
        """The tokens that the findings name. They are judged once more, since the call may have waited for review."""
        if not (promised := Counter(f.placeholder for f in call.findings if f.action == "restored")):
            return call
        plain = request.as_json(call.arguments)
        scan = judge.scan(Payload(plain))
        mentions = [mention for mention in find_mentions(scan, judge, memory) if mention.token in promised]
        places: list[Place] = []
        with suppress(Blocked):  # its reason may name a key that nothing has checked here
            granted = grant(scan, mentions, judge, memory.declared, self._rules)
            places = [(span.field, Edit(span.start, span.end, token or "")) for span, _, token in granted]
        is_as_promised = Counter(token.text for _, token in places) == promised
        restored = self._put_back(scan.payload, places if is_as_promised else [], memory, call.tool_name, call.call_id)
        if restored.occurrences != promised.total():
            raise Blocked("a token in the call has expired, or can no longer be restored; look its value up again")
        if any(field.kind is Kind.KEY for field, _ in places) and _has_lost_a_key(plain, restored.value):
            raise Blocked("a token in a key stands for another key of the same object", Cause.SHAPE)
        if not judge.tool.inside:
            memory.restored_for[call.tool_name].update({mention.value: mention.token for mention in mentions})
        return replace(call, arguments=request.as_given(call.arguments, plain, restored.value))

    def in_result(self, result: Request, memory: Memory) -> Any:
        """Only the tokens that the memory lets this tool get back."""
        tool, given = result.tool_name, result.arguments
        if not memory.may_get_back(tool):
            return given
        try:
            plain = result.as_json(given)
            restored = self._fill(plain, partial(memory.returnable, tool), memory, tool, once=False)
            return result.as_given(given, plain, restored.value)
        except (Blocked, StoreError):  # the tool has run, and a result with its tokens left in is safe
            return given

    def _fill(self, value: Any, choose: Choose, memory: Memory, tool: str, *, once: bool) -> Restored:
        """For the agent. Only exact tokens count: whoever wrote this text may be guessing."""
        with forks.postponed():
            payload = Payload(value)
            tokens = ((at, token) for at in payload.fields if "[" in at.text for token in TOKEN.finditer(at.text))
            places = choose([(at, Edit(*token.span(), token[0])) for at, token in tokens])
            return self._put_back(payload, places, memory, tool, once=once)

    def _put_back(
        self,
        payload: Payload,
        places: list[Place],
        memory: Memory,
        tool: str,
        call_id: str = "",
        *,
        once: bool = False,
    ) -> Restored:
        """For the tool of the call with that id, or without one for the agent."""
        if not places:
            return Restored(payload.arguments, 0)
        entry = partial(self._recorder.restore_entry, tool, memory.id, consumed=once, call_id=call_id)
        for_agent = not call_id
        with memory.tokens.redeem({token.text for _, token in places}, once, for_agent, entry) as values:
            edits: defaultdict[Field, list[Edit]] = defaultdict(list)
            for field, token in places:
                if token.text not in values:
                    continue
                was_number = field.kind is Kind.STRING and (field.label, field.text) in memory.numbers
                if was_number and (number := with_its_quotes(field, payload.arguments)):
                    edits[number].append(Edit(0, len(number.text), values[token.text]))
                elif memory.numbers and (_key_before(field, token), token.text) in memory.numbers:
                    edits[field].append(Edit(token.start - 1, token.end + 1, values[token.text]))
                else:
                    edits[field].append(token._replace(text=values[token.text]))
            restored = Restored(payload.splice(edits, memory.spellings), sum(map(len, edits.values())))
        if for_agent:  # which may now repeat a value anywhere, without the words that gave it away
            memory.learn_restored(values)
        return restored


def _key_before(field: Field, token: Edit) -> str | None:
    """In a fragment of JSON, such as an edit or a patch holds: the key whose whole string the token is."""
    member = _MEMBER.search(field.text, max(token.start - _LONGEST_MEMBER, 0), token.start)
    return member[1] if member and field.text.startswith('"', token.end) else None


def _has_lost_a_key(before: Any, after: Any) -> bool:
    """In JSON text, both keys are still there for the tool to see."""
    if after is before or not isinstance(before, dict | list | tuple):
        return False
    parts = (before.values(), after.values()) if isinstance(before, dict) else (before, after)
    return len(before) != len(after) or any(map(_has_lost_a_key, *parts))
