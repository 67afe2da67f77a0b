import base64
import gzip

import pytest

from tests.samples import EMAIL, PDF, b64, blocked
from toolveil import Cause
from toolveil.payload import MAX_BYTES


def nested(value, depth, wrap=lambda value: {"k": value}):
    for _ in range(depth):
        value = wrap(value)
    return value


UNREADABLE = {
    "one long string": (lambda: {"x": "a" * MAX_BYTES}, "8 MB"),
    "bytes, not characters": (lambda: "é" * (MAX_BYTES // 2 + 1), "8 MB"),
    "many strings": (lambda: ["a" * 1024] * 8200, "8 MB"),
    "deep objects": (lambda: nested("x", 101), "deeper"),
    "deep JSON text": (lambda: "[" * 101 + "]" * 101, "deeper"),
    "very deep JSON text": (lambda: "[" * 100_000, "deeper"),
    "deep across a string": (lambda: nested("[" * 60 + "]" * 60, 60), "deeper"),
    "too many values": (lambda: "[" + '"",' * 2_000_000 + "1]", "2,000,000 keys and values"),
    "too many deep values": (lambda: nested([1] * 250_000, 95), "2,000,000 keys and values"),
    "base64 many times": (lambda: nested(EMAIL, 14, b64), "encoded more than"),
    "percent many times": (lambda: "mira%" + "25" * 20 + "40example.org", "encoded more than"),
    "duplicate key": (lambda: '{"a": "x", "\\u0061": "y"}', "duplicate key"),
    "duplicate key further in": (lambda: {"x": b64('{"a": "x", "a": "y"}')}, "duplicate key"),
    "bytes": (lambda: {"x": b"data"}, "type bytes"),
    "number as a key": (lambda: {1: "x"}, "type int"),
    "endless number": (lambda: {"x": 10**5000}, "digits"),
}


@pytest.mark.parametrize(("arguments", "cause"), UNREADABLE.values(), ids=UNREADABLE)
def test_what_cannot_be_read_is_blocked_with_the_cause(gateway, arguments, cause):
    problem = blocked(gateway, "t", arguments())
    assert problem.cause is Cause.UNREADABLE
    assert cause in problem.reason


def test_the_deepest_call_allowed_is_redacted(gateway):
    assert gateway.redact("t", nested(EMAIL, 100)).arguments == nested("<EMAIL_1>", 100)


@pytest.mark.parametrize("arguments", [{"a": [1.10, None, True, "x"]}, '{ "a" : 1.10 }', "plain text", "", None, 7, ()])
def test_a_clean_call_is_returned_untouched(gateway, arguments):
    call = gateway.redact("t", arguments)
    assert call.arguments is arguments
    assert call.findings == ()


FILES = [
    (PDF, "a PDF"),
    ("%PDF-1.7\n1 0 obj", "a PDF"),
    ("data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(40)).decode(), "an image"),
    (base64.encodebytes(b"\xff\xd8\xff\xe0" + bytes(range(200))).decode(), "an image"),
    (base64.urlsafe_b64encode(gzip.compress(EMAIL.encode(), mtime=0)).decode(), "an archive"),
    (b64(f"Content-Type: application/pdf\n\n{PDF}\n"), "a PDF"),
]


@pytest.mark.parametrize(("content", "kind"), FILES, ids=range(len(FILES)))
def test_an_attachment_passes_only_on_a_path_that_the_policy_names(make_gateway, content, kind):
    gateway = make_gateway(tools={"upload": {"attachments": ["files.data"]}})
    arguments = {"files": [{"data": content}], "note": EMAIL}
    reason = blocked(gateway, "other", arguments).reason
    assert f"files[0].data is {kind}" in reason
    assert 'attachments = ["files.data"] under [tools."other"]' in reason
    assert gateway.redact("upload", arguments).arguments == arguments | {"note": "<EMAIL_1>"}
    assert "at note" in blocked(gateway, "upload", {"note": content}).reason


def test_a_chance_match_does_not_destroy_an_allowed_attachment(make_gateway):
    gateway = make_gateway(tools={"upload": {"attachments": ["file"]}})
    arguments = {"file": PDF[:40] + "/+14155550137/AA"}
    assert gateway.redact("upload", arguments).arguments == arguments
