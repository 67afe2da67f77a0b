"""Fields and tables put together from keys and values, with no sentence around them."""

import random
from collections.abc import Callable

from toolveil import categories as c
from training.corpus import LOCATION, ORGANISATION, REFERENCE, Example, Part, read_lexicon
from training.values import LOCALES, Values

# Keys that say nothing, and for each kind of value, keys that only hint. keys.txt has those that settle it.
_ANY_KEY = "name name name value text query q search title label input item items data target subject to from entry"
_TERM_KEYS = "q query search keyword term value category tag label id ids slug branch sheet topic filter"
_HINTING_KEYS = {
    "FULL_NAME": "name customer client contact owner author recipient sender assignee attendees guest patient user "
    "employee manager member participants person passenger driver doctor beneficiary payee signer reviewer tenant "
    "created_by display_name customer_name contact_name recipient_name account_holder user_name requester host",
    "GIVEN_NAME": "name names friend contact recipient sender assignee attendees guest person player participants",
    "FAMILY_NAME": "doctor teacher contact patient guest",
    c.ADDRESS: "address location destination pickup dropoff deliver_to ship_to residence home line1 origin where",
    c.PHONE: "contact to from recipient caller callee",
    c.EMAIL: "email to cc contact login",
    "company": "company vendor supplier customer client brand merchant employer account organization payee carrier",
    "product": "product item model brand device product_name description",
    "software": "tool service app library framework package provider agent model project repo",
    "eponym": "diagnosis condition method topic test procedure dish term",
    "place": "city location destination origin from to region place pickup station area",
    "venue": "venue restaurant hotel location place facility school destination",
    "drug": "medication drug prescription product",
    "team": "team project room owner assignee group department",
    "word": "type category status mode kind tag topic level option keyword",
}
_SPEAK_FOR_THEMSELVES = {*_HINTING_KEYS} - {"FAMILY_NAME", c.PHONE}
_PERSONAL = ["FULL_NAME"] * 5 + ["GIVEN_NAME"] * 3 + ["FAMILY_NAME", "UNIT", "PASSWORD", "TOKEN", "PIN", c.ADDRESS]
_PERSONAL += [c.ADDRESS, c.PHONE, c.EMAIL, c.DATE_OF_BIRTH, c.SSN, c.GOVERNMENT_ID, c.MEDICAL_ID, c.CREDIT_CARD]
_PERSONAL += [c.BANK_ACCOUNT]
_TABLES = (
    ("", ",", "\n"),
    ("", ", ", "\n"),
    ("", ";", "\n"),
    ("", "\t", "\n"),
    ("| ", " | ", " |\n"),
    ("", " | ", "\n"),
    ("('", "', '", "'), "),
    ('"', '","', '"\n'),
    ("<tr><td>", "</td><td>", "</td></tr>"),
    ("- ", " - ", "\n"),
)
_PAIRS = ("{}={} ", '{}="{}" ', "{}: {}\n", "'{}': '{}', ", '"{}":"{}",', "--{} '{}' ", "{}={}&", "{} = '{}' AND ")
_PAIRS += ("{}={}, ", "-{} {} ", "'{}' => '{}', ", "{}: {}; ", '.{}("{}")')


