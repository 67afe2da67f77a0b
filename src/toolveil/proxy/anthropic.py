"""Anthropic's Messages. A call's block is held until the event after its end, which tells whether it was cut off."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from toolveil.errors import Blocked
from toolveil.formats.messages import is_call
from toolveil.payload import jsontext
from toolveil.proxy.api import Api, Json, objects_in, with_notice
from toolveil.proxy.exchange import Exchange, Outgoing
from toolveil.proxy.reply import Text

_BLOCK = ("messages", 0, "content", 0)
_CUT = ("max_tokens", "refusal", "model_context_window_exceeded")
_ERROR_TYPES = {403: "permission_error", 404: "not_found_error", 413: "request_too_large"}


@dataclass(slots=True, repr=False)
class _Block:
    start: Json
    text: Text | None = None
    # What the deltas add, by member.
    added: defaultdict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    stop: Json | None = None

    def whole(self) -> Json:
        block = dict(self.start["content_block"])
        for key, parts in self.added.items():
            if key == "citation":
                block["citations"] = [*(block.get("citations") or ()), *parts]
            elif all(isinstance(part, str) for part in parts):
                block[key] = (block.get(key) or "") + "".join(parts)
        if self.text:
            block["text"] = self.text.written
        if written := block.pop("partial_json", "").strip():
            try:
                block["input"] = jsontext.loads(written)
            except (ValueError, Blocked):
                block |= {"arguments": written}  # which `judge` refuses for what it is
        return block


class Anthropic(Api):
    name = "messages"
    ping = b'event: ping\ndata: {"type": "ping"}\n\n'

    def __init__(self, exchange: Exchange) -> None:
        super().__init__(exchange)
        self._blocks: dict[Any, _Block] = {}
        self._has_blocked = self._has_released = False

    def add_notice(self, outgoing: Outgoing) -> None:
        outgoing.members["system"] = with_notice(outgoing.members.get("system"))

    @staticmethod
    def error(status: int, message: str, code: str) -> Json:
        kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    @property
    def is_holding(self) -> bool:
        return any(is_call(block.start["content_block"]) for block in self._blocks.values())

    async def change_whole(self, reply: Json) -> None:
        blocks = objects_in(reply.get("content"))
        for block in blocks:
            if is_call(block):
                await self._judge(block, is_cut=reply.get("stop_reason") in _CUT and block is blocks[-1])
            else:
                await self.reply.settle(block, _BLOCK, may_restore=block.get("type") == "text")
        self._mend_stop_reason(reply)

    async def _judge(self, block: Json, *, is_cut: bool) -> None:
        """A call that must not run becomes the text that says why."""
        if reason := await self.reply.judge(block, _BLOCK, is_cut=is_cut):
            block.clear()
            block |= {"type": "text", "text": reason}
            await self.reply.settle(block, _BLOCK, may_restore=False)
        self._has_blocked |= bool(reason)
        self._has_released |= not reason

    def _mend_stop_reason(self, holder: Json) -> bool:
        if is_wrong := self._has_blocked and not self._has_released and holder.get("stop_reason") == "tool_use":
            holder["stop_reason"] = "end_turn"
        return is_wrong

    async def change_event(self, event: Json) -> list[Json] | None:
        kind = event.get("type")
        self.is_over |= kind in ("message_stop", "error")
        if kind == "error":
            self._blocks.clear()
        if kind in ("ping", "error"):
            return None
        released = await self._release(event)
        changed = await self._change(kind, event)
        return released + ([event] if changed is None else changed) if released else changed

    async def _change(self, kind: Any, event: Json) -> list[Json] | None:
        if kind == "message_start" and event["message"].get("content"):
            await self.change_whole(event["message"])
            return [event]
        if kind == "message_delta":
            return [event] if self._mend_stop_reason(event.get("delta") or {}) else None
        if kind == "content_block_start":
            return await self._start(event)
        if kind not in ("content_block_delta", "content_block_stop"):
            return None
        if not (block := self._blocks.get(event.get("index"))):
            return []  # it could add to a call that has been judged
        return await (self._add(block, event) if kind == "content_block_delta" else self._stop(block, event))

    async def _start(self, event: Json) -> list[Json] | None:
        block, content = _Block(event), event["content_block"]
        self._blocks[event.get("index")] = block
        if content.get("type") == "text":
            block.text = Text(self.reply)
            if content.get("text"):
                return [event | {"content_block": content | {"text": await block.text.feed(content["text"])}}]
        return [] if is_call(content) else None

    async def _add(self, block: _Block, event: Json) -> list[Json] | None:
        delta = event["delta"]
        if block.text and delta.get("type") == "text_delta":
            shown = await block.text.feed(delta["text"])
            return None if shown == delta["text"] else [event | {"delta": delta | {"text": shown}}] if shown else []
        for key, value in delta.items():
            if key != "type" and value is not None:
                block.added[key].append(value)
        return [] if is_call(block.start["content_block"]) else None

    async def _stop(self, block: _Block, event: Json) -> list[Json] | None:
        if is_call(block.start["content_block"]):
            block.stop = event
            return []
        del self._blocks[event.get("index")]
        rest = block.text.finish() if block.text else ""
        await self.reply.settle(block.whole(), _BLOCK, may_restore=bool(block.text))
        return [_delta(event, {"type": "text_delta", "text": rest}), event] if rest else None

    async def _release(self, following: Json) -> list[Json]:
        """The calls that have ended, and at the message's end also those that never did."""
        is_end = following.get("type") in ("message_delta", "message_stop")
        is_cut = is_end and (following.get("delta") or {}).get("stop_reason") in _CUT
        events: list[Json] = []
        for index, block in list(self._blocks.items()):
            if not (is_call(block.start["content_block"]) and (block.stop or is_end)):
                continue
            await self._judge(
                whole := block.whole(), is_cut=is_cut or not block.stop or bool(block.stop.get("incomplete"))
            )
            del self._blocks[index]
            if is_call(whole):
                empty: Json = whole | {"input": {}}
                delta = {"type": "input_json_delta", "partial_json": jsontext.dumps(whole["input"])}
            else:
                empty, delta = whole | {"text": ""}, whole | {"type": "text_delta"}
            stop = {"type": "content_block_stop", "index": index}
            events += [block.start | {"content_block": empty}, _delta(stop, delta), stop]
        return events


def _delta(stop: Json, delta: Json) -> Json:
    return {"type": "content_block_delta", "index": stop.get("index"), "delta": delta}
