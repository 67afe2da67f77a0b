"""Every way for the LLM to fail ends alike: two requests, no dispatch, one alert, and the call's text nowhere."""

import asyncio
import json
import logging
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.alerts.loopback import hang
from tests.detect.llm.clock import Clock
from tests.detect.llm.model import completion, says
from toolveil import Blocked
from toolveil.errors import Cause

CANARY = "Zebulon Quaxmire"
NAME = "<PERSON_NAME_1>"
TAIL = " and then some" * 8
ARGUMENTS = {"body": f"Ask {CANARY}{TAIL}", "count": 1, "subject": "today"}
REDACTED = ARGUMENTS | {"body": f"Ask {NAME}{TAIL}"}
ECHO = {"error": {"message": f"cannot handle: {CANARY}"}}


# What a model is to send back: it sees only the strings that have something to read.
ANSWER = {"body": REDACTED["body"], "subject": "today"}


def reply(arguments=ANSWER, redaction_map=None, tool_name="note"):
    payload = {"tool_name": tool_name, "arguments": arguments}
    return {"sanitized_payload": payload, "redaction_map": {NAME: CANARY} if redaction_map is None else redaction_map}


GOOD = {"payload": json.dumps(reply()), "values": json.dumps({"PERSON_NAME": [CANARY]})}


async def never(_):
    await asyncio.Event().wait()


async def drip(_):
    async def spaces():
        while True:
            await asyncio.sleep(0.01)
            yield b" "

    return httpx.Response(200, content=spaces())


def malformed(good):
    return {
        "fences": says(f"```json\n{good}\n```"),
        "prose before": says(f"Sure! {good}"),
        "prose after": says(f"{good} I hope that helps."),
        "prose alone": says(f"I found {CANARY}."),
        "cut off": says(good[:-2]),
        "cut off, by the server's word": says(good, "length"),
        "no content": says(None),
        "a thought that never ends": says(f"<think>{good}"),
        "a list": says(f"[{good}]"),
        "a duplicate key": says(f"{good[:-1]}, {good[1:]}"),
    }


INVALID = {
    "payload": malformed(GOOD["payload"])
    | {
        "a changed tool name": says(reply(tool_name=CANARY)),
        "an added key": says(reply(ANSWER | {CANARY: "x"})),
        "an added key at the top": says(reply() | {CANARY: "x"}),
        "a dropped key": says(reply({"body": ANSWER["body"]})),
        "reordered keys": says(reply(dict(reversed(ANSWER.items())))),
        "text as a number": says(reply(ANSWER | {"subject": 2})),
        "text as a list": says(reply(ANSWER | {"subject": ["today"]})),
        "no map, and rewritten text": says({"sanitized_payload": ANSWER | {"body": f"Please ask {NAME}{TAIL}"}}),
        "no map, and text left out": says({"sanitized_payload": ANSWER | {"body": f"Ask {NAME}{TAIL} <"}}),
        "no map, and a placeholder for nothing": says({"sanitized_payload": ANSWER | {"subject": f"today{NAME}"}}),
        "no map, and a dropped key": says({"tool_name": "note", "arguments": json.dumps({"body": ANSWER["body"]})}),
        "no map, and another tool": says({"tool_name": CANARY, "arguments": json.dumps(ANSWER)}),
        "no map, and the whole text as a name": says({"sanitized_payload": ANSWER | {"body": NAME}}),
        "rewritten text": says(reply(ANSWER | {"body": f"Please ask {NAME}{TAIL}"})),
        "an invented value": says(reply(redaction_map={NAME: CANARY, "<PERSON_NAME_2>": "Ada Nobody"})),
        "a placeholder with no entry": says(reply(redaction_map={})),
        "an entry that is no placeholder": says(reply(ANSWER | {"body": ARGUMENTS["body"]}, {CANARY: CANARY})),
        "an unknown category": says(reply(ANSWER | {"body": f"Ask <PET_1>{TAIL}"}, {"<PET_1>": CANARY})),
        "the whole text as a name": says(reply(ANSWER | {"body": NAME}, {NAME: ARGUMENTS["body"]})),
        "arguments that are not JSON": says(reply(CANARY)),
    },
    "values": malformed(GOOD["values"])
    | {
        "an invented value": says({"PERSON_NAME": [CANARY, "Ada Nobody"]}),
        "a respelled value": says({"PERSON_NAME": [CANARY.upper()]}),
        "an unknown category": says({CANARY: [CANARY]}),
        "an invented item": says({"found": [{"value": "Ada Nobody", "category": "PERSON_NAME"}]}),
        "an item with no category": says({"found": [{"value": CANARY}]}),
        "no list": says({"PERSON_NAME": CANARY}),
        "one letter": says({"PERSON_NAME": ["a"]}),
        "the whole text as a name": says({"PERSON_NAME": [ARGUMENTS["body"]]}),
    },
}
SLOW = {"a hang": never, "a drip": drip}
UNAVAILABLE = SLOW | {
    "400": httpx.Response(400, json=ECHO, extensions={"reason_phrase": CANARY.encode()}),
    "429": httpx.Response(429, json=ECHO, headers={"retry-after": "0.01", "x-request-id": CANARY}),
    "500": httpx.Response(500, json=ECHO, headers={"x-should-retry": "true"}),
    "302": httpx.Response(302, headers={"location": "/elsewhere"}),
    "307": httpx.Response(307, headers={"location": f"/elsewhere?{CANARY}"}),
    "a web page": httpx.Response(200, html=f"<p>{CANARY}</p>"),
    "no choices": httpx.Response(200, json=ECHO | {"choices": None}),
    "bytes that are no text": httpx.Response(200, content=b"\xff" + CANARY.encode()),
    "an aborted reply": says(GOOD["payload"], "abort"),
    "no connection": httpx.ConnectError(CANARY),
}
FAILURES = [
    *(
        pytest.param(form, failure, Cause.LLM_REPLY, id=f"{form}: {name}")
        for form, failures in INVALID.items()
        for name, failure in failures.items()
    ),
    *(pytest.param("payload", failure, Cause.LLM_UNAVAILABLE, id=name) for name, failure in UNAVAILABLE.items()),
]


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def assert_blocks(serve, caplog, capfd, home):
    """Makes the call through a gateway with a webhook, and checks all that it left behind."""
    webhook = serve()

    def check(make_gateway, cause):
        caplog.set_level(logging.DEBUG)
        gateway = make_gateway({"alerts": {"webhooks": [{"url": webhook.url}]}})
        dispatched = []
        with pytest.raises(Blocked) as caught:
            gateway.guard(name="note")(lambda body, count, subject: dispatched.append(body))(**ARGUMENTS)
        gateway.close()
        blocked = caught.value
        assert (blocked.cause, dispatched) == (cause, [])
        assert [(body["event"], body["cause"], body["count"]) for body in webhook.bodies] == [
            ("call_blocked", cause, 1)
        ]
        assert caplog.text.count('"call_blocked"') == 1
        assert blocked.__context__ is blocked.__cause__ is None
        assert any(record.name.startswith("openai") for record in caplog.records)
        traces = [caplog.text, *capfd.readouterr(), *traceback.format_exception(blocked), repr(vars(blocked))]
        traces += [str(webhook.bodies), *(str(file.read_bytes()) for file in home.rglob("*") if file.is_file())]
        assert not [trace for trace in traces if "quaxmire" in trace.lower()]
        return blocked

    return check


