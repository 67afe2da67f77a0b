"""The peers, each as a function from a call's arguments to its redacted arguments.

All find spans in plain text. They get every string and number of a call, and what they find becomes a typed
placeholder. None reads keys for personal data or opens encodings.
"""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from toolveil.payload import jsontext

Span = tuple[int, int, str]
# Takes a text and the keys that lead to it.
Find = Callable[[str, tuple[str, ...]], Iterable[Span]]


def redact_with(find: Find, arguments: Any) -> Any:
    counts: Counter[str] = Counter()

    def walk(value: Any, keys: tuple[str, ...]) -> Any:
        if isinstance(value, dict):
            return {key: walk(item, (*keys, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [walk(item, keys) for item in value]
        if value is None or isinstance(value, bool) or value == "":
            return value
        text = value if isinstance(value, str) else jsontext.number_text(value)
        parts, position = [], 0
        for start, end, category in sorted(find(text, keys), key=lambda span: (span[0], -span[1])):
            if start >= position:  # an overlapping span only widens the one before
                counts[category] += 1
                parts += [text[position:start], f"<{category}_{counts[category]}>"]
            position = max(position, end)
        return "".join(parts) + text[position:] if parts else value

    return walk(arguments, ())


class Presidio:
    """Presidio's default recognizers and en_core_web_lg, limited to our categories, with the keys as context."""

    REQUIREMENTS = "presidio-requirements.txt"
    # Below this lie the patterns that Presidio itself calls weak, unless a context word raises them.
    THRESHOLD = 0.35
    # LOCATION and DATE_TIME are left out: they mark every city and every date.
    CATEGORIES = {  # noqa: RUF012
        "PERSON": "PERSON_NAME",
        "EMAIL_ADDRESS": "EMAIL",
        "PHONE_NUMBER": "PHONE",
        "US_SSN": "SSN",
        "US_PASSPORT": "GOVERNMENT_ID",
        "US_DRIVER_LICENSE": "GOVERNMENT_ID",
        "US_ITIN": "GOVERNMENT_ID",
        "UK_NHS": "GOVERNMENT_ID",
        "CREDIT_CARD": "CREDIT_CARD",
        "IBAN_CODE": "BANK_ACCOUNT",
        "US_BANK_NUMBER": "BANK_ACCOUNT",
        "IP_ADDRESS": "IP_ADDRESS",
    }

    def __init__(self) -> None:
        import en_core_web_lg  # noqa: F401  # Presidio would download a model that is missing
        import tldextract
        from presidio_analyzer import AnalyzerEngine

        # By default the first email address makes it download the public suffix list.
        tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
        self.analyzer = AnalyzerEngine(default_score_threshold=self.THRESHOLD)

    def __call__(self, arguments: Any) -> Any:
        return redact_with(self.find, arguments)

    def find(self, text: str, keys: tuple[str, ...], artifacts: Any = None) -> list[Span]:
        """`artifacts` is spaCy's reading of the text, if that was made in a batch."""
        context = [word.lower() for key in keys for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", key)]
        found = self.analyzer.analyze(
            text, "en", entities=list(self.CATEGORIES), context=context, nlp_artifacts=artifacts
        )
        return [(result.start, result.end, self.CATEGORIES[result.entity_type]) for result in found]


class PrivacyFilter:
    """openai/privacy-filter, with argmax decoding. It reads `key: value`, and only the value can be replaced."""

    REQUIREMENTS = "peers-requirements.txt"
    MODEL = "openai/privacy-filter"
    # Its URL label is dropped, and its date label counts only where the key or the text speaks of birth.
    CATEGORIES = {  # noqa: RUF012
        "private_person": "PERSON_NAME",
        "private_email": "EMAIL",
        "private_phone": "PHONE",
        "private_address": "ADDRESS",
        "private_date": "DATE_OF_BIRTH",
        "account_number": "BANK_ACCOUNT",
        "secret": "SECRET",
    }
    _BIRTH = re.compile(
        r"birth|born|bday|(?<![a-z])d\.?o\.?b|na[cs]c?i[dm]|nascita|\bnat[oa]\b|naissance|\bnée?\b|gebo[or]|geburt"
        r"|urodz|doğum|рожд|родил|ميلاد|जन्म|出生|生日|生年月日|生まれ",
        re.IGNORECASE,
    )

    def __init__(self) -> None:
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        import torch
        from transformers import AutoModelForTokenClassification, AutoTokenizer

        self._tokenizer = AutoTokenizer.from_pretrained(self.MODEL)
        model = AutoModelForTokenClassification.from_pretrained(self.MODEL, dtype=torch.float32)
        self._model = model.eval().requires_grad_(False)

    def __call__(self, arguments: Any) -> Any:
        return redact_with(self._find, arguments)

    def _find(self, text: str, keys: tuple[str, ...]) -> list[Span]:
        prefix = f"{keys[-1]}: " if keys else ""
        whole = prefix + text
        tokens = self._tokenizer(whole, return_offsets_mapping=True, return_tensors="pt")
        offsets = tokens.pop("offset_mapping")[0].tolist()
        spans: list[Span] = []
        for (start, end), label in zip(offsets, self._model(**tokens).logits[0].argmax(-1).tolist(), strict=True):
            category = self.CATEGORIES.get(self._model.config.id2label[label].partition("-")[2])
            start, end = max(start - len(prefix), 0), end - len(prefix)
            if not category or end <= start or (category == "DATE_OF_BIRTH" and not self._BIRTH.search(whole)):
                continue
            if spans and spans[-1][1] >= start and spans[-1][2] == category:
                start = spans.pop()[0]
            spans.append((start, end, category))
        return spans


class Rampart:
    """Arcjet's Rampart backend with its defaults, which runs on this machine alone."""

    REQUIREMENTS = "rampart-requirements.txt"
    # URL, CITY, STATE, ZIP_CODE and ROUTING_NUMBER are left out, since they are not personal here.
    CATEGORIES = {  # noqa: RUF012
        **dict.fromkeys(("GIVEN_NAME", "SURNAME"), "PERSON_NAME"),
        **dict.fromkeys(("BUILDING_NUMBER", "STREET_NAME", "SECONDARY_ADDRESS"), "ADDRESS"),
        **dict.fromkeys(("TAX_ID", "GOVERNMENT_ID", "PASSPORT", "DRIVERS_LICENSE"), "GOVERNMENT_ID"),
        **{name: name for name in ("EMAIL", "SSN", "BANK_ACCOUNT", "IP_ADDRESS")},
        "PHONE_NUMBER": "PHONE",
        "CREDIT_CARD_NUMBER": "CREDIT_CARD",
    }

    def __init__(self) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        from arcjet._analyze import SensitiveInfoEntitiesDeny
        from arcjet._sensitive_info_backend import SensitiveInfoBackendContext
        from arcjet_sensitive_info_rampart import from_analyze_entity, rampart, to_analyze_entity

        # Arcjet's public rule reports to its service, so the backend is called as that rule calls it.
        self._backend, self._context = rampart(), SensitiveInfoBackendContext(logging.getLogger("rampart"))
        self._denied = SensitiveInfoEntitiesDeny(list(map(to_analyze_entity, self.CATEGORIES)))
        self._name_of = from_analyze_entity

    def __call__(self, arguments: Any) -> Any:
        return redact_with(self._find, arguments)

    def _find(self, text: str, keys: tuple[str, ...]) -> list[Span]:
        found = self._backend.detect(self._context, text, self._denied).denied
        return [(entity.start, entity.end, self.CATEGORIES[self._name_of(entity.identified_type)]) for entity in found]
