"""The scorer. It sees a case and what would have reached the tool, and nothing that a detector claims."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from toolveil.categories import BUILT_IN
from toolveil.errors import Blocked
from toolveil.evaluation.align import ZERO, Aligner, Alignment, telltales
from toolveil.evaluation.cases import Case, Label, Place
from toolveil.evaluation.reading import Reading, literal, opened, unescaped
from toolveil.payload import Kind, Path, Payload, jsontext

# The category of a hash or a mask, which name none.
UNNAMED = "(unnamed)"
_PII, _EITHER, _OTHER = 1 << 32, 0, -1  # also the price of keeping such a letter, when alignments tie


class Replacement(NamedTuple):
    """A stretch that did not arrive, and what it held."""

    category: str
    has_pii: bool
    has_other: bool


@dataclass(slots=True)
class Outcome:
    case: Case
    # What would have reached the tool.
    sent: Any = field(default=None, repr=False)
    # The cause, if the call was blocked.
    blocked: str = ""
    milliseconds: float = 0
    leaked: list[Label] = field(default_factory=list)
    damaged: bool = False
    damage: list[Label] = field(default_factory=list)
    replacements: list[Replacement] = field(default_factory=list)
    # The output is not the input with parts taken out, so nothing shows that any value is gone.
    unexplained: bool = False

    @property
    def damaged_by(self) -> list[str]:
        return sorted({replacement.category for replacement in self.replacements if replacement.has_other})


class _Unexplained(Exception):
    pass


class Scorer:
    def __init__(self, categories: Iterable[str] = BUILT_IN) -> None:
        self._aligner = Aligner(categories)

    def blocked(self, case: Case, cause: str = "blocked") -> Outcome:
        """Nothing leaks. It is damage, unless a value stands where no placeholder can."""
        return Outcome(case, blocked=cause, damaged=not any(_is_number_or_key(case, label) for label in case.pii))

    def sent(self, case: Case, arguments: Any) -> Outcome:
        outcome = Outcome(case, arguments)
        labels: defaultdict[Place, tuple[list[Label], list[Label]]] = defaultdict(lambda: ([], []))
        for kind, group in enumerate((case.pii, case.either)):
            for label in group:
                labels[label.place][kind].append(label)
        try:
            for place, before, after in _pairs(case.arguments, arguments):
                if before == after:
                    outcome.leaked += labels[place][0]
                else:
                    self._compare(outcome, place, before, after, *labels[place])
        except _Unexplained:
            return Outcome(case, arguments, leaked=list(case.pii), damaged=True, unexplained=True)
        outcome.damaged = bool(outcome.damage)
        return outcome

    def _compare(
        self, outcome: Outcome, place: Place, before: str, after: str, pii: list[Label], either: list[Label]
    ) -> None:
        read, reading, kinds, (kept, names) = self._align(before, after, pii, either)
        text, serials = reading.text, self._aligner.serials(read(after).text)
        for label in pii:
            covered = _covered(label, reading, read)
            is_smuggled = serials & telltales(text[covered.start : covered.stop])
            # A password can be all punctuation.
            letters = [index for index in covered if text[index].isalnum()] or covered
            if is_smuggled or any(kept[index] for index in letters):
                outcome.leaked.append(label)
        for is_kept, group in groupby(range(len(text)), kept.__getitem__):
            if is_kept:
                continue
            stretch = list(group)
            held = {kinds[index] for index in stretch}
            category = names.get(stretch[0]) or UNNAMED
            if held != {_EITHER}:
                outcome.replacements.append(Replacement(category, _PII in held, _OTHER in held))
            for is_labelled, part in groupby((i for i in stretch if text[i].isalnum()), lambda i: kinds[i] != _OTHER):
                if not is_labelled:
                    lost = list(part)
                    outcome.damage.append(Label(place, *reading.source(lost[0], lost[-1] + 1), category))

    def _align(
        self, before: str, after: str, pii: list[Label], either: list[Label]
    ) -> tuple[Callable[[str], Reading], Reading, list[int], Alignment]:
        """The strictest account of the change that fits. `literal` is for a cut through the middle of an escape."""
        for zeros in (False, True):
            for read in (unescaped, opened, literal):
                reading = read(before)
                kinds = _kinds(reading, read, pii, either, zeros=zeros)
                if alignment := self._aligner.exact(reading.text, read(after).text, kinds, zeros=zeros):
                    return read, reading, kinds, alignment
        for read in (opened, unescaped):
            reading = read(before)
            kinds = _kinds(reading, read, pii, either, zeros=True)
            if alignment := self._aligner.loose(reading.text, read(after).text, kinds):
                return read, reading, kinds, alignment
        raise _Unexplained


def _covered(label: Label, reading: Reading, read: Callable[[str], Reading]) -> range:
    if label.inner and read is opened:
        return range(*label.inner)
    first = bisect_right(reading.sources, label.start, key=lambda source: source[1])
    return range(first, bisect_left(reading.sources, label.end, key=lambda source: source[0]))


def _kinds(
    reading: Reading, read: Callable[[str], Reading], pii: Sequence[Label], either: Sequence[Label], *, zeros: bool
) -> list[int]:
    """What each character is. Only letters and digits are scored."""
    kinds = [_OTHER] * len(reading.text)
    for match in ZERO.finditer(reading.text) if zeros else ():  # these read as placeholders in the output
        kinds[match.start()] = _EITHER
    for kind, labels in ((_EITHER, either), (_PII, pii)):
        for label in labels:
            for index in _covered(label, reading, read):
                kinds[index] = kind
    return [kind if character.isalnum() else _EITHER for kind, character in zip(kinds, reading.text, strict=True)]


def _pairs(before: Any, after: Any, path: Path = ()) -> Iterator[tuple[Place, str, str]]:
    """Each key, string and number with what became of it. Members pair up by position, since a key may be replaced."""
    if isinstance(before, dict) and isinstance(after, dict) and len(before) == len(after):
        for key, new_key in zip(before, before if before.keys() == after.keys() else after, strict=True):
            yield Place((*path, key), in_key=True), key, new_key
            yield from _pairs(before[key], after[new_key], (*path, key))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from _pairs(*pair, (*path, index))
    elif isinstance(before, dict | list) or isinstance(after, dict | list):
        raise _Unexplained
    else:
        old, new = (value if isinstance(value, str) else jsontext.dumps(value) for value in (before, after))
        yield Place(path), old, new


def _is_number_or_key(case: Case, label: Label) -> bool:
    """In the arguments themselves, or in JSON that one of their strings holds."""
    holder = case.arguments
    for step in label.place.path:
        holder = holder[step]
    if label.place.in_key or not isinstance(holder, str):
        return True
    value = value_of(label, holder)
    try:
        fields = [field for field in Payload(holder).fields if value in field.text]
    except Blocked:
        return False
    as_a_whole = [field for field in fields if field.text == value]
    return bool(fields) and all(field.kind is not Kind.STRING for field in as_a_whole or fields)


def value_of(label: Label, text: str) -> str:
    """The labelled stretch of `text`, as it reads."""
    return opened(text).text[slice(*label.inner)] if label.inner else unescaped(text[label.start : label.end]).text
