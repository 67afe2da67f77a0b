"""Fresh values for the slots of a labelled text."""

import datetime
import random
import re
import string
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from faker import Faker

from toolveil import categories as c
from training.corpus import LOCATION, ORGANISATION, REFERENCE, Example, names
from training.harvest import ProperNouns

LOCALES = {
    "en": ("en_US", "en_US", "en_GB", "en_IN", "en_AU", "en_CA", "en_IE", "en_NZ"),
    "pt": ("pt_BR", "pt_BR", "pt_PT"),
    "es": ("es_ES", "es_MX", "es_AR", "es_CO", "es_CL"),
    "de": ("de_DE", "de_AT", "de_CH"),
    "fr": ("fr_FR", "fr_FR", "fr_CA", "fr_CH"),
    "it": ("it_IT",),
    "nl": ("nl_NL", "nl_BE"),
    "pl": ("pl_PL",),
    "tr": ("tr_TR",),
    "ru": ("ru_RU",),
    "zh": ("zh_CN", "zh_CN", "zh_CN", "zh_TW"),
    "ja": ("ja_JP",),
    "ar": ("ar_AA", "ar_SA"),
    "hi": ("hi_IN",),
    "ko": ("ko_KR",),
    "no": ("no_NO",),
    "sv": ("sv_SE",),
    "da": ("da_DK",),
    "fi": ("fi_FI",),
    "cs": ("cs_CZ",),
    "hu": ("hu_HU",),
    "ro": ("ro_RO",),
    "id": ("id_ID",),
    "uk": ("uk_UA",),
}
_LATIN = ("en", "pt", "es", "de", "fr", "it", "nl", "pl", "tr", "no", "sv", "da", "fi", "cs", "hu", "ro", "id")
_EAST_ASIAN = ("zh", "ja", "ko")
_KATAKANA = re.compile(r"[ァ-ヶー・=＝A-Z.]+")
_MORE_NAMES = ("hr_HR", "lt_LT", "vi_VN", "sw", "tw_GH")
_MORE_NAMES_TOO = ("yo_NG", "ig_NG", "zu_ZA", "en_KE", "en_PK", "en_TH", "ga_IE", "az_AZ", "is_IS", "et_EE", "sl_SI")
_IS_LATIN = re.compile(r"[\x00-\u024f\u1e00-\u1eff’]+")
_NAME_WORD = re.compile(r"[^\s_+.,/^-]+")
_PLAIN_NAME = re.compile(r"[^\W\d_]{2,}(?: [^\W\d_]+)?")
_DIGIT_WORDS = {
    "en": "zero one two three four five six seven eight nine",
    "pt": "zero um dois três quatro cinco seis sete oito nove",
    "es": "cero uno dos tres cuatro cinco seis siete ocho nueve",
    "de": "null eins zwei drei vier fünf sechs sieben acht neun",
    "fr": "zéro un deux trois quatre cinq six sept huit neuf",
    "it": "zero uno due tre quattro cinque sei sette otto nove",
    "nl": "nul een twee drie vier vijf zes zeven acht negen",
    "pl": "zero jeden dwa trzy cztery pięć sześć siedem osiem dziewięć",
    "tr": "sıfır bir iki üç dört beş altı yedi sekiz dokuz",
    "ru": "ноль один два три четыре пять шесть семь восемь девять",
    "zh": "零 一 二 三 四 五 六 七 八 九",
    "ja": "ゼロ いち に さん よん ご ろく なな はち きゅう",
    "ko": "공 일 이 삼 사 오 육 칠 팔 구",
    "ar": "صفر واحد اثنان ثلاثة أربعة خمسة ستة سبعة ثمانية تسعة",
    "hi": "शून्य एक दो तीन चार पांच छह सात आठ नौ",
}
_NUMBERS = (c.PHONE, c.SSN, c.GOVERNMENT_ID, c.MEDICAL_ID, c.CREDIT_CARD, c.BANK_ACCOUNT)
_DATE_FORMATS = ("%Y-%m-%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d-%m-%y", "%Y/%m/%d", "%m/%d/%y", "%Y%m%d")
_ENGLISH_DATE_FORMATS = ("%B %d, %Y", "%d %B %Y", "%d %b %Y", "%b %d %Y", "%d-%b-%Y", "%B %dth %Y", "%dth of %B, %Y")


