"""One request on its way to the provider, and what its reply needs to know of it."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from toolveil.errors import Blocked
from toolveil.formats.messages import pieces_in, value_at
from toolveil.formats.names import SETTINGS
from toolveil.formats.tool_results import tool_results_in
from toolveil.hosting.wire import parsed
from toolveil.payload import Kind, Path, Payload, jsontext
from toolveil.pipeline.echoes import with_tokens
from toolveil.pipeline.history.records import Record
from toolveil.pipeline.history.turn import Turn
from toolveil.pipeline.mentions import learn_literals
from toolveil.pipeline.request import Request
from toolveil.pipeline.steps import Pipeline
from toolveil.policy.model import MESSAGES
from toolveil.proxy.memory import RequestMemory


class Outgoing:
    """A request's JSON text in parts: its members, and among them the items of the list that holds the messages."""

    def __init__(self, members: dict[str, str], listed: str, items: list[str] | None) -> None:
        self.members, self.listed, self.items = members, listed, items

    def written(self) -> bytes:
        members = self.members if self.items is None else self.members | {self.listed: f"[{','.join(self.items)}]"}
        return ("{" + ",".join(f"{jsontext.dumps(key)}:{text}" for key, text in members.items()) + "}").encode()


class Exchange:
    """Making it and all its methods read the store. `credential` is used only as part of keyed hashes."""

    def __init__(self, pipeline: Pipeline, credential: str) -> None:
        self.pipeline, self._credential = pipeline, credential
        self.memory = RequestMemory(pipeline, self._learn_literals_like)
        self.turn = Turn(pipeline, self.memory, "prompt", may_observe=True, credential=credential)
        self._judge = pipeline.judges.of(Request(MESSAGES, None, purpose="prompt"))
        self.is_observed = self._judge.tool.observe
        self.request: dict[str, Any] = {}
        # The results that the provider still waits for, of calls that were blocked in the response before.
        self.owed: list[Any] = []
        self._added: list[tuple[Path, str]] = []
        self._spelled: set[str] = set()

    def redact(self, data: bytes, listed: str) -> Outgoing:
        """Raises `Blocked` if anything in the request may not go on. `listed` is the member with the messages."""
        self.request, sources, item_sources = self._parsed(data, listed)
        if isinstance(previous := self.request.get("previous_response_id"), str) and listed == "input":
            self.follow(previous)
        items = self.request[listed] if listed in self.request and listed not in sources else None
        read = [key for key in sources if key not in SETTINGS]
        for key in read:
            source = f"{{{jsontext.dumps(key)}:{sources[key]}}}"
            self.turn.add({key: self.request[key]}, (), source, is_message=key == listed)
            self._added.append(((), source))
        for index, (item, source) in enumerate(zip(items or (), item_sources, strict=True)):
            self.turn.add(item, (listed, index), source)
            self._added.append(((listed, index), source))
        self._name(self.turn.opening or self.turn.context)
        for _ in self.turn.redact():
            raise AssertionError("a prompt is never held")
        self.memory.granted.update(*(sent.tokens for sent in self.turn.sent))

        changed = {key: sent.text for key, sent in zip(read, self.turn.sent, strict=False) if sent.text}
        members: dict[str, str] = {}
        for key in self.request:
            members |= (
                jsontext.loads_with_sources(changed[key], "")[1] if key in changed else {key: sources.get(key, "")}
            )
        texts = [sent.text or source for sent, source in zip(self.turn.sent[len(read) :], item_sources, strict=True)]
        return Outgoing(members, listed, None if items is None else texts)

    def _parsed(self, data: bytes, listed: str) -> tuple[dict[str, Any], dict[str, str], list[str]]:
        try:
            request, sources, item_sources = parsed(data, listed)
        except ValueError as error:
            raise self.pipeline.refuse(str(error), MESSAGES) from None
        items = request.get(listed) if isinstance(request, dict) else 0
        is_list = isinstance(items, list) and all(isinstance(item, dict) for item in items)
        if not (is_list or (listed == "input" and isinstance(items, str | None))):
            raise self.pipeline.refuse(f'the body is not an object whose "{listed}" is a list of objects', MESSAGES)
        return request, sources, item_sources

    def _name(self, opening: bytes) -> None:
        """For the trail, which groups a conversation's records by this."""
        self.memory.id = self.memory.id or "proxy_" + self.turn.ledger.key("name", opening)

    def _link_name(self, response_id: str) -> bytes:
        return hashlib.sha256(jsontext.dumps([self._credential, response_id]).encode()).digest()

    def follow(self, response_id: str) -> None:
        """Go on from a response that the provider keeps. Whoever has only its id gets none of its tokens."""
        link = self.turn.ledger.named("response", name := self._link_name(response_id))
        self.memory.granted.update(link.inherited)
        self.memory.id, self.owed = link.extra or ("", [])
        self.turn.context = hashlib.sha256(jsontext.dumps(response_id).encode()).digest()
        self._name(name)

    def leave_link(self, response_id: str, owed: list[Any]) -> None:
        link = Record(inherited=list(self.memory.granted), extra=(self.memory.id, owed))
        self.turn.ledger.keep_named("response", self._link_name(response_id), link)

    def schema_of(self, tool_name: str) -> dict[str, Any] | None:
        tools = self.request.get("tools")
        for tool in tools if isinstance(tools, list) else ():
            definition = tool.get("function", tool) if isinstance(tool, dict) else None
            if isinstance(definition, dict) and definition.get("name") == tool_name:
                schema = definition.get("parameters") or definition.get("input_schema")
                return schema if isinstance(schema, dict) else None
        return None

    def recall_spellings(self, tokens: Iterable[str]) -> None:
        """How the history wrote these tokens' values, so that a file gets each back as it had it."""
        wanted = self.memory.granted.intersection(tokens) - self._spelled
        self._spelled |= wanted
        for (base, source), sent in zip(reversed(self._added), reversed(self.turn.sent), strict=True):
            if wanted and sent.is_encoded and (here := wanted.intersection(sent.tokens)):
                wanted -= here
                by_value = {value: token for token, value in self.memory.look_up(here).items()}
                for payload in _payloads([p.value for p in pieces_in(jsontext.loads(source), base) if not p.media]):
                    with_tokens(payload, by_value, self.memory.spellings)
                    numbers = (at for at in payload.fields if at.kind is Kind.NUMBER and at.text in by_value)
                    self.memory.numbers.update((at.label, by_value[at.text]) for at in numbers)

    def _learn_literals_like(self, text: str) -> None:
        """What an inside tool returned must be able to go back to a tool unchanged, whatever it looks like."""
        sign = max(re.findall(r"[A-Za-z0-9_]*", text), key=len)
        for base, source in self._added:
            results = list(tool_results_in(jsontext.loads(source)).values()) if base and sign in source else []
            for payload in _payloads([result for result in results if self._outside_calls.isdisjoint(_ids(result))]):
                learn_literals(self._judge.scan(payload), self._judge, self.memory)

    @cached_property
    def _outside_calls(self) -> set[str]:
        """Their ids. Such a tool is given tokens, so one in its result may stand for a value."""
        ids: set[str] = set()
        for base, source in self._added:
            for piece in pieces_in(item := jsontext.loads(source), base):
                if piece.tool and not self.pipeline.judges.tool(piece.tool).inside:
                    path = piece.path[len(base) :]
                    ids |= _ids(value_at(item, path)) or _ids(value_at(item, path[:-1]))
        return ids


def _ids(holder: Any) -> set[str]:
    keys = ("id", "call_id", "tool_call_id", "tool_use_id") if isinstance(holder, dict) else ()
    return {holder[key] for key in keys if isinstance(holder.get(key), str)}


def _payloads(values: list[Any]) -> Iterator[Payload]:
    for value in values:
        with suppress(Blocked):  # it was let through unread
            yield Payload(value)
