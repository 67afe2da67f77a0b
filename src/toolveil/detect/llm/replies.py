"""The finder's reply forms: the schema that a reply is asked to fit, and the checks that it must pass.

All that survives of a reply is a list of (category, value), each value a piece of the input.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from toolveil import categories
from toolveil.detect.llm.completion import InvalidReply
from toolveil.detect.llm.prompt import parsed

TYPED = re.compile(r"(<[A-Z][A-Z0-9_]*_\d+>)")
_LONGEST = {categories.PERSON_NAME: 80, categories.SECRET: 4000}
_LONGEST_OTHER = 200
# A way out for a model that has copied a city. With none, a constrained one must call it an address.
_NOT_PERSONAL = ("LOCATION", "ORGANIZATION", "OTHER")
_STRING = {"type": "string"}

Reported = list[tuple[str, str]]


def reply_schema(form: str, prompt: str, keys: Collection[str], enabled: Collection[str]) -> dict[str, Any]:
    """The shape whose keys the prompt names, with only this call's keys and categories."""
    if form == "values":
        if '"found"' not in prompt:
            return _exactly({category: {"type": "array", "items": _STRING} for category in enabled})
        kinds = {"type": "string", "enum": list(dict.fromkeys((*enabled, *_NOT_PERSONAL)))}
        return _exactly({"found": {"type": "array", "items": _exactly({"value": _STRING, "category": kinds})}})
    arguments = _exactly(dict.fromkeys(keys, _STRING))
    call = _exactly({"tool_name": _STRING, "arguments": {"anyOf": [arguments, _STRING]}})
    members = (
        {"sanitized_payload": {"anyOf": [arguments, call]}} if "sanitized_payload" in prompt else call["properties"]
    )
    if "redaction_map" in prompt:
        members |= {"redaction_map": {"type": "object", "additionalProperties": _STRING}}
    return _exactly(members)


def _exactly(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def read_reply(
    form: str, reply: dict[str, Any], tool_name: str, sent: Mapping[str, str], enabled: Collection[str]
) -> Reported:
    reported = []
    for name, value in _listed(reply) if form == "values" else _replaced(reply, tool_name, sent):
        if (category := categories.canonical(name)) not in enabled:
            if category in _NOT_PERSONAL and "found" in reply:
                continue
            raise InvalidReply("the reply names a category that is not enabled")
        if not any(value in string for string in sent.values()):
            raise InvalidReply("the reply names a value that is not in the call")
        too_short = len(value.strip()) < (2 if value.isascii() else 1)
        if too_short or len(value) > _LONGEST.get(category, _LONGEST_OTHER):
            raise InvalidReply("the reply names a value of an implausible length")
        reported.append((category, value))
    return reported


def _listed(reply: dict[str, Any]) -> Reported:
    if "found" in reply:
        return [(item["category"], item["value"]) for item in reply["found"]]
    return [(category, value) for category, values in reply.items() for value in values]


def _replaced(reply: dict[str, Any], tool_name: str, sent: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The structural diff: apart from its placeholders, the reply must be just what was sent."""
    redaction_map = reply.get("redaction_map")
    returned = reply.get("sanitized_payload", {key: reply[key] for key in reply if key != "redaction_map"})
    if returned.keys() == {"tool_name", "arguments"} and (
        returned.keys() != sent.keys() or "sanitized_payload" not in reply
    ):
        if returned["tool_name"] != tool_name:
            raise InvalidReply("the reply changes the tool name")
        returned = parsed(returned["arguments"]) if isinstance(returned["arguments"], str) else returned["arguments"]
    if not isinstance(returned, dict) or list(returned) != list(sent):
        raise InvalidReply("the reply adds, drops or reorders keys")
    pairs = list((redaction_map or {}).items())
    for before, after in zip(sent.values(), returned.values(), strict=True):
        if not isinstance(after, str):
            raise InvalidReply("the reply changes the type of a value")
        if redaction_map is None:
            pairs += _taken_out(before, after)
        elif TYPED.sub(lambda match: redaction_map.get(match[0], match[0]), after) != before:
            raise InvalidReply("putting the reply's map back does not give the call")
    for placeholder, value in pairs:
        if not TYPED.fullmatch(placeholder):
            raise InvalidReply("the reply's map has a key that is not a placeholder")
        if value != placeholder:
            yield placeholder[1:].rpartition("_")[0], value


def _taken_out(before: str, after: str) -> list[tuple[str, str]]:
    """Each new placeholder, with the text that stood in its place."""
    # One that was sent is most likely only copied, but a model may have given its number to a new value too.
    for copied in (set(TYPED.findall(before)), set()):
        kept, placeholders = [""], list[str]()
        for index, part in enumerate(TYPED.split(after)):
            if index % 2 == 0 or part in copied:
                kept[-1] += part
            elif kept[-1] or not placeholders:  # two that touch stand for one stretch
                kept.append("")
                placeholders.append(part)
        if (values := _between(before, kept)) is not None:
            return list(zip(placeholders, values, strict=True))
    raise InvalidReply("the reply changes text outside its placeholders")


def _between(text: str, kept: list[str]) -> list[str] | None:
    """What stands between the `kept` parts, if the text is those in order with something in each gap."""
    if len(kept) == 1:
        return [] if text == kept[0] else None
    start, limit, values = len(kept[0]), len(text) - len(kept[-1]), []
    for part in kept[1:-1]:
        if (end := text.find(part, start + 1, limit)) < 0:
            return None
        values.append(text[start:end])
        start = end + len(part)
    is_whole = text.startswith(kept[0]) and text.endswith(kept[-1]) and start < limit
    return [*values, text[start:limit]] if is_whole else None
