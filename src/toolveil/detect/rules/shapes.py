"""Whether a value looks like what its label says it is. `"phone": "unknown"` holds no phone number."""

import re
from collections.abc import Callable

from toolveil import categories as c
from toolveil.detect import TAKEN
from toolveil.detect.rules.context import kind_of_key
from toolveil.detect.rules.vocabulary import PIN, TOKEN
from toolveil.support.letters import MARKS

Match = tuple[int, int, str]

_MONTH = (
    r"(?:jan|ene|gen|sty|oca|feb|f[eé]v|lut|şub|m[aä]r|maa|a[pbv]r|kwi|nis|ma[yigj]|mei|ju[nli]|giu|lug|cze|lip|haz|tem"
    r"|aug|ago|ao[uû]|sie|ağu|se[pt]|wrz|eyl|o[ckut]t|paź|eki|nov|lis|kas|d[eé][cz]|dic|gru|ara"
    r"|янв|фев|мар|апр|ма[яй]|ию[нл]|авг|сен|окт|ноя|дек)[^\W\d]{0,9}\.?"
)
_DAY = r"[0-3]?\d(?:st|nd|rd|th|er|\.|º)?"
DATE = re.compile(
    r"(?=\d|\b\w{3,12}+\.? \d)(?<![\d/.-])(?:\d{4}[-/.][01]?\d[-/.][0-3]?\d|[0-3]?\d[-/.][0-3]?\d[-/.](?:\d{4}|\d\d)"
    r"|\d{4} ?[年년] ?\d\d? ?[月월] ?\d\d? ?[日일号]?"
    rf"|{_DAY}[ -]?(?:of |de )?{_MONTH},?[ -]?(?:de )?\d{{4}}|\b{_MONTH} {_DAY},? \d{{4}})(?!\d)",
    re.IGNORECASE,
)

_NOTHING = frozenset(
    {"", "null", "none", "nil", "true", "false", "yes", "no", "n/a", "na", "unknown", "undefined", "string", "str"}
    | {"required", "optional", "redacted", "hidden", "empty", "tbd", "todo", "default", "anonymous", "not provided"}
)
# A reference to a secret, or a hole where one will go.
_REFERENCE = re.compile(
    r"\$\{.*\}|\$[A-Z_][A-Z\d_]*|\$[a-z_]+|\$\d|\$\(.*|\{\{.*\}\}|\{[\w.]*\}|<[^<>]*>|%\w+%|%\(\w+\)s|%s|[*xX•.?_-]+"
    r"|\[[A-Z]+\]|(?i:(?:your|my|insert|enter)[_ -].*(?:key|token|password|secret|here))|(?:op|vault|secret|arn|env):.*"
)
_NAME = re.compile(rf"(?:[^\W\d_]|[{MARKS}])(?:[^\W\d_]|[{MARKS} .,'’·・-]){{0,80}}")
_TITLE = re.compile(r"(?i)(?:(?:mr|mrs|ms|miss|mx|dr|dra|prof|sr|sra|herr|frau|mme)\.? )*")
_PHONE = re.compile(r"(?i)\+?[\d ()./-]{6,24}(?:,? ?(?:x|ext\.?|#) ?\d{1,6})?")
_IDENTIFIER = re.compile(r"[^\W_][\w ./()-]{3,40}")
_INTERNAL_ID = re.compile(r"(?i)[a-z]+_\w+|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|.*\b[a-z]{4,} .*")
_STREET = re.compile(r"[^\W\d_]{2,}\.?,? .{0,40}\d|\d\w?,? .{0,40}[^\W\d_]{2}|[路街道巷町丁].{0,20}\d|\d[号號番丁]")
_ADDRESS_PART = re.compile(r"[^,،\n\s](?:[^,،\n]*[^,،\n\s])?")
_HOUSE_NUMBER = re.compile(r"(?i)(?:n[º°o.]{1,2} ?|д\. ?)?[\d/-]{1,7}\w?")
_POSTCODE = re.compile(r"\d{5}|^\d{4} |\d{4}$|\b\d[A-Z]{2}\b|\b\d[A-Z]\d\b|^\d\d-\d{3} ")
_RANDOM_LOOKING = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?!0x)\S{8,}|[A-Za-z_+/=.-]{20,}", re.DOTALL)
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token|bot|digest|apikey) +")


