"""Arguments that a tool runs, known by name and shape. A value that is restored into one must stay data."""

import re
from bisect import bisect_left
from functools import cache, cached_property
from typing import NamedTuple

from toolveil.detect import Scan, Span
from toolveil.detect.rules.context import words_in
from toolveil.payload import Field
from toolveil.payload.splice import outermost_path
from toolveil.pipeline.file_tools import is_file_tool


class Language(NamedTuple):
    name: str
    # Words in the names of arguments that hold it, and of tools that run it.
    keys: frozenset[str]
    tools: frozenset[str]
    # How a text in it starts.
    start: re.Pattern[str]
    # What may end a string, or act inside one.
    special: re.Pattern[str]
    # A value that is data even outside quotes.
    bare: re.Pattern[str] = re.compile(r"[\w@.+:/-]++")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


SHELL = Language(
    "a shell",
    _words("command commands cmd cmds cmdline commandline shell bash sh script scripts powershell keystrokes"),
    _words("shell bash sh zsh powershell pwsh terminal command commands cmd ssh tmux subprocess cli script"),
    re.compile(
        r"\s*+(?:#!/|(?:\w++=\S*+ ++){0,8}(?:sudo|[ef]?grep|rg|sed|awk|curl|wget|ssh|scp|rsync|echo|printf|cat|cd|ls|rm"
        r"|mv|cp|git|psql|mysql|sqlite3|docker|kubectl|bash|sh|python3?|node|npm|jq|tar|chmod|mkdir|xargs|sshpass) "
        r"|\./\w|[\w./-]++ ++(?:\S++ ++){0,2}?--?[a-zA-Z]|[\w./-]++ [^\n]{0,300}? && )"
    ),
    re.compile(r"""['"`‘-„$\\;&|<>(){}\[\]*?!#~%^\x00-\x1f]|\A-"""),
)
SQL = Language(
    "SQL",
    _words("sql statement statements stmt where soql cql cypher"),
    _words("sql sqlite psql postgres postgresql mysql mssql duckdb bigquery snowflake clickhouse db database soql"),
    re.compile(
        r"(?is)(?:[\s(]++|--[^\n]*+|/\*.{0,500}?\*/){0,20}+(?:select\s.*?\b(?:from|where)\b|select\s++[\w.]*+['(]"
        r"|(?:insert|replace|merge)\s++(?:or\s++)?(?:\w++\s++)?into\s|update\s++\S++\s++(?:\w++\s++){0,2}?set\s"
        r"|delete\s++from\s|with\s++(?:recursive\s++)?\w++\s++as\s*+\(|begin\s*+(?:transaction)?;|explain\s++(?:select|analyze)"
        r"|(?:create|alter|drop)\s++(?:table|user|role|view|index|database)\s|(?:call|exec)\s++[\w.]++\s*+[('@])"
    ),
    re.compile(r"""['"`\\;\x00-\x1f]|--|/\*|\*/|\$\w*+\$"""),
)
CODE = Language(
    "a program",
    _words("code expression javascript python"),
    _words("python ipython repl interpreter eval evaluate javascript js exec execute run"),
    re.compile(r"(?!)"),
    re.compile(r"""['"`\\${}\x00-\x1f]"""),
    re.compile(r"[\w@.+:/ -]++"),
)
_LANGUAGES = (SHELL, SQL, CODE)
# What a tool takes beside the command that it runs.
_NOT_RUN = _words("description explanation cwd workdir")
# What is not the content of a file, whatever the tool is called.
_ALWAYS_RUN = _words("query args argv")
_QUOTED = re.compile(r"""\\.|('[^']*+(?:'|\Z)|"(?:[^"\\]++|\\.)*+(?:"|\\?\Z))""", re.DOTALL)
# In text of any kind, where an apostrophe opens nothing.
_CLOSED_STRING = re.compile(r"""((?<![^\W_])'[^']*+'|"[^"]*+")""")
# Between these, quotes mean something else again.
_NESTS = re.compile(r"`|\$\(")
_TO_FILE = re.compile(
    r"(?<![-=<>])>>?+\|?+\s*+(?!&|/dev/)[^\s=]|\btee\s|\bsed\s++(?:-\w++\s++){0,4}?(?:-\w*?i|--in-place)"
)


class Commands:
    """The commands in one call."""

    def __init__(self, scan: Scan) -> None:
        self._scan = scan
        self.languages_of = cache(self._languages_of)
        self.writes_a_file = cache(self._writes_a_file)
        self._quotes = cache(_quote_marks)
        self._string_marks = cache(lambda field: [] if _NESTS.search(field.text) else _quote_marks(field, _QUOTED))

    def misread_in(self, span: Span, value: str) -> str:
        """The name of a language that would take the value for more than data in this place. Empty if there is none."""
        field = span.field
        for language in self.languages_of(field):
            is_one_item = span.text == field.text and not _is_named(language, field.path[-1:])
            is_quoted = is_one_item or bisect_left(self._string_marks(field), span.start) % 2
            if language.special.search(value) or not (is_quoted or language.bare.fullmatch(value)):
                return language.name
        return "whatever runs it" if self._leaves_its_string(span, value) and not self._is_saved(field) else ""

    def _leaves_its_string(self, span: Span, value: str) -> bool:
        """No list of names and shapes is complete, so this holds even for text that does not look like a command."""
        marks = self._quotes(span.field, _CLOSED_STRING)
        if not (index := bisect_left(marks, span.start)) % 2:
            return False
        quote = span.field.text[marks[index]]
        return quote in value or (quote == '"' and bool(_NESTS.search(value)))

    @cached_property
    def _tool_words(self) -> frozenset[str]:
        return frozenset(words_in(self._scan.tool_name))

    @cached_property
    def _only_saves(self) -> bool:
        return is_file_tool(self._scan) and not self._tool_words & (SHELL.tools | SQL.tools)

    def _is_saved(self, field: Field) -> bool:
        """What a file holds is not run, and must arrive as it was."""
        if not self._only_saves:
            return False
        path = outermost_path(self._scan.payload.arguments, field.path) or field.path[:1]
        return _ALWAYS_RUN.isdisjoint(path) and not any(_is_named(language, path) for language in (SHELL, SQL))

    def _languages_of(self, field: Field) -> list[Language]:
        if self._is_saved(field):
            return []
        # What is one value and nothing else, such as a query's parameter, is handed over as data.
        is_composed = not self._scan.placeholders_present.issuperset([field.text])
        tool_words = frozenset() if field.label in _NOT_RUN else self._tool_words
        return [
            language
            for language in _LANGUAGES
            if _is_named(language, (*field.path, field.label))
            or language.start.match(field.text)
            or (language is SHELL and is_composed and field.label in ("args", "argv"))
            or (language.tools & tool_words and (is_composed or language is SHELL))
        ]

    def _writes_a_file(self, field: Field) -> bool:
        if SHELL not in self.languages_of(field):
            return False
        return bool(_TO_FILE.search(_QUOTED.sub("_", self._scan.remaining(field))))


def _is_named(language: Language, path: tuple[str | int, ...]) -> bool:
    """By a key's last word, so that `shell_command` is one and `command_id` is not."""
    return any(language.keys.intersection(words_in(key[-60:])[-1:]) for key in path if isinstance(key, str))


def _quote_marks(field: Field, strings: re.Pattern[str]) -> list[int]:
    """Where strings open and close, in turn."""
    return [edge for match in strings.finditer(field.text) if match[1] for edge in (match.start(), match.end() - 1)]
