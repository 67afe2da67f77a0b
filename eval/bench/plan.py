"""What a run measures: its sizes, and the workloads that several sections share."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bench import inputs
from bench.measure import Workload

SMALL = ("api", "commands", "mcp", "source")


@dataclass(frozen=True)
class Sizes:
    calls: int = 1200  # at most this many small calls of a kind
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
    with_peers: bool
    is_quick: bool
    database_url: str | None

    @cached_property
    def inputs(self) -> inputs.Inputs:
        return inputs.load(self.data)

    def workloads(self, repeats: int = 1) -> dict[str, Workload]:
        """Small calls of each kind, then large ones. Each repeat of a large call has other text."""
        rows, size, seeds = self.sizes.rows, self.sizes.prose, range(repeats)
        return {
            **{kind: Workload(self.inputs.calls[kind][: self.sizes.calls], may_block=True) for kind in SMALL},
            "prose": Workload([part.call for part in self.inputs.prose.cut(size, repeats)]),
            "manual": Workload([inputs.manual(size, seed) for seed in seeds]),
            "rows": Workload([inputs.rows(rows, start=rows * seed) for seed in seeds]),
            "lock": Workload([inputs.lock_file(size, seed) for seed in seeds]),
            "numbers": Workload([inputs.numbers(size, seed) for seed in seeds]),
        }

    @cached_property
    def labels(self) -> dict[str, str]:
        size = f"{self.sizes.prose // 1000} kB"
        return {
            "api": "An API call" if self.data else "A golden call",
            "commands": "A command",
            "mcp": "An MCP call",
            "source": f"{inputs.SOURCE_LINES} lines of source",
            "prose": f"{size} of web posts" if self.data else f"{size} of prose",
            "manual": f"{size} of a manual",
            "rows": f"{self.sizes.rows:,} rows of 5 fields",
            "lock": f"{size} of a lock file",
            "numbers": f"{size} of numbers",
        }
