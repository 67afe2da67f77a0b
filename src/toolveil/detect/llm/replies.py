"""The two reply forms: the schema that a reply is asked to fit, and the checks that it must pass.

All that survives of a reply is a list of (category, value), each value a piece of the input.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any

import jsonschema

from toolveil import categories
from toolveil.errors import Blocked
from toolveil.payload import jsontext

TYPED = re.compile(r"<([A-Z][A-Z0-9_]*)_\d+>")
_LONGEST = {categories.PERSON_NAME: 80, categories.SECRET: 4000}
_LONGEST_OTHER = 200

Reported = list[tuple[str, str]]


class InvalidReply(Exception):
    """Its text is ours alone: nothing from the reply goes into it."""


def call_schema(form: str, payload: dict[str, Any], enabled: Collection[str]) -> dict[str, Any]:
    """Lets a server that constrains decoding write only this call's keys and categories."""
    if form == "values":
        strings = {"type": "array", "items": {"type": "string"}}
        return {"type": "object", "properties": dict.fromkeys(enabled, strings), "additionalProperties": False}
    call = {"tool_name": {"type": "string", "enum": [payload["tool_name"]]}, "arguments": _shape(payload["arguments"])}
    redaction_map = {"type": "object", "additionalProperties": {"type": "string"}}
    return _exactly({"sanitized_payload": _exactly(call), "redaction_map": redaction_map})


def _exactly(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _shape(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return _exactly({key: _shape(item) for key, item in value.items()})
    if isinstance(value, list):
        shapes = list({repr(shape): shape for shape in map(_shape, value)}.values()) or [{"type": "null"}]
        items = shapes[0] if len(shapes) == 1 else {"anyOf": shapes}
        return {"type": "array", "items": items, "minItems": len(value), "maxItems": len(value)}
    kinds = {str: "string", bool: "boolean", type(None): "null"}
    return {"type": kinds.get(type(value), "number")}


def read_reply(
    form: str, content: str, payload: dict[str, Any], enabled: Collection[str], schema: dict[str, Any]
) -> Reported:
    reply = _parsed(content)
    if not jsonschema.Draft202012Validator(schema).is_valid(reply):
        raise InvalidReply("the reply does not fit the JSON Schema")
    if form == "values":
        reported = [(category, value) for category, values in reply.items() for value in values]
    else:
        reported = _read_payload_form(reply, payload)
    strings = list(_strings(payload["arguments"]))
    for category, value in reported:
        if category not in enabled:
            raise InvalidReply("the reply names a category that is not enabled")
        if not any(value in string for string in strings):
            raise InvalidReply("the reply names a value that is not in the call")
        too_short = len(value.strip()) < (2 if value.isascii() else 1)
        if too_short or len(value) > _LONGEST.get(category, _LONGEST_OTHER):
            raise InvalidReply("the reply names a value of an implausible length")
    return reported


def _parsed(text: str) -> Any:
    try:
        return jsontext.loads(text)
    except (ValueError, Blocked):
        raise InvalidReply("the reply is not bare, complete JSON") from None


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _read_payload_form(reply: dict[str, Any], payload: dict[str, Any]) -> Reported:
    sanitized, redaction_map = reply["sanitized_payload"], reply["redaction_map"]
    if sanitized["tool_name"] != payload["tool_name"]:
        raise InvalidReply("the reply changes the tool name")
    arguments = sanitized["arguments"]
    _check_put_back(
        payload["arguments"], _parsed(arguments) if isinstance(arguments, str) else arguments, redaction_map
    )
    placeholders = [TYPED.fullmatch(placeholder) for placeholder in redaction_map]
    if not all(placeholders):
        raise InvalidReply("the reply's map has a key that is not a placeholder")
    return [(match[1], redaction_map[match[0]]) for match in placeholders if match]


def _check_put_back(sent: Any, returned: Any, redaction_map: dict[str, str]) -> None:
    if isinstance(sent, dict):
        if not isinstance(returned, dict) or list(sent) != list(returned):
            raise InvalidReply("the reply adds, drops or reorders keys")
        sent, returned = list(sent.values()), list(returned.values())
    if isinstance(sent, list):
        if not isinstance(returned, list) or len(sent) != len(returned):
            raise InvalidReply("the reply changes a list")
        for pair in zip(sent, returned, strict=True):
            _check_put_back(*pair, redaction_map)
    elif isinstance(sent, str):
        if not isinstance(returned, str) or TYPED.sub(lambda m: redaction_map.get(m[0], m[0]), returned) != sent:
            raise InvalidReply("putting the reply's map back does not give the call")
    elif isinstance(sent, bool) != isinstance(returned, bool) or (sent != returned and sent == sent):
        raise InvalidReply("the reply changes a number, boolean or null")
