"""A text as the difference from another, so that a redacted message can be kept without its words."""

from collections.abc import Iterable, Iterator

from toolveil.placeholders import WRITTEN_TOKEN

# Stretches to copy from the other text, as [start, end], and what stands between them.
Delta = list[str | list[int]]

# In characters. Further away, a stretch is not looked for, which keeps the time linear.
_REACH = 8000
_SHORTEST_SPLIT = 48


def difference(before: str, after: str) -> Delta:
    delta: Delta = []
    position = 0

    def steps(stretch: str) -> Iterator[str | list[int]]:
        nonlocal position
        start = before.find(stretch, position, position + len(stretch) + _REACH)
        if start < 0:
            start = before.find(stretch, max(position - _REACH, 0), position + len(stretch))
        if start >= 0:
            position = start + len(stretch)
            yield [start, position]
        elif len(stretch) < _SHORTEST_SPLIT:
            yield stretch
        else:  # something in it was written anew, such as base64
            yield from steps(stretch[: len(stretch) // 2])
            yield from steps(stretch[len(stretch) // 2 :])

    def add(more: Iterable[str | list[int]]) -> None:
        for step in more:
            if isinstance(step, str) and delta and isinstance(last := delta[-1], str) and len(last) < _REACH:
                delta[-1] = last + step
            else:
                delta.append(step)

    done = 0
    for token in WRITTEN_TOKEN.finditer(after):
        add([*steps(after[done : token.start()]), token[0]])
        done = token.end()
    add(steps(after[done:]))
    return delta


def patched(before: str, delta: Delta) -> str:
    return "".join([step if isinstance(step, str) else before[step[0] : step[1]] for step in delta])
