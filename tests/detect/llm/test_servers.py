"""What real servers need, and what they answer. The errors are in the words that OpenAI uses."""

import asyncio
import json
import time
from email.utils import formatdate

import httpx
import pytest

from tests.detect.llm.model import completion, says
from toolveil import Blocked, Policy
from toolveil.errors import ConfigError
from toolveil.policy import load_policy
from toolveil.support.retry_after import retry_after

CALL = {"a": "Tell Mira Holt"}
FOUND = json.dumps({"PERSON_NAME": ["Mira Holt"]})
REDACTED = {"a": "Tell <PERSON_NAME_1>"}


def reasoning_model(answer, refuses=("temperature", "logprobs", "top_logprobs")):
    """Its error names only the first field that it refuses."""

    def respond(request):
        for name in refuses:
            if name in json.loads(request.content):
                message = f"Unsupported parameter: '{name}' is not supported with this model."
                return httpx.Response(400, json={"error": {"message": message, "param": name}})
        return says(answer)

    return respond


BOTH = {"temperature", "logprobs"}


@pytest.mark.parametrize(
    ("refuses", "sent"),
    [
        (["temperature", "logprobs"], [BOTH, set(), set(), set()]),
        # A server that only lacks log-probabilities keeps its temperature, so the next call has to try that.
        (["logprobs"], [BOTH, set(), {"temperature"}, {"temperature"}]),
        (["logprobs", "temperature"], [BOTH, set(), {"temperature"}, set(), set()]),
        (["top_logprobs", "temperature"], [BOTH, set(), {"temperature"}, set(), set()]),
    ],
)
def test_a_refused_field_costs_one_retry_once(with_llm, model, refuses, sent):
    model.route.side_effect = reasoning_model(FOUND, refuses)
    gateway = with_llm(reply="values")
    assert [gateway.redact("note", CALL).arguments for _ in range(3)] == [REDACTED] * 3
    assert [body.keys() & BOTH for body in model.bodies] == sent
    assert model.bodies[0]["messages"] == model.bodies[1]["messages"]


def test_an_error_that_only_echoes_the_request_teaches_nothing(with_llm, model):
    async def echo(request):
        return httpx.Response(400, content=request.content)

    model.answers(echo, echo, says(FOUND))
    gateway = with_llm(reply="values")
    with pytest.raises(Blocked, match="HTTP 400"):
        gateway.redact("note", CALL)
    gateway.redact("note", CALL)
    assert model.bodies[-1]["temperature"] == 0


@pytest.mark.parametrize("thought", ["<think></think>", "<think>\n\n</think>\n\n", '\n<think>Is it {"a": 1}?</think>'])
def test_thinking_before_the_reply_is_skipped(with_llm, model, thought):
    model.answers(says(thought + FOUND))
    assert with_llm(reply="values").redact("note", CALL).arguments == REDACTED
    assert len(model.requests) == 1


def test_extra_fields_are_sent_and_win(with_llm, model):
    extra = {"chat_template_kwargs": {"enable_thinking": False}, "reasoning_effort": "none", "temperature": 0.6}
    model.answers(says(FOUND))
    with_llm(reply="values", extra_body=extra).redact("note", CALL)
    assert model.bodies[0].items() >= extra.items()


def test_extra_fields_from_the_environment(monkeypatch, model):
    policy = Policy(llm={"base_url": model.url, "model": "tiny"})
    monkeypatch.setenv("TOOLVEIL_LLM__EXTRA_BODY", '{"chat_template_kwargs": {"enable_thinking": false}}')
    assert load_policy(policy).llm.extra_body == {"chat_template_kwargs": {"enable_thinking": False}}
    monkeypatch.setenv("TOOLVEIL_LLM__EXTRA_BODY", '{"messages": []}')
    with pytest.raises(ConfigError, match="decides on messages itself"):
        load_policy(policy)


