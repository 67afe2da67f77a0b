"""Cards, accounts, phones, ids and birth dates: by their shape and check digit, or by the words before them."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import phonenumbers
from stdnum import luhn, numdb
from stdnum.iso7064 import mod_97_10

from toolveil import categories as c
from toolveil.detect.rules.clearing import Match, cleared
from toolveil.detect.rules.context import HARMLESS_KEY, HARMLESS_WORDS, is_named_harmless, kind_before
from toolveil.detect.rules.national_ids import NATIONAL_IDS, passes
from toolveil.detect.rules.shapes import DATE, count_digits, is_phone, labelled_value
from toolveil.detect.rules.signs import Signs
from toolveil.detect.rules.vocabulary import HARMLESS, PIN

_NOT_DIGIT = re.compile(r"\D")
_ISSUER = re.compile(r"4\d{15}(?:\d{3})?|(?:5[0-8]|2[2-7]|35|6\d)\d{14}|62\d{15,17}|3[47]\d{13}|3[0689]\d{12}")
# Where people write a number with a leading zero and no country code.
_TRUNK_REGIONS = ("GB", "DE", "FR", "NL", "IT", "TR", "JP", "AU", "IN", "CN", "BE", "CH", "SA", "EG", "ZA", "KR")


def is_card(text: str) -> bool:
    digits = _NOT_DIGIT.sub("", text)
    return bool(_ISSUER.fullmatch(digits) and luhn.is_valid(digits))


def _iban_length(text: str) -> int:
    """How much of `text` is an IBAN: a word in capitals may follow one."""
    structure = numdb.get("iban").info(text[:2].upper())[0][1].get("bban", "")
    length = 4 + sum(map(int, re.findall(r"\d+", structure)))
    places = [place for place, character in enumerate(text) if character.isalnum()][:length]
    iban = "".join(text[place] for place in places).upper()
    return places[-1] + 1 if len(iban) == length > 4 and mod_97_10.is_valid(iban[4:] + iban[:4]) else 0


def _is_national_phone(text: str) -> bool:
    is_other_code = re.fullmatch(
        r"\d{5}-\d{3,4}|.*/.*/.*|0\d{3}(?:[ .]0\d{3}){2}|.*-20\d\d-\d\d-\d\d", text
    ) or DATE.match(text)
    return 10 <= count_digits(text) <= 12 and not is_other_code and is_phone(text, _TRUNK_REGIONS)


def _international_length(text: str) -> int:
    """How much of `text` is a phone number: another number may follow after a space."""
    if text.isdigit() and len(text) < 13:  # an id with leading zeros
        return 0
    possible = 0
    for end in (len(text), *(place for place in range(len(text) - 1, 7, -1) if text[place] == " ")):
        try:
            number = phonenumbers.parse(re.sub(r"^00|[()]", lambda m: "+" * (m[0] == "00"), text[:end]))
        except phonenumbers.NumberParseException:
            continue
        if phonenumbers.is_valid_number(number):
            return end
        if text[0] != "0" and phonenumbers.is_possible_number(number):
            possible = possible or end
    return possible


class Shape(NamedTuple):
    rule: str
    category: str
    pattern: str
    # True or False, or the length of the part that passes.
    check: Callable[[str], int] | None = None
    # Whether it stands even after a word such as "order".
    certain: bool = False


_SHAPES = (
    Shape(
        "iban",
        c.BANK_ACCOUNT,
        r"[A-Za-z]{2}\d\d(?:[ -]?[A-Za-z\d]{4}){2,7}(?:[ -]?[A-Za-z\d]{1,4})?",
        _iban_length,
        True,
    ),
    Shape("card", c.CREDIT_CARD, r"\d{4}(?:[ .-]\d{4}){3}[ -]\d{3}", is_card),
    Shape("card", c.CREDIT_CARD, r"\d{4}(?:[ .-]{1,3}\d{4}){3}|\d{4}[ -]\d{6}[ -]\d{4,5}|\d{14,16}|62\d{17}", is_card),
    Shape("phone", c.PHONE, r"(?:\(?\+|00)[1-9](?:[ ./-]{0,3}[()]?[ -]?\d){7,16}", _international_length, True),
    *(
        Shape(f"national-id:{row.country}", c.GOVERNMENT_ID, row.shape, partial(passes, row.check))
        for row in NATIONAL_IDS
        if row.shape
    ),
    Shape("ssn", c.SSN, r"\d{3}-\d\d-\d{4}"),
    Shape(
        "phone",
        c.PHONE,
        r"(?:1[ .-]?)?(?:\([2-9]\d\d\) ?\d{3}[ .-]?|[2-9]\d\d(?:-\d{3}-|\.\d{3}\.))\d{4}(?: ?x\d{1,5})?",
    ),
    Shape("phone", c.PHONE, r"\([1-9]\d\) ?9? ?\d{4}[ -]\d{4}|8 ?\(\d{3}\) ?\d{3}[ -]\d\d[ -]\d\d"),
    Shape("phone", c.PHONE, r"\(?0[1-9]\d{0,3}\)?(?:[ ./-]\d{2,8}){1,4}", _is_national_phone),
)


# A value is not a piece of a longer code, such as a UUID, a decimal or `PO-1234`.
_STARTS = r"(?<![A-Za-z\d])(?<![A-Za-z\d]-)(?<!\d[._/])"
_ENDS = r"(?![A-Za-z\d]|[.-]\d|-[A-Fa-f\d]{4}|-[A-Z]\b)"
_COMPILED = [(shape, re.compile(f"{_STARTS}(?:{shape.pattern}){_ENDS}")) for shape in _SHAPES]
_SIGNS = Signs(rf"(?:^|[^A-Za-z\d])(?:{shape.pattern})(?:$|[^A-Za-z\d])" for shape in _SHAPES)
# The stretches of a text that have enough digits to be worth every shape's search.
_DIGITS = re.compile(r"\d(?:\D{0,7}+\d){3,}+")
_SHORTEST_SHAPE = 9  # in characters
_INVALID = "it has the shape, but its check digit, prefix or length is not valid"
_MORE_DIGITS_BEFORE = re.compile(r"(?<![\d:/.-])\d{3,4} $")
_MORE_DIGITS_AFTER = re.compile(r" \d{4}(?![\d:/.-])")
_HEX_GROUP = re.compile(r"(?<![\w-])\d(?=\d{0,2}[A-F])[\dA-F]{3}(?![\w-])")
_AMONG_BYTES = re.compile(r"(?:[\dA-Fa-f]{2} ){6}\d[\dA-Fa-f]\b")
# A number with a sign is round, or has decimals, or is followed by its unit.
_AMOUNT = re.compile(
    r"\+(?:\d+0{6}\b|\d{4,}[.,]\d|\d{1,3}\.\d{1,8}\b(?![ .-]\d)|\d{1,3}(?:[ .]\d{3})*(?:[ .]000){2}\b"
    r"|[\d.]+(?: \d{3})* ?"
    r"(?:[$€£¥₩₹₽%원円元]|(?:USD|EUR|GBP|JPY|KRW|CNY|INR|IDR|VND|RUB|BRL|CHF|CAD|AUD|MXN|COP|TRY|NGN|SEK|NOK|PLN|HUF"
    r"|won|yen|dollars|euros|bytes|[nm]s|sats?|wei|points|shares|units|rows|views|tokens)\b))"
)
_BEFORE_AMOUNT = re.compile(r"(?i)\b(?:amount|balance|total|delta|net change|offset|profit|revenue)(?: of| is|:)? $")
EXPIRY = r"(?:0?[1-9]|1[0-2]) ?[/|,-] ?(?:20)?[2-4]\d|(?:0[1-9]|1[0-2])[2-4]\d"
_GAP = r"[\s,;|:/\"'-]{1,5}"
_CARD_CODE = re.compile(
    rf"{_GAP}(?:(?i:exp\w*\.?:? ?)?(?:{EXPIRY}){_GAP}(\d{{3,4}})(?![\w/-]|[.,]\d| ?[$€£]| [A-Z]{{3}}\b)"
    rf"|(\d{{3}}){_GAP}(?:{EXPIRY})(?![\w/]))"
)


def _with_card_code(text: str, found: Match) -> Iterator[Match]:
    """A card's security code needs no label where it stands with the number and the expiry date."""
    yield found
    if found[2] == c.CREDIT_CARD and (code := _CARD_CODE.match(text, found[1])):
        yield *code.span(code.lastindex or 0), c.SECRET, "card-code"


