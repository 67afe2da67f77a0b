"""Keys that stand inside text: `password=...`, YAML, XML, query strings and source code."""

import re
from collections.abc import Iterator

from toolveil.categories import SECRET
from toolveil.detect.rules.clearing import Match, cleared
from toolveil.detect.rules.context import MARGIN, kind_of_key, words_in
from toolveil.detect.rules.literals import A_NAME, is_a_name, is_made_of_words
from toolveil.detect.rules.shapes import labelled_value
from toolveil.detect.rules.vocabulary import CODE, HARMLESS, PIN, TOKEN, TYPES

_RULE = "assignment"
_SECRET_KINDS = (SECRET, PIN, TOKEN, CODE)
_TYPES = frozenset(TYPES.split())

_SEPARATOR = re.compile(r"(?::(?<![=!<>:].)=?|=(?<![=!<>:].)>?)(?![=:/])(?:\*\*(?= ))?[ \t]{0,8}")
# Matched on the reversed text. In `password string = `, a type stands between the key and its sign.
_KEY_REVERSED = re.compile(r"[ \t]{0,8}(?:gnirts +(?=\w)|\]\d{0,3}\[)?\]?(?:[\"']|\*\*)?([\w-]{1,60})")
_TYPE = re.compile(r"(?:[&\w.?|\[\]<>]{1,30}+ ){1,3}= ")
_OPENING_QUOTE = re.compile(r"(?:[bBrRuULNE@]|u8)?([\"'`])")
_INSIDE = {
    '"': re.compile(r'(?:\\"(?=[^"\n]*")|[^"\n]){0,500}+(?=")'),
    "'": re.compile(r"(?:\\'(?=[^'\n]*')|[^'\n]|''(?=[^'\n]*')){0,500}+(?=')"),
    "`": re.compile(r"[^`\n]{0,500}+(?=`)"),
}
_AFTER_STRING = re.compile(r"[\s,;:.)\]}>/+&|\\]|$")
_REST_OF_LINE = re.compile(r"[^\n#]{0,500}")
_LONGEST_LINE = 500
# As in a log line or libpq's "host=db user=app ", where code would have a comma.
_AFTER_A_SETTING = re.compile(r"(?<!\S)\w++=[^\s,(]++ $")

# A password can hold "<", ";" or ",", which end it only where a tag or another setting follows.
_BARE = re.compile(r"(?:[^\s\"'`<>;,]|(?<=\w)[<>;,'](?=\w)(?![\w ]{1,30}[=:>/])){1,500}+")
_IN_QUERY = re.compile(r"[^\s\"'`<>&#]{1,500}+")
_NAME = r"[A-Za-z_]\w*+"
_PREFIXED_STRING = r"(?i:[bfrs]{1,2})[\"']"
_EXPRESSION = re.compile(
    # A call, an index, a member, a generic type or a string with a prefix.
    rf"[&*!@$:+-]{{0,2}}{_NAME}(?:\)*\??\.{_NAME})*+(?:[(\[{{](?![^\s()\[\]]*[)\]]\w)"
    rf"|->|::|\?\.|<\w++(?:[<>\[]|, )|`\S)|{_PREFIXED_STRING}"
    # A variable with its sign, an attribute, or what opens a list, a block, a pattern or a tag of YAML.
    rf"|(?:[&*@$:]|\*\*|!!?)[A-Za-z_.]++\d?(?![^\s,;:)\]}}])"
    r"|&[\[']|(?:self|this|[a-z]\d?|[a-z_]+\d?_[a-z_]+)\.[A-Za-z_]{3}"
    rf"|(?![A-Z][a-z]*\d[a-z]){_NAME}(?:\??\.[A-Za-z_]++)++(?![\w@!#])"
    r"|[(\[{/\\%|>~](?:[^\d\s]*+|\S{0,3}+)(?!\S)|[(\[{]\D*[.(]|\[\d\w*;|/\^|\(_|0x[\dA-Fa-f]{1,8}\b|-?\d+[.,]\d"
)
_CALL = re.compile(
    rf"{_NAME}(?:\.{_NAME})*+[(\[](?![^\s()\[\]]*[)\]]\w)|{_PREFIXED_STRING}|[a-z.]+\.[A-Z_]+\b"
    rf"|[$%][({{]|[({{\[](?![^\s\"'{{])"
)
_RESOURCE = re.compile(r"[a-z]+(?:-[a-z]+)+")
_VARIABLE = re.compile(rf"{_NAME}(?:\.{_NAME})*[!?]?")
_UNCLOSED = re.compile(r"(?=\D*\d)[^()]++\([^()]++")
_PROPERTY_PATH = re.compile(r"(?!self\.|this\.)(?:[a-z]+\.)*")
_WORDS = re.compile(r"[^\W\d]+(?:-[^\W\d]+)*[.?!:]?")
_CLOSERS = re.compile(r"[)\]}][)\]}:;.]*$|[.:]$")
# What follows a value in code, and not in a log or a sentence.
_AFTER_OPERAND = re.compile(r"[)\]}]*(?:[,;]|\):|\) ?(?:->|\{))[ \t]*(?:\r?\n|//|#|$)| (?:\|\||\?\??|[+|&]+|or|if|as) ")
_END_OF_LINE = re.compile(r"[ \t]*(?:\r?\n|$| #)")
_SECTION = re.compile(r"(?m)^\[[\w .:\"-]+\]\r?$")

