"""The geometry of the overview's stacked bars, in percent of the plot."""

import math
from collections import Counter
from datetime import date
from typing import NamedTuple

from toolveil.oversight.trail.filters import HOUR
from toolveil.oversight.trail.overview import Overview
from toolveil.server.console.pages import moment, tone
from toolveil.server.console.question import Question, day

_TONES = ("reached", "held", "stopped")
_LINES = 4
_MOST_LABELS = 14
_MOST_NARROW_LABELS = 4


class Block(NamedTuple):
    tone: str
    calls: int
    top: float
    height: float


class Bar(NamedTuple):
    day: date
    title: str
    label: str
    # Its label is left out on a narrow screen.
    is_minor: bool
    blocks: list[Block]


class Chart(NamedTuple):
    bars: list[Bar]
    # Each grid line's number and distance from the top.
    lines: list[tuple[int, float]]


def chart(counted: Overview, asked: Question, is_hourly: bool) -> Chart:
    zone, first, last = asked.zone, day(asked.first), day(asked.last)
    # An hour belongs to the day in which it starts. The first may start before the range, where a zone is off the hour.
    hours = range(counted.since or 0, counted.until or 0, HOUR)
    days = {hour: min(max(moment(hour, zone).date(), first), last) for hour in hours}
    stacks: dict[int | date, Counter[str]] = {hour if is_hourly else days[hour]: Counter() for hour in hours}
    for start, outcome, calls in counted.by_time:
        stacks[start if is_hourly else days[start]][tone(outcome)] += calls
    step = _round_step(max((stack.total() for stack in stacks.values()), default=0) / _LINES)
    spacing = math.ceil(len(stacks) / _MOST_LABELS)
    narrow_spacing = spacing * math.ceil(len(stacks) / (spacing or 1) / _MOST_NARROW_LABELS)
    bars = []
    for index, (when, stack) in enumerate(stacks.items()):
        if isinstance(when, date):
            of, title, label = when, f"{when:%A %d %B %Y}", f"{when:%a %d}" if len(stacks) < 32 else f"{when:%d %b}"
        else:
            start_time = moment(when, zone)
            of, title, label = days[when], f"{start_time:%A %d %B, %H:%M %Z}", f"{start_time:%H:%M}"
        label, is_minor = "" if index % spacing else label, index % narrow_spacing > 0
        bars.append(Bar(of, title, label, is_minor, _blocks(stack, step * _LINES)))
    return Chart(bars, [(step * line, 100 - 100 * line / _LINES) for line in range(_LINES + 1)])


def _blocks(stack: Counter[str], ceiling: int) -> list[Block]:
    blocks, top = [], 100.0
    for name in filter(stack.get, _TONES):
        height = 100 * stack[name] / ceiling
        top -= height
        blocks.append(Block(name, stack[name], round(top, 2), round(height, 2)))
    return blocks


def _round_step(least: float) -> int:
    unit: int = 10 ** math.floor(math.log10(max(least, 1)))
    return next(unit * factor for factor in (1, 2, 3, 4, 5, 6, 8, 10) if unit * factor >= least)
