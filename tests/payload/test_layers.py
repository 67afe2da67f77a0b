import base64
import html
import json
import random
from itertools import product
from urllib.parse import quote, unquote

import pytest

from tests.samples import EMAIL, b64, blocked
from toolveil import Cause
from toolveil.payload import Payload

LAYERS = {
    "json": (lambda text: json.dumps({"note": text}), lambda text: json.loads(text)["note"]),
    "percent": (lambda text: quote(text, safe=""), unquote),
    "base64": (b64, lambda text: base64.b64decode(text, validate=True).decode()),
    "html": (
        lambda text: f"<p>{html.escape(text).replace('@', '&#64;')}</p>",
        lambda text: html.unescape(text[3:-4]),
    ),
}


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_every_nesting_is_read_and_written_back(gateway, depth):
    for names in product(LAYERS, repeat=depth):
        check_nesting(gateway, names)


def check_nesting(gateway, names):
    def decoded(text):
        for name in reversed(names):
            text = LAYERS[name][1](text)
        return text

    text = f'say "hi" to {EMAIL} & go'
    for name in names:
        text = LAYERS[name][0](text)
    assert decoded(gateway.redact("t", {"x": text}).arguments["x"]) == 'say "hi" to <EMAIL_1> & go', names
    session = gateway.session()
    restored = session.restore(session.redact("t", {"x": text}).arguments)["x"]
    assert decoded(restored) == decoded(text)
    # Base64 that has lost its padding to redaction no longer shows that it was percent-encoded.
    assert restored == text or "base64+percent" in "+".join(names)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            '{ "a" :1.10, "b":"caf\\u00e9\\/ mira\\u0040example.org\\n","c":[1E+2,-0 ]}',
            '{ "a" :1.10, "b":"caf\\u00e9\\/ <EMAIL_1>\\n","c":[1E+2,-0 ]}',
        ),
        ("https://x.test/?e=mira%40example.org&q=a%2fb+c", "https://x.test/?e=%3CEMAIL_1%3E&q=a%2fb+c"),
        ("https://x.test/?e=mira@example.org&q=%2520", "https://x.test/?e=%3CEMAIL_1%3E&q=%2520"),
        ("https://x.test/?next=%2F%3Fe%3Dmira%2540example.org", "https://x.test/?next=%2F%3Fe%3D%253CEMAIL_1%253E"),
        ("mira@example.org,https://x.test/?e=mira@example.org", "<EMAIL_1>,https://x.test/?e=%3CEMAIL_1%3E"),
        ("<b>caf&eacute; mira&commat;example.org</b>", "<b>caf&eacute; &lt;EMAIL_1&gt;</b>"),
        ('<user email="mira@example.org"/>', '<user email="&lt;EMAIL_1&gt;"/>'),
        ("ｍｉｒａ＠ｅｘａｍｐｌｅ．ｏｒｇ　ｏｋ", "<EMAIL_1>　ｏｋ"),
        ("a\u200b mi\u200bra@exam\u3164ple.org \u200b", "a\u200b <EMAIL_1> \u200b"),
        ("call ٤١٥-٥٥٥-٠١٣٧", "call <PHONE_1>"),
        ('WHERE tel LIKE "%415-555-0137%"', 'WHERE tel LIKE "%<PHONE_1>%"'),
        ('print("to:\\nmira@example.org")', 'print("to:\\n<EMAIL_1>")'),
        (f"see {b64('to mira@example.org')} now", f"see {b64('to <EMAIL_1>')} now"),
        (b64("\0mira@example.org\0plain"), b64("\0<EMAIL_1>\0plain")),
        (b64("\0\0mira@example.org" + "\0" * 30), b64("\0\0<EMAIL_1>" + "\0" * 30)),
        ("\ud800 mira@example.org", "\ud800 <EMAIL_1>"),
    ],
    ids=ascii,
)
def test_only_the_value_changes(gateway, text, expected):
    assert gateway.redact("t", {"x": text}).arguments == {"x": expected}
    assert gateway.redact("t", text).arguments == expected


@pytest.mark.parametrize(
    "encode",
    [
        lambda data: base64.encodebytes(data).decode().strip(),
        lambda data: base64.urlsafe_b64encode(data).decode().rstrip("="),
        lambda data: base64.b64encode(data.decode().encode("utf-16-le")).decode(),
    ],
)
def test_base64_keeps_its_dialect(gateway, encode):
    text = "To: {}\nSubject: is it broken???\n\n" + "The parcel came on Monday. " * 4
    call = gateway.redact("t", {"raw": encode(text.format(EMAIL).encode())})
    assert call.arguments == {"raw": encode(text.format("<EMAIL_1>").encode())}


def test_base64_in_code_keeps_its_line_breaks_escaped(gateway):
    def code(email):
        mail = f"To: {email}" + " and so on." * 12
        return f"send({base64.encodebytes(mail.encode()).decode()!r})"

    assert gateway.redact("t", code(EMAIL)).arguments == code("<EMAIL_1>")


def test_json_inside_percent_encoding_keeps_its_keys_and_numbers(gateway):
    call = gateway.redact("t", {"q": quote('{"dob": "1988-04-17"}')})
    assert json.loads(unquote(call.arguments["q"])) == {"dob": "<DATE_OF_BIRTH_1>"}
    assert blocked(gateway, "t", {"q": quote('{"phone": 4155550137}')}).cause is Cause.SHAPE


