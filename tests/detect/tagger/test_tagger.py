"""The default gateway, with the shipped model."""

import base64
import json
import random
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolveil import Blocked, ConfigError, Gateway, Policy
from toolveil.detect.tagger.decode import LABELS, decode
from toolveil.detect.tagger.model import BUILT_IN_FOLDER, Model, load_model
from toolveil.detect.tagger.tokenizer import BETWEEN_TEXTS
from toolveil.detect.tagger.windows import WINDOW, stretches, windows

FILLER = "The shipment left the depot on time and nothing unusual was noted in log %d. "
FIRST_NAMES = (
    "Mira",
    "Anders",
    "Priya",
    "Tomasz",
    "Helen",
    "Kofi",
    "Lucia",
    "Omar",
    "Yuki",
    "Brian",
    "Ingrid",
    "Chloe",
)
LAST_NAMES = ("Holt", "Nowak", "Mensah", "Tanaka", "Silva", "Novak", "Iyer", "Clarke", "Haddad", "Berg", "Rossi", "Kim")


ODD_PIECES = [*" \n\t¶▁■\x01\u0308\ud800😀'=(+-.王ß", "Mira", "Holt", "14 Alder Road", "<PHONE_1>", "pw x9!", "a@b.org"]


@pytest.fixture
def gateway():
    with Gateway() as default:
        yield default


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Call Mira Holt on 415-555-0137", "Call <PERSON_NAME_1> on <PHONE_1>"),
        ("tell mira holt that the order shipped", "tell <PERSON_NAME_1> that the order shipped"),
        (
            "Dr. Okonkwo's patient lives at 14 Alder Road, Leeds",
            "Dr. <PERSON_NAME_1>'s patient lives at <ADDRESS_1>, Leeds",
        ),
        ("my number is four one five five five five oh one three seven", "my number is <PHONE_1>"),
        ("😀😀 ask Zoe\u0308 Marchand about it", "😀😀 ask <PERSON_NAME_1> about it"),
        ("Fale com a Beatriz Nogueira sobre o pedido", "Fale com a <PERSON_NAME_1> sobre o pedido"),
        ("Llama a Iker Salcedo mañana", "Llama a <PERSON_NAME_1> mañana"),
        ("Bitte Frau Eberhardt zurückrufen", "Bitte Frau <PERSON_NAME_1> zurückrufen"),
        ("Rappelez Margaux Delorme demain", "Rappelez <PERSON_NAME_1> demain"),
        ("Scrivi a Giulia Ferraro entro domani", "Scrivi a <PERSON_NAME_1> entro domani"),
        ("Bel Femke de Wit morgen terug", "Bel <PERSON_NAME_1> morgen terug"),
        ("Zadzwoń do Marty Kowalczyk jutro", "Zadzwoń do <PERSON_NAME_1> jutro"),
        ("Yarın Elif Karaca ile toplantı var", "Yarın <PERSON_NAME_1> ile toplantı var"),
        ("Позвони Ольге Смирновой завтра", "Позвони <PERSON_NAME_1> завтра"),
        ("请明天联系王建国确认订单", "请明天联系<PERSON_NAME_1>确认订单"),
        ("明日、佐藤美咲さんに連絡してください", "明日、<PERSON_NAME_1>さんに連絡してください"),
        ("يرجى التواصل مع خالد المنصوري غدا", "يرجى التواصل مع <PERSON_NAME_1> غدا"),
        ("कल सुनीता वर्मा को फोन करना है", "कल <PERSON_NAME_1> को फोन करना है"),
    ],
)
def test_finds_what_needs_context(gateway, text, expected):
    assert gateway.redact("add_note", {"text": text}).arguments == {"text": expected}


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("get_weather", {"city": "Florence", "days": 3}),
        ("search", {"query": "Jenkins build fails on Cassandra 4.1"}),
        ("get_user", {"user_id": "mia_li_3668", "order_id": "#W2378156"}),
        ("@messages", {"messages": [{"role": "tool", "tool_call_id": "call_Vb7kQ2mXr9LpA4sD", "content": "ok"}]}),
        ("ping", {"ip_address": "192.168.1.20"}),
        ("run", {"command": "git checkout 9fceb02 && pytest -k test_password_reset"}),
    ],
)
def test_leaves_look_alikes(gateway, tool, arguments):
    assert gateway.redact(tool, arguments).arguments is arguments


