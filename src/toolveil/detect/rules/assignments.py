"""Keys and columns that stand inside text: `password=...`, YAML, XML, CSV, Markdown tables and SQL inserts."""

import re
from collections.abc import Iterator
from itertools import islice

from toolveil import categories as c
from toolveil.detect.rules.context import kind_before, kind_of_key
from toolveil.detect.rules.shapes import Match, is_secret, labelled_value
from toolveil.detect.rules.vocabulary import HARMLESS, PIN, TOKEN

_SEPARATOR = re.compile(r"(?::(?<![=!<>:].)=?|=(?<![=!<>:].)>?)(?![=:/])[ \t]{0,8}")
_KEY_REVERSED = re.compile(r"[ \t]{0,8}\]?[\"']?([\w-]{1,60})")
_QUOTED = re.compile(r"\"([^\"\n]{1,500}+)\"|'((?:[^'\n]|''){1,500}+)'")
# A password can hold "<", ";" or ",", which end it only where a tag or another setting follows.
_BARE = re.compile(r"(?:[^\s\"'`<>;,]|(?<=\w)[<>;,](?=\w)(?![\w ]{1,30}[=:>/])){1,500}+")
_IN_QUERY = re.compile(r"[^\s\"'`<>&#]{1,500}+")
_CODE = re.compile(
    r"[A-Za-z_][\w.]*[(\[].*|[A-Za-z_]\w*(?:\.[A-Za-z_]+)+\)*|[A-Za-z_]+[)\]}]+|[|>!&*].{0,2}|[(\[{][\D]*|[:@$]\w+"
)
_VARIABLE = re.compile(r"(?i)(?:[a-z]+_)*(?:password|passwd|pwd|pw|secret|token|key|pass)(?:_[a-z]+)*")
_WORD = re.compile(r"[^\W\d_]+(?:[_ -][^\W\d_]+)*[.?]?|(?:String|Int|ID)!\)?:?")
_ELEMENT = re.compile(r"<([A-Za-z][\w:.-]{0,60}+)(?: [^<>]{0,200}+)?>([^<>\n]{1,200}+)</")


def assignments(text: str, key_kind: str | None) -> Iterator[Match]:
    for separator in _SEPARATOR.finditer(text):
        key = _KEY_REVERSED.match(text[max(separator.start() - 72, 0) : separator.start()][::-1])
        kind = kind_of_key(key[1][::-1]) if key else None
        is_in_arn = key and separator[0] == ":" and text.endswith(":", 0, separator.start() - key.end())
        if not key or kind in (None, HARMLESS) or is_in_arn:
            continue
        if quoted := _QUOTED.match(text, separator.end()):
            found = labelled_value(kind, text, *quoted.span(quoted.lastindex or 0))
        else:
            in_query = text.endswith(("?", "&"), 0, separator.start() - key.end())
            found = _bare_value(text, separator, key[1][::-1], kind, in_query)
        if found:
            yield found
    for element in _ELEMENT.finditer(text) if "</" in text else ():
        if found := labelled_value(kind_of_key(element[1]), text, *element.span(2)):
            yield found


def _bare_value(text: str, separator: re.Match[str], key: str, kind: str | None, in_query: bool) -> Match | None:
    value = (_IN_QUERY if in_query else _BARE).match(text, separator.end())
    if (
        not value
        or not is_secret(value[0])
        or (not in_query and (_CODE.fullmatch(value[0]) or _VARIABLE.fullmatch(value[0])))
    ):
        return None
    if kind not in (c.SECRET, PIN, TOKEN):
        # Where such a value ends is only certain in a URL. Elsewhere the number rules and the tagger decide.
        return labelled_value(kind, text, *value.span()) if in_query else None
    # `DB_PASSWORD=swordfish` gives a password; `password: str` and "Password: see below" do not.
    is_setting = in_query or (separator[0] == "=" and (key.isupper() or text.endswith(";", 0, value.end() + 1)))
    if not is_setting and _WORD.fullmatch(value[0]):
        return None
    bare = value[0] if is_setting else value[0].partition("&")[0] if "=" in value[0][:-2] else value[0].rstrip(".)}")
    return labelled_value(kind, text, value.start(), value.start() + len(bare))


