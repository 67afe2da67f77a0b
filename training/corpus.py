"""Labelled text from our own calls and from the public data, one field at a time."""

import gzip
import json
import re
import string
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from toolveil import categories as c
from toolveil.detect.tagger.text import can_be_personal, keys_of
from toolveil.errors import Blocked
from toolveil.payload import Payload

HERE = Path(__file__).parent
EITHER = "EITHER"
# Harmless look-alikes, marked so that they can be swapped.
LOOK_ALIKES = ORGANISATION, LOCATION, REFERENCE = "ORG", "LOC", "REF"

CODES = {
    "NAME": c.PERSON_NAME,
    "EMAIL": c.EMAIL,
    "PHONE": c.PHONE,
    "ADDR": c.ADDRESS,
    "DOB": c.DATE_OF_BIRTH,
    "SSN": c.SSN,
    "GOV": c.GOVERNMENT_ID,
    "MED": c.MEDICAL_ID,
    "CARD": c.CREDIT_CARD,
    "BANK": c.BANK_ACCOUNT,
    "IP": c.IP_ADDRESS,
    "SECRET": c.SECRET,
    "X": EITHER,
    **{kind: kind for kind in LOOK_ALIKES},
}
# `[[NAME:Mira]]`; `[[#PHONE:4155550137]]` is a JSON number.
MARK = re.compile(r"\[\[(#?)([A-Z]+):(.+?)\]\]", re.DOTALL)
_POSSESSIVE = re.compile(r"('s)\]\]")
_CODE_OF = {category: code for code, category in CODES.items()}

COMMAND_FILES = ("agent_diff.runs", "intercode.sql", "nl2bash.all")
CALL_FILES = (
    *("acebench.en", "acebench.zh", "bfcl.multi_turn", "bfcl.nonlive", "seal_tools.dev", "star.all"),
    *("tau2_banking_knowledge.all", "tau_airline.gpt4o_runs", "tau_retail.train"),
)
# A third of each of these is held out.
VALIDATION_TEXTS = ("wnut17.dev", "btc.dev", "slurp.dev")
_FAMOUS = ("Artist", "Athlete", "OtherPER", "Politician", "SportsManager", "Scientist", "Cleric")
# What each source's labels mean here. Any other label is harmless text.
PUBLIC_LABELS = {
    **dict.fromkeys(("PER", "person", "PESSOA", "PERSON", "first_name", "last_name", "NAME", *_FAMOUS), c.PERSON_NAME),
    **dict.fromkeys(("NOMBRE_SUJETO_ASISTENCIA", "NOMBRE_PERSONAL_SANITARIO", "NAME_PATIENT"), c.PERSON_NAME),
    **dict.fromkeys(("artist", "artist_name", "playlist_owner", "PERpart", "PERderiv", "NAME_PROVIDER"), EITHER),
    **dict.fromkeys(("ID_TITULACION_PERSONAL_SANITARIO", "ID_CONTACTO_ASISTENCIAL", "ADDRESS", "NIP", "VIN"), EITHER),
    **dict.fromkeys(("FECHAS", "ACCOUNT", "entity_name", "object_name", "movie_name", "podcast_name"), EITHER),
    **dict.fromkeys(("CORREO_ELECTRONICO", "EMAIL"), c.EMAIL),
    **dict.fromkeys(("NUMERO_TELEFONO", "NUMERO_FAX", "PHONE"), c.PHONE),
    **dict.fromkeys(("ID_SUJETO_ASISTENCIA", "ID_ASEGURAMIENTO", "MRN"), c.MEDICAL_ID),
    **dict.fromkeys(("PESEL", "DOWOD", "LICENSE", "PASSPORT"), c.GOVERNMENT_ID),
    **dict.fromkeys(("DOB", "DATE_DOB"), c.DATE_OF_BIRTH),
    "CALLE": c.ADDRESS,
    "SSN": c.SSN,
    "CREDIT_CARD": c.CREDIT_CARD,
    "IBAN": c.BANK_ACCOUNT,
    "IP": EITHER,
}
_THINGS = {
    **dict.fromkeys(("ORG", "PublicCorp", "PrivateCorp", "CarManufacturer", "SportsGRP"), "company"),
    **dict.fromkeys(("OtherPROD", "Vehicle", "Food", "Drink", "Clothing", "served_dish"), "product"),
    **dict.fromkeys(("HumanSettlement", "Station", "LOC", "city", "geographic_poi"), "place"),
    **dict.fromkeys(("Facility", "restaurant_name"), "venue"),
    **dict.fromkeys(("Disease", "MedicalProcedure", "AnatomicalStructure"), "eponym"),
    "Software": "software",
    "Medication/Vaccine": "drug",
}


