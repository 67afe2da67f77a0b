import hashlib
import re

import pytest

from tests.samples import EMAIL, OTHER_EMAIL, PHONE
from toolveil import Finding, Style, placeholders

TEXT = f"{EMAIL}, {OTHER_EMAIL}, {EMAIL}, {PHONE}"


def test_typed_numbers_each_value_once(gateway):
    call = gateway.redact("t", {"a": [TEXT]})
    assert call.arguments == {"a": ["<EMAIL_1>, <EMAIL_2>, <EMAIL_1>, <PHONE_1>"]}
    assert call.findings[-1] == Finding("PHONE", "a[0]", "<PHONE_1>", "rules")


def test_typed_never_reuses_a_placeholder_of_the_input(gateway):
    call = gateway.redact("t", [EMAIL, "<EMAIL_1>", "%3CEMAIL_2%3E"])
    assert call.arguments == ["<EMAIL_3>", "<EMAIL_1>", "%3CEMAIL_2%3E"]


def test_tokens_are_random_and_collisions_are_drawn_again(gateway, monkeypatch):
    session = gateway.session()
    draws = iter(["aaaaaaaa", "bbbbbbbb", "bbbbbbbb", "cccccccc"])
    real = placeholders.secrets.token_hex
    monkeypatch.setattr(placeholders.secrets, "token_hex", lambda size: next(draws) if size == 4 else real(size))
    call = session.redact("t", ["[EMAIL_AAAAAAAA]", EMAIL, OTHER_EMAIL])
    assert call.arguments == ["[EMAIL_AAAAAAAA]", "[EMAIL_BBBBBBBB]", "[EMAIL_CCCCCCCC]"]


def test_hashes_are_stable_and_keyed(make_gateway, tmp_path):
    hashed = make_gateway(style="hashed").redact("t", EMAIL).arguments
    assert re.fullmatch("sha256::[0-9a-f]{32}", hashed)
    assert hashed[8:] not in hashlib.sha256(EMAIL.encode()).hexdigest()
    assert make_gateway(style="HASHED").redact("t", EMAIL).arguments == hashed
    assert make_gateway(style="hashed", store={"home": tmp_path / "other"}).redact("t", EMAIL).arguments != hashed


def test_masks(make_gateway):
    call = make_gateway(style="masked").redact("t", {"a": TEXT, "password": "hunter22"})
    assert call.arguments == {
        "a": "m***@example.org, d***@example.net, m***@example.org, ****#0137",
        "password": "****",
    }


@pytest.mark.parametrize("style", Style)
def test_only_tokens_are_restored(make_gateway, style):
    session = make_gateway(style=style).session()
    redacted = session.redact("t", TEXT).arguments
    assert session.restore(redacted) == (TEXT if style is Style.TOKEN else redacted)


def test_a_value_cannot_hide_in_something_like_a_placeholder(gateway):
    assert "415" not in gateway.redact("t", {"a": f"<PHONE_{PHONE}>", "phone": "<PHONE_4155550137>"}).arguments["phone"]


def test_the_trail_keeps_no_hash_of_a_secret(make_gateway):
    gateway = make_gateway(style="hashed")
    sent = gateway.redact("pay", {"cvv": "123", "email": "mira@example.org"}).arguments
    stored = b"".join(file.read_bytes() for file in gateway.store.home.glob("toolveil.db*"))
    assert sent["email"].encode() in stored
    assert sent["cvv"].encode() not in stored
