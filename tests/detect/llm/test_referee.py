"""The referee, behind the real tagger stage. Only the network's scores are given, so that no retraining moves them."""

import json
import math
import re

import httpx
import pytest
import sqlalchemy as sa

from tests.detect.llm.model import completion, says, shown, verdict
from tests.detect.llm.test_servers import assert_openai_takes, reasoning_model
from toolveil import Blocked, Policy
from toolveil.detect import Span
from toolveil.detect.tagger import Tagger
from toolveil.errors import Cause
from toolveil.evaluation.cases import load_cases, sample
from toolveil.gateway import pipeline_of
from toolveil.pipeline.request import Request
from toolveil.session import memory_of
from toolveil.store.tables import audit_originals, audit_values

# The tagger knows each of these only with a capital.
SCORES = {"Mira Holt": 0.99, "Ada Quill": 0.85, "Jordan": 0.6, "Zorbo Vex": 0.2, "Tw1light": 0.2, "Lumo Park": 0.5}
NAME = "<PERSON_NAME_1>"


@pytest.fixture
def refereed(with_llm, monkeypatch):
    def find(tagger, scan):
        for field in scan.fields:
            for match in re.finditer("|".join(SCORES), scan.unread(field)):
                score, category = SCORES[match[0]], "SECRET" if "1" in match[0] else "PERSON_NAME"
                if score >= tagger._weakest:
                    yield Span(field, *match.span(), category, "tagger" if score > 0.4 else "referee", score)

    monkeypatch.setattr(Tagger, "_find", lambda *given: list(find(*given)))
    return lambda **policy: with_llm(task="referee", policy={"tagger": {"threshold": 0.4}} | policy)


def trail_of(gateway):
    with gateway.store.database.begin() as connection:
        columns = (audit_values.c[name] for name in ("category", "path", "detector", "action"))
        originals = connection.scalar(sa.select(sa.func.count()).select_from(audit_originals))
        return [tuple(row) for row in connection.execute(sa.select(*columns))], originals


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("fly to Jordan", "place", "fly to Jordan"),
        ("ask Jordan", "person", f"ask {NAME}"),
        ("ask Jordan", "private", f"ask {NAME}"),
        ("ask Zorbo Vex", "person", f"ask {NAME}"),
        ("buy Zorbo Vex", "product", "buy Zorbo Vex"),
        ("try Tw1light", "private", "try <SECRET_1>"),
        ("try Tw1light", "product", "try Tw1light"),
    ],
)
def test_a_verdict_clears_a_doubtful_name_or_confirms_a_weak_find(refereed, model, text, kind, expected):
    model.answers(says({"is": kind}))
    assert refereed().redact("note", {"a": text}).arguments == {"a": expected}


@pytest.mark.parametrize(
    ("text", "chances", "is_redacted"),
    [
        ("Jordan", {"place": 0.999, "person": 0.001}, False),
        ("Jordan", {"place": 0.999, "word": 0.0005, "\n": 0.0005}, False),
        ("Ada Quill", {"place": 0.55, "person": 0.45}, True),
        ("Zorbo Vex", {"person": 0.51, "place": 0.49}, False),
        ("Zorbo Vex", {"person": 0.999, "place": 0.001}, True),
    ],
)
def test_log_probabilities_are_weighed_with_the_score(refereed, model, text, chances, is_redacted):
    model.answers(httpx.Response(200, json=verdict(**chances)))
    assert refereed().redact("note", {"a": text}).arguments == {"a": NAME if is_redacted else text}


@pytest.mark.parametrize(
    "logprobs", [None, {}, {"content": None}, {"content": [{"token": "x", "top_logprobs": []}]}, 3]
)
def test_unusable_log_probabilities_leave_the_plain_verdict(refereed, model, logprobs):
    model.answers(httpx.Response(200, json=completion({"is": "place"}, logprobs=logprobs)))
    assert refereed().redact("note", {"a": "Jordan"}).arguments == {"a": "Jordan"}


def test_it_sees_one_doubt_with_its_keys_and_nearby_text_and_no_other_find(refereed, model):
    model.answers(says({"is": "place"}))
    text = f"{'far ' * 40}Mira Holt (mira@example.org) «flies» to Jordan with Ada Quill{' on' * 40} end"
    call = refereed().redact("note", {"trip": {"plan": text}, "other": "unrelated"})
    assert call.arguments["trip"]["plan"] == text.replace("Mira Holt", NAME).replace("mira@example.org", "<EMAIL_1>")
    about_jordan = next(body for body in model.bodies if shown(body)["phrase"] == "Jordan")
    question = shown(about_jordan)
    assert (len(model.bodies), question["tool"], question["key"]) == (2, "note", "trip.plan")
    assert f'{NAME} (<EMAIL_1>) "flies" to «Jordan» with <PERSON_NAME_3>' in question["text"]
    assert not re.search("Mira|mira|Ada| end|unrelated", str(question))
    assert (about_jordan["logprobs"], about_jordan["response_format"]["json_schema"]["strict"]) == (True, True)
    assert_openai_takes(about_jordan["response_format"]["json_schema"]["schema"])


