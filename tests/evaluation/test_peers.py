import runpy
from pathlib import Path

from tests.evaluation.calls import case
from toolveil.evaluation.score import Scorer

redact_with = runpy.run_path(str(Path(__file__).parents[2] / "eval" / "peers_redactors.py"))["redact_with"]


def test_a_peers_spans_become_output_that_the_scorer_reads():
    spans = {"note": [(9, 13, "PHONE"), (4, 10, "PERSON_NAME")], "tel": [(0, 7, "PHONE")], "n": []}
    arguments = {"note": ["Ask Mira Holt now"], "tel": 4155550137, "n": 3}
    sent = redact_with(lambda text, keys: spans[keys[-1]], arguments)
    assert sent == {"note": ["Ask <PERSON_NAME_1> now"], "tel": "<PHONE_1>137", "n": 3}
    outcome = Scorer().sent(case(arguments, {"Mira Holt": "PERSON_NAME", "4155550137": "PHONE"}), sent)
    assert ([label.category for label in outcome.leaked], outcome.damaged) == (["PHONE"], False)
