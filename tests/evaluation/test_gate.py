import json
from pathlib import Path

import pytest

from tests.evaluation.calls import dataset, save, written
from toolveil.detect.rules import Rules
from toolveil.errors import ToolveilError

GATE = ("--baseline", "baseline.json")
BLOCK_ALL = 'rules_only = true\n[tools."*"]\nblock = ["**"]'
NO_PHONES = 'rules_only = true\ncategories = ["EMAIL"]'


@pytest.fixture(autouse=True)
def baseline(evaluate, calls):
    assert evaluate(calls, *GATE, "--update-baseline").exit_code == 0
    return Path("baseline.json")


def failed(result):
    checks = [line[8:].partition(":")[0] for line in result.stdout.splitlines() if line.startswith("FAILED")]
    assert result.exit_code == bool(checks)
    return checks


def test_an_unchanged_gateway_passes_and_the_baseline_holds_no_call(evaluate, calls, baseline):
    assert failed(evaluate(calls, *GATE)) == []
    assert not any(text in baseline.read_text() for text in ("Wendelin", "example.com", "body"))


def test_fails_when_a_detector_is_taken_out(evaluate, calls, baseline, monkeypatch):
    before, detect = baseline.read_text(), Rules.detect
    monkeypatch.setattr(Rules, "detect", lambda *given: [span for span in detect(*given) if span.category != "PHONE"])
    result = evaluate(calls, *GATE)
    assert failed(result) == ["recall", "recall of PHONE"]
    assert "worse   phone: correct -> leaks 1 PHONE" in result.stdout
    assert baseline.read_text() == before


def test_tolerances(evaluate, calls):
    def run(*options):
        return failed(evaluate(calls, *GATE, *options, policy=NO_PHONES))

    assert run("--tolerance", 0.125) == ["recall of PHONE"]
    assert run("--tolerance", 0.124, "--category-tolerance", 1) == ["recall"]
    assert run("--tolerance", 0.125, "--category-tolerance", 1) == []


def test_fails_when_damage_rises(evaluate, calls):
    policy = 'rules_only = true\n[custom.PLACE]\nwords = ["Paris"]'
    assert failed(evaluate(calls, *GATE, policy=policy)) == ["damage", "damage by PLACE"]


def test_blocking_everything_cannot_pass_nor_become_the_baseline(evaluate, calls, baseline):
    before = baseline.read_text()
    assert failed(evaluate(calls, *GATE, policy=BLOCK_ALL)) == ["some calls get through", "damage ceiling", "damage"]
    forced = evaluate(calls, *GATE, "--update-baseline", "--max-damage", 1, policy=BLOCK_ALL)
    assert failed(forced) == ["some calls get through"]
    assert baseline.read_text() == before


def test_an_empty_or_shrunken_dataset_fails(evaluate, calls):
    assert "the dataset has cases" in failed(evaluate(save(calls, []), *GATE, "--html", "a.html", "--json", "a.json"))
    without = [case for case in dataset() if case["id"] != "name"]
    unlabelled = [case | {"pii": []} if case["id"] == "name" else case for case in dataset()]
    for cases in (without, unlabelled):
        assert failed(evaluate(save(calls, cases), *GATE)) == ["the dataset has not shrunk"]


def test_easy_new_cases_do_not_dilute_a_regression(evaluate, calls):
    easy = [written(["bo@example.com"], {"bo@example.com": "EMAIL"}, id=n) for n in range(20)]
    assert failed(evaluate(save(calls, dataset() + easy), *GATE)) == []
    assert "recall" in failed(evaluate(calls, *GATE, policy=NO_PHONES))


def test_an_update_accepts_a_regression_and_keeps_the_limits(evaluate, calls, baseline):
    assert failed(evaluate(calls, *GATE, "--update-baseline", "--min-recall", 0.7)) == []
    assert failed(evaluate(calls, *GATE, "--update-baseline", policy=NO_PHONES)) == []
    assert failed(evaluate(calls, *GATE, policy=NO_PHONES)) == []
    assert json.loads(baseline.read_text())["limits"]["min_recall"] == 0.7


def test_floors_need_no_baseline(evaluate, calls):
    assert failed(evaluate(calls, "--min-recall", 0.875)) == []
    assert failed(evaluate(calls, "--min-recall", 0.9)) == ["recall floor"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--baseline", "missing.json"], "make one with --update-baseline"),
        (["--baseline", "calls.jsonl"], "line 2 is not valid JSON"),
        (["--update-baseline"], "needs --baseline"),
        (["--json", "calls.jsonl"], "would be overwritten"),
        ([*GATE, "--json", "baseline.json"], "would be overwritten"),
        (["--replay", "replies.json"], "a policy that has an .llm. section"),
    ],
)
def test_bad_usage(evaluate, calls, options, message):
    with pytest.raises(ToolveilError, match=message):
        evaluate(calls, *options)


def test_a_baseline_as_people_save_it(evaluate, calls, tmp_path):
    file = tmp_path / "baseline.json"
    evaluate(calls, "--baseline", file, "--update-baseline")
    file.write_bytes(file.read_text().replace("EMAIL", "email").replace("\n", "\r\n\r\n").encode("utf-8-sig"))
    result = evaluate(calls, "--baseline", file)
    assert (result.exit_code, "Gate passed." in result.stdout) == (0, True)