class Values:
    def __init__(
        self,
        data: Path,
        examples: Iterable[Example],
        terms: dict[str, list[str]],
        proper_nouns: ProperNouns,
        rng: random.Random,
    ) -> None:
        self._rng = rng
        self._proper_nouns = proper_nouns
        self._terms = terms
        locales = {*(locale for group in LOCALES.values() for locale in group), *_MORE_NAMES, *_MORE_NAMES_TOO}
        self._fakers = {locale: Faker(locale, use_weighting=False) for locale in sorted(locales)}
        for faker in self._fakers.values():
            faker.random = rng
        self._latin_fakers = [faker for faker in self._fakers.values() if _IS_LATIN.fullmatch(faker.name())]

        listed = partial(names, data)
        self._lists = {
            "first": [listed("popular_by_country.first"), listed("us_ssa.first")[:4000], listed("us_ssa.first")],
            "last": [
                listed("popular_by_country.last"),
                listed("us_census1990.last")[:8000],
                listed("us_census1990.last"),
            ],
        }
        # What our own texts hold, which has the nicknames, inflections and local formats that Faker lacks.
        self._written: defaultdict[tuple[object, ...], list[str]] = defaultdict(list)
        for example in examples:
            for part in example.parts:
                if part.category:
                    self._written[_kind(part.category, example.lang, part.text)].append(part.text)

    def common_names(self) -> set[str]:
        return {name.lower() for lists in self._lists.values() for names in lists[:2] for name in names}

    def common_name_like(self, value: str) -> str:
        """One of the commonest names in English, most often in full."""
        rng = self._rng
        first, last = (rng.choice(self._lists[kind][1][: rng.choice((20, 80, 400))]) for kind in ("first", "last"))
        is_full = " " in value or (value.isalpha() and rng.random() < 0.4)
        return _in_case_of(value, f"{first} {last}" if is_full else rng.choice((first, first, last)))

    def faker(self, lang: str) -> Faker:
        return self._fakers[self._rng.choice(LOCALES.get(lang, LOCALES["en"]))]

    def refill(self, value: str, category: str, lang: str) -> str:
        """Another value that fits where `value` stood."""
        chance = self._rng.random()
        if chance < 0.2 or lang not in LOCALES:
            return self.vary_digits(value)
        if category in (ORGANISATION, LOCATION):
            return self.look_alike(category, lang) if chance < 0.75 else value
        if category == REFERENCE:
            return self.reference(lang) if chance < 0.6 and any(map(str.isdigit, value)) else self._scrambled(value)
        # Our texts give people rare names and firms common ones, and the model would take John Smith for a brand.
        if category == c.PERSON_NAME and lang == "en" and _PLAIN_NAME.fullmatch(value) and self._rng.random() < 0.25:
            return self.common_name_like(value)
        # Faker knows few names in the other scripts.
        if chance < (0.45 if lang in (*_LATIN, "ja", "ko") else 0.6) and (
            written := self._written.get(_kind(category, lang, value))
        ):
            other = self.vary_digits(self._rng.choice(written))
            return _in_case_of(value, other) if category == c.PERSON_NAME else other
        if category == c.PERSON_NAME:
            return self._name_like(value, lang)
        if category == c.SECRET:
            return self._scrambled(value) if value.isdigit() or " " in value else self._secret()
        if category in _NUMBERS and any(map(str.isdigit, value)):
            return self._number_like(value, category, lang)
        # A unit alone, or a date without its year, keeps its form.
        is_full = (
            any(map(str.isdigit, value)) and len(value) > 7 and " " in value
            if category == c.ADDRESS
            else len(value) > 7
        )
        return self.fresh(category, lang) if is_full and category != c.IP_ADDRESS else self.vary_digits(value)

    def fresh(self, category: str, lang: str) -> str:
        rng, faker = self._rng, self.faker(lang)
        written = self._written.get((category, lang, True)) or self._written.get((category, "en", True))
        match category:
            case c.PERSON_NAME if lang == "en" and rng.random() < 0.2:
                return self.common_name_like("Aa Bb")
            case c.PERSON_NAME:
                return self._name_like(
                    "Aa Bb" if lang in _LATIN else "Яя Яя" if lang not in _EAST_ASIAN else "名名名", lang
                )
            case c.ADDRESS if lang in _LATIN or lang == "ru":
                return faker.street_address().replace("\n", ", ").strip()
            case c.EMAIL:
                return self._email(rng.choice(self._latin_fakers), spelled=lang == "en" and rng.random() < 0.3)
            case c.DATE_OF_BIRTH:
                return self.date(lang, 1935, 2024)
            case c.PHONE:
                return faker.phone_number().strip()
            case c.SECRET:
                return self._secret()
        return self.vary_digits(rng.choice(written or ["482913"]))

    def date(self, lang: str, first_year: int, last_year: int) -> str:
        day = datetime.date(
            self._rng.randint(first_year, last_year), self._rng.randint(1, 12), self._rng.randint(1, 28)
        )
        return day.strftime(self._rng.choice(_DATE_FORMATS + _ENGLISH_DATE_FORMATS * (lang == "en")))

    def reference(self, lang: str) -> str:
        """A harmless number, as often as not in the very shape of a personal one."""
        rng = self._rng
        if rng.random() < 0.1:
            return self._fakers["en_US"].uuid4()
        category = rng.choice((REFERENCE,) * 6 + (c.GOVERNMENT_ID, c.MEDICAL_ID, c.MEDICAL_ID, c.SSN, c.PHONE))
        written = self._written.get((category, lang, True)) or self._written[c.MEDICAL_ID, "en", True]
        return self._scrambled(rng.choice(written).lstrip("+"))

    def look_alike(self, kind: str, lang: str) -> str:
        rng, faker = self._rng, self.faker(lang)
        chance = rng.random()
        if (listed := self._proper_nouns.get((kind, lang))) and rng.random() < 0.4:
            return rng.choice(listed)
        if chance < 0.55 and (written := self._written.get((kind, lang, False))):
            return rng.choice(written)
        if chance < 0.8 and lang in _LATIN:
            return rng.choice(self._terms["place" if kind == LOCATION else rng.choice(("company", "software"))])
        if kind == LOCATION:
            return faker.city() if lang not in ("ar", "ja") else faker.country()
        company = faker.company()  # a bare surname would be no fair example
        return company if " " in company or lang not in _LATIN else f"{company} {faker.company_suffix()}"

    def vary_digits(self, text: str) -> str:
        """Years, days, IP addresses and leading zeros carry meaning, so they stay."""

        def varied(match: re.Match[str]) -> str:
            return match[0][0] + "".join(self._rng.choices(string.digits, k=len(match[0]) - 1))

        return re.sub(r"(?<!\d)(?<!\d\.)(?!(?:19|20)\d\d(?!\d)|\d{3}\.\d)[0-9]{3,}", varied, text)

    def _scrambled(self, value: str) -> str:
        pools = [(str.isdigit, string.digits), (str.isupper, string.ascii_uppercase)]
        return "".join(
            next((self._rng.choice(pool) for fits, pool in pools if fits(ch) and ch.isascii()), ch) for ch in value
        )

    def _number_like(self, value: str, category: str, lang: str) -> str:
        rng = self._rng
        number = self.fresh(category, lang) if category == c.PHONE else self._scrambled(value)
        digits, chance = re.sub(r"\D", "", number), rng.random()
        if chance < 0.12 and lang in _DIGIT_WORDS:
            words = _DIGIT_WORDS[lang].split()
            spelled = [
                "oh" if digit == "0" and lang == "en" and chance < 0.06 else words[int(digit)] for digit in digits
            ]
            joiner = "" if lang in _EAST_ASIAN else rng.choice("    -")
            return rng.choice((joiner, ", ")).join(
                joiner.join(spelled[at : at + 4]) for at in range(0, len(spelled), 4)
            )
        if chance < 0.22:
            size = rng.choice((1, 2, 3, 4, 20))
            return rng.choice((" ", " ", "-", ".", " - ")).join(
                digits[at : at + size] for at in range(0, len(digits), size)
            )
        return number

    def name_word(self, kind: str, lang: str, faker: Faker | None = None) -> str:
        rng, faker = self._rng, faker or self.faker(lang)
        if lang in _LATIN and rng.random() < (0.45 if lang == "en" else 0.15):
            name = rng.choice(rng.choice(self._lists[kind]))
        else:
            name = faker.first_name() if kind == "first" else faker.last_name()
        if lang in _LATIN and rng.random() < 0.08:  # a name that no list has
            other = rng.choice(self._latin_fakers).last_name()
            name = name[: len(name) // 2 + 1] + other[len(other) // 2 :].lower()
        return name

    def _name_like(self, value: str, lang: str) -> str:
        rng = self._rng
        if _IS_LATIN.fullmatch(value) and lang not in _LATIN:
            lang = "en"
        faker = rng.choice(self._latin_fakers) if lang in _LATIN and rng.random() < 0.4 else self.faker(lang)
        if lang in _EAST_ASIAN:
            return self._east_asian_name(value, lang, faker)
        if lang in ("ru", "uk") and " " in value and rng.random() < 0.2:
            initials = "".join(faker.first_name()[0] + mark for mark in [rng.choice(("", ".", ". "))] * 2).strip()
            return rng.choice(("{0} {1}", "{0} {1}", "{1} {0}")).format(faker.last_name(), initials)
        count, seen = len(_NAME_WORD.findall(value)), 0

        def word_like(match: re.Match[str]) -> str:
            nonlocal seen
            seen += 1
            is_first = rng.random() < 0.7 if count == 1 else (seen < count) != ("," in value)
            is_initial = len(match[0]) == 1 or (len(match[0]) == 2 and match[0].isupper() and not value.isupper())
            if is_initial or (count > 2 and match[0].islower() and not value.islower()):  # "van"
                return match[0]
            word = self.name_word("first" if is_first else "last", lang, faker)
            return _in_case_of(match[0], word if " " in value or count == 1 else word.replace(" ", ""))

        return _NAME_WORD.sub(word_like, value) if count <= 5 else value

    def _east_asian_name(self, value: str, lang: str, faker: Faker) -> str:
        chance = self._rng.random()
        if lang != "ja":
            others = self._written[_kind(c.PERSON_NAME, lang, "名名名")]
            given = "".join(self._rng.choice(others)[-1] for _ in range(2)) if chance > 0.4 else faker.first_name()
            is_full = len(value) > 2 or (chance > 0.3 and lang == "zh")
            return faker.last_name() if len(value) == 1 else faker.last_name() * is_full + given
        if _KATAKANA.fullmatch(value):
            return "・".join(self._rng.sample(self._proper_nouns["foreign", lang], min(value.count("・") + 1, 3)))
        if chance < 0.05:
            first, last = faker.first_kana_name(), faker.last_kana_name()
        elif self._rng.random() < 0.75:
            first, last = (self._rng.choice(self._proper_nouns[kind, lang]) for kind in ("first", "last"))
        else:
            first, last = faker.first_name(), faker.last_name()
        if len(value) <= 2:
            return last if chance > 0.35 else first
        return last + " " * (" " in value) + first

    def _email(self, faker: Faker, *, spelled: bool) -> str:
        email = faker.email(safe=False)
        if not spelled:
            return email
        at, dot = self._rng.choice(((" at ", " dot "), (" at ", "."), (" AT ", " DOT "), ("(at)", "."), (" @ ", " . ")))
        return email.replace(".", dot).replace("@", at)

    def _secret(self) -> str:
        rng, english = self._rng, self._fakers["en_US"]
        word = rng.choice((english.word, english.word, english.first_name, english.color_name))
        ending = str(rng.randrange(10 ** rng.randint(1, 4))) + rng.choice(("", "", "!", "#", "$", "!!", "?"))
        alphabet = rng.choice(
            (string.ascii_letters + string.digits, "0123456789abcdef", string.ascii_lowercase + string.digits)
        )
        return rng.choice(
            (
                word() + ending,
                word().title() + rng.choice(("", "_", "-", "@", "&")) + word().title() + ending,
                word().title().translate(str.maketrans("aeos", "@30$")) + ending,
                "-".join(english.words(rng.randint(2, 4))) + rng.choice(("", "-" + ending)),
                english.password(rng.randint(8, 18)),
                "".join(rng.choices(alphabet, k=rng.choice((8, 12, 16, 20, 24, 32, 40)))),
            )
        )


def _kind(category: str, lang: str, value: str) -> tuple[object, ...]:
    """Values of one kind can take each other's place."""
    if category == c.PERSON_NAME:
        scripts = bool(_IS_LATIN.fullmatch(value)), bool(_KATAKANA.fullmatch(value))
        return category, lang, *scripts, re.sub(r"[^\s_+.,]+", "a", value), len(value) == 1
    if category == c.SECRET:
        return category, lang, value.isdigit(), len(value) > 6, " " in value
    return category, lang, any(map(str.isdigit, value))


def _in_case_of(model: str, word: str) -> str:
    return word.lower() if model.islower() else word.upper() if model.isupper() else word[:1].upper() + word[1:]
