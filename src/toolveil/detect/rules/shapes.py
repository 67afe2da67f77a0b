"""Whether a value looks like what its label says it is. `"phone": "unknown"` holds no phone number."""

import re
from collections.abc import Callable

import phonenumbers

from toolveil import categories as c
from toolveil.detect import TAKEN
from toolveil.detect.rules.clearing import Match, cleared
from toolveil.detect.rules.context import kind_of_key
from toolveil.detect.rules.literals import NOTHING, is_made_of_words, why_no_literal
from toolveil.detect.rules.vocabulary import CODE, DIALLED, PIN, TOKEN
from toolveil.support.letters import MARKS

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

# Groups of one length, or digits, or capitals with digits among them.
ONE_TIME_CODE = "|".join(
    [
        *(rf"{group}{{{size}}}(?:-{group}{{{size}}}){{1,7}}" for group in (r"[A-Z\d]",) for size in (3, 4, 5, 6)),
        *(rf"(?=[a-z-]{{0,12}}\d)[a-z\d]{{{size}}}(?:-[a-z\d]{{{size}}}){{1,7}}" for size in (4, 5, 6)),
        r"\d{3} \d{3}(?! ?\d)|\d{4} \d{4}|\d{6,10}|(?=[A-Z]*\d+[A-Z])[A-Z\d]{6,12}|(?=[a-z]*\d+[a-z])[a-z\d]{8,12}",
    ]
)
_ONE_TIME_CODE = re.compile(ONE_TIME_CODE)
_DOTTED = re.compile(
    r"\S*[a-z]{2}\.\w+\.\S+|[a-z]+\.[A-Z]\w+|\S+\.(?:jpe?g|png|gif|pdf|txt|csv|json|xml|html|py|log|dat|out)"
)
_CODE_SIGN = re.compile(r"[|;=<>{}\[\]_$\\]|\d\.\d+\.\d")
_NAME = re.compile(rf"(?:[^\W\d_]|[{MARKS}])(?:[^\W\d_]|[{MARKS} .,'’·・-]){{0,80}}")
_TITLE = re.compile(r"(?i)(?:(?:mr|mrs|ms|miss|mx|dr|dra|prof|sr|sra|herr|frau|mme)\.? )*")
_PHONE = re.compile(r"(?i)\+?[\d ()./-]{6,24}(?:,? ?(?:x|ext\.?|#) ?\d{1,6})?")
_IDENTIFIER = re.compile(r"[^\W_][\w ./()-]{3,40}")
_INTERNAL_ID = re.compile(r"(?i)[a-z]+_\w+|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|.*\b[a-z]{4,} .*")
_STREET = re.compile(r"[^\W\d_]{2,}\.?,? .{0,40}\d|\d\w?,? .{0,40}[^\W\d_]{2}|[路街道巷町丁].{0,20}\d|\d[号號番丁]")
_ADDRESS_PART = re.compile(r"[^,،\n\s](?:[^,،\n]*[^,،\n\s])?")
_HOUSE_NUMBER = re.compile(r"(?i)(?:n[º°o.]{1,2} ?|д\. ?)?[\d/-]{1,7}\w?")
_POSTCODE = re.compile(r"\d{5}|^\d{4} |\d{4}$|\b\d[A-Z]{2}\b|\b\d[A-Z]\d\b|^\d\d-\d{3} ")
_RANDOM_LOOKING = re.compile(r"(?=\S*\d)(?=\S*[A-Za-z])(?!0x)\S{8,}|[A-Za-z_+/=.-]{20,}")
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token|bot|digest|apikey) +")


def count_digits(text: str) -> int:
    return sum(map(str.isdigit, text))


def is_phone(text: str, regions: tuple[str | None, ...] = (None,)) -> bool:
    try:
        return any(phonenumbers.is_valid_number(phonenumbers.parse(text, region)) for region in regions)
    except phonenumbers.NumberParseException:
        return False


def _is_random(value: str) -> bool:
    return bool(_RANDOM_LOOKING.match(value)) and bool(count_digits(value) or not is_made_of_words(value))


def _is_identifier(value: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(value)) and count_digits(value) >= 4 and not _INTERNAL_ID.fullmatch(value)