class Part(NamedTuple):
    text: str
    category: str = ""


class Example(NamedTuple):
    lang: str
    tool: str
    parent: str
    label: str
    parts: tuple[Part, ...]

    @property
    def marked(self) -> str:
        return "".join(f"[[{_CODE_OF[kind]}:{text}]]" if kind else text for text, kind in self.parts)

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts)


def read_lines(path: Path) -> Iterator[Any]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        yield from (json.loads(line) for line in lines if line.strip())


def parts_of(marked: str) -> tuple[Part, ...]:
    pieces = MARK.split(marked)
    parts = [Part(pieces[0])]
    for code, value, after in zip(pieces[2::4], pieces[3::4], pieces[4::4], strict=True):
        parts += (Part(value, CODES[code]), Part(after))
    return tuple(part for part in parts if part.text)


def spans_of(parts: Iterable[Part]) -> list[tuple[int, int, str]]:
    """Start, end and category of each part that has one, in the parts' joined text."""
    spans, start = [], 0
    for text, category in parts:
        if category:
            spans.append((start, start + len(text), category))
        start += len(text)
    return spans


def examples_of(call: dict[str, Any]) -> Iterator[Example]:
    """The product's own parser opens the call, so the model trains on fields as it will meet them."""
    try:
        fields = Payload(call["arguments"]).fields
    except Blocked:
        return
    for field in fields:
        if can_be_personal(field, field.text) or MARK.search(field.text):
            parent, label = (MARK.sub(r"\3", key) for key in keys_of(field))
            yield Example(call["lang"], call["tool_name"], parent, label, parts_of(field.text))


def names(data: Path, source: str) -> list[str]:
    """The commonest first."""
    return [entry["name"].title() for entry in read_lines(data / "names" / f"{source}.jsonl.gz") if entry["name"]]


def own_calls(folder: str, topic: str = "*") -> Iterator[dict[str, Any]]:
    for path in sorted((HERE / folder).glob(f"{topic}.jsonl")):
        yield from (call | {"slice": path.stem} for call in read_lines(path))


def own_sentences(pattern: str = "*") -> Iterator[Example]:
    """Files named LANG.TOPIC.txt, with a text on each line and no tool or key."""
    for path in sorted((HERE / "sentences").glob(f"{pattern}.txt")):
        for line in filter(None, path.read_text(encoding="utf-8").split("\n")):
            marked = re.sub(r"\\[ntr]", lambda escape: "\t" if escape[0] == "\\t" else "\n", line)
            yield Example(path.name[:2], "", "", "", parts_of(marked))


def read_lexicon(name: str) -> dict[str, list[str]]:
    """Lines of the form `heading: entry; entry`."""
    lexicon: dict[str, list[str]] = {}
    for line in (HERE / name).read_text(encoding="utf-8").splitlines():
        heading, _, entries = line.partition(": ")
        if entries:
            lexicon.setdefault(heading, []).extend(filter(None, map(str.strip, entries.split(";"))))
    return lexicon


