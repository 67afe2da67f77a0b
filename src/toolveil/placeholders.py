"""What stands in a value's place."""

import re
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Set

from toolveil import categories
from toolveil.policy import Style

TOKEN = re.compile(r"\[([A-Z][A-Z0-9_]{0,39})_[0-9A-F]{8}\]")
# In a URL a token is written with its brackets percent-encoded.
WRITTEN_TOKEN = re.compile(r"(?:\[|%5[Bb])([A-Z][A-Z0-9_]{0,39}_[0-9A-F]{8})(\]|%5[Dd])")

# Each value, with its category.
Values = Mapping[str, str]
# Takes the values, the tokens that must not be issued, and the values that are only doubtful finds.
IssueTokens = Callable[[Values, Container[str], Container[str]], dict[str, str]]


def placeholder_pattern(category_names: Iterable[str], style: Style | None) -> re.Pattern[str]:
    """Matches only what we could have written, so that `<MIRA_HOLT_1>` or `<PHONE_4155550137>` hides nothing."""
    names = "|".join(category_names)
    forms = [
        rf"<(?:{names})_[1-9]\d{{0,5}}>",
        rf"\[(?:{names})_[0-9A-F]{{8}}\]",
        r"sha256::[0-9a-f]{32}(?![0-9a-f])",
        r"user\d{1,6}@redacted\.invalid(?![\w-]|\.\w)",
    ]
    if style is Style.MASKED:  # elsewhere, asterisks are Markdown
        forms.append(r"\w\*{3}(?:@[\w.-]{1,255}(?<!\.))?|\*{4}(?:#\d{4})?")
    return re.compile("|".join(forms))


def token_shape(category_names: Iterable[str]) -> re.Pattern[str]:
    """A token, also in another case, without brackets, with Markdown's escapes, or with its digits `cut` short."""
    names = "|".join(sorted(category_names, key=len, reverse=True)).replace("_", r"\\?_")
    return re.compile(
        r"(?:(?P<escaped>\\\[)(?=[\w\\]{1,100}\\\])|(?P<open>\[)|(?<![a-z0-9]))"
        rf"(?P<name>(?<=\[)[a-z]\w{{0,39}}(?=_[0-9a-f]{{8}}\])|{names})\\?_"
        r"(?:(?P<digits>[0-9a-f]{8})(?![a-z0-9])|(?P<cut>[0-9a-f]{0,12}+(?![a-z0-9])(?:\.\.\.|…)?))"
        r"(?(escaped)\\\]|(?(open)\]?))",
        re.IGNORECASE | re.ASCII,
    )


def new_token(category: str, *taken: Container[str]) -> str:
    while True:
        token = f"[{category}_{secrets.token_hex(4).upper()}]"
        if not any(token in tokens for tokens in taken):
            return token


def tokens_written_in(text: str) -> Set[str]:
    """In their order."""
    return dict.fromkeys(f"[{name}]" for name, _ in WRITTEN_TOKEN.findall(text)).keys()


def token_category(token: str) -> str:
    return token[1:].rpartition("_")[0]


def masked(value: str, category: str) -> str:
    if category == categories.EMAIL and (match := re.fullmatch(r"(\w)[^@]*(@[\w.-]+\w)", value)):
        return f"{match[1]}***{match[2]}"
    if category == categories.PERSON_NAME and value[0].isalpha() and len(value) > 3:
        return f"{value[0]}***"
    digits = re.sub(r"[^0-9]", "", value)
    shows_ending = category in (categories.PHONE, categories.CREDIT_CARD, categories.BANK_ACCOUNT) and len(digits) >= 10
    return f"****#{digits[-4:]}" if shows_ending else "****"


class Numbering:
    """`<EMAIL_1>`, `<EMAIL_2>`, ...: one number for each value."""

    def __init__(self) -> None:
        self._forms: dict[str, tuple[str, ...]] = {}
        self._counts: Counter[str] = Counter()

    def _numbered(self, value: str, category: str, present: Container[str]) -> tuple[str, ...]:
        """The value's placeholder and then, for an email address, its stand-in."""
        forms = self._forms.get(value)
        while not forms or forms[0] in present or forms[-1] in present:
            number = self._counts[category] = self._counts[category] + 1
            typed = f"<{category}_{number}>"
            forms = (typed, f"user{number}@redacted.invalid") if category == categories.EMAIL else (typed,)
        self._forms[value] = forms
        return forms

    def typed(self, value: str, category: str, present: Container[str]) -> str:
        """`present` holds the placeholders that the input already has, which may stand for something else."""
        return self._numbered(value, category, present)[0]

    def stand_in(self, value: str, category: str, present: Container[str]) -> str:
        """A dummy of the value's own format, for a tool whose schema refuses a placeholder."""
        if category == categories.EMAIL:
            return self._numbered(value, category, present)[-1]
        if category == categories.DATE_OF_BIRTH and re.match(r"\d{4}-", value):
            return "1900-01-01"
        if category == categories.IP_ADDRESS:
            return "::" if ":" in value else "0.0.0.0"
        return "".join("0" if c.isdigit() else "X" if c.isupper() else "x" if c.isalnum() else c for c in value)


class Issuer:
    """Gives values their placeholders, for a single call or for a whole conversation."""

    def __init__(self, default_style: Style, issue_tokens: IssueTokens, keyed_hash: Callable[[str], str]) -> None:
        self.default_style = default_style
        self._issue_tokens = issue_tokens
        self._keyed_hash = keyed_hash
        self._numbering = Numbering()
        self._lock = threading.Lock()

    def assign(
        self, values: Values, style: Style | None, present: Collection[str], doubtful: Container[str]
    ) -> dict[str, str]:
        match style or self.default_style:
            case Style.TOKEN:
                return self._issue_tokens(values, present, doubtful)
            case Style.HASHED:
                return {value: self._keyed_hash(value) for value in values}
            case Style.MASKED:
                return {value: masked(value, category) for value, category in values.items()}
            case Style.TYPED:
                with self._lock:
                    return {value: self._numbering.typed(value, name, present) for value, name in values.items()}

    def stand_in(self, value: str, category: str, present: Collection[str]) -> str:
        with self._lock:
            return self._numbering.stand_in(value, category, present)
