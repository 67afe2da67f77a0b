"""OpenAI's Responses. A stream says everything up to four times, and a call is judged once, when its item is done."""

import asyncio
import secrets
from typing import Any

from toolveil.formats.messages import is_call
from toolveil.payload import jsontext
from toolveil.proxy.api import Api, Json, objects_in, with_notice
from toolveil.proxy.exchange import Exchange, Outgoing
from toolveil.proxy.reply import Text
from toolveil.proxy.responses_items import events_for, notice_item, result_for

_ITEM = ("input", 0)
_ENDS = ("response.completed", "response.incomplete", "response.failed")
_FAILURES = ("response.incomplete", "response.failed", "error")
_UNFINISHED = ("in_progress", "queued")
# Each kind of text, with the member that holds it once it is done.
_TEXTS = {"response.output_text": "text", "response.refusal": "refusal"}
_ARGUMENTS = ("response.function_call_arguments", "response.custom_tool_call_input", "response.shell_call_command")


class Responses(Api):
    name = "responses"
    listed = "input"

    def __init__(self, exchange: Exchange) -> None:
        super().__init__(exchange)
        # Each text that is under way, with its last delta.
        self._texts: dict[tuple[Any, ...], tuple[Text, Json]] = {}
        # The events that began each call, and the positions of the other items.
        self._held: dict[Any, Json] = {}
        self._passing: set[Any] = set()
        # The end of a call that does not say whether it is whole. The next event tells.
        self._unsure: Json | None = None
        # By its id, each call as the model wrote it and as the agent gets it.
        self._judged: dict[str, tuple[Json, Json]] = {}
        self._owed: list[Json] = []
        self._response: Json = {}
        self._number = -1

    def add_notice(self, outgoing: Outgoing) -> None:
        outgoing.members["instructions"] = with_notice(outgoing.members.get("instructions"))
        if owed := list(map(jsontext.dumps, self.exchange.owed)):
            text = outgoing.members.get("input", "null")
            said = [] if text == "null" else [f'{{"role":"user","content":{text}}}']
            outgoing.items = owed + (said if outgoing.items is None else outgoing.items)

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def error_events(self, status: int, message: str, code: str) -> list[Json]:
        """The SDKs raise on the first, and some agents look only for the second."""
        error = self.error(status, message, code)["error"]
        failed = self._response | {
            "status": "failed",
            "output": [],
            "error": {"code": "server_error", "message": message},
        }
        events = [error | {"type": "error", "error": error}, {"type": "response.failed", "response": failed}]
        return self._numbered([event | {"sequence_number": 0} for event in events])

    async def change_whole(self, reply: Json) -> None:
        is_unfinished = reply.get("status") in _UNFINISHED
        if items := objects_in(reply.get("output")):
            is_cut = reply.get("status") in ("incomplete", "failed", "cancelled")
            reply["output"] = [
                await self._settle(item, is_cut=is_cut and item is items[-1] and item.get("status") != "completed")
                for item in items
                if not (is_unfinished and is_call(item) and item.get("status") != "completed")
            ]
        if isinstance(reply.get("output_text"), str):
            reply["output_text"] = await self.reply.restored(reply["output_text"])
        request = self.exchange.request
        if request and "instructions" in reply:
            reply["instructions"] = request.get("instructions")
        # A response in the background may never be seen to end.
        is_due = not is_unfinished or request.get("background")
        if is_due and isinstance(id := reply.get("id"), str) and request.get("store") is not False:
            await asyncio.to_thread(self.exchange.leave_link, id, self._owed)

    async def _settle(self, item: Json, *, is_cut: bool = False) -> Json:
        """The item as the agent gets it. A call that must not run becomes the message that says why."""
        if not is_call(item):
            if item.get("role", "assistant") == "assistant":  # compacting also returns the user's own messages
                await self.reply.settle(item, _ITEM)
            return item
        id, written = str(item.get("call_id")), {key: item[key] for key in item if key not in ("id", "status")}
        if id in self._judged and self._judged[id][0] == written:
            return self._judged[id][1]
        if reason := await self.reply.judge(item, _ITEM, is_cut=is_cut or item.get("status") == "incomplete"):
            self._owed += result_for(item, reason)
            await self.reply.settle(item := notice_item(f"msg_{secrets.token_hex(24)}", reason), _ITEM)
        self._judged[id] = written, item
        return item

    async def change_event(self, event: Json) -> list[Json] | None:
        kind, (unsure, self._unsure) = str(event.get("type")), (self._unsure, None)
        earlier = await self._release(unsure, is_cut=kind in _FAILURES) if unsure else []
        changed = await self._change(kind, event)
        if earlier:
            changed = earlier + ([event] if changed is None else changed)
        number = event.get("sequence_number")
        if changed is None and not (isinstance(number, int) and number <= self._number):
            self._number = number if isinstance(number, int) else self._number
            return None
        return self._numbered([event] if changed is None else changed)

    def _numbered(self, events: list[Json]) -> list[Json]:
        """The provider's own numbers, as far as events that were added or held leave them in order."""
        for event in events:
            if isinstance(number := event.get("sequence_number"), int):
                event["sequence_number"] = self._number = max(number, self._number + 1)
        return events

    async def _change(self, kind: str, event: Json) -> list[Json] | None:
        subject, _, step = kind.rpartition(".")
        position = event.get("output_index")
        self.is_over |= kind in (*_ENDS, "error")
        if isinstance(response := event.get("response"), dict):
            has_output = bool(response.get("output"))
            earlier, self._response = self._finish_texts() if kind in _ENDS else [], response
            await self.change_whole(response)
            if kind in _ENDS:
                return [*earlier, *self._never_done(), event]
            # It repeats every tool's definition, and comes before the first token.
            return [event] if has_output else None
        if subject == "response.output_item":
            return await self._item(step, event)
        if subject in _ARGUMENTS and position not in self._passing:
            return []
        if subject in _TEXTS and step == "delta":
            return await self._delta(subject, event)
        if subject in _TEXTS and step == "done":
            earlier = self._finish_texts(position, event.get("content_index"), subject)
            return [*earlier, event | {_TEXTS[subject]: await self.reply.restored(event.get(_TEXTS[subject]) or "")}]
        if kind == "response.content_part.done":
            part, earlier = event["part"], self._finish_texts(position, event.get("content_index"))
            if (key := _TEXTS.get(f"response.{part.get('type')}")) and part.get(key):
                part[key] = await self.reply.restored(part[key])
            return [*earlier, event]
        return [] if position is not None and position in self._held else None

    async def _item(self, step: str, event: Json) -> list[Json] | None:
        item, position = event["item"], event.get("output_index")
        if not is_call(item):
            self._passing.add(position)
            if step != "done":
                return None
            return [*self._finish_texts(position), event | {"item": await self._settle(item)}]
        self._passing.discard(position)
        if step != "done":
            self._held[position] = event
            return []
        if item.get("status") in ("completed", "incomplete"):
            return await self._release(event, is_cut=False)
        self._unsure = event
        return []

    async def _release(self, done: Json, *, is_cut: bool) -> list[Json]:
        settled = await self._settle(done["item"], is_cut=is_cut)
        return events_for(settled, self._held.pop(done.get("output_index"), done))

    def _never_done(self) -> list[Json]:
        """Calls that only the final response has shown whole."""
        held, self._held = self._held.values(), {}
        judged = ((self._judged.get(str(event["item"].get("call_id"))), event) for event in held)
        return [new for call, event in judged if call for new in events_for(call[1], event)]

    async def _delta(self, subject: str, event: Json) -> list[Json] | None:
        place = (event.get("output_index"), event.get("content_index"), subject)
        text = self._texts[place][0] if place in self._texts else Text(self.reply)
        self._texts[place] = text, event
        shown = await text.feed(event["delta"])
        return None if shown == event["delta"] else [event | {"delta": shown}] if shown else []

    def _finish_texts(self, *prefix: Any) -> list[Json]:
        """The deltas that were held back, of the texts whose place starts so."""
        ended = [self._texts.pop(place) for place in list(self._texts) if place[: len(prefix)] == prefix]
        return [last | {"delta": rest} for text, last in ended if (rest := text.finish())]
