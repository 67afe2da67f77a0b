"""What kind of text a field is, and so where in it a find stands: in prose, in a string, in a path or in bare code.

Only the find's own line is parsed. An edit may start in the middle of a string, so earlier lines prove nothing.
"""

import re
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from toolveil.categories import PERSON_NAME
from toolveil.detect import Span
from toolveil.detect.rules.context import MARGIN
from toolveil.payload import Field, Kind, Path


class Place(Enum):
    PROSE = auto()
    # A string, a comment or a sentence in source code, or a program's translated message.
    QUOTED = auto()
    # A word of a command, a configuration file or a manual, a string in SQL, or a slug: as likely syntax as data.
    ARGUMENT = auto()
    # A file's name or path, or a URL.
    PATH = auto()
    # Keywords, identifiers, expressions, options, and the names of source files and packages.
    CODE = auto()
    # A key or a JSON number.
    STRUCTURE = auto()


class Language(NamedTuple):
    inside_quotes: Place
    outside_quotes: Place
    comment: str
    # A field is in this language if it goes into a file with one of these endings, has one of these keys, or starts so.
    endings: str
    keys: str = ""
    start: str = "(?!)"


_SOURCE = Language(
    Place.QUOTED,
    Place.CODE,
    comment=r"(?<!\S)(?:#|--(?!\S))|(?<!:)//|/\*|^\s*[*;%]+ |<!--",
    endings="py pyi js mjs cjs jsx ts tsx go rs rb php pl pm java kt scala groovy gradle swift m mm cs c h cc cpp hpp "
    "lua r dart ex exs erl hs ml el clj sol css scss less cmake vim tf proto graphql svg",
    keys="code source_code python_code snippet",
)
_SQL = Language(
    Place.ARGUMENT, Place.CODE, r"--|/\*", "sql", "sql", r"\s*(?:SELECT|INSERT|UPDATE|DELETE|CREATE|ALTER) "
)
_SHELL = Language(Place.ARGUMENT, Place.ARGUMENT, r"(?<!\S)#", "sh bash zsh ps1", "command cmd script", r"#!/|\$ \w")
_SETTINGS = Language(Place.ARGUMENT, Place.ARGUMENT, "(?!)", "yaml yml toml ini cfg conf properties service lock rst")
_TRANSLATIONS = Language(Place.QUOTED, Place.QUOTED, "(?!)", "po pot xlf xliff arb strings")
_LANGUAGES = (_SOURCE, _SQL, _SHELL, _SETTINGS, _TRANSLATIONS)
_LINE_OF_SOURCE = re.compile(
    r"[\w\])] ?[;{]\s*$|^\s*[})\]]+[,;]?\s*$|^\s*[\w.\[\]]+ [-+|:]?= \S|\w\([^()]*\)+:?\s*$|\w(?:::|->)\w|\) ?=>"
    r"|^\s*(?:(?:el)?if|for|while|with|def|class|else|try|except)\b.*:\s*$|^(?:from [\w.]+ )?import [\w{(*]|^#include"
)
_BY_KEY = {key: language for language in _LANGUAGES for key in language.keys.split()}
_BY_ENDING = {ending: language for language in _LANGUAGES for ending in language.endings.split()}
# Up to the end of a line's closed strings. What stops it is a comment, or the quote of a string that is still open.
_CLOSED = {
    language: re.compile(rf"""(?:"[^"]*+"|'[^']*+'|`[^`]*+`|(?!{language.comment})[^"'`])*+""")
    for language in _LANGUAGES
}
_FILE_KEY = re.compile(r"(?i)(?:path|file|filename|file_name)$")
_CONTENT_KEY = re.compile(r"(?i)content|text|str|code|data|source|patch|diff|edit|line|replace|^new|^old")
_HOLDS_TRANSLATIONS = re.compile(
    r"(?i)(?:^|[/\\])(?:locales?|i18n|l10n|lang|languages)[/\\].*\.(?:json|ya?ml|xml|html)$"
)
_FILE_ENDING = re.compile(r"\.(\w{1,10})$")
_AT_A_CODE_HOST = re.compile(r"git(?:hub|lab)\.com[/:][\w.-]*(?:/[\w.-]*)?$")
_RELEASE_FILE = re.compile(r"-\d+\.\d+\.\d[\w.+-]{0,80}\.(?:tgz|tar\.gz|whl|crate|gem|jar)\b")
_IN_OPTION_OR_PACKAGES = re.compile(
    r"(?<![^\s\"'^])--?(?:[a-z][a-z-]*)?$|\b(?:pip3?|uv|npm|pnpm|yarn|apt(?:-get)?|apk|brew|conda|cargo|gem)"
    r" (?:-\S+ )*(?:install|uninstall|add|remove|i) (?:[^\s&|;#]+ )*\S*$"
)
_SOFTWARE_KEY = re.compile(r"(?i)(?:^|_)(?:repo|repository|package|library|module|namespace|org)s?(?:_?(?:name|id))?$")
# A manual or a report with code in it is about software more often than about people.
_SHOWS_CODE = re.compile(r"```|`[^`\n]+`[^`]*+`")
_SLUG = re.compile(r"[a-z][a-z,/-]{0,100}")
_SENTENCE = re.compile(r"""\W*+(?:[^\W\d_][^\W\d_A-Z]*+[,.:!?]? ["'`]?){3}[^\W\d_][^=(){};]*$""")
_PATH = re.compile(r"://|^[~.]{0,2}/\w|[/\\].*[/\\]|\w\.[a-z][a-z\d]{1,3}\W?$")
_WORD_START = re.compile(r"(?:.*[\s\"'`<>,;|])?", re.DOTALL)
_WORD_END = re.compile(r"[^\s\"'`<>,;|]*")
# How much of a line is looked at on each side of a find, and how much of a field's start shows its language.
_REACH = 200
_SAMPLE = 2000


