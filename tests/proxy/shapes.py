"""Requests and replies of the three APIs. A reply is written as a list of text, `Think` and `Call`."""

import json
from itertools import count
from typing import NamedTuple

_ids = count(1)


class Think(NamedTuple):
    text: str


class Call(NamedTuple):
    name: str
    # A dict, or the text as the model wrote it.
    arguments: object
    is_custom: bool = False

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments, ensure_ascii=False)


def new_id(kind):
    return f"{kind}_{next(_ids):04}"


def sse(events, is_named):
    lines = (
        (f"event: {event['type']}\n" if is_named else "") + f"data: {json.dumps(event, ensure_ascii=False)}\n\n"
        for event in events
    )
    return [line.encode() for line in lines]


def events_in(text):
    return [json.loads(line[6:]) for line in text.split("\n") if line.startswith("data: {")]


class Chat:
    path, listed = "/v1/chat/completions", "messages"

    def whole(self, parts, is_cut=False):
        message = {"role": "assistant", "content": "".join(p for p in parts if isinstance(p, str)) or None}
        for part in parts:
            if isinstance(part, Think):
                message["reasoning_content"] = part.text
            elif isinstance(part, Call):
                kind, key = ("custom", "input") if part.is_custom else ("function", "arguments")
                call = {"id": new_id("call"), "type": kind, kind: {"name": part.name, key: part.text}}
                message.setdefault("tool_calls", []).append(call)
        reason = "length" if is_cut else "tool_calls" if "tool_calls" in message else "stop"
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        choices = [{"index": 0, "message": message, "finish_reason": reason}]
        return {
            "id": new_id("chat"),
            "object": "chat.completion",
            "created": 1,
            "model": "m",
            "choices": choices,
            "usage": usage,
        }

    def stream(self, whole, split):
        [choice] = whole["choices"]
        message, deltas = choice["message"], [{"role": "assistant", "content": ""}]
        deltas += [{key: piece} for key in ("reasoning_content", "content") for piece in split(message.get(key) or "")]
        fragments = []
        for index, call in enumerate(message.get("tool_calls", ())):
            kind = call["type"]
            name, (key, text) = call[kind]["name"], list(call[kind].items())[1]
            deltas.append({"tool_calls": [call | {"index": index, kind: {"name": name, key: ""}}]})
            fragments += [(at, index, {kind: {key: piece}}) for at, piece in enumerate(split(text))]
        deltas += [{"tool_calls": [{"index": index} | more]} for _, index, more in sorted(fragments)]  # interleaved
        choices = [[{"index": 0, "delta": delta, "finish_reason": None}] for delta in deltas]
        choices.append([{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}])
        chunk = whole | {"object": "chat.completion.chunk", "usage": None}
        chunks = [*(chunk | {"choices": one} for one in choices), chunk | {"choices": [], "usage": whole["usage"]}]
        return [*sse(chunks, False), b"data: [DONE]\n\n"]

    def assembled(self, events):
        message, reason = {"role": "assistant", "content": None}, None
        for choice in (choice for event in events for choice in event["choices"]):
            reason = choice["finish_reason"] or reason
            for key in ("content", "reasoning_content"):
                if choice["delta"].get(key):
                    message[key] = (message.get(key) or "") + choice["delta"][key]
            for call in choice["delta"].get("tool_calls", ()):
                assert call.pop("index") == len(message.setdefault("tool_calls", []))
                message["tool_calls"].append(call)
        return {"choices": [{"message": message, "finish_reason": reason}]}

    def items(self, reply):
        return [reply["choices"][0]["message"]]

    def text(self, reply):
        return self.items(reply)[0]["content"] or ""

    def calls(self, reply):
        """Each one's id, name and arguments."""
        calls = ((call["id"], call[call["type"]]) for call in self.items(reply)[0].get("tool_calls") or ())
        return [(id, c["name"], json.loads(c["arguments"]) if "arguments" in c else c["input"]) for id, c in calls]

    def awaits_results(self, reply):
        return reply["choices"][0]["finish_reason"] == "tool_calls"

    def result(self, id, text):
        return {"role": "tool", "tool_call_id": id, "content": text}

    def error(self, body):
        return body["error"]["message"] if set(body["error"]) == {"message", "type", "param", "code"} else None


