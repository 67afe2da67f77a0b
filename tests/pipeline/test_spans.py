"""With OpenTelemetry's own SDK, and its exporter that keeps spans in memory."""

import asyncio
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.mcp.wire import Wire
from tests.parts import need_module
from tests.server.running import Running
from toolveil import Blocked, Policy
from toolveil.store.api_keys import ApiKeys
from toolveil.support.tracing import TRACEPARENT

EMAIL, PHONE = "mira@example.com", "415-555-0137"
TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT_SENT = f"00-{TRACE}-{PARENT}-01"


@pytest.fixture
def provider(monkeypatch):
    need_module("opentelemetry")
    need_module("opentelemetry.sdk")
    from opentelemetry.sdk.trace import TracerProvider

    # The public way sets it for the life of the process.
    monkeypatch.setattr("opentelemetry.trace._TRACER_PROVIDER", provider := TracerProvider(shutdown_on_exit=False))
    return provider


@pytest.fixture
def spans(provider):
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    return exporter.get_finished_spans


def parent_of(span):
    return span.parent and (f"{span.context.trace_id:032x}", f"{span.parent.span_id:016x}")


def test_a_call_is_a_span_under_the_callers(gateway, provider, spans):
    arguments = {"to": EMAIL, "body": f"{EMAIL} or {PHONE}"}
    with provider.get_tracer("agent").start_as_current_span("turn") as turn:
        calls = [gateway.redact("send", arguments), asyncio.run(gateway.aredact("send", arguments))]
    for call, span in zip(calls, spans()[:-1], strict=True):
        assert (span.name, span.parent, span.status.is_ok) == ("toolveil send", turn.get_span_context(), True)
        assert span.end_time > span.start_time
        assert dict(span.attributes) == {
            "toolveil.tool": "send",
            "toolveil.purpose": "call",
            "toolveil.call_id": call.call_id,
            "toolveil.outcome": "allowed",
            "toolveil.categories": ("EMAIL", "PHONE"),
            "toolveil.findings": 3,
            "toolveil.findings.EMAIL": 2,
            "toolveil.findings.PHONE": 1,
        }


def test_every_outcome_has_its_span_and_none_has_a_value(make_gateway, spans):
    class Failing:
        def detect(self, scan):
            if scan.tool_name == "broken":
                raise ValueError(EMAIL)
            return ()

    block = {"block": [{"categories": ["EMAIL"]}]}
    tools = {"held": {"review": True}, "no": block, "watch": block | {"observe": True}, "raw": {"bypass": True}}
    gateway = make_gateway(tools=tools, options={"detectors": [Failing()]})
    for tool in (*tools, "broken", EMAIL):
        with suppress(Blocked):
            gateway.redact(tool, {"to": EMAIL})
    facts = [[span.attributes.get(f"toolveil.{name}") for name in ("outcome", "cause", "findings")] for span in spans()]
    assert facts == [
        ["held", None, 1],
        ["blocked", "policy", 1],
        ["observed", "policy", 1],
        ["bypassed", None, 0],
        ["blocked", "internal", 0],
        ["blocked", "policy", 0],
    ]
    assert [span.name for span in spans() if not span.status.is_ok] == ["toolveil broken"]
    assert not any("mira" in span.to_json() for span in spans())


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
def test_tracing_that_fails_blocks_no_call(gateway, provider, hook):
    from opentelemetry.sdk.trace import SpanProcessor

    provider.add_span_processor(type("Broken", (SpanProcessor,), {hook: lambda *_, **__: 1 / 0})())
    assert gateway.redact("send", EMAIL).arguments == "<EMAIL_1>"


def test_over_http_each_request_joins_its_own_trace(spans):
    need_module("fastapi")
    from fastapi.testclient import TestClient

    from toolveil.hosting.callers import FollowCaller
    from toolveil.hosting.host import Host
    from toolveil.server.app import create_app
    from toolveil.server.service import Service

    call, header = {"name": "send", "arguments": EMAIL}, {"traceparent": TRACEPARENT_SENT}
    with Host(Policy(rules_only=True)) as host, TestClient(FollowCaller(create_app(Service(host)))) as client:
        client.headers["Authorization"] = f"Bearer {ApiKeys(host.store).create('acme')[0]}"
        client.post("/v1/tool-calls", json=call, headers=header)
        client.post("/v1/tool-calls", json=call | header)
        client.post("/v1/pii/redact", json={"messages": [{"role": "user", "content": EMAIL}]}, headers=header)
        client.post("/v1/tool-calls", json=call)
        client.post("/v1/tool-calls", json=call, headers={"traceparent": f"00-{TRACE}-{PARENT}-00"})  # not sampled
    assert list(map(parent_of, spans())) == [(TRACE, PARENT)] * 3 + [None]


def test_workers_are_traced_as_their_supervisor_is(provider, tmp_path, monkeypatch):
    # As `opentelemetry-instrument` does it.
    (tmp_path / "sitecustomize.py").write_text("""
import os
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
del os.environ["PYTHONPATH"]
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
""")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with Running(tmp_path / "home", "--workers", 2) as server:
        server.post("tool-calls", name="send", arguments=EMAIL, traceparent=TRACEPARENT_SENT)
    assert f'"parent_id": "0x{PARENT}"' in server.log()


def test_over_mcp_the_trace_is_in_meta(gateway, spans):
    async def converse():
        async with Wire(gateway) as wire:
            params = {"name": "send", "arguments": {"to": EMAIL}, "_meta": {"traceparent": TRACEPARENT_SENT}}
            wire.client_says(id=1, method="tools/call", params=params)
            await wire.server_hears()

    asyncio.run(converse())
    assert [parent_of(span) for span in spans() if span.name == "toolveil send"] == [(TRACE, PARENT)]


def test_which_traceparents_are_valid():
    valid = [TRACEPARENT_SENT, f"01-{TRACE}-{PARENT}-03-more"]
    invalid = [f"{TRACEPARENT_SENT}-more", f"ff-{TRACE}-{PARENT}-01", TRACEPARENT_SENT.upper(), TRACE]
    invalid += [f"00-{'0' * 32}-{PARENT}-01", f"00-{TRACE}-{'0' * 16}-01"]
    assert list(filter(TRACEPARENT.fullmatch, valid + invalid)) == valid


def test_opentelemetry_is_not_imported_for_a_host_that_has_not():
    program = """
import sys, toolveil
toolveil.Gateway(toolveil.Policy(rules_only=True)).redact("t", "mira@example.org")
print([name for name in sys.modules if "opentelemetry" in name])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_no_span_is_begun_where_it_is_only_imported(gateway, monkeypatch):
    need_module("opentelemetry")
    begun = []
    monkeypatch.setattr("opentelemetry.trace.get_tracer", begun.append)
    gateway.redact("send", EMAIL)
    assert begun == []