def _is_number_of(value: str, shortest: int, longest: int) -> bool:
    return shortest <= count_digits(value) <= longest and not value.strip("0123456789 .-")


_FITS: dict[str, Callable[[str], object]] = {
    c.PERSON_NAME: lambda value: _NAME.fullmatch(value) and value.count(" ") < 6 and not _DOTTED.fullmatch(value),
    c.PHONE: lambda value: _PHONE.fullmatch(value) and count_digits(value) >= 7 and not DATE.fullmatch(value),
    c.DATE_OF_BIRTH: lambda value: DATE.match(value) or _is_number_of(value, 5, 8),
    c.SSN: lambda value: _is_identifier(value) and count_digits(value) > 4,
    c.GOVERNMENT_ID: _is_identifier,
    c.MEDICAL_ID: _is_identifier,
    c.CREDIT_CARD: lambda value: _is_number_of(value, 12, 19),
    c.BANK_ACCOUNT: lambda value: _is_identifier(value) and count_digits(value) > 4,
    PIN: lambda value: len(value) <= 24 and count_digits(value) >= 3 and "." not in value and " " not in value[:2],
    CODE: lambda value: _ONE_TIME_CODE.fullmatch(value) or (len(value) >= 20 and _is_random(value)),
    DIALLED: lambda value: 11 <= len(value) <= 13 and value.isdigit() and is_phone("+" + value),
}
_CATEGORIES = {PIN: c.SECRET, CODE: c.SECRET, DIALLED: c.PHONE}
# The kinds of which `labelled_value` can find a value.
SHAPED_KINDS = frozenset({*_FITS, c.SECRET, TOKEN, c.ADDRESS}) - {DIALLED}


def _street(address: str) -> tuple[int, int] | None:
    """The street, number and unit: from the first part that has a number, up to the town or the postcode."""
    parts = list(_ADDRESS_PART.finditer(address))
    first = last = next((index for index, part in enumerate(parts) if count_digits(part[0])), -1)
    if (
        first < 0
        or "://" in address
        or _CODE_SIGN.search(address)
        or (first and _POSTCODE.search(parts[first][0]) and not parts[first][0][0].isdigit())
    ):
        return None
    if _HOUSE_NUMBER.fullmatch(parts[first][0]):  # "Rua Augusta, 12" or "12, rue Cler"
        first, last = (first - 1, last) if first else (0, min(1, len(parts) - 1))
    while last + 1 < len(parts) and count_digits(parts[last + 1][0]) and not _POSTCODE.search(parts[last + 1][0]):
        last += 1
    start, end = parts[first].start(), parts[last].end()
    return (start, end) if _STREET.search(address, start, end) else None


def labelled_value(kind: str | None, text: str, start: int, end: int, rule: str) -> Match | None:
    """The personal part of `text[start:end]`, given that all of that is labelled as `kind`."""
    if kind is None:
        return None
    raw = text[start:end]
    value = raw.strip()
    if value.lower() in NOTHING or TAKEN in value:
        return None
    start += len(raw) - len(raw.lstrip())
    end = start + len(value)
    if kind in (c.SECRET, TOKEN):
        skipped = scheme.end() if (scheme := _SCHEME.match(value)) else 0
        is_certain = kind == c.SECRET or skipped or _is_random(value[:200])
        why = why_no_literal(value[skipped:]) if is_certain else "it does not look random enough for a token"
        return None if cleared(secret := (start + skipped, end, c.SECRET, rule), why) else secret
    if len(value) > 200 or (kind not in _FITS and kind != c.ADDRESS):
        return None
    category = _CATEGORIES.get(kind, kind)
    if kind == c.ADDRESS and (street := _street(value)):
        return start + street[0], start + street[1], kind, rule
    if kind == c.ADDRESS or not _FITS[kind](value):
        cleared((start, end, category, rule), "it has the label, but not the shape")
        return None
    if kind == c.PERSON_NAME and kind_of_key(value) == kind:
        cleared((start, end, category, rule), "it reads as a caption")  # "first_name": "First Name"
        return None
    if kind == c.PERSON_NAME and (title := _TITLE.match(value)):
        start += title.end()
    if kind == c.DATE_OF_BIRTH and (date := DATE.match(value)):
        end = start + date.end()
    return start, end, category, rule
