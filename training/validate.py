"""Scores a model on the validation split, through the real gateway: python -m training.validate --data FOLDER"""

import argparse
import json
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

_MOST_CALLS_PER_TOOL = 40
_TEXTS_PER_DOCUMENT = 8


def case_of(call: dict[str, Any], number: int) -> Case:
    """A call with marks in it, as a case with offsets."""
    labels: dict[str, list[dict[str, Any]]] = {"pii": [], "either": []}

    def unmarked(text: str, path: list[Any], in_key: bool = False) -> str:
        plain = corpus.MARK.sub(r"\3", text)
        start = 0
        for part in corpus.parts_of(text):
            label = {"path": [*path, plain] if in_key else path, "start": start, "end": start + len(part.text)}
            if part.category == corpus.EITHER:
                labels["either"].append(label | {"in_key": in_key})
            elif part.category:
                labels["pii"].append(label | {"in_key": in_key, "category": part.category})
            start = label["end"]
        return plain

    def walk(value: Any, path: list[Any]) -> Any:
        if isinstance(value, dict):
            return {(name := unmarked(key, path, True)): walk(item, [*path, name]) for key, item in value.items()}
        if isinstance(value, list):
            return [walk(item, [*path, index]) for index, item in enumerate(value)]
        if isinstance(value, str):
            return json.loads(unmarked(value, path)) if value.startswith("[[#") else unmarked(value, path)
        return value

    return parse_case(call | {"id": number, "arguments": walk(call["arguments"], [])} | labels)


def validation_cases(data: Path) -> list[Case]:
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
    return [case_of(call, number) for number, call in enumerate([*own, *documents(own), *public])]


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
        name = outcome.case.slice
        groups[name if name.startswith(("public", "documents")) else "own"].append(outcome)
    return "  ".join(
        f"{name} {sum(len(o.leaked) for o in group)}/{sum(len(o.case.pii) for o in group)}"
        f" {sum(o.damaged for o in group)}/{len(group)} {sum(o.milliseconds for o in group) / len(group):.1f}ms"
        for name, group in sorted(groups.items())
    )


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
        print(repr(line)[1:-1], f"({outcome.case.tool_name})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", type=Path, help="default: the built-in one")
    parser.add_argument("--threshold", type=float, nargs="*", default=[None])
    parser.add_argument("--screen", choices=("on", "off"), nargs="*", default=["on"])
    parser.add_argument("--errors", action="store_true", help="print each leak and each harm")
    options = parser.parse_args()
    logging.disable()
    cases = validation_cases(options.data)
    print("for each slice: values leaked, calls damaged, mean time")
    for threshold, screen in product(options.threshold, options.screen):
        tagger = {"model": options.model, "threshold": threshold, "screen": screen == "on"}
        outcomes = run_cases(cases, Policy.model_validate({"tagger": tagger}))
        for outcome in outcomes if options.errors else ():
            show_errors(outcome)
        print(f"threshold {threshold}, screen {screen}: {summary(outcomes)}", flush=True)


if __name__ == "__main__":
    main()
