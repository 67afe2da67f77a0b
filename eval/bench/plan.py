"""What a run measures: its sizes, and the workloads that several sections share."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bench import inputs
from bench.measure import Workload


@dataclass(frozen=True)
class Sizes:
    calls: int = 2000  # at most this many real calls
    prose: int = 100_000  # bytes
    rows: int = 1000
    repeats: int = 3  # of a large call, or of a start
    rounds: int = 200  # of a made-up small call
    values: int = 1_000_000
    records: int = 1_000_000


QUICK = Sizes(calls=20, prose=2000, rows=20, repeats=1, rounds=8, values=800, records=400)


@dataclass(frozen=True)
class Plan:
    sizes: Sizes
    data: Path | None
    with_presidio: bool
    is_quick: bool
    database_url: str | None

    @cached_property
    def inputs(self) -> inputs.Inputs:
        return inputs.load(self.data)

    def workloads(self, repeats: int = 1) -> dict[str, Workload]:
        """Real calls, prose and rows. Each repeat of a large call has other text."""
        rows = self.sizes.rows
        return {
            "calls": Workload(self.inputs.calls[: self.sizes.calls], may_block=True),
            "prose": Workload([part.call for part in self.inputs.prose.cut(self.sizes.prose, repeats)]),
            "rows": Workload([inputs.rows(rows, start=rows * repeat) for repeat in range(repeats)]),
        }

    @cached_property
    def labels(self) -> dict[str, str]:
        return {
            "calls": "A real call" if self.data else "A golden call",
            "prose": f"{self.sizes.prose // 1000} kB of prose",
            "rows": f"{self.sizes.rows:,} rows of 5 fields",
        }
