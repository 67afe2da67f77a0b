"""Scores a model on the validation split, through the real gateway: python -m training.validate --data FOLDER"""

import argparse
import logging
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from toolveil import Policy
from toolveil.evaluation.cases import Case, Label, leaves, parse_case
from toolveil.evaluation.runner import run_cases
from toolveil.evaluation.score import Outcome
from training import corpus
from training.traffic import datasets

_MOST_CALLS_PER_TOOL = 40
_TEXTS_PER_DOCUMENT = 8


def validation_cases(data: Path, work: Path) -> list[Case]:
    by_tool = defaultdict(list)
    for call in corpus.public_calls(data, held_out=True):
        by_tool[call["tool_name"]].append(call | {"slice": "public calls"})
    public = [call for calls in by_tool.values() for call in calls[:_MOST_CALLS_PER_TOOL]]
    public += [
        {"tool_name": "post", "arguments": {"text": example.marked}, "slice": "public text"}
        for name in corpus.VALIDATION_TEXTS
        for example in corpus.public_texts(data, name, held_out=True)
    ]
    own = list(corpus.own_calls("validation"))
    hard = [call | {"slice": "hard"} for call in own if call["slice"] not in ("mcp", "articles")]
    others = [call | {"slice": f"articles {call['lang']}"} for call in own if call["slice"] == "articles"]
    others += [call for call in own if call["slice"] == "mcp"]
    calls = [*map(corpus.with_offsets, [*hard, *documents(hard), *others, *public])]
    calls += [call | {"slice": name} for name, real in datasets(data, work, "validation") for call in real]
    return [parse_case(call | {"id": number}) for number, call in enumerate(calls)]


def documents(calls: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The calls' prose once more, joined into long texts: the short cuts work differently there."""
    examples = [example for call in calls for example in corpus.examples_of(call) if example.text.count(" ") > 8]
    texts = [example.marked for example in sorted(examples, key=lambda example: example.lang)]
    for start in range(0, len(texts), _TEXTS_PER_DOCUMENT):
        document = "\n\n".join(texts[start : start + _TEXTS_PER_DOCUMENT])
        yield {"tool_name": "save_document", "arguments": {"text": document}, "slice": "documents"}


def summary(outcomes: list[Outcome]) -> str:
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.case.slice].append(outcome)
    rows = []
    for name, group in groups.items():
        leaked, values = sum(len(o.leaked) for o in group), sum(len(o.case.pii) for o in group)
        damaged, milliseconds = sum(o.damaged for o in group), sum(o.milliseconds for o in group) / len(group)
        leak, damage = (
            f"{leaked}/{values} {leaked / (values or 1):.1%}",
            f"{damaged}/{len(group)} {damaged / len(group):.1%}",
        )
        rows.append(f"{name:14} leak {leak:16} damage {damage:16} {milliseconds:.1f} ms")
    return "\n".join(rows)


def show_errors(outcome: Outcome) -> None:
    texts = dict(leaves(outcome.case.arguments))

    def quoted(label: Label) -> str:
        text, start, end = texts[label.place], label.start, label.end
        passage = f"{text[max(start - 40, 0) : start]}«{text[start:end]}»{text[end : end + 20]}"
        return f"{label.category} {label.place.path[-1:]} {passage}"

    lines = [f"LEAK {quoted(label)}" for label in outcome.leaked] + [
        f"HARM {quoted(label)}" for label in outcome.damage[:2]
    ]
    if outcome.blocked and outcome.damaged:
        lines.append(f"HARM blocked ({outcome.blocked}) {outcome.case.arguments}"[:300])
    for line in lines:
        print(repr(line)[1:-1], f"({outcome.case.slice}: {outcome.case.tool_name})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("build/tagger"), help="where the real text is")
    parser.add_argument("--only", nargs="*", help="slices, by their first word")
    parser.add_argument("--model", type=Path, help="default: the built-in one")
    parser.add_argument("--threshold", type=float, nargs="*", default=[None])
    parser.add_argument("--screen", choices=("on", "off"), nargs="*", default=["on"])
    parser.add_argument("--errors", action="store_true", help="print each leak and each harm")
    options = parser.parse_args()
    logging.disable()
    cases = validation_cases(options.data, options.work)
    cases = [case for case in cases if not options.only or case.slice.split()[0] in options.only]
    for threshold, screen in product(options.threshold, options.screen):
        tagger = {"model": options.model, "threshold": threshold, "screen": screen == "on"}
        outcomes = run_cases(cases, Policy.model_validate({"tagger": tagger}))
        for outcome in outcomes if options.errors else ():
            show_errors(outcome)
        print(f"threshold {threshold}, screen {screen}:\n{summary(outcomes)}", flush=True)


if __name__ == "__main__":
    main()