_PASSWORD_LIKE = re.compile(
    r"(?<![^\s\"'`“])(?=[^\s\d]{0,40}+\d)(?=[^\sA-Za-z]{0,40}+[A-Za-z])[^\s\"'`”\x00]{6,64}+(?<!\x00)"
)
_LINK = re.compile(r"(?i)(?:\b(?:is|was|to|é|es|ist|lautet|est|è)|[:是は]) ?[\"'`“]?$")


def passwords_in_prose(text: str, key_kind: str | None) -> Iterator[Match]:
    """As in "the password is hunter22"."""
    for match in _PASSWORD_LIKE.finditer(text):
        start, value = match.start(), match[0].rstrip(".,;)")
        is_announced = _LINK.search(text, max(start - 10, 0), start) and kind_before(text, start, 1)[0] == c.SECRET
        if is_announced and not _CODE.fullmatch(value) and "/" not in value:
            yield start, start + len(value), c.SECRET


_LINE = re.compile(r"[^\r\n]+")
_HEADER_CELL = re.compile(r"[ \"']*+[^\W\d][\w .#/()-]{0,40}+[\"' ]*+| *")
_CELLS = {
    delimiter: re.compile(rf'(?:^|{re.escape(delimiter)})(?: *+"([^"]*+)"|([^{re.escape(delimiter)}]*+))')
    for delimiter in ("\t", "|", ";", ",")
}
_INSERT = re.compile(r"(?i)\binsert\s++(?:\w++\s++){0,2}into\s++[\w.\"`\[\]]++\s*\(([^()]{1,2000}+)\)\s*values\s*")
_SQL_VALUE = re.compile(r"\s*+(?:N?'((?:[^']|'')*+)'|\"([^\"]*+)\"|([\d.]++)|[^,()'\"]*+(?:\([^()]*+\))?)\s*+([,)])")
_NEXT_ROW = re.compile(r"\s*+,?\s*+\(")


def tables(text: str, key_kind: str | None) -> Iterator[Match]:
    if "\n" in text:
        yield from _delimited_rows(text)
    for insert in _INSERT.finditer(text) if "(" in text else ():
        kinds = [kind_of_key(column[-120:]) for column in insert[1].split(",")]
        position = insert.end()
        while row := _NEXT_ROW.match(text, position):
            position = row.end()
            for kind in kinds:
                if not (value := _SQL_VALUE.match(text, position)):
                    break
                position = value.end()
                group = next((group for group in (1, 2, 3) if value[group]), None)
                if group and (found := labelled_value(kind, text, *value.span(group))):
                    yield found


def _delimited_rows(text: str) -> Iterator[Match]:
    kinds: list[str | None] = []
    cell_pattern = _CELLS[","]
    for line in _LINE.finditer(text):
        cells = list(islice(cell_pattern.finditer(line[0]), len(kinds) + 1)) if kinds else []
        if kinds and len(cells) == len(kinds):
            for kind, cell in zip(kinds, cells, strict=True):
                start, end = cell.span(cell.lastindex or 0)
                if kind and (found := labelled_value(kind, text, line.start() + start, line.start() + end)):
                    yield found
            continue
        delimiter = next((delimiter for delimiter in _CELLS if delimiter in line[0]), None)
        if delimiter and len(line[0]) < 2000:
            header = [quoted or bare for quoted, bare in _CELLS[delimiter].findall(line[0])]
            # Sentences have commas too, and a header's cells are short.
            if all(_HEADER_CELL.fullmatch(name) and len(name.split()) <= 3 for name in header) and (
                delimiter != "," or ", " not in line[0] or len(header) > 2
            ):
                kinds, cell_pattern = [kind_of_key(name) for name in header], _CELLS[delimiter]
                continue
        if not delimiter:
            kinds = []
