import os
from contextlib import suppress

from tests.parts import need
from toolveil import Blocked
from toolveil.detect.llm.prompt import Prompt
from toolveil.errors import Cause


def test_a_real_server_takes_the_request_and_its_reply_is_validated(make_gateway, monkeypatch, caplog, form):
    """A tiny model may well be blocked for what it says. A connection error, HTTP error or timeout fails."""
    url = os.environ.get("LOCAL_LLM_URL")
    need(url, "a local LLM server (LOCAL_LLM_URL)")
    model = os.environ.get("LOCAL_LLM_MODEL", "smollm2-135M")
    gateway = make_gateway(llm={"base_url": url, "model": model, "reply": form, "timeout": 120})
    validate, replies = Prompt.reply_in, []
    monkeypatch.setattr(Prompt, "reply_in", lambda *given: replies.append(given[1]) or validate(*given))
    caplog.set_level("INFO", "toolveil")
    with suppress(Blocked):
        gateway.redact("send_sms", {"body": "Tell Mira Holt I am late", "tries": 2, "tags": ["a", None], "cc": []})
    assert replies
    assert all(reply.lstrip().startswith("{") for reply in replies)
    assert not [sign for sign in (Cause.LLM_UNAVAILABLE, Cause.INTERNAL, "the server") if sign in caplog.text]