class Places:
    """For the fields of one call."""

    def __init__(self, fields: list[Field]) -> None:
        self._fields = fields
        self._languages: dict[Field, Language | None] = {}

    def of(self, span: Span) -> Place:
        field, text = span.field, span.field.text
        if field.kind is not Kind.STRING:
            return Place.STRUCTURE
        before = MARGIN.sub("", text[max(span.start - _REACH, 0) : span.start].rpartition("\n")[2])
        after = text[span.end : span.end + _REACH].partition("\n")[0]
        if field not in self._languages:
            self._languages[field] = self._language_of(field)
        language, line = self._languages[field], before + span.text + after
        if language is None and "\n" in text and _LINE_OF_SOURCE.search(line):  # an example in a document
            language = _SOURCE
        is_quoted = language and (_end(_CLOSED[language], before) < len(before) or _SENTENCE.match(line))
        if language and not is_quoted and language.outside_quotes is Place.CODE:
            return Place.CODE
        if self._names_software(span, before, language):
            return Place.CODE
        if " " not in span.text and _PATH.search(word := word_around(span)):
            return Place.CODE if _language_of_name(word) is _SOURCE else Place.PATH
        if language is None:
            return Place.ARGUMENT if _SLUG.fullmatch(text) else Place.PROSE
        return language.inside_quotes if is_quoted else language.outside_quotes

    def _names_software(self, span: Span, before: str, language: Language | None) -> bool:
        field = span.field
        if _AT_A_CODE_HOST.search(before) or (language is _SHELL and _IN_OPTION_OR_PACKAGES.search(before)):
            return True
        if span.category == PERSON_NAME and _RELEASE_FILE.search(word_around(span)):
            return True
        is_account = field.label == "owner" and field.path[:-1] in self._repositories
        return bool(is_account or _SOFTWARE_KEY.search(field.label)) and " " not in field.text

    @cached_property
    def _repositories(self) -> set[Path]:
        return {field.path[:-1] for field in self._fields if field.label in ("repo", "repository")}

    def _language_of(self, field: Field) -> Language | None:
        language, sample = self._language_of_file(field.path), field.text[:_SAMPLE].strip()
        if not language and " " in sample:  # a lone word under "code" is a voucher or a country
            starting_so = (language for language in _LANGUAGES if re.match(language.start, sample))
            language = _BY_KEY.get(field.label.lower()) or next(starting_so, None)
        # A command may hand a whole program to an interpreter or a file.
        if language in (None, _SHELL) and _is_source(sample):
            return _SOURCE
        return language or (_SETTINGS if _SHOWS_CODE.search(sample) else None)

    def _language_of_file(self, path: Path) -> Language | None:
        """Of the file that a field goes into. A commit's message beside it does not."""
        for depth in range(len(path) - 1, -1, -1):
            if path[:depth] in self._files:
                return self._files[path[:depth]] if _CONTENT_KEY.search(str(path[depth])) else None
        return None

    @cached_property
    def _files(self) -> dict[Path, Language]:
        """For each object that names a file, that file's language."""
        named = (field for field in self._fields if field.kind is Kind.STRING and _FILE_KEY.search(field.label))
        return {field.path[:-1]: found for field in named if (found := _language_of_name(field.text[-_REACH:]))}


def _language_of_name(name: str) -> Language | None:
    ending = _FILE_ENDING.search(name)
    language = _BY_ENDING.get(ending[1].lower()) if ending else None
    return _TRANSLATIONS if language is not _SOURCE and _HOLDS_TRANSLATIONS.search(name) else language


def word_around(span: Span) -> str:
    """The span, and what stands on each side of it up to a space or a quote."""
    text = span.field.text
    before, after = text[max(span.start - _REACH, 0) : span.start], text[span.end : span.end + _REACH]
    return before[_end(_WORD_START, before) :] + span.text + after[: _end(_WORD_END, after)]


def _is_source(text: str) -> bool:
    lines = [bare for line in text.split("\n") if (bare := MARGIN.sub("", line[:_REACH])).strip()]
    return len(lines) > 1 and 3 * sum(bool(_LINE_OF_SOURCE.search(line)) for line in lines) >= len(lines)


def _end(pattern: re.Pattern[str], text: str) -> int:
    match = pattern.match(text)
    return match.end() if match else 0
