"""Time and memory for an input and for ten times as much."""

from bench import inputs
from bench.measure import WARM_UP, Call, isolated, megabytes, reset_peak, timed
from bench.plan import Plan
from bench.report import duration, ratio, size, table, verdict
from bench.sides import default_gateway, sender

_RUNS = {
    "Digits": "0123456789",
    "`@`": "@",
    "`a@a@a@`": ["a@"],
    "Quotes": "\"'",
    "Opening brackets": "[",
    "Mixed brackets": "[]{}()<>",
    "Escapes": ["%41", "&amp;", "\\n", "\u200b"],
    "Open tags": ['<a b="'],
}
# "About ten times".
_LINEAR = 13
# Less than this comes out of memory that the process already has, and would make any ratio.
_LEAST_MEGABYTES = 2


def _cost(call: Call) -> tuple[float, float, bool]:
    """Milliseconds, the megabytes that it added at its peak, and whether it was allowed."""
    with default_gateway() as gateway:
        send = sender(gateway.redact)
        send(*WARM_UP)
        reset_peak()
        before = megabytes("VmRSS")
        taken, is_allowed = timed(send, *call)
        return taken, megabytes("VmHWM") - before, is_allowed


def _calls(plan: Plan, tenths: int) -> dict[str, Call]:
    length, rows = plan.sizes.prose * tenths // 10, plan.sizes.rows * tenths // 5
    return {
        "Prose": plan.inputs.prose.cut(length, 1)[0].call,
        "Rows": inputs.rows(rows),
        "A lock file": inputs.lock_file(length, 0),
        "Numbers": inputs.numbers(length, 0),
        "Addresses under a huge key": inputs.under_a_huge_key(length, rows),
        "Spellings of one password": inputs.spellings(rows),
        **{name: inputs.run_of(pieces, length) for name, pieces in _RUNS.items()},
        "Nested encodings": inputs.nested_encodings(length),
    }


def scaling(plan: Plan) -> str:
    small, large, rows = _calls(plan, 1), _calls(plan, 10), []
    for name in small:
        # On one core, since only the larger call might be spread over several.
        costs = (isolated(_cost, calls[name], one_core=True) for calls in (small, large))
        (time, time_10), (memory, memory_10), allowed = zip(*costs, strict=True)
        base = max(memory, _LEAST_MEGABYTES)
        times = duration(time), duration(time_10), ratio(time_10, time)
        memories = size(memory), size(memory_10), ratio(memory_10, base)
        result = verdict(max(time_10 / time, memory_10 / base) <= _LINEAR)
        rows.append([name if all(allowed) else f"{name} (blocked)", *times, *memories, result])
    header = ["Input", "Time, n", "10n", "Ratio", "Memory added, n", "10n", "Ratio", f"At most {_LINEAR}x"]
    note = (
        f"n is {plan.sizes.prose // 10:,} bytes, or {plan.sizes.rows // 5} rows."
        f" In a ratio, memory at n counts as at least {_LEAST_MEGABYTES} MB."
    )
    return table(header, rows, note)