class Responses(Chat):
    path, listed = "/v1/responses", "input"

    def whole(self, parts, is_cut=False):
        output = []
        for part in parts:
            if isinstance(part, Think):
                summary = [{"type": "summary_text", "text": part.text}]
                item = {"type": "reasoning", "summary": summary, "encrypted_content": "gAAAA4155550137x="}
            elif isinstance(part, Call):
                kind, key = ("custom_tool_call", "input") if part.is_custom else ("function_call", "arguments")
                item = {"type": kind, "call_id": new_id("call"), "name": part.name, key: part.text}
            else:
                content = [{"type": "output_text", "text": part, "annotations": []}]
                item = {"type": "message", "role": "assistant", "content": content}
            output.append({"id": new_id("item"), "status": "completed"} | item)
        if is_cut:
            output[-1]["status"] = "incomplete"
        details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
        return {
            "id": new_id("resp"), "object": "response", "created_at": 1, "model": "m", "output": output,
            "status": "incomplete" if is_cut else "completed", "parallel_tool_calls": True, "tool_choice": "auto",
            "tools": [], "usage": {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2} | details,
        }  # fmt: skip

    def stream(self, whole, split):
        events = [("created", {"response": whole | {"output": [], "status": "in_progress", "usage": None}})]
        for index, item in enumerate(whole["output"]):
            place, between = {"output_index": index, "item_id": item["id"]}, []
            if item["type"] == "message":
                [part], place["content_index"], empty = item["content"], 0, {"content": []}
                between = [
                    ("content_part.added", {"part": part | {"text": ""}}),
                    *(("output_text.delta", {"delta": piece, "logprobs": []}) for piece in split(part["text"])),
                    ("output_text.done", {"text": part["text"], "logprobs": []}),
                    ("content_part.done", {"part": part}),
                ]
            elif key := next((key for key in ("arguments", "input") if key in item), None):
                name, empty = f"{item['type']}_{key}", {key: ""}
                between = [
                    *((f"{name}.delta", {"delta": p}) for p in split(item[key])),
                    (f"{name}.done", {key: item[key]}),
                ]
            else:
                empty = {}
            events.append(
                ("output_item.added", {"output_index": index, "item": item | empty | {"status": "in_progress"}})
            )
            events += [(kind, place | more) for kind, more in between]
            events.append(("output_item.done", {"output_index": index, "item": item}))
        events.append((whole["status"], {"response": whole}))
        return sse(({"type": f"response.{kind}", "sequence_number": n} | e for n, (kind, e) in enumerate(events)), True)

    def assembled(self, events):
        """Every way of reading the stream must give the same."""
        reply, numbers = events[-1]["response"], [event["sequence_number"] for event in events]
        assert numbers == sorted(set(numbers))
        assert [e["item"] for e in events if e["type"] == "response.output_item.done"] == reply["output"]
        for index, item in enumerate(reply["output"]):
            own = [event for event in events if event.get("output_index") == index]
            assert own[0]["type"] == "response.output_item.added"
            text = (
                item["content"][0]["text"]
                if item["type"] == "message"
                else item.get("arguments", item.get("input", ""))
            )
            assert "".join(event.get("delta", "") for event in own) == text
            holders = [event.get("part", event) for event in own if event["type"].endswith(".done")]
            assert {h[key] for h in holders for key in ("text", "arguments", "input") if key in h} <= {text}
        return reply

    def items(self, reply):
        return reply["output"]

    def text(self, reply):
        return "".join(item["content"][0]["text"] for item in reply["output"] if item["type"] == "message")

    def calls(self, reply):
        calls = (item for item in reply["output"] if "call_id" in item)
        return [
            (c["call_id"], c["name"], json.loads(c["arguments"]) if "arguments" in c else c["input"]) for c in calls
        ]

    def awaits_results(self, reply):
        return bool(self.calls(reply))

    def result(self, id, text):
        return {"type": "function_call_output", "call_id": id, "output": text}


class Messages:
    path, listed = "/v1/messages", "messages"

    def whole(self, parts, is_cut=False):
        content = []
        for part in parts:
            if isinstance(part, Think):
                content.append({"type": "thinking", "thinking": part.text, "signature": "Eq4155550137/x+="})
            elif isinstance(part, Call):
                content.append({"type": "tool_use", "id": new_id("toolu"), "name": part.name, "input": part.arguments})
            else:
                content.append({"type": "text", "text": part})
        reason = "max_tokens" if is_cut else "tool_use" if any(isinstance(p, Call) for p in parts) else "end_turn"
        return {
            "id": new_id("msg"), "type": "message", "role": "assistant", "model": "m", "content": content,
            "stop_reason": reason, "stop_sequence": None, "usage": {"input_tokens": 1, "output_tokens": 1},
        }  # fmt: skip

    def stream(self, whole, split):
        events = [{"type": "message_start", "message": whole | {"content": [], "stop_reason": None}}]
        for index, block in enumerate(whole["content"]):
            if block["type"] == "tool_use":
                empty, text = {"input": {}}, Call("", block["input"]).text
                deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in split(text)]
            else:
                empty = {key: "" for key in ("text", "thinking", "signature") if key in block}
                pieces = (
                    (key, p) for key in empty for p in ([block[key]] if key == "signature" else split(block[key]))
                )
                deltas = [{"type": f"{key}_delta", key: piece} for key, piece in pieces]
            events += [
                {"type": "content_block_start", "index": index, "content_block": block | empty},
                {"type": "ping"},
            ]
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        delta = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        events += [{"type": "message_delta", "delta": delta, "usage": {"output_tokens": 1}}, {"type": "message_stop"}]
        return sse(events, True)

    def assembled(self, events):
        reply = events[0]["message"]
        for event in events:
            if event["type"] == "content_block_start":
                assert event["index"] == len(reply["content"])
                reply["content"].append(event["content_block"])
            elif event["type"] == "content_block_delta":
                block, (key, piece) = reply["content"][event["index"]], list(event["delta"].items())[1]
                block |= {"input": json.loads(piece)} if key == "partial_json" else {key: block[key] + piece}
            elif event["type"] == "message_delta":
                reply |= event["delta"]
        return reply

    def items(self, reply):
        return [{"role": "assistant", "content": reply["content"]}]

    def text(self, reply):
        return "".join(block.get("text", "") for block in reply["content"])

    def calls(self, reply):
        return [(block["id"], block["name"], block["input"]) for block in reply["content"] if "input" in block]

    def awaits_results(self, reply):
        return reply["stop_reason"] == "tool_use"

    def result(self, id, text):
        return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": text}]}

    def error(self, body):
        return body["error"]["message"] if body["type"] == "error" and body["error"]["type"] else None


APIS = {"chat": Chat(), "responses": Responses(), "messages": Messages()}
