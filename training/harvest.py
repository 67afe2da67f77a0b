"""Real source files, docs and translations from the packages in packages.txt, cut into pieces.

python -m training.harvest --work FOLDER        Needs Debian's apt, pip and npm. Nothing that it downloads is run.
"""

import argparse
import csv
import gettext
import gzip
import html
import json
import random
import re
import shutil
import subprocess
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from training import corpus

LINES = 40
_KIND_OF_ENDING = {
    ending: kind
    for kind, endings in {
        "source": "py pyi js mjs jsx ts tsx vue svelte go rs rb php pm pl java kt groovy swift m mm cs c h cc cpp hpp "
        "ino nim erl ex ml lua vim el tcl r sol sql sh bash zsh cmake gradle css scss qml tf sty html erb",
        "configuration": "yaml yml toml json ini cfg conf xml properties service plist",
        "docs": "md mdx rst txt pod adoc",
    }.items()
    for ending in endings.split()
}
# These are lists of people.
_CREDITS = re.compile(
    r"(?i)authors|contributors|credits|thanks|copy(?:right|ing)|licen[cs]e|notice|change|news|history"
)
_LANGUAGE = re.compile(r"/(?:locale|man|resource|html|installation-guide-amd64)/([a-z]{2,3})(?:[_@.-][\w@.-]+)?/")
_MARKUP = re.compile(r"<[^<>]*>|\\f(?:\(..|.)|\\\(..|\\[&,/e^|%:~]|\\(?=[- ])|^\.\w+ ?|[_&~](?=\w)", re.MULTILINE)
_PARAGRAPH = re.compile(r'(?s)<(?:p|div class="para")>(.*?)</(?:p|div)>')
_DESCRIBED_IN = "en,ja,ko"
_DESCRIPTION = re.compile(r"Package: (.+)\n.+\nDescription-(\w+): .*\n((?: .*\n)+)")
_LARGEST_FILE = 400_000
_LONGEST_PIECE = 4000
# For each project and file ending or language, so that no large package stands for all.
_MOST_PIECES = {"source": 400, "configuration": 100, "docs": 200, "text": 250}
_MOST_FILES = 300


# Their messages are names of places, which are no fair example of harmless text when they stand alone.
GAZETTEERS = ("debian-iso-codes", "debian-libgweather-4-common", "debian-kgeography-data")
_DICTIONARY = "debian-mecab-ipadic/usr/share/mecab/dic/ipadic"

# By kind and language.
ProperNouns = dict[tuple[str, str], list[str]]


class Piece(NamedTuple):
    project: str
    path: str
    # "source", "configuration" or "docs", of 40 lines; or "text": a message or a paragraph, in `lang`.
    kind: str
    lang: str
    text: str


def split_of(project: str) -> str:
    held_out = {} if project in GAZETTEERS else {0: "validation", 1: "test"}
    return held_out.get(zlib.crc32(project.encode()) % 7, "train")


def read_pieces(work: Path, split: str) -> list[Piece]:
    pieces = (Piece(**entry) for entry in corpus.read_lines(work / "pieces" / f"{split}.jsonl"))
    return [piece._replace(lang="no") if piece.lang in ("nb", "nn") else piece for piece in pieces]


def proper_nouns(work: Path, pieces: list[Piece]) -> ProperNouns:
    """Places in each language, and the people, firms and places of a Japanese dictionary."""
    found = defaultdict(list)
    for piece in pieces:
        if piece.project in GAZETTEERS and len(piece.text) < 24:
            found[corpus.LOCATION, piece.lang].append(piece.text)
    for kind, file in {"": "name", corpus.ORGANISATION: "org", corpus.LOCATION: "place"}.items():
        entries = (work / "packages" / _DICTIONARY / f"Noun.{file}.csv").read_text(encoding="euc-jp")
        for word, *columns in csv.reader(entries.splitlines()):
            part = "foreign" if re.fullmatch("[ァ-ヶー]{2,}", word) else {"名": "first", "姓": "last"}.get(columns[6])
            found[kind or part or "full", "ja"].append(word)
    return dict(found)