@pytest.mark.parametrize(
    ("arguments", "policy"),
    [
        ({"a": "Mira Holt at mira@example.org likes tea"}, {}),
        ({"first_name": "Jordan"}, {}),
        ({"a": "Jordan"}, {"tools": {"note": {"skip_llm": True}}}),
        ({"a": "Jordan"}, {"exempt": {"terms": ["Jordan"]}}),
        ({"a": "Jordan"}, {"categories": ["EMAIL"]}),
        ({"a": "Jordan"}, {"tools": {"note": {"allow": ["a"]}}}),
        ({"Zorbo Vex": 1}, {}),
    ],
)
def test_no_doubt_no_request(refereed, model, arguments, policy):
    alone = refereed(**policy | {"tools": {"*": {"skip_llm": True}} | policy.get("tools", {})})
    assert refereed(**policy).redact("note", arguments).arguments == alone.redact("note", arguments).arguments
    assert model.requests == []


def test_a_value_that_the_session_knows_is_no_doubt(refereed, model):
    session = refereed().session(known={"PERSON_NAME": ["Ada Quill"]})
    assert "Ada" not in session.redact("note", {"a": "ask Ada Quill"}).arguments["a"]
    assert model.requests == []


def test_a_call_that_is_blocked_already_is_not_shown(refereed, model):
    with pytest.raises(Blocked, match="is a key") as caught:
        refereed(tools={"note": {"block": [{"categories": "EMAIL"}]}}).redact("note", {"Ada Quill": "a@example.org"})
    assert (model.requests, "Ada" in caught.value.reason) == ([], False)


def test_a_verdict_holds_only_for_its_span(refereed, model):
    model.route.side_effect = lambda request: says({"is": "place" if b"fly to" in request.content else "person"})
    session = refereed(style="typed").session()
    call = session.redact("note", {"a": "fly to Jordan", "b": "ask Jordan", "c": "ask Zorbo Vex", "d": "zorbo vex"})
    assert call.arguments == {"a": "fly to Jordan", "b": f"ask {NAME}", "c": "ask <PERSON_NAME_2>", "d": "zorbo vex"}
    assert session.redact("note", {"a": "zorbo vex", "b": "ask Jordan"}).arguments == {
        "a": "zorbo vex",
        "b": f"ask {NAME}",
    }


@pytest.mark.parametrize("kind", ["place", "person"])
def test_a_cleared_name_is_neither_repeated_nor_learned(refereed, model, kind):
    model.answers(says({"is": kind}))
    session = refereed().session()
    first = session.redact("note", {"a": "Lumo Park", "b": "lumo park"})
    later = session.redact("note", {"a": "lumo park"})
    assert [len(first.findings), len(later.findings)] == ([0, 0] if kind == "place" else [2, 1])


def test_a_cleared_name_blocks_nothing_and_stays_out_of_paths(refereed, model):
    model.answers(says({"is": "company"}))
    gateway = refereed(tools={"note": {"block": [{"categories": "PERSON_NAME"}]}})
    assert gateway.redact("note", {"Ada Quill": "Jordan"}).arguments == {"Ada Quill": "Jordan"}
    assert "Ada" not in str(trail_of(gateway))


def test_each_clearance_is_in_the_trail_with_its_sealed_original(refereed, model):
    model.route.side_effect = lambda request: says({"is": "place" if b"Jordan" in request.content else "person"})
    gateway = refereed()
    gateway.redact("note", {"a": "Jordan", "b": "Zorbo Vex", "c": "Tw1light"})
    rows = [("PERSON_NAME", "b", "referee", "redacted"), ("PERSON_NAME", "a", "referee", "cleared")]
    assert trail_of(gateway) == (rows, 2)


def test_a_name_that_is_redacted_after_all_is_no_clearance(refereed, model):
    model.route.side_effect = lambda request: says({"is": "place" if b"fly to" in request.content else "person"})
    gateway = refereed()
    assert "Lumo" not in str(gateway.redact("note", {"a": "fly to Lumo Park", "b": "ask Lumo Park"}).arguments)
    assert [row[-1] for row in trail_of(gateway)[0]] == ["redacted"] * 2