@pytest.mark.parametrize("name", ["John Smith", "Robert Brown", "Mary Williams", "James Walker", "Susan Lewis"])
@pytest.mark.parametrize("text", ["{}'s number is on file", "{} approved", "Order from {} is late", "{}"])
def test_a_common_name_is_not_taken_for_a_brand(gateway, name, text):
    assert gateway.redact("add_note", {"text": text.format(name)}).arguments == {"text": text.format("<PERSON_NAME_1>")}


def test_the_key_is_context(gateway):
    call = gateway.redact("book_trip", {"guest": "Florence", "destination": "Florence"})
    assert call.arguments == {"guest": "<PERSON_NAME_1>", "destination": "Florence"}


def test_a_name_as_a_key_blocks_and_is_not_reported(gateway):
    with pytest.raises(Blocked, match="is a key") as blocked:
        gateway.redact("save_scores", {"scores": {"Mira Holt": 7}})
    assert "Mira" not in blocked.value.reason


@pytest.mark.parametrize("screen", [True, False])
@pytest.mark.parametrize("length", [700, 4880, 4995, 5001, 5115, 11_000])
def test_long_text_is_read_to_its_end(screen, length):
    before = "".join(FILLER % number for number in range(200))[: length - 16] + ". Signed for by "
    after = ". " + FILLER % 0 * 10
    with Gateway(Policy(tagger={"screen": screen})) as gateway:
        assert gateway.redact("note", f"{before}Mira Holt{after}").arguments == f"{before}<PERSON_NAME_1>{after}"


@given(st.lists(st.lists(st.sampled_from(ODD_PIECES), max_size=12).map("".join), max_size=4))
def test_odd_neighbours_neither_block_a_call_nor_hide_a_name(gateway, neighbours):
    call = gateway.redact("note", [*neighbours, "Please call Anders Okonkwo today", *reversed(neighbours)])
    assert re.fullmatch(r"Please call <PERSON_NAME_\d+> today", call.arguments[len(neighbours)])


def test_a_second_pass_leaves_placeholders(gateway):
    once = gateway.redact("note", "Mira Holt lives at 14 Alder Road").arguments
    assert gateway.redact("note", once).arguments == once == "<PERSON_NAME_1> lives at <ADDRESS_1>"


def test_the_threshold_trades_recall_for_damage():
    text = "Ask Chase about Madison, Victoria, Robin, Jordan and Mercedes before Morgan calls Austin"

    def finds(threshold):
        with Gateway(Policy(tagger={"threshold": threshold})) as gateway:
            return len(gateway.redact("note", text).findings)

    assert finds(0.01) > finds(0.999)


def test_another_model_folder_is_used_and_must_be_whole(tmp_path):
    damaged = shutil.copytree(BUILT_IN_FOLDER, tmp_path / "damaged")
    with (damaged / "screen.onnx").open("r+b") as file:
        file.seek(100_000)
        file.write(bytes(1000))
    for folder, cause in ((damaged, "screen.onnx is not the file"), (tmp_path / "none", "No such file")):
        with pytest.raises(ConfigError, match=cause):
            Gateway(Policy(tagger={"model": folder}))

    deaf = shutil.copytree(BUILT_IN_FOLDER, tmp_path / "deaf")
    settings = json.loads((deaf / "tagger.json").read_text())
    (deaf / "tagger.json").write_text(json.dumps(settings | {"threshold": 0.999999}))
    with Gateway(Policy(tagger={"model": deaf})) as gateway:
        assert not gateway.redact("note", "Call Mira Holt").findings


