"""Writes the names of public NER test files as datasets, for peers.sh: python eval/public_names.py DATA OUT"""

import gzip
import json
import re
import sys
from pathlib import Path

SOURCES = ("wnut17", "btc", "restaurants8k", "slurp")
NAMES = {"person", "PER", "first_name", "last_name"}
# slurp labels performers apart from other people.
PUBLIC_FIGURES = {"artist_name"}
# User names are not scored, though btc labels them as people.
HANDLE = re.compile(r"@ ?\w+")


def case_of(entry: dict) -> dict:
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


def main() -> None:
    data, out = map(Path, sys.argv[1:])
    out.mkdir(parents=True, exist_ok=True)
    for source in SOURCES:
        with gzip.open(data / "text" / f"{source}.test.jsonl.gz", "rt", encoding="utf-8") as lines:
            (out / f"{source}.jsonl").write_text(
                "".join(json.dumps(case_of(json.loads(line))) + "\n" for line in lines)
            )


if __name__ == "__main__":
    main()
