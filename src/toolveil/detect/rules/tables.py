"""Columns that their header names: CSV and its dialects, Markdown and HTML tables, and SQL inserts."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest

from toolveil.detect.rules.clearing import Match
from toolveil.detect.rules.context import kind_of_key
from toolveil.detect.rules.shapes import SHAPED_KINDS, labelled_value

_RULE = "table-column"
_Cells = list[tuple[int, int]]

_LINE = re.compile(r"[^\r\n]+")
_DELIMITERS = "\t|;,"
# One cell and what ends it. In quotes, a cell may hold delimiters, line breaks and doubled quotes.
_CELL = {
    delimiter: re.compile(
        rf"""(?: *+"((?:[^"]|""){{0,2000}}+)" *+| *+'([^'\r\n]{{0,500}}+)' *+|([^{delimiter}\r\n]*+))"""
        rf"""(?:([{delimiter}])|(?![^\r\n]))"""
    )
    for delimiter in _DELIMITERS
}
# Names of columns, where code and sentences have other signs, or begin with other words.
_HEADER = re.compile(
    r"(?!\s*+(?:(?i:select|import|from|for|return|var|let|const|def|insert|group|order by|global|del) |//|/?\*|[.:@>]))"
    r"(?:[\w\s,;|.#/\"'*?%&$€£°+’:\u0300-\u0dff-]|[(\[][^()\[\],]{0,30}+[)\]]){1,4000}+"
)
_CODE_IN_NAME = re.compile(r"/\*|//|;$|^\w?'|\"")
_OPENS_A_STRING = re.compile(r"[^\"']+ ([\"'])(?=[^\"']*$)")
# A row of a table that has its names at the left: `| PIN | 4471 |`.
_PAIR = re.compile(
    r"(?:\| *+)?([^\W\d][\w .-]{1,40}+)(?:[,;\t]|\| *+)((?=[^\d|]*+\d)(?:[^\s,;|]++|[\d ()+-]{1,30}?)) *+\|?"
)
_STYLED = re.compile(r" *+(\*\*|`)(.+)\1 *+")
_RULER = re.compile(r"[\s|:+=-]*-[\s|:+=-]*")
_DATA_SIGN = re.compile(r"[\d@]")
_MOST_WORDS_IN_NAME = 4
# A comment or the heading of a section may stand between two rows.
_MOST_LINES_BETWEEN = 2


@dataclass(slots=True)
class _Table:
    delimiter: str
    names: list[str]
    kinds: list[str | None]
    # Whether spaces follow its commas, as they do in code and sentences.
    is_spaced: bool
    # What ends it, if it stands in a string, as in `echo "user,password`.
    quote: str
    last_row: list[str] | None = None

    def takes(self, row: list[str], is_spaced: bool, lines_between: int) -> bool:
        if is_spaced and not self.is_spaced and (lines_between or len(row) != len(self.names)):
            return False
        may_be_ragged = not (self.is_spaced or lines_between) and len(row) > 1
        return len(row) == len(self.names) or may_be_ragged

    def gives_way_to(self, row: list[str], kinds: list[str | None], lines_between: int) -> bool:
        """Whether a row of words is the header's second line or the next table's header, and not data."""
        if self.last_row is None:
            return any(new and not old for old, new in zip(self.kinds, kinds, strict=False))
        had_data = any(
            _DATA_SIGN.search(cell) for cell, kind in zip(self.last_row, self.kinds, strict=False) if not kind
        )
        return lines_between > 0 and (had_data or any(kinds)) and not _DATA_SIGN.search("".join(row))


def _cells(text: str, position: int, delimiter: str, limit: int) -> tuple[_Cells, int]:
    """The cells of the row that starts at `position`, and its end."""
    cells = []
    while cell := _CELL[delimiter].match(text, position, limit):
        cells.append(cell.span(1 if cell[1] is not None else 2 if cell[2] is not None else 3))
        position = cell.end()
        if not cell[4]:
            break
    return cells, position


def _kinds(names: list[str]) -> list[str | None]:
    kinds = (kind_of_key(name) if len(name) < 60 and name.count(" ") < _MOST_WORDS_IN_NAME else None for name in names)
    return [kind if kind in SHAPED_KINDS else None for kind in kinds]


