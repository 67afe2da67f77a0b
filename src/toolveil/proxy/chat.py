"""OpenAI's Chat Completions. A choice's calls can arrive interleaved, so all are held until the choice ends."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from toolveil.payload import jsontext
from toolveil.proxy.api import NOTICE, Api, Json, objects_in, with_notice
from toolveil.proxy.exchange import Exchange, Outgoing
from toolveil.proxy.reply import Text

_MESSAGE = ("messages", 0)
_CALLING = ("tool_calls", "function_call")
_THOUGHTS = ("reasoning_content", "reasoning")
_FRAGMENTS = ("arguments", "input")


@dataclass(slots=True, repr=False)
class _Choice:
    texts: dict[str, Text] = field(default_factory=dict)
    thoughts: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    # The fragments of each call, by its index.
    calls: dict[Any, list[Json]] = field(default_factory=dict)
    function_call: list[Json] = field(default_factory=list)


class Chat(Api):
    name = "chat"
    names_events = False

    def __init__(self, exchange: Exchange) -> None:
        super().__init__(exchange)
        self._choices: defaultdict[Any, _Choice] = defaultdict(_Choice)
        self._released: Counter[Any] = Counter()
        self._envelope: Json = {}

    def add_notice(self, outgoing: Outgoing) -> None:
        """In the first message if it can be, since some models take only one system message."""
        assert outgoing.items is not None
        if outgoing.items and self.exchange.request["messages"][0].get("role") in ("system", "developer"):
            members = jsontext.loads_with_sources(outgoing.items[0], "")[1]
            members["content"] = with_notice(members.get("content"))
            outgoing.items[0] = Outgoing(members, "", None).written().decode()
        else:
            outgoing.items.insert(0, jsontext.dumps({"role": "system", "content": NOTICE}))

    @property
    def is_holding(self) -> bool:
        return any(choice.calls or choice.function_call for choice in self._choices.values())

    async def change_whole(self, reply: Json) -> None:
        for choice in objects_in(reply.get("choices")):
            if isinstance(message := choice.get("message"), dict):
                calls, reasons = await self._judged(message, choice)
                if reasons and isinstance(content := message.get("content"), list):
                    content.append({"type": "text", "text": reasons})
                elif reasons:
                    message["content"] = f"{content}\n\n{reasons}" if content else reasons
                await self.reply.settle(message, _MESSAGE)
                message |= calls

    async def _judged(self, message: Json, choice: Json) -> tuple[Json, str]:
        """Takes the calls out of the message. Returns those that may run, and what is to be said of the others."""
        # Servers have their own words for a failure. Arguments that are whole JSON pass in any case.
        is_cut, kept, reasons = choice.get("finish_reason") not in ("stop", *_CALLING), Json(), []
        calls = objects_in(message.pop("tool_calls")) if message.get("tool_calls") else []
        for call in calls:
            base = (*_MESSAGE, "tool_calls", 0)
            if reason := await self.reply.judge(call, base, is_cut=is_cut):
                reasons.append(reason)
            else:
                kept.setdefault("tool_calls", []).append(call)
        if isinstance(message.get("function_call"), dict):
            call = message.pop("function_call")
            if reason := await self.reply.judge(call, (*_MESSAGE, "function_call"), is_cut=is_cut):
                reasons.append(reason)
            else:
                kept["function_call"] = call
        if reasons and not kept and choice.get("finish_reason") in _CALLING:
            choice["finish_reason"] = "stop"
        return kept, "\n\n".join(reasons)

    async def change_event(self, event: Json) -> list[Json] | None:
        if event.get("error"):
            self._choices.clear()
            self.is_over = True
            return None
        if not (choices := objects_in(event.get("choices"))):
            return None
        self._envelope = {key: value for key, value in event.items() if key not in ("choices", "usage")}
        earlier, kept, is_changed = [], [], False
        for choice in choices:
            index, delta = choice.get("index", 0), choice.get("delta") or {}
            is_changed |= (has_calls := self._take_calls(self._choices[index], delta))
            is_changed |= await self._restore(self._choices[index], delta)
            if choice.get("finish_reason"):
                if last := await self._finish(index, choice):
                    # The choice's own text comes before what was held back.
                    earlier += self._chunks(index, [delta, *last])
                    choice["delta"], is_changed = {}, True
            elif has_calls and not any(delta.values()):
                continue
            kept.append(choice)
        self.is_over = not self._choices
        if not is_changed:
            return None
        return earlier + ([event | {"choices": kept}] if kept or event.get("usage") else [])

    async def before_done(self) -> list[Json]:
        """Some servers never give a reason."""
        self.is_over = True
        return [chunk for index in list(self._choices) for chunk in self._chunks(index, await self._finish(index, {}))]

    def _chunks(self, index: Any, deltas: list[Json]) -> list[Json]:
        choices = ({"index": index, "delta": delta, "finish_reason": None} for delta in deltas if any(delta.values()))
        return [self._envelope | {"choices": [choice]} for choice in choices]

    def _take_calls(self, state: _Choice, delta: Json) -> bool:
        had_calls = any(delta.get(key) for key in _CALLING)
        for fragment in objects_in(delta.pop("tool_calls", None)):
            # Without an index, a fragment that has no id continues the call before it.
            index = fragment.pop("index", None)
            index = (fragment.get("id") or next(reversed(state.calls), 0)) if index is None else index
            if _is_another(state.calls.get(index), fragment):
                state.calls[index, len(state.calls)] = state.calls.pop(index)
            state.calls.setdefault(index, []).append(fragment)
        state.function_call += objects_in([delta.pop("function_call", None)])
        return had_calls

    async def _restore(self, state: _Choice, delta: Json) -> bool:
        is_changed = False
        for key, chunk in delta.items():
            if key in _THOUGHTS and isinstance(chunk, str):
                state.thoughts[key].append(chunk)
            elif key in ("content", "refusal") and isinstance(chunk, str) and chunk:
                delta[key] = await self._text(state, key).feed(chunk)
                is_changed |= delta[key] != chunk
        return is_changed

    def _text(self, state: _Choice, key: str) -> Text:
        if key not in state.texts:
            state.texts[key] = Text(self.reply)
        return state.texts[key]

    async def _finish(self, index: Any, choice: Json) -> list[Json]:
        """The deltas that were held back."""
        state = self._choices[index]
        message: Json = {"role": "assistant", "tool_calls": list(map(_joined, state.calls.values()))}
        if state.function_call:
            message["function_call"] = _joined(state.function_call)
        calls, reasons = await self._judged(message, choice)
        deltas: list[Json] = []
        if reasons:
            content = self._text(state, "content")
            deltas.append({"content": await content.feed(f"\n\n{reasons}" if content.written else reasons)})
        deltas += [{key: rest} for key, text in state.texts.items() if (rest := text.finish())]
        message |= {key: text.written for key, text in state.texts.items()}
        await self.reply.settle(message | {key: "".join(parts) for key, parts in state.thoughts.items()}, _MESSAGE)
        for call in calls.pop("tool_calls", ()):
            deltas.append({"tool_calls": [{"index": self._released[index], **call}]})
            self._released[index] += 1
        del self._choices[index]
        return deltas + ([calls] if calls else [])


def _is_another(fragments: list[Json] | None, fragment: Json) -> bool:
    """Some servers give every call the index 0."""
    is_named = any(isinstance(part, dict) and part.get("name") for part in fragment.values())
    earlier, id = fragments[0].get("id") if fragments else None, fragment.get("id")
    return bool(is_named and earlier and id and id != earlier)


def _joined(fragments: list[Json]) -> Json:
    """A call from its fragments. Some servers split a name, and others repeat it."""
    parts: defaultdict[str, list[Any]] = defaultdict(list)
    for fragment in fragments:
        for key, value in fragment.items():
            if value is not None:
                parts[key].append(value)
    call: Json = {}
    for key, values in parts.items():
        if all(isinstance(value, dict) for value in values):
            call[key] = _joined(values)
        elif key in (*_FRAGMENTS, "name") and all(isinstance(value, str) for value in values):
            call[key] = "".join(dict.fromkeys(values) if key == "name" else values)
        else:
            call[key] = next((value for value in values if value), values[0])
    if "name" in call and not any(key in call for key in _FRAGMENTS):
        call["arguments"] = ""
    return call
