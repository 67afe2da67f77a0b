"""Seeded noise around a planted value, under layers of encoding, read back with the standard library alone."""

import base64
import html
import json
import random
import re
from contextlib import suppress
from urllib.parse import quote, unquote

from tests.samples import EMAIL, PHONE
from toolveil import Blocked, Cause

VALUES = [EMAIL, PHONE, "4111 1111 1111 1111"]
NOISE = [
    *"\"'\\%&;#<>{}[],: \n\r\t=?/+-_.@01aAé名😀\0\u200b\ud800\xa0１ﬁ⑴",
    *r"\u0040 \ud83d \ude00 \n \\ \" \/ %40 %25 %22 %5C %C3%A9 %C3 %00 &amp; &#64; &#0; &quot; &#55296; &nvlt;".split(),  # noqa: SIM905
    *'<p> </p> https://x.test/?q= mailto: null 1.10 -0 1e999 NaN {"a": "} [" "] "," QUFB == C:\\ eyJ'.split(),  # noqa: SIM905
    *["<EMAIL_1>", "[EMAIL_3F9A1B2C]", '<a b="'],
]


def utf8(text):
    return text.encode(errors="replace")


LAYERS = [
    json.dumps,
    lambda text: json.dumps({"n": text}, ensure_ascii=False),
    lambda text: json.dumps([1.5, text, None]),
    lambda text: json.dumps({text: 1}),
    lambda text: quote(utf8(text), safe=""),
    lambda text: "https://x.test/?q=" + quote(utf8(text)),
    lambda text: "".join(f"%{byte:02x}" for byte in utf8(text)),
    lambda text: base64.b64encode(utf8(text)).decode(),
    lambda text: base64.urlsafe_b64encode(utf8(text)).decode().rstrip("="),
    lambda text: base64.encodebytes(utf8(text)).decode(),
    lambda text: f"<p>{html.escape(text)}</p>",
    lambda text: html.escape(text).replace("@", "&#64;").replace("-", "&#x2d;"),
]


def json_strings(text):
    """None if it is not JSON."""
    try:
        values = [json.loads(text, strict=False)]
    except ValueError:
        return None
    for value in values:
        values += [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else []
    return [value for value in values if isinstance(value, str)]


def decodings(text):
    found = [text]
    for each in found:
        decoded = [unquote(each), html.unescape(each), *(json_strings(each) or ())]
        for blob in re.findall(r"[\w+/-]{12,}(?:\n[\w+/-]+)*", each, re.ASCII):
            with suppress(ValueError):
                decoded.append(base64.urlsafe_b64decode(blob.replace("\n", "") + "==").decode())
        found += set(decoded).difference(found)
    return found


def noise(chance, most):
    return "".join(chance.choices(NOISE, k=chance.randint(0, most)))


def test_a_planted_value_is_in_no_decoding_of_the_output_and_is_restored(make_gateway):
    gateway, chance = make_gateway(tools={"t": {"reshape": ["**"]}}), random.Random(8)
    for _ in range(600):
        value = chance.choice(VALUES)
        text = f"{noise(chance, 3)} , {value} , {noise(chance, 3)}"
        for layer in chance.choices(LAYERS, k=chance.randint(0, 3)):
            text = layer(text)
        session = gateway.session()
        redacted = session.redact("t", text).arguments
        assert not any(value in each for each in decodings(redacted)), text
        assert json_strings(text) is None or json_strings(redacted) is not None, text
        # An escape that only the value itself showed comes back undone, so the two meet once decoded.
        assert set(decodings(session.restore(redacted))) & {each for each in decodings(text) if value in each}, text


def test_noise_comes_back_untouched_or_is_blocked_for_a_stated_cause(gateway):
    chance, causes = random.Random(8), []
    for _ in range(600):
        text = noise(chance, 14)
        try:
            call = gateway.redact("t", text)
        except Blocked as problem:
            causes.append(problem.cause)
        else:
            assert call.findings or call.arguments is text
    assert len(causes) < 10
    assert not {Cause.INTERNAL, Cause.VERIFY}.intersection(causes)
