"""JSON-RPC messages as they are read and written."""

import json
import math
import re
from codecs import BOM_UTF8
from contextlib import suppress
from typing import Any

from toolveil.errors import Blocked, Cause
from toolveil.formats.results import with_note
from toolveil.payload import MAX_BYTES, jsontext
from toolveil.payload.limits import extent

Message = dict[str, Any]
Id = str | int

# JSON can take six bytes to write one, so any call within the gateway's limit fits.
MAX_MESSAGE = 8 * MAX_BYTES
TOO_LARGE = f"a message is larger than the limit of {MAX_MESSAGE >> 20} MB"
# Room for any call within the gateway's limit, and far from where writing it would exhaust the stack.
_MAX_DEPTH = 150
_STRING = rb'"(?:[^"\\]++|\\.?)*+"?'
# A bracket, or a string; if that is a key, with the string or whole number that it has for a value.
_TOKEN = re.compile(rb"[][{}]|(%s)(\s*+:\s*+(%s|-?\d{1,600}+(?=\s*+[,}]))?)?" % (_STRING, _STRING), re.DOTALL)

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
CONNECTION_CLOSED = -32000

CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"
VERSION = "io.modelcontextprotocol/protocolVersion"
CLIENT_INFO = "io.modelcontextprotocol/clientInfo"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"


class Rejected(Blocked):
    """A message that the proxy itself will not pass on. The reason quotes nothing of it."""

    def __init__(self, reason: str, code: int = INVALID_PARAMS) -> None:
        super().__init__(reason, Cause.UNREADABLE)
        self.code = code


def is_id(value: Any) -> bool:
    return type(value) in (str, int)


def dig(value: Any, *keys: str) -> Any:
    """What lies at `keys`, or None. Either side may send any shape."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def objects_at(value: Any, key: str) -> list[Message]:
    items = dig(value, key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def decode(line: bytes) -> Message:
    """Only JSON-RPC's own members are kept. Raises `Rejected`."""
    if len(line) > MAX_MESSAGE:
        raise Rejected(TOO_LARGE, INVALID_REQUEST)
    try:
        message = jsontext.loads(line.decode("utf-8-sig"))
    except ValueError:
        raise Rejected("a message is not JSON in UTF-8", PARSE_ERROR) from None
    except Blocked as problem:
        raise Rejected(problem.reason, INVALID_REQUEST) from None
    if extent(message, _MAX_DEPTH, math.inf)[0] > _MAX_DEPTH:
        raise Rejected(f"a message is nested deeper than {_MAX_DEPTH} levels", INVALID_REQUEST)
    if isinstance(message, list):
        raise Rejected("batches are not supported; send one message a line", INVALID_REQUEST)
    if dig(message, "jsonrpc") == "2.0":
        id, params = message.get("id"), message.get("params")
        if "method" in message:
            has_good_id = is_id(id) or "id" not in message
            if has_good_id and isinstance(message["method"], str) and isinstance(params, dict | None):
                return request(id, message["method"], params or {})
        elif isinstance(message.get("error"), dict) and (is_id(id) or id is None):
            return {"jsonrpc": "2.0", "id": id, "error": message["error"]}
        elif isinstance(message.get("result"), dict) and is_id(id):
            return success(id, message["result"])
    raise Rejected("a message is not a JSON-RPC 2.0 request, notification or response", INVALID_REQUEST)


def salvage(line: bytes) -> tuple[Id | None, bool]:
    """The id of a message that `decode` refused, and whether it is a response, so that no one is left waiting.

    The message may be cut short, or too deep for any parser, so this only counts brackets.
    """
    if not line.removeprefix(BOM_UTF8).lstrip().startswith(b"{"):
        return None, False
    id, is_response, depth = b"", True, 0
    for token in _TOKEN.finditer(line):
        if not token[1]:
            depth += 1 if token[0] in b"[{" else -1
        elif depth == 1 and token[2]:
            id = token[3] or b"" if token[1] == b'"id"' else id
            is_response &= token[1] not in (b'"method"', b'"params"')
    with suppress(ValueError):
        return json.loads(id.decode()), is_response
    return None, False


def encode(message: Message) -> bytes:
    return jsontext.dumps(message).encode() + b"\n"


def request(id: Id | None, method: str, params: Message) -> Message:
    """With no id, a notification."""
    message: Message = {"jsonrpc": "2.0", "method": method}
    return message | ({} if id is None else {"id": id}) | ({"params": params} if params else {})


def success(id: Id, result: Message) -> Message:
    return {"jsonrpc": "2.0", "id": id, "result": result}


def failure(id: Id | None, code: int, text: str) -> Message:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": text}}


def refusal(call: Message, code: int, text: str) -> Message:
    """A tool call is refused with an ordinary result, since that is what clients show to the model."""
    if call["method"] != "tools/call":
        return failure(call["id"], code, text)
    result = {"content": [{"type": "text", "text": text}], "isError": True}
    return success(call["id"], result | ({"resultType": "complete"} if is_stateless(call) else {}))


def noted(response: Message, note: str) -> Message:
    """A tool's response with toolveil's note. A result that asks for input is not the last, and no model reads it."""
    if not note or dig(response, "result", "resultType") == "input_required":
        return response
    if "error" in response:
        error = response["error"]
        return response | {"error": error | {"message": with_note(error.get("message", ""), note)}}
    result = response["result"]
    return response | {"result": result | {"content": with_note(result.get("content") or [], note)}}


def is_stateless(message: Message) -> bool:
    """Whether a request is of the era that has no handshake (2026-07-28 and later)."""
    return dig(message, "params", "_meta", VERSION) is not None


def with_meta(params: Message, members: Message) -> Message:
    return params | {"_meta": (params.get("_meta") or {}) | members}
