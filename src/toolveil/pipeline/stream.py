"""How tokens in a stream become values again."""

import re
from collections.abc import Callable

from toolveil.payload import Edit, Payload, Spellings, jsontext
from toolveil.payload.layers import shows_markup
from toolveil.placeholders import WRITTEN_TOKEN, tokens_written_in

_UNFINISHED_TOKEN = re.compile(r"(?:(?:\[|%5[Bb])[A-Z0-9_]{0,49})?(?:%5?)?\Z")
_LONGEST_TOKEN = 55
_LONG_CHUNK = 10_000

_STARTS_AS_JSON = re.compile(r'\s*+(?:\[\s*+)*+(?:\{\s*+"|(?<=[\[\s])")')
# What a closing tag would show in a whole text, a stream has to tell from the opening one.
_OPENING_TAG = re.compile(r"<(?:[abipu]|h[1-6]|t[dhr]|[ou]l|li|em|div|span|strong|table|body|html|\?xml)[\s>]")
_UP_TO_WORD = re.compile(r"(?s).*[\s\"'<>`]")
_UP_TO_JSON_WORD = re.compile(r"(?s).*(?:[\s\"'<>`]|\\[nrt])")
_UP_TO_JSON_STRING = re.compile(r'(?s).*(?<!\\)"')
_LONGEST_SIGN = 100
_LONGEST_URL = 2000


class _Surroundings:
    """What the text so far says of the encoding that is in force."""

    def __init__(self, *, in_json: bool) -> None:
        self._in_json, self._in_markup = in_json, False
        self._start = self._end = ""

    def add(self, text: str) -> None:
        if len(self._start) < _LONGEST_SIGN:
            self._start += text[:_LONGEST_SIGN]
            self._in_json |= bool(_STARTS_AS_JSON.match(self._start))
        recent, self._end = self._end[-_LONGEST_SIGN:] + text, (self._end + text)[-_LONGEST_URL:]
        if self._in_json and (earlier := _UP_TO_JSON_STRING.match(recent)):  # each string is a text of its own
            recent, self._in_markup = recent[earlier.end() :].replace('\\"', '"'), False
        self._in_markup = self._in_markup or shows_markup(recent) or bool(_OPENING_TAG.search(recent))

    def written(self, value: str, spellings: Spellings, *, in_url: bool) -> str:
        """The value as it is spliced into a short text of the same kind."""
        earlier = (_UP_TO_JSON_WORD if self._in_json else _UP_TO_WORD).match(self._end)
        word = self._end[earlier.end() if earlier else 0 :].replace("\\/", "/")
        before = ("<br> " if self._in_markup else "_ ") + ("://" if in_url else word)
        payload = Payload(before + "[")
        field = payload.fields[0]
        edit = Edit(len(field.text) - 1, len(field.text), value)
        text: str = payload.splice({field: [edit]}, spellings)[len(before) :]
        return jsontext.dumps(text)[1:-1] if self._in_json else text


class StreamRestorer:
    """Restores text that arrives in chunks, holding back only what could be the start of a token."""

    def __init__(self, look_up: Callable[[list[str]], dict[str, str]], spellings: Spellings, *, in_json: bool) -> None:
        self._look_up, self._spellings = look_up, spellings
        self._surroundings = _Surroundings(in_json=in_json)
        self._held = ""
        # A token is looked up once, so that one which is consumed is still restored when it repeats.
        self._resolved: dict[str, str | None] = {}

    def may_be_slow(self, chunk: str) -> bool:
        """Whether feeding it could read the store, or take long by its size."""
        return len(chunk) > _LONG_CHUNK or bool(WRITTEN_TOKEN.search(self._held + chunk))

    def feed(self, chunk: str) -> str:
        text = self._held + chunk
        unfinished = _UNFINISHED_TOKEN.search(text, max(len(text) - _LONGEST_TOKEN, 0))
        cut = unfinished.start() if unfinished else len(text)
        text, self._held = text[:cut], text[cut:]
        matches = list(WRITTEN_TOKEN.finditer(text))
        if new := tokens_written_in(text) - self._resolved.keys():
            self._resolved |= dict.fromkeys(new) | self._look_up(list(new))
        pieces, position = [], 0
        for match in matches:
            self._surroundings.add(between := text[position : match.start()])
            pieces += [between, self._value(match)]
            self._surroundings.add(match[0])
            position = match.end()
        self._surroundings.add(text[position:])
        return "".join(pieces) + text[position:]

    def _value(self, match: re.Match[str]) -> str:
        value = self._resolved[f"[{match[1]}]"]
        return match[0] if value is None else self._surroundings.written(value, self._spellings, in_url=match[2] != "]")

    def finish(self) -> str:
        held, self._held = self._held, ""
        return held
