"""The default gateway on what agents send: code, commands, paths and many languages."""

import ast
import contextlib
import dataclasses
import inspect
import json.decoder
import re
import string
from urllib.parse import unquote

import pytest

from toolveil import Gateway


@pytest.fixture
def gateway():
    with Gateway() as default:
        yield default


def file(name, content):
    return "write_file", {"path": name, "content": content}


def known_error(*call):
    return pytest.param(*call, marks=pytest.mark.xfail(reason="a weakness that the model card lists", strict=True))


def message(text):
    return "post_message", {"text": text}


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        file("a.py", "if a:\n    pass\nelif b:\n    pass\nelif c:\n    pass\n"),
        file("a.py", "x = 1  # pragma: no cover\ny = None  # noqa\nz = True  # fmt: skip\n"),
        file("a.py", "logits = x@w.T + bias\n"),
        file("a.rb", "unless nil\n  retry\nelsif ready?\n  yield\nend\n"),
        file("a.ts", "const schema: ZodIPv6 = new OAuth2Client(StrOrBytes);\n"),
        file("a.xml", '<assemblyIdentity name="Acme.Core" publicKeyToken="7c1d09b44aa4f1b8" />'),
        file("ingress.yaml", "tls:\n- hosts: [shop.example.org]\n  secretName: shop-tls-2026\n"),
        ("bash", {"command": "find . -type f -printf '%T@ %p\\n' | sort -rn | xargs -r0 stat"}),
        ("bash", {"command": "git show 3f7a1c9e5b2d48f6a0c4e8b1d5f9a3c7e2b6d0f4 --stat"}),
        ("bash", {"command": "ssh ubuntu@bastion.example.org"}),
        ("fetch", {"url": "https://example.org/a", "headers": {"X-Amz-Content-Sha256": "UNSIGNED-PAYLOAD"}}),
        ("find_playground", {"good_for_kids": "False", "near": "None"}),
        ("get_weather", {"location": "tallinn"}),
        message("The sheet is at https://docs.example.com/spreadsheets/d/1qT8vZk3Lw9XcB2mYh7RfN0aUe5sJdP4oGi6tVx/edit"),
        message("Net change +12500000000 KRW"),
        message("Deploy it to AWS account 583920174466 in eu-west-1"),
        message("error rate came to 0.5555555555554444 on the last run"),
        message("仕様を確認して、同様に修正してください"),
        message("Установка ПО завершена, причина ЧП неизвестна"),
        message("Laut Gartner wächst der Markt"),
        message("Kunne ikke lagre filen. Prøv igjen senere."),
        known_error(*message("김치찌개 이 인분 배달해 주세요")),
    ],
)
def test_what_is_not_personal_arrives_as_it_was(gateway, tool, arguments):
    assert gateway.redact(tool, arguments).arguments == arguments


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        file("a.py", "x = 1  # reported by «Mira Holt»\n"),
        file("a.js", 'const owner = "«John Smith»";\nstart(owner);\n'),
        file("a.py", '«Mira Holt» asked for this.\n"""\nimport os\n'),
        file("notes.py", "Please call «Anders» about the invoice before Friday."),
        ("read_file", {"path": "/hr/offers/Offer_«Maria_Garcia»_2026.pdf"}),
        ("fetch", {"url": "https://example.org/people/«daniel-okafor»/profile"}),
        ("sql", {"query": "SELECT id FROM staff WHERE name = '«Susan Lewis»'"}),
        message("PAID TO «ROBERT WILLIAMS» ON MONDAY"),
        message("Is «Edward Clark» still a customer?"),
        message("«Willeford»"),
        message("«서하나»님께 연락주세요"),
        message("«김민수»가 내일 온다고 했어요"),
        message("«Ершов ДС» согласовал отпуск"),
        message("«Иванова МП» подписала акт"),
        message("– Dette går bra, sier «Kari Johansen» til avisen."),
        message("監督は«山本健一»、脚本は«ジョン・ミラー»が担当した。"),
    ],
)
def test_a_name_is_found_there(gateway, tool, arguments):
    plain = {key: re.sub("[«»]", "", text) for key, text in arguments.items()}
    sent = {key: re.sub(r"_\d>", ">", unquote(text)) for key, text in gateway.redact(tool, plain).arguments.items()}
    assert sent == {key: re.sub("«.*?»", "<PERSON_NAME>", text) for key, text in arguments.items()}


@pytest.mark.parametrize("module", [contextlib, dataclasses, json.decoder, string])
def test_a_real_python_file_parses_to_the_same_tree(gateway, module):
    def tree(source):
        parsed = ast.parse(source)
        parsed.body.pop(0)  # the docstring, which may credit an author
        return ast.dump(parsed)

    source = inspect.getsource(module)
    assert tree(gateway.redact(*file("a.py", source)).arguments["content"]) == tree(source)


def test_reading_code_teaches_a_session_no_keyword(gateway):
    session = gateway.session()
    session.redact(*file("a.py", inspect.getsource(contextlib)))
    text = "None of the tests fail. True, the elif is gone."
    assert session.redact(*message(text)).arguments == {"text": text}
