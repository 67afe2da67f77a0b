import base64
import json
import re
import stat
import tomllib
from pathlib import Path

import pytest

from tests.cli.conftest import run  # noqa: F401
from toolveil import Blocked, Gateway, Policy
from toolveil.detect import Doubt, Span
from toolveil.detect.rules import Rules
from toolveil.errors import ConfigError, Refused
from toolveil.evaluation.cases import load_cases, parse_case, sample
from toolveil.evaluation.score import Scorer
from toolveil.formats.calls import ToolCall
from toolveil.gateway import pipeline_of
from toolveil.oversight.explain import explain, watch
from toolveil.oversight.explain.case import corrected_case
from toolveil.oversight.trail import Trail

# ruff: noqa: F811
SUPPORT = (Path(__file__).parents[2] / "examples" / "support-agent.toml").read_text()
EMAIL = "mira@example.com"
TEXT = f"Order number 415-555-0137 is late, says {EMAIL}"


def pasted(policy, toml):
    """As the manual says: each line under its table, in place of any for the same setting."""
    settings = tomllib.loads(policy) if isinstance(policy, str) else policy

    def put(table, lines):
        return table | {k: put(table.get(k, {}), v) if isinstance(v, dict) else v for k, v in lines.items()}

    return put(settings, tomllib.loads(toml))


def explained(gateway, tool, arguments, *missed):
    watched = watch(pipeline_of(gateway), ToolCall(tool, arguments))
    return explain(gateway.policy, watched, missed, show_values=True)


def fate_of(point, gateway, tool, arguments):
    """What the whole pipeline does with the value."""
    for other in explained(gateway, tool, arguments).finds:
        if other.finding.path == point.finding.path and other.start <= point.start and point.end <= other.end:
            return {"passed": "let", "redacted": "redact", "blocked": "block"}[other.finding.action]
    return "let"


def check_every_change(gateway, settings, tool, arguments):
    explanation, purposes = explained(gateway, tool, arguments), []
    for point in explanation.finds + explanation.near_misses:
        for change in point.changes:
            with Gateway(Policy(**pasted(settings, change.toml)), store=gateway.store) as changed:
                fates = [fate_of(point, each, tool, arguments) for each in (gateway, changed)]
            assert fates[0] != fates[1] == change.purpose.split()[0], change.toml
            purposes.append(fates[1])
    return purposes


@pytest.mark.parametrize(
    ("policy", "tool", "arguments", "purposes"),
    [
        ("", "send", {"body": TEXT}, "let let redact"),
        ("", 'a "b".*', {"x.y": [{"é\n": EMAIL}]}, "let let"),
        ("", "sms", {"phone": 4155550137}, "let redact let"),
        ("", "sms", {"order_id": "415-555-0137", "by": {EMAIL: 1}}, "let redact let redact"),
        (SUPPORT, "send_email", {"to": EMAIL}, "let let"),
        (f"observe = true\n{SUPPORT}", "send_email", {"cc": EMAIL}, "redact let"),
        (SUPPORT, "web_search", {"q": "SSN 536-22-1948"}, "redact let let"),
        (SUPPORT, "lookup_customer", {"email": EMAIL}, "redact"),
        (SUPPORT, "send", "Write to help@acme.example or ring +1 800 555 0199", "redact redact"),
        ('categories = ["EMAIL"]\n[custom.BADGE]\nwords = ["b1"]', "send", "Ring 415-555-0137", "redact"),
        (
            '[custom.PHONE]\npattern = "x\\\\d{3}"',
            "send",
            "ssh me@build.example.com # order 415-555-0137",
            "redact redact",
        ),
        ("[tools.crm]\ninside = true", "crm", {"email": EMAIL}, "block"),
    ],
)
def test_each_line_does_what_it_says(make_gateway, policy, tool, arguments, purposes):
    settings = tomllib.loads(policy) | {"rules_only": True}
    assert check_every_change(make_gateway(**settings), settings, tool, arguments) == purposes.split()


def test_on_golden_calls_each_line_works_and_an_uncorrected_case_has_no_fault(make_gateway):
    gateway, purposes = make_gateway(rules_only=False), []
    scorer = Scorer(gateway.policy.all_categories)
    for case in sample(load_cases(), 25):
        purposes += check_every_change(gateway, {}, case.tool_name, case.arguments)
        watched = watch(pipeline_of(gateway), ToolCall(case.tool_name, case.arguments))
        if not isinstance(watched.outcome, Blocked):
            outcome = scorer.sent(parse_case(corrected_case(watched, (), ())), watched.outcome.arguments)
            assert (outcome.leaked, outcome.damaged) == ([], False), case.id
    assert {"let", "redact"} <= set(purposes)


@pytest.mark.parametrize(
    ("policy", "status"),
    [
        ('[tools."s*"]\nblock = ["cc", "bcc"]', "blocked"),
        ("observe = true", "observed"),
        ("[tools.send]\nbypass = true", "bypassed"),
    ],
)
def test_what_concerns_the_whole_call_has_its_line(make_gateway, policy, status):
    gateway = make_gateway(**tomllib.loads(policy), rules_only=False)
    assert getattr(watch(pipeline_of(gateway), ToolCall("send", {"cc": EMAIL})).outcome, "status", "blocked") == status
    [change] = explained(gateway, "send", {"cc": EMAIL}).changes
    assert make_gateway(**pasted(policy, change.toml)).redact("send", {"cc": EMAIL}).arguments == {"cc": "<EMAIL_1>"}


