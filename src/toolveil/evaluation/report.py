"""One run's results, in the shape that every output format starts from."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from toolveil.evaluation.cases import Label, leaves
from toolveil.evaluation.figures import Figures, Rate, by_category, figures, grouped
from toolveil.evaluation.gate import Verdict, tally
from toolveil.evaluation.score import Outcome, value_of
from toolveil.payload.fields import show_path

COLUMNS = ("Calls", "Values", "Leak rate", "Damage rate", "Precision", "Blocked", "ms p50/95/99")


def cells(row: Figures) -> list[str]:
    """A row's text under `COLUMNS`."""

    def shown(rate: Rate) -> str:
        return f"{rate} ({rate.interval})" if rate.total else str(rate)

    rates = map(shown, (row.leak_rate, row.damage_rate, row.precision, row.blocked))
    return [str(row.calls), str(row.leak_rate.total), *rates, latency(row)]


def latency(row: Figures) -> str:
    times = [time for name, time in row.latency_ms.items() if name != "mean"]
    return "/".join(f"{time:.1f}" if time < 100 else f"{time:.0f}" for time in times) or "-"


@dataclass(frozen=True)
class Report:
    # The outcomes with the policy cut off after each stage. The last are those of the whole policy.
    stages: Mapping[str, Sequence[Outcome]]
    # What was run: names and text, none of it from a call.
    about: Mapping[str, str]
    verdict: Verdict | None = None
    show_values: bool = False

    @property
    def outcomes(self) -> Sequence[Outcome]:
        return list(self.stages.values())[-1]

    @property
    def misses(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.leaked or outcome.damaged]

    @cached_property
    def overall(self) -> Figures:
        return figures(self.outcomes)

    @cached_property
    def tables(self) -> dict[str, dict[str, Figures]]:
        return {
            "stage": {name: figures(outcomes) for name, outcomes in self.stages.items()},
            "category": by_category(self.outcomes),
            "slice": grouped(self.outcomes, lambda outcome: outcome.case.slice),
            "language": grouped(self.outcomes, lambda outcome: outcome.case.lang),
        }

    @property
    def headline(self) -> str:
        leaks, damage = self.overall.leak_rate, self.overall.damage_rate
        return (
            f"Leak rate {leaks} ({leaks.count} of {leaks.total} values; recall {self.overall.recall}). "
            f"Damage rate {damage} ({damage.count} of {damage.total} calls)."
        )

    @property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        causes = sorted({outcome.blocked for outcome in self.outcomes} - {""})
        counts = [f"{cause} {sum(outcome.blocked == cause for outcome in self.outcomes)}" for cause in causes]
        notes = [f"Blocked calls by cause: {', '.join(counts)}."] if counts else []
        if unexplained := sum(outcome.unexplained for outcome in self.outcomes):
            notes.append(
                f"{unexplained} outputs could not be aligned with their input, and count as leaked and damaged."
            )
        return notes

    def quotes(self, outcome: Outcome) -> bool:
        return self.show_values or outcome.case.is_bundled

    def as_json(self) -> dict[str, Any]:
        verdict = self.verdict and {
            "passed": not self.verdict.failures,
            "checks": [check._asdict() for check in self.verdict.checks],
            "changes": [change._asdict() for change in self.verdict.changes],
        }
        return {
            "about": dict(self.about),
            "overall": asdict(self.overall),
            **{f"by_{name}": {k: asdict(v) for k, v in rows.items()} for name, rows in self.tables.items()},
            "gate": verdict,
            "misses": [self._miss(outcome) for outcome in self.misses],
        }

    def _miss(self, outcome: Outcome) -> dict[str, Any]:
        texts = dict(leaves(outcome.case.arguments))

        def span(label: Label) -> dict[str, str]:
            if not self.quotes(outcome):  # nor the path: a key can be personal
                return {"category": label.category}
            path, text = show_path(label.place.path, {}), value_of(label, texts[label.place])
            return {"category": label.category, "path": path, "text": text}

        return {
            "id": outcome.case.id,
            "summary": str(tally(outcome)),
            "leaked": [span(label) for label in outcome.leaked],
            "damaged": outcome.damaged,
            "damage": [span(label) for label in outcome.damage],
            "blocked": outcome.blocked or None,
            "unexplained": outcome.unexplained,
        }