def count_digits(text: str) -> int:
    return sum(map(str.isdigit, text))


def is_secret(value: str) -> bool:
    return len(value) >= 3 and value.lower() not in _NOTHING and not _REFERENCE.fullmatch(value)


def _is_identifier(value: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(value)) and count_digits(value) >= 4 and not _INTERNAL_ID.fullmatch(value)


def _is_number_of(value: str, shortest: int, longest: int) -> bool:
    return shortest <= count_digits(value) <= longest and not value.strip("0123456789 .-")


_FITS: dict[str, Callable[[str], object]] = {
    c.PERSON_NAME: lambda value: _NAME.fullmatch(value) and value.count(" ") < 6,
    c.PHONE: lambda value: _PHONE.fullmatch(value) and count_digits(value) >= 7 and not DATE.fullmatch(value),
    c.DATE_OF_BIRTH: lambda value: DATE.match(value) or _is_number_of(value, 6, 8),
    c.SSN: lambda value: _is_identifier(value) and count_digits(value) > 4,
    c.GOVERNMENT_ID: _is_identifier,
    c.MEDICAL_ID: _is_identifier,
    c.CREDIT_CARD: lambda value: _is_number_of(value, 12, 19),
    c.BANK_ACCOUNT: lambda value: _is_identifier(value) and count_digits(value) > 4,
    PIN: lambda value: len(value) <= 24 and count_digits(value) >= 3 and "." not in value and " " not in value[:2],
}


def _street(address: str) -> tuple[int, int] | None:
    """The street, number and unit: from the first part that has a number, up to the town or the postcode."""
    parts = list(_ADDRESS_PART.finditer(address))
    first = last = next((index for index, part in enumerate(parts) if count_digits(part[0])), -1)
    if (
        first < 0
        or "://" in address
        or (first and _POSTCODE.search(parts[first][0]) and not parts[first][0][0].isdigit())
    ):
        return None
    if _HOUSE_NUMBER.fullmatch(parts[first][0]):  # "Rua Augusta, 12" or "12, rue Cler"
        first, last = (first - 1, last) if first else (0, min(1, len(parts) - 1))
    while last + 1 < len(parts) and count_digits(parts[last + 1][0]) and not _POSTCODE.search(parts[last + 1][0]):
        last += 1
    start, end = parts[first].start(), parts[last].end()
    return (start, end) if _STREET.search(address, start, end) else None


def labelled_value(kind: str | None, text: str, start: int, end: int) -> Match | None:
    """The personal part of `text[start:end]`, given that all of that is labelled as `kind`."""
    if kind is None:
        return None
    raw = text[start:end]
    value = raw.strip()
    if value.lower() in _NOTHING or TAKEN in value:
        return None
    if value[:1].isupper() and value[1:].islower() and len(value) < 20 and kind_of_key(value) == kind:
        return None  # a form's caption: "password": "Password"
    start += len(raw) - len(raw.lstrip())
    end = start + len(value)
    if kind in (c.SECRET, TOKEN):
        skipped = scheme.end() if (scheme := _SCHEME.match(value)) else 0
        is_certain = kind == c.SECRET or skipped or _RANDOM_LOOKING.match(value[:200])
        return (start + skipped, end, c.SECRET) if is_certain and is_secret(value[skipped:]) else None
    if len(value) > 200:
        return None
    if kind == c.ADDRESS:
        street = _street(value)
        return (start + street[0], start + street[1], kind) if street else None
    if kind not in _FITS or not _FITS[kind](value):
        return None
    if kind == c.PERSON_NAME and (title := _TITLE.match(value)):
        start += title.end()
    if kind == c.DATE_OF_BIRTH and (date := DATE.match(value)):
        end = start + date.end()
    return start, end, c.SECRET if kind == PIN else kind
