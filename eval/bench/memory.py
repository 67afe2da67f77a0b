"""One gateway's memory, over a long stream of values that never repeat."""

from functools import cache
from math import ceil
from typing import NamedTuple

from bench import inputs
from bench.measure import Workload, isolated, megabytes, time_calls
from bench.plan import Plan
from bench.report import size, table
from bench.sides import default_gateway, sender

# The id, the name, the email and the phone.
_VALUES_A_ROW = 4
_READINGS = 10


class Reading(NamedTuple):
    values: int
    resident: float
    peak: float


def _stream(values: int, most_rows_a_call: int) -> list[Reading]:
    rows, found = ceil(values / _VALUES_A_ROW / _READINGS), []
    with default_gateway() as gateway:
        for end in range(rows, rows * _READINGS + 1, rows):
            for first in range(end - rows, end, most_rows_a_call):
                call = inputs.rows(min(most_rows_a_call, end - first), first)
                time_calls(sender(gateway.redact), Workload([call]))
            found.append(Reading(end * _VALUES_A_ROW, megabytes("VmRSS"), megabytes("VmHWM")))
    return found


@cache
def readings(plan: Plan) -> list[Reading]:
    return isolated(_stream, plan.sizes.values, plan.sizes.rows)


def memory(plan: Plan) -> str:
    shown = (readings(plan)[tenths - 1] for tenths in (1, 2, 5, _READINGS))
    rows = ([f"{values:,}", size(resident), size(peak)] for values, resident, peak in shown)
    return table(["Distinct values so far", "Resident", "Peak"], rows)