def test_a_name_that_a_later_request_gives_away_stays_in_no_earlier_one(refereed, model):
    model.answers(says({"is": "person"}))
    gateway = refereed()
    requests = [Request("note", {"a": "lumo park"}), Request("note", {"a": "ask Lumo Park"})]
    calls = [call for _, call in pipeline_of(gateway).start_together(requests, memory_of(gateway.session()))]
    assert "lumo" not in str([call.arguments for call in calls]).lower()


def test_equal_questions_are_asked_once(refereed, model):
    model.answers(says({"is": "place"}))
    rows = {"rows": [{"to": "Jordan"}] * 50}
    assert (refereed().redact("note", rows).arguments, len(model.requests)) == (rows, 1)


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (says({"is": "Jordan"}), Cause.LLM_REPLY),
        (says({"is": "place", "also": "Mira Holt"}), Cause.LLM_REPLY),
        (says("place"), Cause.LLM_REPLY),
        (httpx.Response(500), Cause.LLM_UNAVAILABLE),
    ],
)
def test_two_failures_block_and_alert(refereed, model, serve, failure, cause):
    model.answers(failure)
    webhook = serve()
    with pytest.raises(Blocked) as caught:
        refereed(alerts={"webhooks": [{"url": webhook.url}]}).redact("note", {"a": "ask Jordan"})
    assert (caught.value.cause, len(model.requests), webhook.wait_for(1)[0]["cause"]) == (cause, 2, cause)
    assert [(finding.path, finding.action) for finding in caught.value.findings] == [("a", "blocked")]


def test_a_reasoning_model_is_asked_without_temperature_and_log_probabilities(refereed, model):
    model.route.side_effect = reasoning_model(json.dumps({"is": "place"}))
    gateway = refereed()
    for _ in range(3):
        asked = len(model.requests)
        assert gateway.redact("note", {"a": "Jordan"}).arguments == {"a": "Jordan"}
    assert len(model.requests) == asked + 1


@pytest.mark.parametrize(
    ("policy", "error"),
    [
        ({"custom": {"PET": {"description": "a pet"}}}, 'PET .* llm.task = "find"'),
        ({"tagger": {"enabled": False}}, "tagger off"),
    ],
)
def test_what_a_referee_cannot_do_is_a_configuration_error(model, policy, error):
    with pytest.raises(ValueError, match=error):
        Policy(llm={"base_url": model.url, "model": "tiny", "task": "referee"}, **policy)


@pytest.mark.parametrize(
    ("text", "chance", "thought", "tagger", "expected"),
    [
        ("ask zorbo vex", 0.95, "", {}, f"ask {NAME}"),
        ("ask zorbo vex", 0.95, "<think>hm</think>", {}, f"ask {NAME}"),
        ("ask zorbo vex", 0.3, "", {}, "ask zorbo vex"),
        ("ask zorbo vex", 0.3, "", {"enabled": False}, f"ask {NAME}"),
        ("ask Zorbo Vex", 0.3, "", {}, f"ask {NAME}"),
    ],
)
@pytest.mark.usefixtures("refereed")
def test_a_finder_that_hesitates_needs_a_doubt_of_the_taggers(with_llm, model, text, chance, thought, tagger, expected):
    reply = json.dumps({"found": [{"value": text[4:], "category": "PERSON_NAME"}]})
    tokens = [
        {"token": token, "top_logprobs": [{"token": token, "logprob": math.log(likelihood)}]}
        for token, likelihood in ((thought, 0.01), (reply, chance))
    ]
    model.answers(httpx.Response(200, json=completion(thought + reply, logprobs={"content": tokens})))
    gateway = with_llm(reply="values", policy={"tagger": tagger})
    assert gateway.redact("note", {"a": text}).arguments == {"a": expected}


def test_the_real_tagger_hands_over_its_doubts_and_finds_the_same_otherwise(with_llm, make_gateway, model):
    def outcomes(gateway):
        for case in sample([case for case in load_cases() if case.slice == "prose"], 60):
            yield gateway.redact(case.tool_name, case.arguments).findings

    alone = [len(findings) for findings in outcomes(make_gateway(rules_only=False))]
    for kind, compared in (("person", int.__gt__), ("place", int.__lt__)):
        model.answers(says({"is": kind}))
        refereed = list(map(len, outcomes(with_llm(task="referee", policy={"tagger": {}}))))
        assert compared(sum(refereed), sum(alone))
        assert sum(map(int.__eq__, refereed, alone)) > len(alone) / 2
