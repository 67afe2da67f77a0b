"""A secret is a literal: never a template, a reference, a dummy, a path, a caption or the name of a secret."""

import re

from toolveil.categories import SECRET
from toolveil.detect.rules import vocabulary
from toolveil.detect.rules.context import kinds_in, words_in
from toolveil.detect.rules.vocabulary import CODE, PIN, TOKEN

NOTHING = frozenset(vocabulary.NOTHING.split(","))
A_NAME = "it reads as the name of a secret, or a stand-in for one"
_STAND_INS = frozenset(vocabulary.STAND_INS.split())
_SECRET_KINDS = frozenset({SECRET, PIN, TOKEN, CODE})

# Where a shell, a template or a format string puts a value. A text may be cut off inside one.
_HOLE = re.compile(
    r"[$#%]?\{\{.*?(?:\}\}|$)|[$#%]\{.*?(?:\}|$)|\{%.*?(?:%\}|$)|<[%?].*?(?:[%?]>|$)|\$\(.*|`.*`|\{[^\d{}][^{}]*\}|\{\d?\}"
    r"|<[^<>]*>|\[[A-Za-z_ -]+\]|%\w+%|@[A-Z_]+@|%(?:\(\w+\)|\d\$)?[sdrvq](?![^\W_])|\\\(\w+\)"
    r"|(?<![^\W_])\$(?:env:\w+|[A-Z_][A-Z\d_]*|[a-z_]+(?:[A-Z][a-z]{2,})*|\d)\b(?:(?:->|\.)\w+)*"
)
_AROUND_HOLES = re.compile(r"[A-Za-z\s_.,:;/=&|'\"\\()-]*|/[a-z\d/?=&._-]+")
_NO_VALUE = re.compile(
    r"[\W_xX]+|(?:op|vault|secret|[au]rn|env|file|ref|https?):\S*|projects/\S+/secrets/\S+"
    r"|\[\w+\(.*\)\]|@[\w.]+\(.*\)"  # a function of a deployment's template
    r"|(?:[Ll]ist|[Dd]ict|Optional)[\[(].*[\])]|V\d(?:(?:alpha|beta)\d)?(?:[A-Z][a-z]+){2,}"  # the name of a type
    # The code between two strings, as in "password='" + given + "'".
    r"|[\"'`]?\s*(?:[+.,;&%)]+|\|\||<<)\s.*|[\"'`][+.].*[+.][\"'`]|\+\w+\+|[)\]],?(?:\s.*)?"
    r"|.*\\[sSdwW][+*{].*|.*(?:\.\*|\][+*])\).*|\^.*[\]+*}]\$"  # a regular expression
)
_DUMMY = re.compile(
    r"(?i)placeholder|redacted|(?:\b|_)(?:x{4,}|\*{4,})$|\.\.\.$|^replace[_ -]?(?:me|with|this)|[_ -]here$"
    r"|(?:^|_)(?:your|insert|enter)[_ -].*(?:key|token|pass|secret)"
)
_PATH = re.compile(
    r"(?:~|\.\.?|[A-Z]:)?(?:[/\\]+[A-Za-z_.:{-][a-z\d_.}-]*+(?:[A-Z][a-z_]++[.-]?)*+)+/?"
    r"|[\w./\\-]+\.(?:pem|key|crt|p12|pfx|jks|json|txt|ya?ml|env|gpg|html|php)"
)
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_IDENTIFIER = re.compile(r"[A-Za-z_@#][\w./:-]*")
_QUALIFIED = re.compile(r"\w[./:]\w")
_CONSTANT = re.compile(r"(?:[\w@-]+[/.:])*_*[A-Z][A-Z\d]*(?:_[A-Z\d]+)+|(?i:x-[a-z-]+)")
_SENTENCE = re.compile(
    r"[¿¡]?[^\W\d_a-z][^\s\d]*+(?: [^\s\d]++| \d\d?\b){3,}(?<=[.?!:…])|(?:Must|Should|Please|At least) .*"
)
_CAPTION = re.compile(r"[¿¡]?[^\W\d_a-z][^\d_@#$%^&+=]*")
_ONE_WORD = re.compile(r"[A-Z][a-z]+[:*]?")
_LONGEST = 300


def why_no_literal(value: str) -> str:
    """Empty if a value, in a place for a secret, can be the secret itself."""
    if len(value) > _LONGEST:
        return ""
    if len(value) < 3 or value.lower() in NOTHING or _NO_VALUE.fullmatch(value) or _DUMMY.search(value):
        return "it reads as a dummy, a reference or a pattern"
    around, holes = _HOLE.subn("", value)
    if holes and _AROUND_HOLES.fullmatch(around):
        return "it reads as a template or a variable"
    if _PATH.fullmatch(value) or _SENTENCE.fullmatch(value):
        return "it reads as a file's path or a sentence"
    if _CONSTANT.fullmatch(value) and is_made_of_words(value):
        return A_NAME if _mentions_a_secret(value) else ""
    # "Confirm password" is a form's caption, but "MyPassword" and "Top secret garden" may be what was typed there.
    is_caption = _CAPTION.fullmatch(value) and (" " in value or not value.isascii() or _ONE_WORD.fullmatch(value))
    weak = "" if not is_caption or _STAND_INS.issuperset(words_in(value)) else "secret"
    return "it reads as a caption" if is_caption and _SECRET_KINDS.intersection(kinds_in(value, but=weak)) else ""


def is_a_name(value: str, key: str) -> bool:
    """In source code, what only repeats its key is a name or a dummy: `KEY_PASSWORD = "password"`, `"test-token"`."""
    if not _IDENTIFIER.fullmatch(value):
        return False
    if not (own_words := set(words_in(value)) - _STAND_INS):
        return True
    key_words = set(words_in(key))
    is_qualified = _QUALIFIED.search(value) and is_made_of_words(value) and key_words.intersection(words_in(value))
    return bool(is_qualified or own_words <= key_words) and _mentions_a_secret(value)


def is_made_of_words(value: str) -> bool:
    """True for `EllipticCurvePublicKey` and `s3_credentials`, and false for what was drawn at random."""
    pieces = _PIECE.findall(value)
    lengths = [len(piece) for piece in pieces if not piece.isdigit()]
    digits = sum(map(len, pieces)) - sum(lengths)
    return digits <= 2 and len(lengths) > 1 and max(lengths) < 16 and sum(lengths) >= 3.4 * len(lengths)


def _mentions_a_secret(value: str) -> bool:
    return bool(_SECRET_KINDS.intersection(kinds_in(value))) or "key" in words_in(value)
