"""The character-level layers: JSON strings, escape sequences and look-alike characters."""

import html
import json
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from html.entities import html5
from urllib.parse import quote, unquote

from toolveil.payload import jsontext
from toolveil.payload.limits import MAX_LAYERS
from toolveil.payload.mail import mail_layers
from toolveil.payload.views import Edit, Encoding, Spellings, Unescaped, View, apply_edits

_UNICODE_ESCAPE = r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}"
_JSON_ESCAPE = re.compile(_UNICODE_ESCAPE + r"|\\.")

_JSON_LITERAL = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?(?:\d[\d.eE+-]*|Infinity)|NaN', re.DOTALL)

_TAIL = r"(?:%[89abAB][0-9a-fA-F])"
# A lone escape after a quote is SQL's LIKE '%4155...', and decoding it would eat two digits.
_PERCENT = (
    r"%(?:(?<![\"']%)|(?![0-9]{2})|(?=..%[0-9a-fA-F]{2}))"
    rf"(?:[0-7][0-9a-fA-F]|[cdCD][0-9a-fA-F]{_TAIL}|[eE][0-9a-fA-F]{_TAIL}{{2}}|[fF][0-4]{_TAIL}{{3}})"
)
_ENTITY = r"&#\d{1,7};?|&#[xX][0-9a-fA-F]{1,6};?|&[A-Za-z][A-Za-z0-9]{1,31};"
_ESCAPES = re.compile(f"{_PERCENT}|{_ENTITY}|{_UNICODE_ESCAPE}")
_ESCAPES_IN_CODE = re.compile(_ESCAPES.pattern + r'|\\[\\"nrt]')
_WINDOWS_PATH = re.compile(r"\b[A-Za-z]:\\|\\[A-Z]")
_AFTER_URL = re.compile(r"[\s\"'<>`]")
_UP_TO_URL = re.compile(f".*{_AFTER_URL.pattern}", re.DOTALL)
_URL_SIGN = re.compile(rf"://|mailto:|\?\w+=|{_PERCENT}")
_TAG = re.compile(r"</[A-Za-z][\w:.-]*+>|<br ?/?>|<[A-Za-z][\w:.-]*+\s++[\w:.-]++=[\"']")
_MAY_BE_ENCODED = re.compile(rf"%|&|\\|://|mailto:|\?\w+=|{_TAG.pattern}")
_ONE_ENTITY = re.compile(_ENTITY)
_ONE_PERCENT = re.compile(_PERCENT)

_JSON = Encoding("json", lambda text: jsontext.dumps(text)[1:-1], True)
_URL = Encoding("url", lambda text: quote(text, safe="", errors="surrogatepass"), True)
_MARKUP = Encoding("markup", html.escape, True)
_PERHAPS_MARKUP = Encoding("entities", html.escape, False)
# Base64 in a string of code has its line breaks escaped.
_CODE = Encoding("code", lambda text: text.replace("\r", "\\r").replace("\n", "\\n"), False)
_TEXT = Encoding("text", str, False)


@lru_cache(maxsize=4096)
def _unescape(sequence: str) -> str:
    if sequence[0] == "%":
        return unquote(sequence)
    if sequence[0] == "&":
        return html.unescape(sequence) if sequence[1] == "#" or sequence[1:] in html5 else sequence
    return str(json.loads(f'"{sequence}"'))


class JsonString(Unescaped):
    """The inside of a string literal in JSON text."""

    __slots__ = ()

    def encoding_of(self, source_start: int, source_end: int) -> Encoding:
        return _JSON


class JsonNumber(View):
    """A number literal in JSON text. It is only ever replaced whole."""

    __slots__ = ("_start",)

    def __init__(self, parent: View, start: int, end: int) -> None:
        super().__init__(parent.text[start:end], parent)
        self._start = start

    def lift(self, edits: list[Edit], spellings: Spellings) -> list[Edit]:
        return [Edit(self._start, self._start + len(self.text), apply_edits(self.text, edits))]


def json_literals(document: View) -> Callable[[str], View]:
    """Takes the text of each key, string and number of valid JSON in turn, and gives its place in the document."""
    literals = _JSON_LITERAL.finditer(document.text)

    def next_view(text: str) -> View:
        start, end = next(literals).span()
        return (
            JsonString(document, (start + 1, end - 1), _JSON_ESCAPE, _unescape, text)
            if document.text[start] == '"'
            else JsonNumber(document, start, end)
        )

    return next_view