def shaped_numbers(text: str, key_kind: str | None) -> Iterator[Match]:
    for region in _DIGITS.finditer(text) if len(text) >= _SHORTEST_SHAPE else ():
        first, last = max(region.start() - 6, 0), region.end() + 8
        for index in _SIGNS.found_in(text[first:last]):
            shape, pattern = _COMPILED[index]
            for match in pattern.finditer(text, first, last):
                length = shape.check(match[0]) if shape.check else True
                start = match.start()
                end = match.end() if length is True or not length else start + length
                why = _explained_away(text, start, end, shape, key_kind) if length else _INVALID
                if not cleared(found := (start, end, shape.category, shape.rule), why):
                    yield from _with_card_code(text, found)


def is_amount(text: str, start: int) -> bool:
    """Whether the number at `start`, or from the plus sign before it, is a sum of money or the like."""
    return bool(_AMOUNT.match(text, start - text.endswith("+", 0, start)))


def _explained_away(text: str, start: int, end: int, shape: Shape, key_kind: str | None) -> str:
    """Why a valid number is something else. Empty if it is not."""
    is_whole = end - start == len(text)
    if " " in text[start:end] and len(_HEX_GROUP.findall(text, max(start - 50, 0), end + 50)) > 1:
        return "it stands in a table of code points" if shape.category != c.BANK_ACCOUNT and text[start] != "+" else ""
    if shape.certain:
        is_announced = text[start + 1 : end].isdigit() and _BEFORE_AMOUNT.search(text, max(start - 20, 0), start)
        is_sum = is_announced or ((key_kind == HARMLESS or not is_whole) and is_amount(text, start))
        return "it reads as an amount" if is_sum else ""
    if key_kind == HARMLESS and is_whole:
        return HARMLESS_KEY
    if text[start] == "0" and _AMONG_BYTES.match(text, max(start - 3, 0)):
        return "it stands among hexadecimal bytes"
    # Groups of four from the middle of a tracking number. Cards are exempt: two may stand side by side.
    in_longer_run = _MORE_DIGITS_AFTER.match(text, end) or _MORE_DIGITS_BEFORE.search(text, max(start - 6, 0), start)
    if (shape.category == c.GOVERNMENT_ID or text[start] == "0") and " " in text[start:end] and in_longer_run:
        return "it is part of a longer number"
    is_unmistakable = text[start] == "(" or (shape.category == c.CREDIT_CARD and not text[start:end].isdigit())
    return HARMLESS_WORDS if is_named_harmless(text, start, shape.category, is_unmistakable=is_unmistakable) else ""