def _is_spaced(line: str, delimiter: str) -> bool:
    is_indented = line.startswith(("  ", "\t")) and (delimiter != "\t" or ";" in line)
    return is_indented or (delimiter in ",;" and line.count(f"{delimiter} ") == line.count(delimiter))


def _table_under(text: str, line: re.Match[str], delimiter: str, above: list[str]) -> _Table | None:
    """The table of which the line is the header, if it names a personal column."""
    names = [text[start:end].strip() for start, end in _cells(text, line.start(), delimiter, line.end())[0]]
    if opening := _OPENS_A_STRING.match(names[0]):
        names[0] = names[0][opening.end() :]
    kinds, is_spaced = _kinds(names), _is_spaced(line[0], delimiter)
    if len(above) == len(names) and not is_spaced:  # "Date of" over "birth"
        kinds = [
            kind or both for kind, both in zip(kinds, _kinds(list(map("{} {}".format, above, names))), strict=True)
        ]
    if not any(kinds) or sum(map(bool, names)) < 2 or names[0].isdigit():
        return None
    # A list in code ends its line with a comma, and a sentence has long parts.
    is_text = (
        max(name.count(" ") for name in names) > 2 or names[-1].endswith((".", ":")) or names[-1][:2] in ("# ", "--")
    )
    if is_spaced and delimiter != "|" and (is_text or not names[-1]):
        return None
    if is_spaced and delimiter == "|" and ": " in names[0]:  # a union of types, or an "or"
        return None
    if any(_CODE_IN_NAME.search(name) for name in names):
        return None
    return _Table(delimiter, names, kinds, is_spaced, opening[1] if opening else "")


def _values(text: str, kinds: list[str | None], cells: _Cells) -> Iterator[Match]:
    for kind, (start, end) in zip(kinds, cells, strict=False):
        if not kind:
            continue
        styled = _STYLED.fullmatch(text, start, end)
        if found := labelled_value(kind, text, *(styled.span(2) if styled else (start, end)), _RULE):
            yield found