class Synthetic:
    def __init__(self, values: Values, terms: dict[str, list[str]], words: list[str], rng: random.Random) -> None:
        self._values, self._terms, self._rng = values, terms, rng
        self._keys = read_lexicon("keys.txt")
        self._fields = read_lexicon("fields.txt")
        self._all_keys = [key for keys in self._keys.values() for key in keys] + list(self._fields)
        english = values.faker("en")

        def code(*forms: str) -> str:
            return english.bothify(rng.choice(forms)).upper()

        def ordinary_words() -> str:
            if rng.random() < 0.05:
                return rng.choice(("True", "False", "None", "Yes", "No", "Null", "Any", "All", "Auto", "Nil", "NaN"))
            return rng.choice((str.lower, str.title, str.title, str.capitalize, str.upper))(
                " ".join(rng.sample(words, rng.choice((1, 1, 2))))
            )

        self._makers: dict[str, Callable[[str], Part]] = {
            "FULL_NAME": lambda lang: Part(values.fresh(c.PERSON_NAME, lang), c.PERSON_NAME),
            "GIVEN_NAME": lambda lang: Part(values.name_word("first", lang), c.PERSON_NAME),
            "FAMILY_NAME": lambda lang: Part(values.name_word("last", lang), c.PERSON_NAME),
            "UNIT": lambda _: Part(
                rng.choice(("Apt ", "Flat ", "Unit ", "Suite ", "#")) + code("%", "%#?", "?", "%##"), c.ADDRESS
            ),
            "PASSWORD": lambda lang: Part(values.fresh(c.SECRET, lang), c.SECRET),
            "TOKEN": lambda lang: Part(values.fresh(c.SECRET, lang), c.SECRET),
            "PIN": lambda _: Part(code("###", "####", "######", "#####"), c.SECRET),
            REFERENCE: lambda lang: Part(values.reference(lang)),
            "PERSON_REF": lambda _: Part(
                rng.choice((code("%#####", "?#######", "???-####"), f"{english.user_name()}_{code('####')}"))
            ),
            "DATE": lambda lang: Part(values.date(lang, rng.choice((2022, 1990)), 2028)),
            ORGANISATION: lambda lang: Part(values.look_alike(ORGANISATION, lang)),
            LOCATION: lambda lang: Part(values.look_alike(LOCATION, lang)),
            "word": lambda _: Part(ordinary_words()),
            "commit": lambda _: Part(english.sha1()[: rng.choice((7, 12, 40))]),
            "amount": lambda _: Part(rng.choice((f"{rng.uniform(1, 9000):.2f}", code("%#00", "%###", "%##", "%0000")))),
            "role": lambda lang: Part(values.faker(lang).job()),
        }
        self._harmless = [REFERENCE] * 5 + [
            "PERSON_REF",
            "DATE",
            "DATE",
            ORGANISATION,
            LOCATION,
            "word",
            "word",
            "word",
        ]
        self._harmless += ["commit", "amount", "role", *terms]

    def _cell(self, kind: str, lang: str) -> Part:
        if kind in self._makers:
            return self._makers[kind](lang)
        if kind in c.BUILT_IN:
            return Part(self._values.fresh(kind, lang), kind)
        return Part(self._rng.choice(self._terms.get(kind) or self._fields[kind]))

    def _key(self, kind: str) -> str:
        choices = [keys for keys in (self._keys.get(kind), _HINTING_KEYS.get(kind, "").split()) if keys]
        return self._rng.choice(self._rng.choice(choices)) if choices else kind

    def _lang(self) -> str:
        return self._rng.choice(["en"] * 24 + list(LOCALES))

    def _harmless_kind(self) -> str:
        return self._rng.choice(self._harmless if self._rng.random() < 0.7 else list(self._fields))

    def field(self) -> Example:
        rng, lang = self._rng, self._lang()
        if rng.random() < 0.06:  # "#" stands for text that is itself a key
            part = self._cell(rng.choice(("FULL_NAME", "GIVEN_NAME", "word", "place", "product")), lang)
            return Example(lang, "", "", "#", (part if rng.random() < 0.6 else Part(rng.choice(self._all_keys)),))
        kind = rng.choice(_PERSONAL) if rng.random() < 0.42 else self._harmless_kind()
        is_vague = kind in _SPEAK_FOR_THEMSELVES and rng.random() < (0.15 if kind == "GIVEN_NAME" else 0.35)
        parts = [self._cell(kind, lang)]
        if kind == c.ADDRESS and rng.random() < 0.5:
            faker = self._values.faker(lang)
            parts.append(Part(rng.choice((f", {faker.city()}", f", {faker.postcode()} {faker.city()}"))))
        return Example(lang, "", "", rng.choice(_ANY_KEY.split()) if is_vague else self._key(kind), tuple(parts))

    def answer(self) -> Example:
        """A message that is only a name, as in reply to "Who is it for?"."""
        name = self._cell(self._rng.choice(("GIVEN_NAME", "FAMILY_NAME", "FAMILY_NAME", "FULL_NAME")), "en")
        return Example("en", "", "", self._rng.choice(("text", "text", "message", "body", "reply", "content")), (name,))

    def term(self) -> Example:
        """What is looked up or labelled is far more often a thing than a person."""
        rng = self._rng
        text = self._cell(rng.choice(("place", "place", "software", "software", "company", "product")), "en").text
        text = rng.choice((text, text, text.lower(), text.lower().replace(" ", "-")))
        return Example("en", "", "", rng.choice(_TERM_KEYS.split()), (Part(text),))

    def table(self) -> Example:
        rng, lang = self._rng, self._lang()
        has_header = rng.random() < 0.75
        personal = _PERSONAL if has_header else ["FULL_NAME", "FULL_NAME", c.ADDRESS, c.EMAIL]
        harmless = [
            self._harmless_kind()
            if has_header
            else rng.choice(("DATE", "amount", "word", "place", "company", "commit"))
            for _ in range(rng.randint(1, 3))
        ]
        kinds = harmless + rng.sample(personal, rng.choice((0, 1, 1, 2)))
        rng.shuffle(kinds)
        keys, parts = list(map(self._key, kinds)), []
        if has_header and rng.random() < 0.6:
            before, between, after = rng.choice(_PAIRS).split("{}")
            for key, kind in zip(keys, kinds, strict=True):
                parts += (Part(before + key + between), self._cell(kind, lang), Part(after))
        else:
            opening, separator, closing = rng.choice(_TABLES)
            parts += [Part(opening + separator.join(keys) + closing)] * has_header
            for _ in range(rng.randint(1, 4)):
                for column, kind in enumerate(kinds):
                    parts += (Part(separator if column else opening), self._cell(kind, lang))
                parts.append(Part(closing))
        return Example(lang, "", "", "", tuple(parts))