# Each row: text that must be present, and a pattern with a key and its value.
_PAIRS = tuple(
    (needle, re.compile(pattern))
    for needle, pattern in (
        ("</", r"<([A-Za-z][\w:.-]{0,60}+)(?: [^<>]{0,200}+)?>([^<>\n]{1,200}+)</"),
        ("</", r" (?:name|key)=\"([\w.-]{1,60})\"[^<>]{0,80}+>([^<>\n]{1,200}+)</"),
        (" value=", r" (?:name|key)=[\"']([\w.-]{1,60})[\"'] [^<>]{0,80}?(?<= )value=[\"']([^\"'\n]{1,200})[\"']"),
        (" value: ", r"name: ([\w.-]{1,60})\r?\n +value: [\"']?([^\"'\r\n]{1,200})"),
        ("#define", r'#define +(\w{1,60}) +"([^"\n]{1,200})"'),
        (
            "(",
            r"\((?:(?<=define.)|(?<=\.put.)|(?<=\.fill.)|(?<=\.type.)|(?<=etenv.)|(?<=environ\.get.)|(?<=env.)"
            r"|(?<=setProperty.)|(?<=Header.)) ?[\"']([^\"'\n]{1,60})[\"'], ?[\"']([^\"'\n]{1,200})[\"'] ?\)",
        ),
        (".set", r"\.set_?([A-Za-z_]{3,40})\([\"']([^\"'\n]{1,200})[\"']\)"),
    )
)


def assignments(text: str, key_kind: str | None) -> Iterator[Match]:
    has_sections = None
    for separator in _SEPARATOR.finditer(text):
        sign, position = separator.span()
        if not (backwards := _KEY_REVERSED.match(text[max(sign - 72, 0) : sign][::-1])):
            continue
        key, key_start = backwards[1][::-1], sign - backwards.end()
        kind = kind_of_key(key)
        if kind is None or kind == HARMLESS or (separator[0] == ":" and text.endswith(":", 0, key_start)):  # an ARN
            continue
        if separator[0][0] == ":" and (annotation := _TYPE.match(text, position)):
            position = annotation.end()
        if quote := _OPENING_QUOTE.match(text, position):
            found = _named(key, kind, text, quote.end(), _end_of_string(text, quote))
        elif text.endswith(("?", "&"), 0, key_start) and separator[0] == "=":
            value = _IN_QUERY.match(text, position)
            found = value and _named(key, kind, text, *value.span())
        # Where any other kind of value ends is not certain, so the number rules and the tagger decide.
        elif kind in _SECRET_KINDS and position == separator.end():
            has_sections = bool(_SECTION.search(text)) if has_sections is None else has_sections
            if not (bare := _BARE.match(text, position)):
                continue
            if (end := _end_of_bare(bare, key_start, separator, has_sections)) == position:
                cleared((*bare.span(), SECRET, _RULE), "without quotes, it reads as code or as a word of a sentence")
            found = labelled_value(kind, text, position, end, _RULE)
        else:
            continue
        if found:
            yield found
    for needle, pattern in _PAIRS:
        for pair in pattern.finditer(text) if needle in text else ():
            if found := _named(pair[1], kind_of_key(pair[1]), text, *pair.span(2)):
                yield found