def assert_openai_takes(schema):
    """Its rules for `strict`: every object is closed, and all of its keys are required."""
    if schema.get("type") == "object":
        assert (schema["additionalProperties"], schema["required"]) == (False, list(schema["properties"]))
    assert schema.keys() <= {"type", "properties", "required", "additionalProperties", "items", "enum", "anyOf"}
    for part in (
        *schema.get("properties", {}).values(),
        *schema.get("anyOf", ()),
        *filter(None, [schema.get("items")]),
    ):
        assert_openai_takes(part)


def test_the_schema_is_strict(with_llm, model, form):
    model.knows(form, {})
    with_llm(reply=form).redact("note", {"rows": [{"a": "some text", "n": 1}, {"b": ["more text"]}], "none": {}})
    asked = model.bodies[0]["response_format"]["json_schema"]
    assert asked["strict"] is True
    assert_openai_takes(asked["schema"])


DEPLOYMENT = "/openai/deployments/mini"


@pytest.mark.parametrize(
    ("given", "path", "header"),
    [
        (f"{DEPLOYMENT}?api-version=2024-10-21", f"{DEPLOYMENT}/chat/completions?api-version=2024-10-21", "api-key"),
        (f"{DEPLOYMENT}/chat/completions?api-version=1", f"{DEPLOYMENT}/chat/completions?api-version=1", "api-key"),
        ("/openai/v1/", "/openai/v1/chat/completions", "authorization"),
        ("", "/chat/completions", "authorization"),
    ],
)
def test_addresses_and_keys(make_gateway, serve, given, path, header):
    server = serve(lambda request: request.answer(body=completion(FOUND)))
    llm = {"base_url": server.url + given, "model": "mini", "reply": "values", "timeout": 60, "api_key": "ours"}
    make_gateway(llm=llm).redact("note", CALL)
    (request,) = server.requests
    assert request.path == path
    keys = {name: value.removeprefix("Bearer ") for name, value in request.headers.items() if "ours" in value}
    assert keys == {header: "ours"}


@pytest.mark.parametrize(
    ("choice", "reason"),
    [
        ({"message": {"content": None, "refusal": "I cannot help Mira Holt"}, "finish_reason": "stop"}, "refused"),
        ({"message": {}, "finish_reason": "content_filter"}, "content filter"),
        ({"message": {"content": FOUND}, "finish_reason": "length"}, "cut off"),
        ({"message": {"content": FOUND}, "finish_reason": "abort"}, "aborted"),
        ({"message": {"content": FOUND}, "finish_reason": "repetition"}, "aborted"),
    ],
)
def test_an_unfinished_reply_is_named_for_what_it_is(with_llm, model, choice, reason):
    model.answers(httpx.Response(200, json={"choices": [choice]}))
    with pytest.raises(Blocked, match=reason) as caught:
        with_llm(reply="values").redact("note", CALL)
    assert "Mira" not in caught.value.reason


def test_the_retry_waits_as_long_as_the_server_asks(with_llm, model, monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    model.answers(httpx.Response(429, headers={"retry-after": "500"}), says(FOUND))
    assert with_llm(reply="values", timeout=600).redact("note", CALL).arguments == REDACTED
    assert 300 < max(pauses) <= 500


def test_a_pause_that_is_too_long_blocks_calls_without_asking(with_llm, model):
    model.answers(httpx.Response(429, headers={"retry-after": "500"}), says(FOUND))
    gateway = with_llm(reply="values")
    for _ in range(2):
        with pytest.raises(Blocked, match="asked for no requests"):
            gateway.redact("note", CALL)
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("value", "seconds"),
    [("2", 2), ("0.5", 0.5), ("-1", 0), ("nan", 0), ("soon", 0), ("", 0), ("99999999", 600), (formatdate(0), 0)],
)
def test_reading_a_pause(value, seconds):
    assert retry_after({"retry-after": value}) == seconds


def test_a_pause_as_a_date_or_in_milliseconds():
    assert 300 < retry_after({"retry-after": formatdate(time.time() + 500, usegmt=True)}) <= 500
    assert retry_after({"retry-after-ms": "250", "retry-after": "1"}) == 0.25
