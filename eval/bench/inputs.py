"""What is timed. A function of a `start` gives other values for every start, so that no cache can answer."""

import base64
import gzip
import json
import random
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from io import StringIO
from itertools import count
from pathlib import Path
from pydoc_data.topics import topics
from string import ascii_uppercase
from typing import Any, NamedTuple
from urllib.parse import quote

from public_names import read_cases

from bench.measure import Call
from toolveil.evaluation.cases import Case, load_cases

SOURCE_LINES = 40
SCHEMA = {"type": "object", "properties": {"body": {"type": "string"}}, "required": ["body"]}

# The English test sets that are running text. The others are spoken commands.
_PROSE = ("wnut17", "btc")
_GIVEN = """Aaliyah Adrian Alice Amara Andre Anika Arjun Beatriz Ben Bruno Camille Carlos Chloe Daniel Darius Deborah
Diego Elena Emeka Emily Erik Fatima Felix Gabriel Grace Hannah Hassan Helen Hiro Ibrahim Ingrid Isabel Jamal James
Jasmine Joanna Jorge Karen Kenji Laura Leila Liam Lucia Marcus Maria Mateo Megan Mei Nadia Nathan Noah Olga Omar Oscar
Patrick Priya Rachel Rafael Robert Rosa Samuel Sofia Tariq Thomas Valerie Victor Wei Yasmin Yusuf Zoe"""
_FAMILY_STARTS = """Ab Ald Ash Bar Beck Black Brad Brem Cal Carl Chad Cran Dal Dun Ed Ell Fair Fen Gar Gold Gran Hal Har
Hart Hol Kel Ken Kirk Lang Lind Mar Mel Mid Nor Oak Pem Pres Rad Red Ros Ruth Sal Shel Stan Thorn Wain Wal West Whit"""
_FAMILY_ENDS = """berg bourne bridge brook burn bury by combe cott croft dale den er field ford gate ham hill holm hurst
ing land ley low man more quist ridge sen shaw ski son stead stein stone ton well wick wood worth"""
GIVEN = _GIVEN.split()
FAMILY = [start + end for start in _FAMILY_STARTS.split() for end in _FAMILY_ENDS.split()]
_PACKAGE_WORDS = """ansi array async babel buffer cache cli color core css debug deep emit eslint fast file glob http is
js json loader merge node object parse path plugin postcss regex resolve stream string type util""".split()  # noqa: SIM905
_DOMAINS = ("gmail.com", "outlook.com", "yahoo.com", "mailbox.org", "fastmail.com")
_AREA_CODES = (202, 206, 212, 213, 303, 305, 312, 404, 415, 503, 512, 602, 617, 702, 713, 718)
# A prime: multiplying by it shuffles a range without repeats.
_SHUFFLE = 1_000_003
# Keeps the people of generated prose apart from those of rows and tickets.
_APART = 100_000


class Passage(NamedTuple):
    text: str
    names: int

    @property
    def size(self) -> int:
        return len(self.text.encode()) + 1


@dataclass(frozen=True)
class Prose:
    source: str
    passages: list[Passage]

    @property
    def size(self) -> int:
        return sum(passage.size for passage in self.passages)

    def cut(self, size: int, parts: int) -> list["Prose"]:
        """Stretches of whole passages, none shared, each ending with the passage that reaches `size` bytes."""
        passages, stretches = iter(self.passages), []
        for _ in range(parts):
            chosen, left = [], size
            while left > 0 and (passage := next(passages, None)):
                chosen.append(passage)
                left -= passage.size
            stretches.append(Prose(self.source, chosen))
        return stretches

    @property
    def call(self) -> Call:
        return "save_note", {"text": "\n".join(passage.text for passage in self.passages)}

    def __str__(self) -> str:
        names = sum(passage.names for passage in self.passages)
        return f"{self.source}, with {names / self.size * 1000:.1f} labelled names a kB"


@dataclass(frozen=True)
class Inputs:
    # Small calls, by their kind.
    calls: dict[str, list[Call]]
    prose: Prose


def load(data: Path | None) -> Inputs:
    golden = load_cases()
    calls = {
        "api": _calls_of(load_cases([data / "labelled-calls.jsonl"]) if data else golden),
        "commands": _recorded_commands(data) if data else _calls_of(case for case in golden if case.slice == "shell"),
        "mcp": _calls_of(case for case in golden if case.slice == "mcp"),
        "source": _source_pieces(),
    }
    if data:
        prose = _prose(f"English posts from the {' and '.join(_PROSE)} test sets", _public_passages(data))
    else:
        prose = _prose("generated sentences", (Passage(sentence(_APART + number), 1) for number in range(4000)))
    return Inputs({kind: _distinct(found) for kind, found in calls.items()}, prose)


def _calls_of(cases: Iterable[Case]) -> Iterator[Call]:
    return ((case.tool_name, case.arguments) for case in cases)


def _recorded_commands(data: Path) -> Iterator[Call]:
    with gzip.open(data / "calls" / "intercode.code.jsonl.gz", "rt", encoding="utf-8") as lines:
        yield from ((call["tool_name"], call["arguments"]) for call in map(json.loads, lines))