def _named(key: str, kind: str | None, text: str, start: int, end: int) -> Match | None:
    found = labelled_value(kind, text, start, end, _RULE)
    if found and found[2] == SECRET and is_a_name(text[found[0] : end], key):
        cleared(found, A_NAME)
        return None
    return found


def _line_up_to(text: str, position: int) -> str:
    return MARGIN.sub("", text[max(position - _LONGEST_LINE, 0) : position].rpartition("\n")[2])


def _end_of_string(text: str, quote: re.Match[str]) -> int:
    """Its start, if it does not end on its line."""
    if not (inside := _INSIDE[quote[1]].match(text, quote.end())):
        return quote.end()
    end = inside.end()
    if quote[1] != '"' or _line_up_to(text, quote.start()).count('"') % 2:
        return end
    # The layers have undone `\"`, so a quote is inside the string if nothing could follow a string there, or if
    # the quotes after it do not pair up.
    rest = _REST_OF_LINE.match(text, end + 1)
    quotes = rest[0].count('"') if rest else 0
    while quotes and (quotes % 2 or not _AFTER_STRING.match(text, end + 1)):
        following = text.index('"', end + 1)
        if text[following - 1] in "=(":  # that quote opens a string
            break
        end, quotes = following, quotes - 1
    return end


def _end_of_bare(bare: re.Match[str], key_start: int, separator: re.Match[str], has_sections: bool) -> int:
    """Where a secret with no quotes ends. Its start, if what stands there is code or a word of a sentence."""
    text = bare.string
    start, sign, key = separator.end(), separator[0], text[key_start : separator.start()].strip(" \t\"']")
    before, value, end = _line_up_to(text, key_start), bare[0], bare.end()
    is_alone = not before.strip(" \t-") and bool(_END_OF_LINE.match(text, end))
    # A variable or an option in a shell, or a part of a connection string. There, only a call is code.
    is_in_shell = sign == "=" and (
        (key.isupper() and not text.startswith((",", ")"), end) and not value.endswith(")"))
        or key.startswith("--")
        or bool(_AFTER_A_SETTING.search(before))
        or (before.endswith(";") and before[-2:-1].isalnum())
    )
    is_unclosed = _UNCLOSED.fullmatch(value) and _END_OF_LINE.match(text, end)
    if not is_unclosed and (_CALL if is_in_shell else _EXPRESSION).match(text[start : end + 40]):
        return start
    if is_in_shell or (sign == "=" and _PROPERTY_PATH.fullmatch(before)) or (is_alone and has_sections and not before):
        # A weak password is named for what it is, so only capitals, or what `--secret` names, are taken for a name.
        is_name = (value.isupper() and is_a_name(value, key)) or (key == "--secret" and _RESOURCE.fullmatch(value))
        return start if is_name or value.lower() in _TYPES else end
    value = _CLOSERS.sub("", value.partition("&")[0] if "=" in value[:-2] else value)
    if _WORDS.fullmatch(value):
        is_yaml = is_alone and sign == ": " and value == bare[0] and (key.isupper() or key[0].islower())
        return end if is_yaml and _may_be_a_password(value, key) else start
    is_operand = _AFTER_OPERAND.match(text, start + len(value)) or before.endswith((".", "$", ">", "let ", "var "))
    if _VARIABLE.fullmatch(value) and (_is_variable(value, key) or (is_operand and sign != "=")):
        return start
    return start + len(value)


def _may_be_a_password(words: str, key: str) -> bool:
    """`password: swordfish` and `blue-heron` in YAML, but no type or variable, as in `password: SecretStr`."""
    if len(words) < 4 or not words.replace("-", "").isalpha() or words in _TYPES or is_a_name(words, key):
        return False
    if "-" in words:
        return words_in(key)[-1] != "secret" or key.isupper()  # `secret: shop-tls` names one
    return words.islower() or (len(words_in(words)) > 2 and not is_made_of_words(words))


def _is_variable(value: str, key: str) -> bool:
    """`r2_credentials` and `OAuth2Token` are named for what they hold."""
    if words_in(value.rstrip("12")) == words_in(key.rstrip("12")):
        return True
    is_named_so = kind_of_key(value) in _SECRET_KINDS or value.lower().endswith(key.lower())
    return is_named_so and (is_made_of_words(value) or "_" in value) and not value[-1].isdigit()