def test_a_find_below_the_threshold_is_a_near_miss(make_gateway):
    strict = make_gateway(rules_only=False, tagger={"threshold": 0.9999})
    misses = [
        p for case in sample(load_cases(), 25) for p in explained(strict, case.tool_name, case.arguments).near_misses
    ]
    weak = [point.finding for point in misses if point.cleared_by == "its score is below the threshold of 0.9999"]
    assert {finding.detector for finding in weak} == {"tagger"}
    assert all(0.05 <= finding.score <= 1 for finding in weak)


def test_a_find_that_lacked_evidence_says_which(make_gateway):
    gateway = make_gateway(rules_only=False)
    watched = watch(pipeline_of(gateway), ToolCall("run", {"code": "import os\nfor row in rows:\n    print(row)\n"}))
    scan = watched.redaction.reading.scan
    scan.doubts = [Doubt(Span(scan.fields[-1], 21, 25, "PERSON_NAME", "tagger", 0.7), "evidence")]
    misses = explain(gateway.policy, watched, show_values=False).near_misses
    assert ("rows", "in a string of source code it takes a score of 0.85") in [
        (miss.text, miss.cleared_by) for miss in misses
    ]


def test_base64_is_no_near_miss(gateway):
    encoded = base64.b64encode(b"To: marnie.oduya@example.com\r\nSubject: Keys\r\n\r\nLeft them.").decode()
    assert explained(gateway, "send", {"raw": encoded}).near_misses == []


def test_an_ordinary_call_looks_for_no_near_miss(gateway, monkeypatch):
    monkeypatch.delattr(Rules, "near_misses")
    assert gateway.redact("send", TEXT).arguments.endswith("<EMAIL_1>")


def test_findings_carry_their_evidence_into_the_trail(database, make_gateway):
    gateway = make_gateway(rules_only=False)
    call = gateway.redact("send", {"body": f"Please tell Mira Holt at {EMAIL}"})
    [record] = Trail(gateway.store, None).call(call.call_id)
    name, address = evidence = [(finding.rule, finding.score) for finding in call.findings]
    assert (name[0], 0.35 <= name[1] <= 1, address) == ("", True, ("email", 1.0))
    assert [(finding["rule"], finding["score"]) for finding in record.as_json()["findings"]] == evidence


@pytest.fixture
def call(tmp_path):
    (tmp_path / "call.json").write_text(json.dumps({"tool_name": "send", "arguments": {"body": f"Zorbo: {TEXT}"}}))
    return tmp_path / "call.json"


def test_the_command_quotes_nothing_that_the_tool_does_not_get(run, call):
    line = json.loads((result := run("redact", call, "--explain")).stdout)
    explanation = line.pop("explanation")
    assert line == json.loads(run("redact", call).stdout)
    assert [(find["rule"], len(find["changes"])) for find in explanation["finds"]] == [("email", 1)]
    assert [miss["text"] for miss in explanation["near_misses"]] == ["415-555-0137"]
    assert EMAIL not in result.output
    assert EMAIL in run("redact", call, "--explain", "--show-values").stdout
    for policy in ('[tools.send]\nblock = [{categories = ["EMAIL"]}]', "review = true"):
        stopped = run("redact", call, "--explain", policy=f"rules_only = true\n{policy}").stdout
        assert "the words before it" in stopped
        assert not re.search("mira|555-0137", stopped)


def test_a_value_that_nothing_came_close_to_gets_its_line(run, call, make_gateway):
    result = run("redact", call, "--explain", "--missed", "person name=zorbo")
    miss = json.loads(result.stdout)["explanation"]["near_misses"][0]
    gateway = make_gateway(**tomllib.loads(miss["changes"][0]["toml"]))
    assert (miss["cleared_by"], gateway.redact("t", "Zorbo").arguments) == ("no detector came close", "<PERSON_NAME_1>")


def test_the_corrected_case_joins_the_dataset(run, call, tmp_path):
    dataset, earlier = tmp_path / "cases.jsonl", '{"id": "a",  "tool_name": "t", "arguments": {"n": 1.10}, "pii": []}'
    saving = ("redact", call, "--save-case", dataset)
    run(*saving)
    assert stat.S_IMODE(dataset.stat().st_mode) == 0o600
    dataset.write_text(earlier)
    run(*saving, "--missed", "PERSON_NAME=Zorbo", "--missed", "PHONE=415-555-0137", "--harmless", EMAIL)
    assert dataset.read_text().startswith(f"{earlier}\n")
    _, case = load_cases([dataset])
    labelled = [(label.category, case.arguments["body"][label.start : label.end]) for label in case.pii]
    assert labelled == [("PERSON_NAME", "Zorbo"), ("PHONE", "415-555-0137")]
    for options, message in [
        ((), "has this call already"),
        (("--missed", "Zorbo"), "CATEGORY=text"),
        (("--missed", "PHONE=Quill"), "does not hold"),
        (("--harmless", "late"), "nothing was found"),
    ]:
        with pytest.raises((ConfigError, Refused), match=message):
            run(*saving, *options)
    assert len(load_cases([dataset])) == 2


def test_a_case_labels_keys_and_leaves_what_is_allowed_unscored(make_gateway):
    gateway = make_gateway(tools={"send": {"allow": ["to"], "reshape": ["by"]}})
    watched = watch(pipeline_of(gateway), ToolCall("send", {"to": "bo@example.org", "by": {EMAIL: 1}}))
    case = parse_case(corrected_case(watched, (), ()))
    assert [label.place for label in case.pii + case.either] == [(("by", EMAIL), True), (("to",), False)]
