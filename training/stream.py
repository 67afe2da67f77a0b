"""An endless, seeded supply of training batches: texts drawn from the corpus, refilled and varied."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from toolveil import categories as c
from toolveil.detect import blank
from toolveil.detect.rules import Rules
from toolveil.detect.rules.context import kind_of_key
from toolveil.detect.tagger.decode import LABELS
from toolveil.detect.tagger.text import context_text
from toolveil.detect.tagger.tokenizer import PAD, Tokenizer
from toolveil.detect.tagger.windows import WINDOW
from toolveil.payload.layers import fold
from training import corpus
from training.corpus import EITHER, Example, Part
from training.harvest import Piece, proper_nouns
from training.places import Places
from training.real import planted
from training.synthetic import Synthetic
from training.values import LOCALES, Values
from training.vocabulary import whole_words

IGNORED = -100
# Token ids, and a label for each.
Row = tuple[list[int], list[int]]
Batch = tuple[np.ndarray, np.ndarray]

# How often each kind of text is drawn.
SHARES = {
    "own text": 18,
    "own sentences": 36,
    "own short": 14,
    "own articles": 36,
    "own notes": 30,
    "own agent calls": 26,
    "short with names": 7,
    "own web": 22,
    "public calls": 12,
    "public commands": 7,
    "synthetic field": 20,
    "synthetic table": 3,
    "synthetic answer": 3,
    "synthetic term": 9,
    "file": 9,
    "url": 4,
    "command": 5,
    "figures": 3,
    # refine.py fills these four.
    "real code": 22,
    "real text": 18,
    "mined code": 11,
    "mined text": 4,
    "wnut17.train": 6,
    "wnut17.dev": 1.5,
    "btc.train": 9,
    "btc.dev": 0.7,
    "restaurants8k.train": 4,
    "slurp.dev": 2,
    "snips.train": 1.5,
    "wikigold.all": 2,
    "germeval2014.dev": 2,
    "lener_br.train": 0.8,
    "meddocan.train": 0.3,
    "multiconer2_en.train": 5,
    "multiconer2_hi.train": 1.2,
    "openlabels.negative": 1,
    "openlabels.clinical": 0.1,
    "openlabels.template": 0.3,
    "pl_pii_bench.core": 0.05,
}
_REAL_CHARACTERS = 260
_LABEL_NUMBERS = {label: number for number, label in enumerate(LABELS)}
_CAPITALISED = re.compile(r"(?<=[a-z] )[A-Z][a-z]{3,}(?= [a-z])")
_LOWER_WORD = re.compile(r"(?<= )[a-z]{3,}(?= )")


class Stream:
    def __init__(self, data: Path, work: Path, pieces: list[Piece], tokenizer_model: bytes) -> None:
        self._rng = rng = random.Random(0)
        self._tokenizer = Tokenizer(tokenizer_model)
        self._rules = Rules({})
        own = [example for call in corpus.own_calls("text") for example in corpus.examples_of(call)]
        self._pools = {name: list(corpus.public_texts(data, name)) for name in SHARES if "." in name}
        self._pools["own text"] = [example for example in own if len(example.text) > 30]
        self._pools["own sentences"] = list(corpus.own_sentences())
        self._pools["own short"] = list(dict.fromkeys(example for example in own if len(example.text) <= 30))
        self._pools["own articles"] = _sentences("*.articles", "*.reports", "*.varied", "ko.*")
        self._pools["own notes"] = _sentences("*.notes", "en.lookalikes", "en.streets", "en.projects")
        self._pools["own web"] = _sentences("en.web", "en.mail", "en.forums")
        calls = (corpus.own_calls("text", topic) for topic in ("mcp", "coding", "tools"))
        self._pools["own agent calls"] = _fields(chain.from_iterable(calls))
        self._pools["public calls"] = _balanced(data, rng)
        self._pools["public commands"] = _fields(corpus.labelled_calls(data, corpus.COMMAND_FILES))
        self._pools |= {name: [] for name in SHARES if name.startswith(("real", "mined"))}
        prose = [e for e in self._pools["own text"] if e.text.count(" ") > 8 or e.lang in ("zh", "ja")]
        self._paragraphs: defaultdict[str, list[Example]] = defaultdict(list)
        for example in prose + self._pools["own sentences"]:
            self._paragraphs[example.lang].append(example)
        self._endings: defaultdict[tuple[str, str], list[tuple[Part, ...]]] = defaultdict(list)
        for example in self._pools["own sentences"]:
            for index, part in enumerate(example.parts[:-1]):
                if (
                    part.category in (c.PERSON_NAME, c.ADDRESS, *corpus.LOOK_ALIKES)
                    and example.parts[index + 1].text[0] in " ,"
                ):
                    self._endings[example.lang, part.category].append(example.parts[index + 1 :])
        self._pools["short with names"] = [
            example
            for pool in ("own sentences", "own text", "own short")
            for example in self._pools[pool]
            if example.lang == "en"
            and len(example.text) < 80
            and c.PERSON_NAME in (part.category for part in example.parts)
        ]
        # Keys that take any text, such as "body", are the ones that recur.
        uses = Counter(example.label for example in prose if example.lang == "en")
        self._hosts = [example for example in prose if example.lang == "en" and uses[example.label] > 2]
        self._tools = sorted({example.tool for example in own + self._pools["public calls"]})
        self._terms = corpus.terms(data)
        self._kind_of_term = {term: kind for kind, terms in self._terms.items() for term in terms if len(term) > 3}
        self._values = Values(data, own + self._pools["own sentences"], self._terms, proper_nouns(work, pieces), rng)
        self._words = sorted(whole_words(tokenizer_model) - self._values.common_names())
        self._synthetic = Synthetic(self._values, self._terms, self._words, rng)
        self._places = Places(self._values, pieces, self._words, rng)

    def with_keys(self, examples: list[Example], seed: int) -> list[Example]:
        self._rng.seed(seed)
        return [example if example.tool else self._placed(example) for example in examples]

    def add_real(self, texts: list[Example], errors: list[Example]) -> None:
        for origin, examples in (("real", texts), ("mined", errors)):
            for example in examples:
                self._pools[f"{origin} {'code' if example.lang == 'en' else 'text'}"].append(example)

    def batches(self, seed: int, examples: int, tokens_per_batch: int) -> list[Batch]:
        self._rng.seed(seed)
        rows = filter(None, (self._row(self.draw()) for _ in range(examples)))
        return batched(rows, tokens_per_batch, self._rng)

    def draw(self) -> Example:
        rng = self._rng
        source = rng.choices(list(SHARES), list(SHARES.values()))[0]
        if source in ("file", "url", "command", "figures"):
            return self._places.example(source)
        if source.startswith(("real", "mined")):
            return self._real(rng.choice(self._pools[source])) if self._pools[source] else self.draw()
        if source.startswith("synthetic"):
            return self._recased(self._placed(getattr(self._synthetic, source.split()[1])()))
        # Public text keeps more of its names: they are real ones, in their real places.
        example = self._refilled(self._crossed(rng.choice(self._pools[source])), 0.5 if "." in source else 1)
        if source == "public commands":
            return example
        if source in ("own text", "own sentences") and rng.random() < 0.18:
            return self._placed(self._document(example))
        return self._recased(self._placed(self._jumbled(example)))

    def _real(self, example: Example) -> Example:
        """A third get a value or a look-alike planted, or the model would learn to pass over such text."""
        rng, lang = self._rng, example.lang
        if rng.random() > 1 / 3 or lang not in LOCALES or len(example.parts) > 1:
            return example
        category = rng.choice((c.PERSON_NAME,) * 10 + (c.ADDRESS, ""))
        if not category:  # no firm: with no cue around it, one that is named like a person should count as one
            value = Part(
                rng.choice((rng.choice(self._terms["software"]), " ".join(rng.sample(self._words, 2)).title()))
            )
        elif category == c.PERSON_NAME and rng.random() < 0.15:
            value = Part(self._values.name_word("first", lang), category)
        else:
            value = Part(self._values.fresh(category, lang), category)
        pool = self._pools["short with names"] if lang == "en" and rng.random() < 0.6 else self._paragraphs[lang]
        sentence = self._refilled(rng.choice(pool), 1).parts if pool else (value,)
        start = rng.randrange(max(len(example.text) - _REAL_CHARACTERS, 1))
        parts = planted(example.text[start : start + _REAL_CHARACTERS], value, sentence, rng)
        return example._replace(parts=tuple(Part(fold(text), kind) for text, kind in parts)) if parts else example

    def _document(self, first: Example) -> Example:
        """Unrelated texts in a row. A model that saw only short ones overlooks a value in the middle of a long one."""
        rng, parts = self._rng, self._recased(first).parts
        for _ in range(rng.randint(1, 5)):
            more = self._recased(self._refilled(rng.choice(self._paragraphs[first.lang]), 1))
            parts += (Part(rng.choice(("\n", " ", "\n\n"))), *more.parts)
        return first._replace(parts=parts)

    def _crossed(self, example: Example) -> Example:
        """One sentence up to a slot and another from a slot of the same kind, so that none is learnt by heart."""
        rng = self._rng
        slots = [index for index, part in enumerate(example.parts) if (example.lang, part.category) in self._endings]
        if not slots or len(example.parts) < 3 or rng.random() > 0.1:
            return example
        index = rng.choice(slots[1:] if slots[0] == 0 and slots[1:] else slots)
        ending = rng.choice(self._endings[example.lang, example.parts[index].category])
        return example._replace(parts=example.parts[: index + 1] + ending) if index else example

    def _jumbled(self, example: Example) -> Example:
        """A full name is one wherever it stands, so some land among words that give no hint."""
        rng, chance = self._rng, self._rng.random()
        if chance > 0.05 or example.text.count(" ") < 3:
            return example
        if chance < 0.02:
            words = " ".join(rng.sample(self._words, rng.randint(2, 9))).capitalize()
            example = example._replace(parts=(Part(words),))
        index = rng.randrange(len(example.parts))
        text, category = example.parts[index]
        spaces = [match.end() for match in re.finditer(r"(?<=[^\W\d]) (?=[^\W\dA-Z])", text)]
        if category or not spaces or chance < 0.01:
            return example
        place, lang = rng.choice(spaces), example.lang if chance > 0.02 else rng.choice(list(LOCALES))
        inserted = (
            Part(text[:place]),
            Part(self._values.fresh(c.PERSON_NAME, lang), c.PERSON_NAME),
            Part(text[place - 1 :]),
        )
        return example._replace(parts=(*example.parts[:index], *inserted, *example.parts[index + 1 :]))

    def _placed(self, example: Example) -> Example:
        """Gives bare text a tool and a key, and sometimes moves other text, so that no context is relied on."""
        rng = self._rng
        is_prose = example.text.count(" ") > 8
        if not (example.tool or example.label) or (is_prose and rng.random() < 0.4):
            host = rng.choice(self._hosts)
            return example._replace(tool=host.tool, parent=host.parent, label=host.label if rng.random() < 0.95 else "")
        if not example.tool or rng.random() < 0.12:
            return example._replace(tool=rng.choice(self._tools))
        return example

    def _refilled(self, example: Example, share: float) -> Example:
        fresh: dict[Part, str] = {}
        parts = []
        for part in example.parts:
            if part.category not in ("", EITHER) and part not in fresh:
                refill = self._rng.random() < share
                fresh[part] = self._values.refill(*part, example.lang) if refill else part.text
            text = fresh.get(part) or (part.text if part.category else self._varied(part.text, example.lang))
            # Where a firm would fit too, a plain John Smith is still a person.
            if part.category == corpus.ORGANISATION and example.lang == "en" and self._rng.random() < 0.06:
                parts.append(Part(self._values.common_name_like("Aa Bb"), c.PERSON_NAME))
            else:
                parts.append(Part(text, part.category))
        return example._replace(parts=tuple(parts))

    def _varied(self, text: str, lang: str) -> str:
        """Other look-alikes where one stood, so that a capital letter alone does not make a name."""
        rng = self._rng

        def other(word: str, fallback: str = "") -> str:
            kind = self._kind_of_term.get(word, fallback)
            return rng.choice(self._terms[kind]) if kind and rng.random() < 0.5 else word

        if text in self._kind_of_term:
            return other(text)
        if lang != "de" and rng.random() < 0.5:
            text = _CAPITALISED.sub(lambda match: other(match[0], "software" if rng.random() < 0.3 else ""), text)
        if rng.random() < 0.08:
            text = _LOWER_WORD.sub(lambda match: match[0].title() if rng.random() < 0.2 else match[0], text)
        return self._values.vary_digits(text)

    def _recased(self, example: Example) -> Example:
        chance = self._rng.random()
        change = str.lower if chance < 0.11 else str.upper if chance < 0.13 else str.title if chance < 0.14 else str
        if chance > 0.965:  # forms and headers put a name in capitals
            parts = (Part(t.upper() if kind == c.PERSON_NAME and " " in t else t, kind) for t, kind in example.parts)
            example = example._replace(parts=tuple(parts))
        return example._replace(parts=tuple(Part(fold(change(part.text)), part.category) for part in example.parts))

    def _shortened(self, example: Example) -> Example:
        """A row holds little of a long harmless text, so the rest need not be read."""
        if len(example.parts) > 1 or example.parts[0].category or len(example.text) <= _REAL_CHARACTERS:
            return example
        start = max(self._rng.randrange(-40, len(example.text) - _REAL_CHARACTERS + 40), 0)
        return example._replace(parts=(Part(example.text[start : start + _REAL_CHARACTERS]),))

    def _row(self, example: Example) -> Row | None:
        rng, example = self._rng, self._shortened(example)
        text = example.text
        # The rules run first in the product. Half the time they do not here, so the model can stand in for them.
        if rng.random() < 0.5:
            text = blank(text, (match[:2] for match in self._rules.find(text, kind_of_key(example.label))))
        context = self._tokenizer.context_ids(context_text(example.tool, example.parent, example.label))
        ids, labels = self._tokenizer.ids(text), _labels(example, text, self._tokenizer.offsets([text]).tolist())
        if len(ids) > WINDOW or (len(ids) > 30 and rng.random() < 0.2):
            length = min(rng.randint(20, min(len(ids), WINDOW + 40)), WINDOW)
            start = min(max(rng.randint(-length // 2, len(ids) - length // 2), 0), len(ids) - length)
            ids, labels = ids[start : start + length], labels[start : start + length]
        if len(ids) > 12:  # so that no one word of a context is memorised
            for place in rng.sample(range(len(ids)), int(len(ids) * 0.04 + rng.random())):
                if not labels[place]:
                    ids[place], labels[place] = rng.randrange(4, self._tokenizer.size), IGNORED
        return ([*context, *ids], [IGNORED] * len(context) + labels) if set(labels) - {IGNORED} else None


def _labels(example: Example, text: str, offsets: list[list[int]]) -> list[int]:
    """`text` is the example's, with what the rules found blanked out."""
    by_character = [
        IGNORED if part.category == EITHER else _LABEL_NUMBERS.get(part.category, 0)
        for part in example.parts
        for _ in part.text
    ]
    labels = []
    for start, end in offsets:
        # A token that straddles a value's edge goes by its letters.
        letters = [by_character[at] for at in range(start, end) if text[at].isalnum()] or by_character[start:end] or [0]
        labels.append(IGNORED if text[start : start + 1] == "\0" else max(letters, key=abs))
    return labels