class Escapes(Unescaped):
    """Text with percent-encoding, HTML entities and backslash escapes undone."""

    def __init__(self, parent: View) -> None:
        text = parent.text
        in_code = "\\" in text and not _WINDOWS_PATH.search(text)
        super().__init__(parent, (0, len(text)), _ESCAPES_IN_CODE if in_code else _ESCAPES, _unescape)

    @cached_property
    def _url_bounds(self) -> list[int]:
        """The start and the end of each run of text that shows itself to be a URL."""
        bounds = [0]
        while sign := _URL_SIGN.search(self.source, bounds[-1]):
            start = sign.start()
            if sign[0] not in ("://", "mailto:"):  # what comes before a scheme, such as a CSV cell, is not part of it
                start = before.end() if (before := _UP_TO_URL.match(self.source, bounds[-1], start)) else bounds[-1]
            after = _AFTER_URL.search(self.source, sign.end())
            bounds += start, after.start() if after else len(self.source)
        return bounds[1:]

    @cached_property
    def _outside_urls(self) -> Encoding:
        return _MARKUP if _TAG.search(self.source) else _PERHAPS_MARKUP if _ONE_ENTITY.search(self.source) else _TEXT

    def encoding_of(self, source_start: int, source_end: int) -> Encoding:
        if isinstance(self.parent, Escapes):  # only parts of a text are encoded twice: those that show it
            shows_it = _ONE_PERCENT.search(self.source, source_start, source_end)
            outer = shows_it and self.parent.encoding_of(*self.parent.source_range(source_start, source_end))
            return _URL if outer and outer.is_certain else _TEXT
        # A value that stands alone has no URL around it: its "%41" may be part of a password.
        if self._splits_a_url(source_start) or self._splits_a_url(source_end):
            return _URL
        is_in_code = self._outside_urls is _TEXT and self.source.find("\\n", source_start, source_end) >= 0
        return _CODE if is_in_code else self._outside_urls

    def _splits_a_url(self, edge: int) -> bool:
        index = bisect_right(self._url_bounds, edge)
        return index % 2 == 1 and self._url_bounds[index - 1] < edge


# A terminal's codes for colour and cursor, also as source code and logs spell them.
# One for the cursor stays in the text, where a reviewer sees it, unless its letter would run into a word.
_TERMINAL_CODE = r"(?:\x1b|\\033|\\x1[bB]|\\e|\^\[)\[\??\d{0,3}(?:;\d{0,3}){0,10}(?:[mK]|[A-HJfhl](?=\w))"
_LOOK_ALIKE = (
    r"[\x00\xa0\xad\u034f\u061c\u0660-\u0669\u06f0-\u06f9\u0966-\u096f\u09e6-\u09ef\u0e50-\u0e59\u115f\u1160\u180e"
    r"\u2000-\u2013\u202a-\u202f\u205f-\u206f\u2212\u2460-\u2468\u24b6-\u24ea\u3000\u3164\ud800-\udfff\ufe00-\ufe0f"
    r"\ufe50-\ufe6b\ufeff\uff01-\uff5e\uffa0\U0001d400-\U0001d7ff\U000e0001-\U000e007f\U000e0100-\U000e01ef]"
)
_LOOK_ALIKES = re.compile(f"{_LOOK_ALIKE}|{_TERMINAL_CODE}")
_ONE_LOOK_ALIKE = re.compile(_LOOK_ALIKE)
_TERMINAL_SIGN = re.compile(r"\[(?<=[\x1b3bBe\[].)(?:(?<=\x1b.)|(?<=\\e.)|(?<=\\033.)|(?<=\\x1..)|(?<=\^\[.))")


@lru_cache(maxsize=4096)
def _plain_form(character: str) -> str:
    if len(character) > 1:  # a colour can change in the middle of a word, and the cursor moves between words
        return "" if character[-1] in "mK" else " "
    kind = unicodedata.category(character)
    if "\U000e0020" <= character <= "\U000e007e":  # invisible copies of ASCII
        return chr(ord(character) - 0xE0000)
    if kind in ("Cc", "Cf", "Mn") or character in "\u115f\u1160\u3164\uffa0":  # letters that show nothing
        return ""
    if kind == "Nd":
        return str(unicodedata.digit(character))
    if kind == "Pd" or character == "\u2212":
        return "-"
    return "\ufffd" if kind == "Cs" else unicodedata.normalize("NFKC", character)


class Folded(Unescaped):
    """Text without invisible characters and terminal codes, and with full-width letters and foreign digits as ASCII.

    This is how detectors read it. It is no encoding, so a value stays as it was typed.
    """

    __slots__ = ()

    def __init__(self, parent: View) -> None:
        text = parent.text
        # NUL stands between strings, unless it stands between all letters, as in misread UTF-16.
        gap = "" if text.count("\0") * 3 > len(text) else " "
        super().__init__(
            parent, (0, len(text)), _LOOK_ALIKES, lambda found: gap if found == "\0" else _plain_form(found)
        )

    def encoding_of(self, source_start: int, source_end: int) -> Encoding:
        return _TEXT


def unescaped(view: View) -> Iterator[View]:
    """The view, then each layer of escapes in turn, until none is left or the limit is passed."""
    yield view
    if "=" in view.text:
        for layer in mail_layers(view):
            yield (view := layer)
    if _MAY_BE_ENCODED.search(view.text):
        yield (view := Escapes(view))
        while view.depth <= MAX_LAYERS and _ESCAPES.search(view.text) and (inner := Escapes(view)).text != view.text:
            yield (view := inner)


def shows_markup(text: str) -> bool:
    return bool(_TAG.search(text) or _ONE_ENTITY.search(text))


def _has_look_alikes(text: str) -> bool:
    if "[" in text and _TERMINAL_SIGN.search(text):
        return True
    return "\0" in text if text.isascii() else bool(_ONE_LOOK_ALIKE.search(text))


def folded(view: View) -> View:
    return Folded(view) if _has_look_alikes(view.text) else view


def fold(text: str) -> str:
    """A value as detectors would read it."""
    return _LOOK_ALIKES.sub(lambda match: _plain_form(match[0]), text) if _has_look_alikes(text) else text