class _Reader:
    """Goes through a text line by line. A header may stand anywhere: under a title, in a message, after a table."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._table: _Table | None = None
        self._position = 0
        # Since the table's last row.
        self._lines_between = 0
        # The last line that was no row, and how many full rows of its width end with it.
        self._above = ""
        self._full_rows = 0

    def values(self) -> Iterator[Match]:
        while line := _LINE.search(self._text, self._position):
            if self._text.count("\n", self._position, line.start()) > 1:
                self._lines_between, self._above = self._lines_between + 1, ""
            self._position = line.end()
            found = self._as_row(self._table, line) if self._table else None
            yield from self._as_other_line(line) if found is None else found

    def _as_row(self, table: _Table, line: re.Match[str]) -> list[Match] | None:
        """The values in a line, if it belongs to the table."""
        text, content = self._text, line[0]
        if not content.strip(f' \t"{table.delimiter}') or _RULER.fullmatch(content):
            self._lines_between = max(self._lines_between, "-" not in content)
            return []
        closing = text.find(table.quote, *line.span()) if table.quote else -1
        cells, end = _cells(text, line.start(), table.delimiter, len(text) if closing < 0 else closing)
        row = [text[start:end].strip() for start, end in cells]
        if row == table.names:
            return []
        if not table.takes(row, _is_spaced(content, table.delimiter), self._lines_between):
            return None
        may_be_header = (self._lines_between or table.last_row is None) and _HEADER.fullmatch(content)
        if may_be_header and table.gives_way_to(row, kinds := _kinds(row), self._lines_between):
            if table.last_row is not None:
                self._table = None
                return None
            # It may be data after all, so what stands under a personal name, and is no such name, still counts.
            unnamed = [None if new else old for old, new in zip(table.kinds, kinds, strict=False)]
            table.names, table.kinds = row, [new or old for old, new in zip_longest(table.kinds, kinds)]
            return list(_values(text, unnamed, cells))
        table.last_row, self._position, self._lines_between = row, end, 0
        self._table = table if closing < 0 else None
        return list(_values(text, table.kinds, cells))

    def _as_other_line(self, line: re.Match[str]) -> Iterable[Match]:
        content, above = line[0], self._above
        self._above, self._lines_between = content, self._lines_between + 1
        if self._table and (self._table.is_spaced or self._lines_between > _MOST_LINES_BETWEEN):
            self._table = None
        if not (delimiter := _delimiter_of(content)):
            return ()
        if (pair := _PAIR.fullmatch(content)) and (kind := _kinds([pair[1]])[0]) and not kind_of_key(pair[2][:60]):
            return _values(self._text, [kind], [(line.start() + pair.start(2), line.start() + pair.end(2))])
        is_as_wide = above.count(delimiter) == content.count(delimiter)
        full_rows = self._full_rows if is_as_wide else 0
        self._full_rows = full_rows + (delimiter * 2 not in content and not content.endswith((",", ";", "\t")))
        # Under two full rows, such as a header and its ruler, a row is data even if it says "password".
        if full_rows < 2 and _HEADER.fullmatch(content):
            table = _table_under(self._text, line, delimiter, above.split(delimiter) if is_as_wide else [])
            if table:
                self._table, self._lines_between, self._above = table, 0, ""
        return ()


def _delimiter_of(line: str) -> str:
    line = line.lstrip()
    if "," not in line and "\t" not in line and "|" not in line and ";" not in line[:-1]:
        return ""
    return max(_DELIMITERS, key=line.count)


_ONE_COLUMN = re.compile(r"\"?([^\W\d](?:[^\W\d]|[ -]){1,40})[\":]?(?:(?:\r\n?|\n)++[^\s,;]{1,200}+){2,}+\s*")
_HTML_ROW = re.compile(r"<(?:table|tr)\b")
_HTML_CELL = re.compile(r"<t[dh]\b[^<>]*+>(?:\s*+<(?:b|strong|code|span|p)\b[^<>]*+>)*+([^<>]*+)")
_HTML_PAIR = re.compile(r"</th>\s*+<td")
_INSERT = re.compile(r"(?i)\binsert\s++(?:\w++\s++){0,2}into\s++[\w.\"`\[\]]++\s*\(([^()]{1,2000}+)\)\s*values\s*")
_SQL_VALUE = re.compile(r"\s*+(?:N?'((?:[^']|'')*+)'|\"([^\"]*+)\"|([\d.]++)|[^,()'\"]*+(?:\([^()]*+\))?)\s*+([,)])")
_NEXT_ROW = re.compile(r"\s*+,?\s*+\(")


def _in_one_column(text: str) -> Iterator[Match]:
    if (column := _ONE_COLUMN.fullmatch(text)) and (kind := _kinds([column[1]])[0]):
        for line in _LINE.finditer(text, column.end(1) + 1):
            yield from _values(text, [kind], [line.span()])


def _in_html(text: str) -> Iterator[Match]:
    kinds: list[str | None] | None = None
    starts = [tag.start() for tag in _HTML_ROW.finditer(text)]
    for start, end in zip(starts, [*starts[1:], len(text)], strict=False):
        cells = [cell.span(1) for cell in _HTML_CELL.finditer(text, start, end)]
        if text.startswith("<table", start):
            kinds = None
        elif len(cells) == 2 and _HTML_PAIR.search(text, start, end):
            yield from _values(text, _kinds([text[slice(*cells[0])].strip(" :")]), cells[1:])
        elif kinds is not None and len(cells) == len(kinds):
            yield from _values(text, kinds, cells)
        elif kinds is None and len(cells) > 1:
            kinds = _kinds([text[first:last].strip() for first, last in cells])


def _inserted(text: str) -> Iterator[Match]:
    for insert in _INSERT.finditer(text):
        kinds = [kind_of_key(column[-120:]) for column in insert[1].split(",")]
        position = insert.end()
        while row := _NEXT_ROW.match(text, position):
            position = row.end()
            for kind in kinds:
                if not (value := _SQL_VALUE.match(text, position)):
                    break
                position = value.end()
                yield from _values(text, [kind], [value.span(group) for group in (1, 2, 3) if value[group]])


def tables(text: str, key_kind: str | None) -> Iterator[Match]:
    if "\n" in text or "\r" in text:
        yield from _Reader(text).values()
        yield from _in_one_column(text)
    if "<td" in text:
        yield from _in_html(text)
    if "(" in text and "insert" in text.lower():
        yield from _inserted(text)