def terms(data: Path) -> dict[str, list[str]]:
    """Things that are not people, by kind: our own list, and what the public texts label as such."""
    own = read_lexicon("terms.txt")
    found: dict[str, set[str]] = {kind: set() for kind in own}
    for name in ("multiconer2_en.train", "snips.train", "wikigold.all"):
        for entry in read_lines(data / "text" / f"{name}.jsonl.gz"):
            for span in entry["spans"]:
                if kind := _THINGS.get(span["label"]):
                    found[kind].add(string.capwords(entry["text"][span["start"] : span["end"]]))
    # Ours are few and chosen to tempt, so they make up a third.
    return {
        kind: listed * (1 + len(found[kind]) // (2 * len(listed))) + sorted(found[kind]) for kind, listed in own.items()
    }


def _marked(text: str, spans: list[tuple[int, int, str]], number: str = "") -> str:
    limit = len(text)
    for start, end, category in sorted(spans, reverse=True):
        if end <= limit:
            text, limit = f"{text[:start]}[[{number}{_CODE_OF[category]}:{text[start:end]}]]{text[end:]}", start
    return text


def public_calls(data: Path, *, held_out: bool) -> Iterator[dict[str, Any]]:
    """Of the sources that are trained on. Every tenth tool is held out for validation."""
    calls = labelled_calls(data, CALL_FILES)
    return (call for call in calls if (zlib.crc32(call["tool_name"].encode()) % 10 == 0) == held_out)


def labelled_calls(data: Path, sources: Iterable[str]) -> Iterator[dict[str, Any]]:
    """Public calls, with our labels written in as marks."""
    labels = {entry["id"]: entry["spans"] for entry in read_lines(HERE / "public_call_labels.jsonl")}

    def mark(value: Any, path: list[Any], spans: list[dict[str, Any]]) -> Any:
        if isinstance(value, dict):
            return {key: mark(item, [*path, key], spans) for key, item in value.items()}
        if isinstance(value, list):
            return [mark(item, [*path, index], spans) for index, item in enumerate(value)]
        here = [(span["start"], span["end"], span["category"]) for span in spans if span["path"] == path]
        return _marked(str(value), here, "" if isinstance(value, str) else "#") if here else value

    for name in sources:
        lang = name[-2:] if name.endswith((".zh", ".ko")) else "en"
        for call in read_lines(data / "calls" / f"{name}.jsonl.gz"):
            arguments = mark(call["arguments"], [], labels.get(call["id"], []))
            yield call | {"arguments": arguments, "lang": lang, "slice": name}


def with_offsets(call: dict[str, Any]) -> dict[str, Any]:
    """A call with marks in it, in the format of `toolveil eval`."""
    labels: dict[str, list[dict[str, Any]]] = {"pii": [], "either": []}

    def unmarked(text: str, path: list[Any], in_key: bool = False) -> str:
        plain = MARK.sub(r"\3", text)
        for start, end, category in spans_of(parts_of(text)):
            label = {"path": [*path, plain] if in_key else path, "start": start, "end": end, "in_key": in_key}
            if category == EITHER:
                labels["either"].append(label)
            else:
                labels["pii"].append(label | {"category": category})
        return plain

    def walk(value: Any, path: list[Any]) -> Any:
        if isinstance(value, dict):
            return {(name := unmarked(key, path, True)): walk(item, [*path, name]) for key, item in value.items()}
        if isinstance(value, list):
            return [walk(item, [*path, index]) for index, item in enumerate(value)]
        if isinstance(value, str):
            return json.loads(unmarked(value, path)) if value.startswith("[[#") else unmarked(value, path)
        return value

    return call | {"arguments": walk(call["arguments"], [])} | labels


def public_texts(data: Path, name: str, *, held_out: bool = False) -> Iterator[Example]:
    """These have no tool or key yet. A @handle is a user name, which the default policy leaves."""
    if ".test" in name:
        raise ValueError(f"{name} is for measuring only")
    for entry in read_lines(data / "text" / f"{name}.jsonl.gz"):
        text = entry["text"]
        spans = [
            (span["start"], span["end"], PUBLIC_LABELS[span["label"]])
            for span in entry["spans"]
            if span["label"] in PUBLIC_LABELS and "@" not in text[max(span["start"] - 2, 0) : span["start"] + 1]
        ]
        is_held_out = name in VALIDATION_TEXTS and zlib.crc32(text.encode()) % 3 == 0
        if "[[" not in text and "]]" not in text and is_held_out == held_out:
            yield Example(entry["lang"], "", "", "", parts_of(_POSSESSIVE.sub(r"]]\1", _marked(text, spans))))