_CODE = re.compile(
    r"(?<![A-Za-z\d$€£])(?=[A-Za-z\d+(])(?<!\d[.,:])(?:[+(]{1,2}|[A-Z]{1,4}[ -](?=\d)|(?:[A-Z]{1,5}-){1,2})?"
    r"[A-Za-z]{0,8}\d[A-Za-z\d]{0,30}+"
    r"(?:(?:[./-]|\) ?| \(?(?=\d))[A-Za-z]{0,4}\d[A-Za-z\d]{0,30}+|-[A-Z]{1,2}\b){0,9}+(?![A-Za-z\d]|[,:]\d\d)"
)
# Two prefixes such as `ABCDE-`, then eight letters.
_MOST_BEFORE_A_DIGIT = 20
_DIGIT = re.compile(r"\d")
# A text without one has no label.
_LETTER = re.compile(r"[^\W\d_]")
_UUID = re.compile(r"[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-")
_BOUND = re.compile(r"(?i)(?: [<>]=?|between|before|after|since) ?['\"]?$")
_LEADING_WORD = re.compile(r"[A-Z]{1,4} ")
# How many words may stand between a label and its number, and the fewest digits that the number has.
_LABELLED = {
    c.PHONE: (3, 7),
    c.SSN: (3, 9),
    c.GOVERNMENT_ID: (2, 5),
    c.MEDICAL_ID: (2, 5),
    c.CREDIT_CARD: (3, 13),
    c.BANK_ACCOUNT: (2, 6),
    PIN: (1, 3),
}