def _source_pieces() -> Iterator[Call]:
    """Python's own modules, which every machine has and the tagger was not trained on."""
    for file in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        lines = file.read_text(encoding="utf-8").splitlines(keepends=True)
        for end in range(SOURCE_LINES, len(lines), SOURCE_LINES):
            yield "write_file", {"path": f"lib/{file.name}", "content": "".join(lines[end - SOURCE_LINES : end])}


def _distinct(calls: Iterable[Call]) -> list[Call]:
    distinct = list({repr(call[1]): call for call in calls}.values())
    random.Random(0).shuffle(distinct)
    return distinct


def _prose(source: str, passages: Iterable[Passage]) -> Prose:
    """Shuffled, so that a short stretch is like the whole."""
    distinct = list({passage.text: passage for passage in passages}.values())
    random.Random(0).shuffle(distinct)
    return Prose(source, distinct)


def _public_passages(data: Path) -> Iterator[Passage]:
    for source in _PROSE:
        for case in read_cases(data, source):
            yield Passage(case["arguments"]["text"], len(case["pii"]))


def person(number: int) -> dict[str, Any]:
    """The id, name, email and phone differ for every number below three million."""
    lap = number // (len(FAMILY) * len(GIVEN))
    initial = f" {ascii_uppercase[lap % 26]}." if lap else ""
    mixed = number * _SHUFFLE
    family, given = divmod(mixed % (len(FAMILY) * len(GIVEN)), len(GIVEN))
    line, area = divmod(mixed % (len(_AREA_CODES) * 7_000_000), len(_AREA_CODES))
    return {
        "id": 10_000 + number,
        "name": f"{GIVEN[given]}{initial} {FAMILY[family]}",
        "email": f"{GIVEN[given]}.{FAMILY[family]}{number}@{_DOMAINS[number % len(_DOMAINS)]}".lower(),
        "phone": f"{_AREA_CODES[area]}-{200 + line // 10_000}-{line % 10_000:04}",
        "plan": ("free", "team", "enterprise")[mixed % 3],
    }


def rows(size: int, start: int = 0) -> Call:
    return "import_contacts", {"rows": [person(number) for number in range(start, start + size)]}


def sentence(number: int) -> str:
    return "Ticket {id}: {name} wants a refund. Write to {email} or call {phone}.".format_map(person(number))


def clean_sentence(number: int) -> str:
    return f"The export to CSV stops after page {number}."


def tickets(start: int = 0) -> Iterator[Call]:
    return (("create_ticket", {"body": sentence(number)}) for number in count(start))


def _file(path: str, parts: Iterator[str], size: int) -> Call:
    text = StringIO()
    while text.tell() < size:
        text.write(next(parts))
    return "write_file", {"path": path, "content": text.getvalue()}


def manual(size: int, part: int) -> Call:
    """Prose that names almost nobody: the language reference that comes with Python."""
    return "save_note", {"text": "\n".join(topics.values())[size * part : size * (part + 1)]}


def lock_file(size: int, seed: int) -> Call:
    """Entries as npm writes them, each with a URL and a digest."""
    rng = random.Random(seed)

    def entry() -> str:
        name = "-".join(rng.sample(_PACKAGE_WORDS, 2))
        version = ".".join(str(rng.randrange(20)) for _ in range(3))
        fields = {
            "version": version,
            "resolved": f"https://packages.example.com/{name}/-/{name}-{version}.tgz",
            "integrity": f"sha512-{base64.b64encode(rng.randbytes(64)).decode()}",
            "license": "MIT",
        }
        return f'"node_modules/{name}": {json.dumps(fields, indent=2)},\n'

    return _file("package-lock.json", iter(entry, None), size)


def numbers(size: int, seed: int) -> Call:
    """Lines of counts and readings."""
    rng = random.Random(seed)

    def line() -> str:
        return f"{rng.randrange(100_000)}, {rng.uniform(-500, 500):.3f}, {rng.randrange(1000)}, {rng.random():.6f}\n"

    return _file("readings.txt", iter(line, None), size)


def run_of(pieces: Sequence[str], size: int) -> Call:
    """One argument of `size` characters, drawn at random from `pieces`."""
    return "save_note", {"text": "".join(random.Random(size).choices(pieces, k=size))[:size]}


def under_a_huge_key(size: int, count: int) -> Call:
    return "save_note", {"a b " * (size // 4): [person(number)["email"] for number in range(count)]}


def spellings(count: int) -> Call:
    """Passwords that differ only in their punctuation."""
    endings = (f"{number:b}".replace("0", "!").replace("1", "?") for number in range(count))
    return "save_logins", {"logins": [{"password": f"hunter-22{ending}"} for ending in endings]}


def nested_encodings(size: int) -> Call:
    """Lines of base64 around JSON around a URL whose query holds JSON with an email address."""
    lines: list[str] = []
    while size > 0:
        query = quote(json.dumps({"to": person(len(lines))["email"]}))
        lines.append(base64.b64encode(json.dumps({"url": f"https://example.com/send?q={query}"}).encode()).decode())
        size -= len(lines[-1]) + 1
    return "save_note", {"text": "\n".join(lines)}
