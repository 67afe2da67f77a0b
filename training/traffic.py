"""Writes real traffic as datasets for `toolveil eval`: python -m training.traffic --data FOLDER --split SPLIT OUT

No package or file in them is trained on, though other files of InterCode and Seal-Tools are.
The validation split guides the work, and the test split is for the figures.
"""

import argparse
import json
import random
import re
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from faker import Faker

from toolveil import categories as c
from training import corpus
from training.corpus import Part
from training.harvest import Piece, harvest, read_pieces
from training.real import People, planted

Call = dict[str, Any]

_PIECES = 1500
_PLANTED = 300
# Calls of one source are split by their ids.
_PUBLIC = {"shell": "intercode.code", "api": "seal_tools.test_out_domain", "korean": "functionchat.ko"}
_SENTENCES = (
    "reported by {}",
    "TODO: ask {} whether this is still needed",
    "{} hit this on the old cluster",
    "see the ticket from {}",
    "Customer: {}",
    "keep in sync with what {} sent",
)


def _labels(path: list[str], spans: list[tuple[int, int, str]]) -> dict[str, list[dict[str, Any]]]:
    labels = [{"path": path, "start": start, "end": end, "category": kind} for start, end, kind in spans]
    return {
        "pii": [label for label in labels if label["category"] != corpus.EITHER],
        "either": [{"path": path, "start": start, "end": end} for start, end, kind in spans if kind == corpus.EITHER],
    }


def _written(piece: Piece, text: str, spans: list[tuple[int, int, str]]) -> Call:
    arguments = {"path": "/".join(piece.path.removesuffix(".gz").split("/")[-3:]), "content": text}
    return {"slice": piece.kind, "tool_name": "write_file", "arguments": arguments, **_labels(["content"], spans)}


def _planted_files(pieces: list[Piece], people: People, seed: str) -> Iterator[Call]:
    rng, faker = random.Random(seed), Faker(["en_US", "en_GB", "en_IN", "es_ES", "de_DE"])
    faker.seed_instance(seed)
    makers = [(c.PERSON_NAME, lambda: f"{faker.first_name()} {faker.last_name()}")] * 6
    makers += [(c.EMAIL, faker.email), (c.PHONE, lambda: faker.numerify("(415) 555-01##"))]
    for piece in pieces:
        category, make = rng.choice(makers)
        before, after = rng.choice(_SENTENCES).split("{}")
        value = Part(make(), category)
        if not people.spans(piece.text) and (
            parts := planted(piece.text, value, (Part(before), value, Part(after)), rng)
        ):
            yield _written(piece, "".join(part.text for part in parts), corpus.spans_of(parts))


def datasets(data: Path, work: Path, split: str) -> Iterator[tuple[str, Iterator[Call]]]:
    harvest(work)
    people = People(data)
    pieces = read_pieces(work, split)
    files = [piece for piece in pieces if piece.kind != "text"]
    yield "source", (_written(piece, piece.text, people.spans(piece.text)) for piece in files[:_PIECES])
    sources = [piece for piece in files[_PIECES:] if piece.kind == "source"]
    yield "planted", islice(_planted_files(sources, people, split), _PLANTED)
    messages = (p for p in pieces if p.kind == "text" and p.lang != "en" and re.search(r"\w{3}.{20}", p.text))
    posts = (
        {"lang": p.lang, "tool_name": "post", "arguments": {"text": p.text}, **_labels(["text"], people.spans(p.text))}
        for p in messages
    )
    yield "translations", islice(posts, _PIECES)
    for name, source in _PUBLIC.items():
        calls = corpus.labelled_calls(data, [source])
        yield (
            name,
            (corpus.with_offsets(call) for call in calls if zlib.crc32(call["id"].encode()) % 2 == (split == "test")),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("build/tagger"))
    parser.add_argument("--split", choices=("validation", "test"), default="validation")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name, calls in datasets(options.data, options.work, options.split):
        lines = (json.dumps(call | {"id": f"{name}-{number}"}) + "\n" for number, call in enumerate(calls))
        (options.out / f"{name}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main()
