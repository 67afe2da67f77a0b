"""What a find needs to be believed. The finds and their scores are given, so no model is involved."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.detect.rules.marks import TOOL
from toolveil.detect import SURE, Scan, Span
from toolveil.detect.evidence import believed
from toolveil.detect.known import repeats
from toolveil.detect.places import Place, Places
from toolveil.payload import Payload


def find_in(arguments, category="PERSON_NAME", score=0.5):
    """The span that «» mark in one of the strings, and the call's fields."""
    key, marked = next((key, text) for key, text in arguments.items() if "«" in text)
    fields = Payload(arguments | {key: re.sub("[«»]", "", marked)}).fields
    field = [field for field in fields if field.path == (key,)][-1]
    return Span(field, marked.index("«"), marked.index("»") - 1, category, "tagger", score), fields


def is_believed(arguments, category, score):
    span, fields = find_in(arguments, category, score)
    return list(believed([span], fields)) == [span]


def file(name, content):
    return {"path": name, "content": content}


@pytest.mark.parametrize(
    ("arguments", "place"),
    [
        ({"text": "Ask «Hugo» about it"}, Place.PROSE),
        ({"text": "Dear «Hugo»,\nit's late (again).\nBye"}, Place.PROSE),
        ({"code": "«HUGO»"}, Place.PROSE),
        (file("people.csv", "name,age\n«Hugo»,4\n"), Place.PROSE),
        (file("a.py", "if a:\n    pass\n«elif» b:\n"), Place.CODE),
        (file("a.go", 'x := "a" + «Hugo» // done'), Place.CODE),
        (file("a.js", "x = 1; // ask «Hugo»"), Place.QUOTED),
        (file("a.js", 'get("http://a.example", «Hugo»);'), Place.CODE),
        (file("a.py", "owner = '«Hugo»'"), Place.QUOTED),
        (file("a.c", "/*\n * «Hugo» knows\n */"), Place.QUOTED),
        (file("a.py", 'The end of a docstring that «Hugo» wrote.\n"""\nx = 1'), Place.QUOTED),
        ({"file_path": "a.py", "new_string": "x = «Hugo»"}, Place.CODE),
        ({"text": "def f(a):\n    b = «Hugo»\n    return b"}, Place.CODE),
        ({"text": "To start it, run this.\n\nsite = «Hugo».build()\n\nThen wait.\nThat is all."}, Place.CODE),
        ({"query": "SELECT «grace» FROM loans"}, Place.CODE),
        ({"query": "SELECT a FROM b WHERE c = '«Grace»'"}, Place.ARGUMENT),
        ({"command": "grep -r «Hugo» ."}, Place.ARGUMENT),
        ({"command": "python - <<EOF\nimport a\nb = «Hugo»(a)\nEOF"}, Place.CODE),
        (file("a.yaml", "owner: «Hugo»\n"), Place.ARGUMENT),
        (file("app/locales/fr.yml", "next: «Suivant»\n"), Place.QUOTED),
        ({"path": "a.py", "message": "Fix for «Hugo»"}, Place.PROSE),
        ({"path": "/hr/cv_«Hugo».pdf"}, Place.PATH),
        ({"text": "See https://a.example/«hugo»/cv today"}, Place.PATH),
        ({"path": "src/«hugo».py"}, Place.CODE),
        ({"resolved": "https://a.example/«ansi-babel»/-/ansi-babel-15.1.12.tgz"}, Place.CODE),
        ({"url": "https://a.example/«hugo-lind»-2024-03.tar.gz"}, Place.PATH),
        ({"text": "    11\timport a\n    12\tb = «Hugo»\n    13\tc = 1\n"}, Place.CODE),
        ({"text": "«Hugo» reads `site.toml` and writes to `public`."}, Place.ARGUMENT),
        ({"command": "grep -«rin» a ."}, Place.CODE),
        ({"command": "useradd --comment=«Hugo» h"}, Place.ARGUMENT),
        ({"command": "sudo apt-get -y install git «hugo»"}, Place.CODE),
        ({"command": "npm i zod && grep «hugo» a"}, Place.ARGUMENT),
        ({"text": "Run npm install and then ask «Hugo»"}, Place.PROSE),
        ({"text": "See https://github.com/«hugo»/site"}, Place.CODE),
        ({"text": "See https://github.com/acme/site/blob/main/«hugo».pdf"}, Place.PATH),
        ({"owner": "«hugo»", "repo": "site"}, Place.CODE),
        ({"owner": "«hugo»", "task": "site"}, Place.ARGUMENT),
        ({"owner": "«Hugo»", "task": "site"}, Place.PROSE),
        ({"libraryName": "«hugo»"}, Place.CODE),
        ({"package": "For «Hugo», second floor"}, Place.PROSE),
    ],
)
def test_a_finds_place(arguments, place):
    span, fields = find_in(arguments)
    assert Places(fields).of(span) is place


def test_a_file_is_known_by_the_path_beside_or_above_it():
    files = [file("a.py", "x = Hugo"), file("a.txt", "x = Hugo"), {"path": "b.py", "edits": [{"new": "x = Hugo"}]}]
    fields = Payload({"files": files}).fields
    spans = [Span(field, 4, 8, "PERSON_NAME", "tagger") for field in fields if field.text == "x = Hugo"]
    assert list(map(Places(fields).of, spans)) == [Place.CODE, Place.PROSE, Place.CODE]


