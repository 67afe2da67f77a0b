"""Labelled calls, and the files that hold them."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from unicodedata import normalize

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from toolveil import payload
from toolveil.categories import BUILT_IN
from toolveil.detect.phrases import splits_a_word
from toolveil.errors import Blocked, ToolveilError
from toolveil.evaluation.reading import Reading, opened
from toolveil.formats.callfile import Record, read_records
from toolveil.payload import jsontext
from toolveil.payload.fields import show_path
from toolveil.policy.tools import Category
from toolveil.support.files import bundled_folder

_MAX_PROBLEMS = 20
_Reader = Callable[[str], Reading]


class DatasetError(ToolveilError):
    """A dataset, a baseline or a recording cannot be used."""


class Place(NamedTuple):
    """A string or number in the arguments, or the key that `path` ends in."""

    path: payload.Path
    in_key: bool = False


@dataclass(frozen=True, slots=True, repr=False)
class Label:
    place: Place
    start: int
    end: int
    category: str = ""
    # For a value given by its text: where it lies in the `opened` reading, which tells it from the rest of a blob.
    inner: tuple[int, int] | None = None


@dataclass(frozen=True, slots=True)
class Case:
    id: str
    tool_name: str
    arguments: Any = field(repr=False)
    pii: tuple[Label, ...] = ()
    either: tuple[Label, ...] = ()
    slice: str = ""
    lang: str = ""
    is_bundled: bool = False


class _Written(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, value: Any) -> Any:
        """An export from a table writes null for each field that a row leaves out."""
        if not isinstance(value, dict):
            return value
        return {name: item for name, item in value.items() if item is not None or name == "arguments"}


class _WrittenLabel(_Written):
    model_config = ConfigDict(extra="forbid", strict=True)

    path: list[Any] | None = None
    start: int | None = None
    end: int | None = None
    text: Annotated[str, Field(min_length=1)] | None = None
    category: Category = ""
    in_key: bool = False


class _WrittenCase(_Written):
    id: str | int = ""
    tool_name: str
    arguments: Any
    # Required, so that unlabelled traffic is not scored as clean.
    pii: list[_WrittenLabel]
    either: list[_WrittenLabel] = Field(default_factory=list)
    slice: str = ""
    lang: str = ""


def leaves(value: Any, path: payload.Path = ()) -> Iterator[tuple[Place, str]]:
    """The text of each key, string and number, in the order of the document."""
    payload.check_depth(len(path))
    if isinstance(value, dict):
        for key, item in value.items():
            yield Place((*path, key), in_key=True), key
            yield from leaves(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from leaves(item, (*path, index))
    elif value is not None and not isinstance(value, bool):
        yield Place(path), value if isinstance(value, str) else jsontext.number_text(value)


def _occurrences(wanted: str, category: str, texts: dict[Place, str], read: _Reader) -> Iterator[tuple[bool, Label]]:
    """Each with whether it stands as whole words. A value may be spelled as it is sent, or as it reads."""
    # An accent can be typed in two ways, and a URL's query writes a space as "+".
    forms = dict.fromkeys([wanted, normalize("NFC", wanted), normalize("NFD", wanted)])
    pattern = re.compile("|".join(r"[\s+]".join(map(re.escape, form.split(" "))) for form in forms))
    for place, text in texts.items():
        reading = read(text)
        as_it_reads = pattern.search(reading.text)
        if not as_it_reads and reading.text == text:
            continue
        for match in pattern.finditer(reading.text if as_it_reads else text):
            inner = match.span() if as_it_reads else None
            is_whole = not any(splits_a_word(match.string, edge) for edge in match.span())
            yield is_whole, Label(place, *(reading.source(*inner) if inner else match.span()), category, inner)


def _resolve(written: _WrittenLabel, texts: dict[Place, str], read: _Reader) -> list[Label]:
    """Raises `ValueError` with a cause that quotes nothing."""
    start, end = written.start, written.end
    if written.path is not None:
        place = Place(tuple(written.path), written.in_key)
        if any(type(step) not in (str, int) for step in place.path) or place not in texts:
            raise ValueError(f"path does not lead to {'a key' if written.in_key else 'a string or a number'}")
        texts = {place: texts[place]}
    if start is not None or end is not None or written.text is None:
        if written.path is None or start is None or end is None:
            raise ValueError("give text, or else path, start and end")
        if not 0 <= start < end <= len(texts[place]):
            raise ValueError(f"start and end must mark a stretch of the {len(texts[place])} characters at path")
        if written.text is None:
            return [Label(place, start, end, written.category)]
    found = list(_occurrences(written.text, written.category, texts, read))
    if start is not None and end is not None:
        found = [(is_whole, label) for is_whole, label in found if start <= label.start and label.end <= end]
    if not found:
        raise ValueError(f"text does not occur {'in the arguments' if written.path is None else 'at that place'}")
    return [label for is_whole, label in found if is_whole] or [label for _, label in found]


def _without_repeats(labels: list[Label]) -> tuple[Label, ...]:
    """A given name that was also found inside the full name is no second value."""
    reach: dict[Place, int] = {}
    repeats = set()
    unique = dict.fromkeys(labels)
    found = [(label, *label.inner) for label in unique if label.inner]
    for label, _, end in sorted(found, key=lambda item: (item[1], -item[2])):
        if end <= reach.get(label.place, 0):
            repeats.add(label)
        reach[label.place] = max(end, reach.get(label.place, 0))
    return tuple(label for label in unique if label not in repeats)


def parse_case(
    value: Any, default_id: str = "", categories: Iterable[str] = BUILT_IN, *, is_bundled: bool = False
) -> Case:
    """Raises `ValueError` with a cause that quotes nothing."""
    if not isinstance(value, dict):
        raise ValueError("a case is a JSON object")
    try:
        written = _WrittenCase.model_validate(value)
    except ValidationError as error:
        raise ValueError(_first_problem(error)) from None
    texts = dict(leaves(written.arguments))
    read = cache(opened)  # each label asks for every text
    pii: list[Label] = []
    either: list[Label] = []
    for name, entries, labels in (("pii", written.pii, pii), ("either", written.either, either)):
        for index, entry in enumerate(entries):
            try:
                if labels is pii and entry.category not in categories:
                    raise ValueError(f"category must be one of {', '.join(categories)}")
                found = _resolve(entry, texts, read)
            except ValueError as error:
                raise ValueError(f"{name}[{index}]: {error}") from None
            labels += found
            if entry.text and entry.start is not None and entry.end is not None:  # the rest of the span is not scored
                either.append(Label(found[0].place, entry.start, entry.end))
    return Case(
        default_id if written.id == "" else str(written.id),
        written.tool_name,
        written.arguments,
        _without_repeats(pii),
        tuple(either),
        written.slice,
        written.lang,
        is_bundled,
    )


def _first_problem(error: ValidationError) -> str:
    problem = error.errors(include_input=False)[0]
    steps, message = problem["loc"][:3], problem["msg"]
    if problem["type"] == "extra_forbidden":  # the unknown key may be a value, written in the wrong place
        steps, message = steps[:2], f"a label has only {', '.join(_WrittenLabel.model_fields)}"
    elif problem["type"] == "model_type":
        message = 'a label is an object, such as {"text": "Mira", "category": "PERSON_NAME"}'
    return f"{show_path(steps[:1] if steps[0] == 'id' else steps, {})}: {message}"


def dataset_files(datasets: Sequence[Path]) -> list[Path]:
    """A folder stands for its .jsonl files, and nothing at all for the bundled sets."""
    folders_and_files = datasets or [bundled_folder("golden_datasets")]
    return [file for path in folders_and_files for file in (sorted(path.glob("*.jsonl")) if path.is_dir() else [path])]


def records_of(file: Path) -> Iterator[Record]:
    try:
        with file.open(encoding="utf-8", errors="surrogateescape") as lines:
            yield from read_records(lines)
    except OSError as error:
        raise DatasetError(f"cannot read {file}: {error.strerror}") from None


def load_cases(datasets: Sequence[Path] = (), categories: Iterable[str] = BUILT_IN) -> list[Case]:
    """Raises `DatasetError` with the file, line and cause of each malformed case."""
    cases: dict[str, Case] = {}
    problems = []
    for file in dataset_files(datasets):
        is_bundled = file.resolve().parent == bundled_folder("golden_datasets").resolve()
        # Counted by case and not by line, so that blank lines and indentation change no id.
        for number, record in enumerate(records_of(file), 1):
            try:
                case = parse_case(record.checked_value(), f"{file.name}:{number}", categories, is_bundled=is_bundled)
                if cases.setdefault(case.id, case) is not case:
                    raise ValueError("an earlier case has the same id")
            except (ValueError, Blocked) as error:
                problems.append(f"{file}:{record.line}: {error}")
    if problems:
        rest = [f"and {len(problems) - _MAX_PROBLEMS} more"] if len(problems) > _MAX_PROBLEMS else []
        raise DatasetError("\n".join(["malformed cases:", *problems[:_MAX_PROBLEMS], *rest]))
    return list(cases.values())


def sample(cases: Sequence[Case], size: int, seed: int = 0) -> list[Case]:
    """Picked by a hash of the id, so that neither the order of the files nor the Python version changes it."""
    ranked = sorted(cases, key=lambda case: hashlib.sha256(ascii((seed, case.id)).encode()).digest())
    chosen = {case.id for case in ranked[:size]}
    return [case for case in cases if case.id in chosen]