def _codes(text: str) -> Iterator[re.Match[str]]:
    """`_CODE.finditer`, which skips ahead to each next digit."""
    position = 0
    while digit := _DIGIT.search(text, position):
        if not (match := _CODE.search(text, max(digit.start() - _MOST_BEFORE_A_DIGIT, position))):
            return
        yield match
        position = match.end()


def labelled_numbers(text: str, key_kind: str | None) -> Iterator[Match]:
    for match in _codes(text) if _LETTER.search(text) else ():
        start, end = match.span()
        digits = count_digits(match[0])
        if digits < 3 or not (start or match[0][0].isupper()) or DATE.match(match[0].lstrip("(")):
            continue
        if (word := _LEADING_WORD.match(match[0])) and (
            kind_before(text, start + word.end(), 0)[0] or kind_before(text, start)[0] != c.GOVERNMENT_ID
        ):
            start += word.end()  # in "MRN 4471920" the capitals are the label; in "passport AB 123456" they are not
        kind, distance = kind_before(text, start)
        if kind not in _LABELLED:
            continue
        most_words, fewest_digits = _LABELLED[kind]
        why = "its label is too far away" if distance > most_words else ""
        # `reset_pin_6284` is a name, and `state_id = "9092cda8-...` a UUID.
        if (kind == PIN and (text[start - 1] == "_" or not text[start:end].isdigit())) or _UUID.match(text, start):
            why = "it reads as an identifier"
        if digits < fewest_digits:
            why = "it has the label, but too few digits"
        if why:
            cleared((start, end, c.SECRET if kind == PIN else kind, "labelled-number"), why)
        elif found := labelled_value(kind, text, start, end, "labelled-number"):
            yield from _with_card_code(text, found)


_ITEM = re.compile(r"[^,;|\r\n]+")
_LISTED = frozenset({*_LABELLED, c.DATE_OF_BIRTH}) - {PIN}


def listed_numbers(text: str, key_kind: str | None) -> Iterator[Match]:
    """One string can hold a list of what its key names."""
    for item in _ITEM.finditer(text) if key_kind in _LISTED else ():
        if item[0] != text and (found := labelled_value(key_kind, text, *item.span(), "key-label")):
            yield found


def birth_dates(text: str, key_kind: str | None) -> Iterator[Match]:
    for region in _DIGITS.finditer(text) if _LETTER.search(text) else ():
        for match in DATE.finditer(text, max(region.start() - 26, 0), region.end() + 2):
            start = match.start()
            if start and kind_before(text, start, most_words=2)[0] == c.DATE_OF_BIRTH:
                why = "it bounds a query's range" if _BOUND.search(text, max(start - 10, 0), start) else ""
                if not cleared(date := (*match.span(), c.DATE_OF_BIRTH, "birth-date"), why):
                    yield date