def test_it_needs_no_network_and_no_torch():
    program = """
import os, sys
sys.addaudithook(lambda event, _: os._exit(3) if event in ("socket.connect", "socket.getaddrinfo") else None)
from toolveil import Gateway
print(Gateway().redact("note", "Call Mira Holt").arguments, "torch" in sys.modules, os.environ["ORT_DISABLE_TELEMETRY"])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "Call <PERSON_NAME_1> False 1\n"


@given(st.lists(st.text(st.characters() | st.sampled_from('a1 \n\t\0▁¶\u0308"=')), max_size=3))
def test_tokens_cover_every_letter_and_digit(texts):
    tokenizer, text = load_model(BUILT_IN_FOLDER).tokenizer, BETWEEN_TEXTS.join(texts)
    offsets = tokenizer.offsets(texts)
    assert len(offsets) == sum(len(tokenizer.ids(text)) for text in texts)
    covered = {place for start, end in offsets for place in range(start, end)}
    assert all(place in covered for place, character in enumerate(text) if character.isalnum())


def test_one_text_does_not_change_anothers_screening():
    model = load_model(BUILT_IN_FOLDER)
    contexts = [model.tokenizer.context_ids(context) for context in ("note | text", "ship | street", "note | text")]
    texts = [model.tokenizer.ids(text) for text in ("ask Mira", "Holt Road", "ok")]
    alone = [model.screen([context], [text]) for context, text in zip(contexts, texts, strict=True)]
    assert np.allclose(model.screen(contexts, texts), np.concatenate(alone), atol=1e-5)


def test_each_of_many_rows_gets_its_own_finds(gateway):
    names = [f"{first} {last}" for first in FIRST_NAMES for last in LAST_NAMES]
    rows = [
        {"customer": name, "note": f"Parcel {n} signed for by {name}", "city": "Oslo"} for n, name in enumerate(names)
    ]
    assert gateway.redact("insert", {"rows": rows}).arguments["rows"] == [
        {
            "customer": f"<PERSON_NAME_{n + 1}>",
            "note": f"Parcel {n} signed for by <PERSON_NAME_{n + 1}>",
            "city": "Oslo",
        }
        for n in range(len(names))
    ]


@pytest.fixture
def encoded(monkeypatch):
    """The tokens that reach the encoder."""
    tokens, early = [], Model.early
    monkeypatch.setattr(Model, "early", lambda model, ids: tokens.extend(ids) or early(model, ids))
    return tokens


def test_figures_and_digests_are_spared_the_encoder_but_a_name_among_them_is_not(gateway, encoded):
    rng = random.Random(0)
    figures = "".join(f"{rng.randrange(99999)}, {rng.uniform(-500, 500):.3f}, {rng.random():.6f}\n" for _ in range(300))
    digests = "".join(f"sha512-{base64.b64encode(rng.randbytes(64)).decode()}\n" for _ in range(60))
    text = f"{figures}Checked by %s\n{figures}{digests}"
    assert gateway.redact("save", {"text": text % "Priya Raman"}).arguments == {"text": text % "<PERSON_NAME_1>"}
    assert 0 < len(encoded) < len(load_model(BUILT_IN_FOLDER).tokenizer.ids(text)) / 5


@given(st.integers(1, 2000), st.sets(st.integers(0, 1999), max_size=60))
def test_each_doubtful_token_is_read_exactly_once(length, doubts):
    doubts = sorted(doubt for doubt in doubts if doubt < length)
    kept = []
    for stretch in stretches(doubts, length):
        for window in windows(*stretch):
            assert 0 <= window.start <= window.keep_start < window.keep_end <= window.end <= window.start + WINDOW
            kept += range(window.keep_start, window.keep_end)
    assert len(kept) == len(set(kept))
    assert set(doubts) <= set(kept) <= set(range(length))


def test_spans_end_on_whole_words():
    text, tokens = "to Marchand, ok", np.array([(0, 2), (3, 6), (6, 11), (11, 12), (13, 15)])
    probabilities = np.zeros((5, len(LABELS)), np.float32)
    probabilities[:, 0] = 1
    probabilities[1, :2] = 0, 1
    assert list(decode(text, tokens, probabilities, 0.4)) == [(3, 11, "PERSON_NAME", 0.5)]
