"""Paths, URLs, shell commands and figures, put together from the files and identifiers of real projects."""

import random
import re
import string

from toolveil import categories as c
from training.corpus import LOCATION, ORGANISATION, Example, Part, read_lexicon
from training.harvest import Piece
from training.values import Values

_SLOT = re.compile(r"<(\w+)>")
_IDENTIFIER = re.compile(r"[A-Za-z_]\w{3,30}")
_ID_ALPHABET = string.ascii_letters + string.digits + "-_"


class Places:
    """places.txt has the forms. In them, `<subject>` is a person half the time, and else a firm, town or word."""

    def __init__(self, values: Values, pieces: list[Piece], words: list[str], rng: random.Random) -> None:
        self._values, self._words, self._rng = values, words, rng
        self._pieces = [piece for piece in pieces if piece.kind == "source" and _IDENTIFIER.search(piece.text)]
        self._forms = read_lexicon("places.txt")

    def example(self, kind: str) -> Example:
        """`kind` is "file", "url", "command" or "figures"."""
        rng, piece = self._rng, self._rng.choice(self._pieces)
        tool, label = rng.choice(self._forms[f"{kind} key"]).split()
        return Example("en", tool, "", label, tuple(self._filled(f"<{kind}>", piece, rng.choice("___---  ."))))

    def _filled(self, form: str, piece: Piece, joiner: str) -> list[Part]:
        parts = []
        for number, text in enumerate(_SLOT.split(form.replace("~~", joiner))):
            if number % 2 == 0:
                parts.append(Part(text))
            elif text in self._forms:
                parts += self._filled(self._rng.choice(self._forms[text]), piece, joiner)
            elif text in ("subject", "query", "slug"):
                parts.append(self._subject({"subject": joiner, "query": "+", "slug": "-"}[text]))
            else:
                parts.append(Part(self._harmless(text, piece)))
        return parts

    def _subject(self, joiner: str) -> Part:
        rng, values = self._rng, self._values
        chance, lang = rng.random(), rng.choice(("en",) * 8 + ("es", "de", "fr", "it", "pt", "nl", "no"))
        if chance < 0.5:
            text = values.fresh(c.PERSON_NAME, lang) if chance < 0.42 else values.name_word("last", lang)
            text = " ".join(reversed(text.split())) if chance < 0.06 else text
        elif chance < 0.75:
            text = values.look_alike(rng.choice((ORGANISATION, ORGANISATION, LOCATION)), "en").replace(",", "")
        else:
            text = " ".join(rng.sample(self._words, 2)).title()
        text = rng.choice((str, str, str, str, str.lower, str.lower, str.lower, str.upper))(text)
        return Part(text.replace(" ", joiner if rng.random() < 0.92 else ""), c.PERSON_NAME if chance < 0.5 else "")

    def _harmless(self, slot: str, piece: Piece) -> str:
        rng = self._rng
        match slot:
            case "source":
                return "/".join(piece.path.split("/")[-rng.randint(1, 4) :])
            case "project":
                return piece.project.partition("-")[2].lstrip("@")
            case "identifier":
                return rng.choice(_IDENTIFIER.findall(piece.text))
            case "number":
                return str(rng.randrange(10 ** rng.randint(1, 4)))
            case "long":
                return str(rng.randrange(10 ** rng.randint(6, 20)))
            case "year":
                return str(rng.randint(2015, 2028))
            case "hash":
                return rng.randbytes(32).hex()[: rng.choice((7, 8, 12, 24, 32, 40, 40, 64))]
            case "id":
                return "".join(rng.choices(_ID_ALPHABET[: rng.choice((62, 64))], k=rng.choice((11, 17, 22, 32, 43))))
        return rng.choice(self._words)