@pytest.mark.parametrize(
    ("arguments", "category", "too_low", "enough"),
    [
        (file("a.py", "x = «Hugo»"), "PERSON_NAME", 0.95, SURE),
        (file("a.py", "x = «hugo_site»"), "PERSON_NAME", 0.95, SURE),
        (file("a.py", "x = 1  # «Hugo»"), "PERSON_NAME", 0.7, 0.95),
        (file("a.py", 'login("u", "«tr0ut9»")'), "SECRET", 0.7, 0.95),
        (file("a.py", 'to = "«14 Alder Road»"'), "ADDRESS", 0.7, 0.95),
        ({"path": "/hr/«Hugo».pdf"}, "PERSON_NAME", 0.4, 0.8),
        ({"command": "grep «Hugo» a"}, "PERSON_NAME", 0.4, 0.8),
        ({"reference": "«C8KT44719»"}, "GOVERNMENT_ID", 0.95, SURE),
    ],
)
def test_more_evidence_is_needed_where_a_find_would_break_something(arguments, category, too_low, enough):
    assert not is_believed(arguments, category, too_low)
    assert is_believed(arguments, category, enough)


@pytest.mark.parametrize(
    ("arguments", "category"),
    [
        ({"text": "Ask «Hugo»"}, "PERSON_NAME"),
        (file("a.py", "x = 1  # ask «Mira Holt»"), "PERSON_NAME"),
        (file("a.py", '«Mira Holt»", age=3)'), "PERSON_NAME"),  # the edit starts inside a string
        ({"path": "/hr/«mira_holt».pdf"}, "PERSON_NAME"),
        ({"url": "https://a.example/?q=«mira+holt»"}, "PERSON_NAME"),
        ({"text": "it ends in «oh one three seven»"}, "PHONE"),
        ({"text": "write to «mira @ example.org»"}, "EMAIL"),
        ({"text": "Phone on the order: «07700 900123»"}, "PHONE"),
    ],
)
def test_prose_and_full_names_need_no_more(arguments, category):
    assert is_believed(arguments, category, 0.4)


@pytest.mark.parametrize(
    ("arguments", "category"),
    [
        ({"good_for_kids": "«False»"}, "PERSON_NAME"),
        (file("a.py", "key = «load_key2»"), "SECRET"),
        (file("a.py", 'key = "«${KEY_2}»"'), "SECRET"),
        (file("a.py", "digits = '«0123456789»'"), "PHONE"),
        (file("a.c", "// «12» - 4 - 8"), "MEDICAL_ID"),
        (file("a.py", 'x = "«v4 1.2»"'), "CREDIT_CARD"),
        (file("a.yaml", "secretName: «shop-tls-2026»\n"), "SECRET"),
        ({"text": '<a publicKeyToken="«7c1d09b44aa4f1b8»" />'}, "SECRET"),
        ({"page_token": "«CiAKGjBpNDd2Nmp2Zml2cXRw»"}, "SECRET"),
        ({"command": "ssh ubuntu@«bastion.example.org»"}, "EMAIL"),
        ({"text": "bind it to «192».168.1.10"}, "IP_ADDRESS"),
        ({"text": "Net change +«12500000000» KRW"}, "PHONE"),
        ({"text": "the rate is «0.5555555555554444»."}, "CREDIT_CARD"),
        ({"text": "Deploy to AWS account «583920174466»"}, "BANK_ACCOUNT"),
    ],
)
def test_no_score_makes_it_what_it_cannot_be(arguments, category):
    assert not is_believed(arguments, category, 0.999)


CODE = st.text(st.sampled_from(list("ab \n\"'`#/*\\(){};=.-")), max_size=40)


@given(CODE, CODE, st.sampled_from(["a.py", "a.sql", "a.sh", "a.yaml", "a.md"]))
def test_a_sure_name_stands_in_any_text(before, after, name):
    fields = Payload(file(name, f"x {before} Hugo {after}")).fields
    start = fields[-1].text.index("Hugo")
    span = Span(fields[-1], start, start + 4, "PERSON_NAME", "tagger", SURE)
    assert list(believed([span], fields)) == [span]


@pytest.mark.parametrize(
    "line", ["def «hugo_marsh»(self):", "x = a.«hugo»_site(1)", "class «Hugo»Site:", "x = '\\N{BLACK «ROOK»}'"]
)
def test_no_score_makes_a_person_of_syntax(line):
    assert not is_believed(file("a.py", line), "PERSON_NAME", 1)


@pytest.mark.parametrize(("score", "places"), [(0.6, ["hugo marsh"]), (SURE, ["hugo_marsh", "hugo marsh"])])
def test_only_a_sure_name_is_looked_for_in_a_functions_name(score, places):
    payload = Payload(file("a.py", "# Hugo Marsh\ndef hugo_marsh():\n    return 'hugo marsh'\n"))
    scan = Scan("t", TOOL, payload, re.compile("(?!)"))
    found = scan.add([Span(scan.fields[-1], 2, 12, "PERSON_NAME", "tagger", score)])
    assert [span.text for span in repeats(scan, found)] == places