@pytest.mark.parametrize(
    "password", ["pa\\nss-1", 'p"a\\\\ss-1', "p&amp;ss-1", "pa%41ss-1", "pa%2541ss-1", "ｐａss\u200b-1"]
)
def test_a_password_that_looks_encoded_comes_back_as_typed(gateway, password):
    session = gateway.session()
    for arguments in ({"password": password}, json.dumps({"password": password})):
        call = session.redact("t", arguments)
        assert "ss" not in str(call.arguments).replace("password", "")
        assert session.restore(call.arguments) == arguments
    sent = gateway.session("kept").redact("t", {"password": password}).arguments
    assert gateway.session("kept").restore(sent) == {"password": password}


@pytest.mark.parametrize(
    "text",
    ["4111 1111 1111 1111%2Cpaid", "password='%41bc def-1'", "password='abc de%41f-1'", "password='a?b=1 c?d=2' ok"],
)
def test_a_value_that_runs_into_or_out_of_a_url_comes_back_as_typed(gateway, text):
    session = gateway.session()
    call = session.redact("t", text)
    assert len(call.findings) == 1
    assert session.restore(call.arguments) == text


def test_one_text_in_many_places_is_edited_in_each(make_gateway):
    gateway = make_gateway(tools={"t": {"reshape": ["**"], "allow": ["kept"]}})

    def arguments(email):
        nested, blob = json.dumps({email: [email]}), b64(f"to {email}")
        return {"a": [nested, (nested, email)], email: blob, blob: email, "kept": json.dumps({EMAIL: [EMAIL]})}

    assert gateway.redact("t", arguments(EMAIL)).arguments == arguments("<EMAIL_1>")


def test_a_value_is_escaped_for_the_layer_that_it_is_restored_into(gateway):
    session = gateway.session()
    token = session.redact("t", {"password": 'a"b&c 1'}).arguments["password"]
    assert json.loads(session.restore(json.dumps([token]))) == ['a"b&c 1']
    assert session.restore(f"https://x.test/?p={token}") == "https://x.test/?p=a%22b%26c%201"
    assert session.restore(f"<i>{token}</i>") == "<i>a&quot;b&amp;c 1</i>"


def test_credentials_in_base64_go_whole_unless_secrets_are_not_redacted(make_gateway):
    arguments = {"header": f"Authorization: Basic {b64(EMAIL + ':hunter22')}"}
    assert make_gateway().redact("t", arguments).arguments == {"header": "Authorization: Basic <SECRET_1>"}
    call = make_gateway(categories=["EMAIL"]).redact("t", arguments)
    assert call.arguments == {"header": f"Authorization: Basic {b64('<EMAIL_1>:hunter22')}"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "From: =?UTF-8?Q?J=C3=BCrgen_Wei=C3=9F?= <jw@example.org>",
            "From: =?UTF-8?Q?=3CPERSON=5FNAME=5F1=3E?= <<EMAIL_1>>",
        ),
        (f"Re: =?utf-8?b?{b64('für ' + EMAIL)}?=", f"Re: =?utf-8?b?{b64('für <EMAIL_1>')}?="),
        (
            "=?iso-8859-1?Q?r=E9p._415-555?=\r\n =?iso-8859-1?Q?-0137?= ok",
            "=?iso-8859-1?Q?r=E9p=2E_=3CPHONE=5F1=3E?= ok",
        ),
        (
            "Content-Transfer-Encoding: quoted-printable\n\ncaf=C3=A9 mira=40exam=\nple.org",
            "Content-Transfer-Encoding: quoted-printable\n\ncaf=C3=A9 <EMAIL_1>",
        ),
    ],
)
def test_mail_is_read_and_comes_back_as_it_was(gateway, text, expected):
    assert gateway.redact("t", text).arguments == expected
    session = gateway.session()
    assert session.restore(session.redact("t", text).arguments) == text


@pytest.mark.parametrize(
    ("text", "charset"),
    [
        *((f"氏名,メール\n山田太郎,{EMAIL}\n", charset) for charset in ("shift_jis", "euc_jp", "iso2022_jp")),
        (f"name,email,note\n王伟,{EMAIL},asked for a call on Monday\n", "gbk"),
        (f"이름,메일\n서하나,{EMAIL}\n", "euc_kr"),
        ("Иванов Иван,Москва,Тверская 12\n", "cp1251"),
    ],
    ids=ascii,
)
def test_base64_of_text_in_an_unknown_character_set_is_blocked(gateway, text, charset):
    assert "character set" in blocked(gateway, "t", {"x": base64.b64encode(text.encode(charset)).decode()}).reason


@pytest.mark.parametrize("charset", ["cp1252", "utf-16", "utf-16-be"])
def test_base64_of_western_text_and_utf_16_is_read(gateway, charset):
    def encoded(email):
        return base64.b64encode(f"note,mail\nthe “café” on the square,{email}\n".encode(charset)).decode()

    assert gateway.redact("t", encoded(EMAIL)).arguments == encoded("<EMAIL_1>")


def test_keys_hashes_names_and_ruled_lines_are_no_attachments():
    rng = random.Random(0)
    keys = [base64.b64encode(rng.randbytes(size)).decode() for size in (16, 20, 32, 48, 64, 256) for _ in range(300)]
    assert not Payload([*keys, "-" * 80, "_" * 200, "InstallRemoteExtension"]).attachments