@pytest.mark.parametrize(("form", "failure", "cause"), FAILURES)
def test_two_failures_block(with_llm, model, clock, assert_blocks, form, failure, cause):
    model.answers(clock.running_in(failure))
    assert_blocks(lambda policy: with_llm(reply=form, timeout=0.2, policy=policy), cause)
    assert [str(request.url) for request in model.requests] == [f"{model.url}/chat/completions"] * 2
    assert CANARY in model.requests[0].content.decode()


@pytest.mark.parametrize(
    ("form", "failure"),
    [
        ("payload", INVALID["payload"]["rewritten text"]),
        ("values", INVALID["values"]["fences"]),
        ("values", UNAVAILABLE["429"]),
        ("payload", never),
    ],
)
def test_a_good_second_reply_is_dispatched(with_llm, model, clock, caplog, form, failure):
    model.answers(clock.running_in(failure), says(GOOD[form]))
    gateway = with_llm(reply=form, timeout=0.2)
    assert gateway.guard(name="note")(lambda body, count, subject: body)(**ARGUMENTS) == REDACTED["body"]
    first, second = (body["messages"] for body in model.bodies)
    assert second[-1]["content"].startswith(first[-1]["content"])  # so the server's prompt cache still holds
    assert "rejected" in second[-1]["content"].removeprefix(first[-1]["content"])
    assert second[:-1] == first[:-1]
    assert "call_blocked" not in caplog.text


def drip_a_good_reply(request):
    data = b" " * 2000 + json.dumps(completion(GOOD["payload"])).encode()
    request.send_response(200)
    request.send_header("content-length", len(data))
    request.end_headers()
    for byte in data:
        request.wfile.write(bytes([byte]))
        request.server.released.wait(0.01)


@pytest.mark.parametrize("respond", [hang, drip_a_good_reply])
def test_the_deadline_holds_on_a_real_socket(make_gateway, serve, clock, assert_blocks, respond):
    server = serve(clock.running_in(respond))
    llm = {"base_url": server.url, "model": "tiny", "timeout": 0.2}
    blocked = assert_blocks(lambda policy: make_gateway(llm=llm, **policy), Cause.LLM_UNAVAILABLE)
    assert len(server.wait_for(2)) == 2
    assert "llm.timeout" in blocked.reason


@pytest.mark.parametrize("status", [307, 500])
def test_an_echoing_error_on_a_real_socket(make_gateway, serve, assert_blocks, status):
    elsewhere = serve()
    server = serve(lambda request: request.answer(status, request.body, location=elsewhere.url))
    llm = {"base_url": server.url, "model": "tiny", "timeout": 60}
    blocked = assert_blocks(lambda policy: make_gateway(llm=llm, **policy), Cause.LLM_UNAVAILABLE)
    assert (len(server.requests), elsewhere.requests) == (2, [])
    assert f"HTTP {status}" in blocked.reason


def test_timeouts_leave_the_stage_usable(make_gateway, serve, clock):
    def respond(request):
        stall = clock.running_in(hang)
        return stall(request) if len(server.requests) <= 2 else request.answer(body=completion(GOOD["payload"]))

    server = serve(respond)
    gateway = make_gateway(llm={"base_url": server.url, "model": "tiny", "timeout": 0.2, "concurrency": 1})
    with pytest.raises(Blocked):
        gateway.redact("note", ARGUMENTS)
    assert gateway.redact("note", ARGUMENTS).arguments == REDACTED


def test_closing_blocks_calls_under_way_and_later_ones(with_llm, model):
    asked = threading.Event()

    async def wait(request):
        asked.set()
        await never(request)

    model.answers(wait)
    gateway = with_llm()
    with ThreadPoolExecutor() as pool:
        call = pool.submit(gateway.redact, "note", ARGUMENTS)
        assert asked.wait(60)
        gateway.close()
        with pytest.raises(Blocked, match="closed during"):
            call.result(30)
    with pytest.raises(Blocked, match="is closed"):
        gateway.redact("note", ARGUMENTS)
