"""Writes the names of public NER test files as datasets, for peers.sh."""

import argparse
import gzip
import json
import re
from pathlib import Path
from typing import Any

SOURCES = ("wnut17", "btc", "restaurants8k", "slurp")
NAMES = {"person", "PER", "first_name", "last_name"}
# slurp labels performers apart from other people.
PUBLIC_FIGURES = {"artist_name"}
# User names are not scored, though btc labels them as people.
HANDLE = re.compile(r"@ ?\w+")


def case_of(entry: dict[str, Any]) -> dict[str, Any]:
    text = entry["text"]
    either = [match.span() for match in HANDLE.finditer(text)]
    either += [(span["start"], span["end"]) for span in entry["spans"] if span["label"] in PUBLIC_FIGURES]
    names = [
        {"path": ["text"], "start": span["start"], "end": span["end"], "category": "PERSON_NAME"}
        for span in entry["spans"]
        if span["label"] in NAMES and not any(start <= span["start"] and span["end"] <= end for start, end in either)
    ]
    unscored = [{"path": ["text"], "start": start, "end": end} for start, end in either]
    return {"id": entry["id"], "tool_name": "post", "arguments": {"text": text}, "pii": names, "either": unscored}


def read_cases(data: Path, source: str) -> list[dict[str, Any]]:
    with gzip.open(data / "text" / f"{source}.test.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [case_of(json.loads(line)) for line in lines]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds text/")
    parser.add_argument("out", type=Path, help="the folder to write to")
    options = parser.parse_args()
    try:
        options.out.mkdir(parents=True, exist_ok=True)
        for source in SOURCES:
            lines = [json.dumps(case) + "\n" for case in read_cases(options.data, source)]
            (options.out / f"{source}.jsonl").write_text("".join(lines))
    except OSError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