def batched(unsorted: Iterable[Row], tokens_per_batch: int, rng: random.Random) -> list[Batch]:
    rows, batches, start = sorted(unsorted, key=lambda row: len(row[0])), [], 0
    for end in range(1, len(rows) + 1):
        if end == len(rows) or (end + 1 - start) * len(rows[end][0]) > tokens_per_batch:
            batches.append(_padded(rows[start:end]))
            start = end
    rng.shuffle(batches)
    return batches


def _padded(rows: list[Row]) -> Batch:
    width = max(len(ids) for ids, _ in rows)
    ids, labels = np.full((len(rows), width), PAD, np.int32), np.full((len(rows), width), IGNORED, np.int8)
    for row, (row_ids, row_labels) in enumerate(rows):
        ids[row, : len(row_ids)], labels[row, : len(row_ids)] = row_ids, row_labels
    return ids, labels


def _fields(calls: Iterable[dict[str, Any]]) -> list[Example]:
    return list(dict.fromkeys(example for call in calls for example in corpus.examples_of(call)))


def _sentences(*patterns: str) -> list[Example]:
    return [example for pattern in patterns for example in corpus.own_sentences(pattern)]


def _balanced(data: Path, rng: random.Random) -> list[Example]:
    """Some sources repeat a few keys thousands of times, so each key of each tool is capped."""
    by_key: defaultdict[tuple[str, str], dict[Example, None]] = defaultdict(dict)
    for call in corpus.public_calls(data, held_out=False):
        for example in corpus.examples_of(call):
            by_key[example.tool, example.label][example] = None
    examples = [example for group in by_key.values() for example in rng.sample(list(group), min(len(group), 15))]
    return examples + [e for e in examples if any(part.category in c.BUILT_IN for part in e.parts)]
