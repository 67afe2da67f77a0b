"""Turning tokens back into values. Each way of doing so says which tokens it may turn back, and is recorded."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from toolveil.call import SanitizedCall
from toolveil.errors import Blocked, StoreError
from toolveil.payload import Edit, Field, Kind, Payload
from toolveil.pipeline.decide import Judge
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.record import Recorder
from toolveil.pipeline.request import Request
from toolveil.pipeline.tokens import StreamRestorer
from toolveil.placeholders import TOKEN, token_category
from toolveil.support import forks

Wanted = Callable[[Field, re.Match[str]], bool]

_GLUED_BEFORE = re.compile(r"[\w@.+\]-]")
_GLUED_AFTER = re.compile(r"[.+-]?[\w@\[]")


class Restored(NamedTuple):
    value: Any
    occurrences: int

    def __repr__(self) -> str:
        return f"Restored(occurrences={self.occurrences})"


class Restorer:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def everywhere(self, value: Any, memory: Memory, *, once: bool = False) -> Restored:
        """Every token of the conversation. With `once` none of them is restored again."""
        return self._fill(value, lambda field, token: True, memory, "", once=once, for_agent=True)

    def stream(self, memory: Memory, *, once: bool, in_json: bool) -> StreamRestorer:
        """As `everywhere`, for text in chunks."""

        def look_up(tokens: list[str]) -> dict[str, str]:
            values = self.everywhere(tokens, memory, once=once).value
            return {token: value for token, value in zip(tokens, values, strict=True) if value != token}

        return StreamRestorer(look_up, in_json=in_json)

    def in_arguments(self, request: Request, call: SanitizedCall, judge: Judge, memory: Memory) -> SanitizedCall:
        """The tokens that the policy's `restore` gives to an inside tool."""

        def is_due(field: Field, token: re.Match[str]) -> bool:
            value = partial(memory.tokens.value_of, token[0])
            category = token_category(token[0])
            return _stands_alone(field, token) and judge.may_restore(field.path, category, value, memory.declared)

        return replace(call, arguments=self._fill_given(request, call.arguments, is_due, memory))

    def in_result(self, result: Request, memory: Memory) -> Any:
        """Only the tokens that were written into this tool's own calls: it must not be able to ask for others."""
        if not (sent := memory.sent.get(result.tool_name)):
            return result.arguments
        try:
            return self._fill_given(result, result.arguments, lambda field, token: token[0] in sent, memory)
        except (Blocked, StoreError):  # the tool has run, and a result with its tokens left in is safe
            return result.arguments

    def _fill_given(self, request: Request, given: Any, wanted: Wanted, memory: Memory) -> Any:
        plain, is_result = request.as_json(given), request.purpose == "result"
        restored = self._fill(plain, wanted, memory, request.tool_name, once=False, for_agent=is_result)
        return request.as_given(given, plain, restored.value)

    def _fill(self, value: Any, wanted: Wanted, memory: Memory, tool: str, *, once: bool, for_agent: bool) -> Restored:
        with forks.postponed():
            payload = Payload(value)
            fields = [field for field in payload.fields if "[" in field.text]
            places = [(at, token) for at in fields for token in TOKEN.finditer(at.text) if wanted(at, token)]
            if not places:
                return Restored(value, 0)
            entry = partial(self._recorder.restore_entry, tool, memory.id, consumed=once)
            with memory.tokens.redeem({token[0] for _, token in places}, once, for_agent, entry) as values:
                edits: defaultdict[Field, list[Edit]] = defaultdict(list)
                for field, token in places:
                    if token[0] in values:
                        edits[field].append(Edit(*token.span(), values[token[0]]))
                restored = Restored(payload.splice(edits, memory.spellings), sum(map(len, edits.values())))
        if for_agent:  # which may now repeat a value anywhere, without the words that gave it away
            memory.learn_restored(values)
        return restored


def _stands_alone(field: Field, token: re.Match[str]) -> bool:
    """Not in a key or in base64, where a value would slip past whoever reads the call, and not glued to other text.

    "[EMAIL_...].other.example" would hand the value to another domain.
    """
    before = field.text[token.start() - 1 : token.start()]
    is_glued = _GLUED_BEFORE.match(before) or _GLUED_AFTER.match(field.text, token.end())
    return field.kind is Kind.STRING and not field.inside and not is_glued