def _unpack(registry: str, name: str, folder: Path) -> None:
    if folder.exists():
        return
    partial = folder.with_name(folder.name + ".partial")
    partial.mkdir(parents=True, exist_ok=True)
    command = {
        "debian": ["apt-get", "download", name],
        "pypi": [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", name],
        "npm": ["npm", "pack", "--ignore-scripts", name],
    }[registry]
    if subprocess.run(command, cwd=partial, capture_output=True).returncode:
        print(f"{registry} has no {name}; going on without it", file=sys.stderr)
        return
    (archive,) = partial.iterdir()
    if registry == "debian":
        subprocess.run(["dpkg-deb", "--extract", archive, partial], check=True)
    else:
        shutil.unpack_archive(archive, partial, *(["zip"] if registry == "pypi" else []))
    archive.unlink()
    for sources in [path for path in partial.rglob("src.zip") if not path.is_symlink()]:
        shutil.unpack_archive(sources, sources.with_suffix(""))
    partial.rename(folder)


def _group_of(path: str) -> tuple[str, str] | None:
    """A file's kind, and its ending or language."""
    name = path.rpartition("/")[2].removesuffix(".gz").removesuffix(".txt" if ".rst" in path else "")
    ending, language = name.rpartition(".")[2].lower(), _LANGUAGE.search(path)
    if _CREDITS.search(name) or ".min." in name:
        return None
    if "/man/" in path or (language and ending in ("mo", "html")):
        return "text", language[1] if language else "en"
    return (_KIND_OF_ENDING[ending], ending) if ending in _KIND_OF_ENDING else None


def _texts(file: Path, kind: str) -> list[str]:
    if file.suffix == ".mo":
        with file.open("rb") as stream:
            catalogue = gettext.GNUTranslations(stream)._catalog
        blocks = [text for key, text in catalogue.items() if key and not re.search("(?i)translator|credit", str(key))]
    else:
        data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        content = data.decode()
        if kind != "text":
            lines = content.splitlines(keepends=True) if len(data) < _LARGEST_FILE else []
            pieces = ("".join(lines[start : start + LINES]) for start in range(0, len(lines), LINES))
            return [piece for piece in pieces if 80 < len(piece) < _LONGEST_PIECE]
        uncommented = re.sub(r'(?m)^[.\']\\".*', "", content)
        blocks = _PARAGRAPH.findall(content) if file.suffix == ".html" else re.split(r"\n\.[A-Z]{2}\b.*", uncommented)
    plain = (" ".join(html.unescape(_MARKUP.sub("", block)).split()) for block in blocks)
    return [text for text in plain if 3 < len(text) < 600 and "\\" not in text]


def _pieces(project: str, folder: Path) -> Iterator[Piece]:
    rng, groups = random.Random(project), defaultdict(list)
    for file in sorted(folder.rglob("*")):
        if (group := _group_of(f"/{file.relative_to(folder)}")) and not file.is_symlink() and file.is_file():
            groups[group].append(file)
    for (kind, variety), files in groups.items():
        found: dict[str, Path] = {}
        for file in rng.sample(files, min(len(files), _MOST_FILES)):
            with suppress(UnicodeError, OSError, LookupError, ValueError):  # a file that is not what its name says
                found |= dict.fromkeys(_texts(file, kind), file)
        # Languages that the tagger lacks prose in get more.
        most = _MOST_PIECES[kind] * (8 if variety in ("nb", "nn", "ja", "ko") else 1)
        for text in rng.sample(list(found), min(len(found), most)):
            yield Piece(project, str(found[text].relative_to(folder)), kind, variety if kind == "text" else "en", text)


def _descriptions(folder: Path, held_out: list[str]) -> Iterator[Piece]:
    """Debian's package descriptions: prose in which thousands of products with odd names act like people."""
    (folder / "partial").mkdir(parents=True, exist_ok=True)
    options = f"Dir::State::Lists={folder.resolve()}", "Dir::Cache=", f"Acquire::Languages={_DESCRIBED_IN}"
    subprocess.run(["apt-get", "update", *(f"-o{option}" for option in options)], capture_output=True, check=True)
    for file in sorted(folder.glob("*_Translation-*")):
        index = subprocess.run(["/usr/lib/apt/apt-helper", "cat-file", file], capture_output=True, check=True).stdout
        paragraphs = {
            " ".join(paragraph.split()): lang
            for package, lang, text in _DESCRIPTION.findall(index.decode())
            if not any(name in package for name in held_out)
            for paragraph in text.split("\n .\n")
        }
        yield from (Piece("descriptions", "", "text", lang, t) for t, lang in paragraphs.items() if 24 < len(t) < 600)


def harvest(work: Path) -> None:
    """Writes `pieces/SPLIT.jsonl`, unless they are there. A project is in one split only."""
    if (work / "pieces").exists():
        return
    packages = [
        (registry, name, work / "packages" / f"{registry}-{name.replace('/', '-')}")
        for registry, names in corpus.read_lexicon("packages.txt").items()
        for name in names
    ]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(_unpack, *zip(*packages, strict=True)))
    splits = defaultdict(list)
    for _, _, folder in packages:
        splits[split_of(folder.name)] += _pieces(folder.name, folder)
    held_out = [name.split("/")[-1] for _, name, folder in packages if split_of(folder.name) != "train"]
    splits["train"] += _descriptions(work / "lists", held_out)
    (work / "pieces").mkdir()
    for split, pieces in splits.items():
        random.Random(split).shuffle(pieces)
        lines = (json.dumps(piece._asdict(), ensure_ascii=False) + "\n" for piece in pieces)
        (work / "pieces" / f"{split}.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("build/tagger"))
    harvest(parser.parse_args().work)
