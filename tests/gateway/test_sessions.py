import asyncio
import gc
import re
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.samples import EMAIL, OTHER_EMAIL, PHONE, blocked
from toolveil import Blocked, Cause
from toolveil.detect import Span
from toolveil.gateway import pipeline_of
from toolveil.pipeline.request import Request
from toolveil.session import memory_of


def plain(text):
    return re.sub(r"\[([A-Z_]+)_[0-9A-F]{8}\]", r"\1", text)


@pytest.mark.parametrize(
    ("known", "text", "expected"),
    [
        ({"PERSON_NAME": "Mira Holt"}, "MIRA HOLT's mira_holt.pdf", "PERSON_NAME's PERSON_NAME.pdf"),
        ({"PERSON_NAME": ["Mira"]}, "Mira, admiral, Miramar", "PERSON_NAME, admiral, Miramar"),
        ({"PERSON_NAME": ["Mira Holt"]}, "https://x.test/?q=Mira+Holt", "https://x.test/?q=%5BPERSON_NAME"),
        ({"PERSON_NAME": ["Will", None]}, "Will it rain?", "Will it rain?"),
        ({"PERSON_NAME": ["田中"]}, "私は田中です", "私はPERSON_NAMEです"),
        ({"MEDICAL_ID": 48213977}, "see 48213977, not 948213977", "see MEDICAL_ID, not 948213977"),
        ({"MEDICAL_ID": ["4821"]}, "room 4821", "room 4821"),
        ({"SECRET": ["girassol", "tr0ub4dor!"]}, "try girassol or tr0ub4dor! now", "try SECRET or SECRET now"),
    ],
)
def test_known_values_are_found_as_whole_words(gateway, known, text, expected):
    session = gateway.session(known=known)
    redacted = session.redact("t", text).arguments
    assert re.sub("_[0-9A-F]{8}%5D", "", plain(redacted)) == expected
    assert session.restore(redacted) == text


def test_a_value_found_once_is_found_after_and_keeps_its_token(gateway):
    session = gateway.session()
    token = session.redact("login", {"password": "tr0ub4dor"}).arguments["password"]
    assert session.redact("chat", "was it tr0ub4dor?").arguments == f"was it {token}?"
    assert gateway.redact("chat", "was it tr0ub4dor?").arguments == "was it tr0ub4dor?"


def test_a_short_number_needs_fresh_detection(gateway):
    session = gateway.session()
    assert plain(session.redact("t", {"pin": "4821"}).arguments["pin"]) == "SECRET"
    assert session.redact("t", "room 4821").arguments == "room 4821"


def test_an_unknown_category_is_refused(gateway):
    with pytest.raises(ValueError, match="unknown category"):
        gateway.session(known={"NAME": ["Mira"]})


def test_sessions_share_nothing(gateway):
    ours, theirs = gateway.session(known={"PERSON_NAME": ["Mira"]}), gateway.session()
    token = ours.redact("t", EMAIL).arguments
    assert theirs.redact("t", EMAIL).arguments != token
    assert theirs.restore(token) == theirs.receive("t", token) == token
    assert theirs.redact("t", "Mira").arguments == "Mira"


def test_calls_join_the_innermost_session_of_their_own_gateway(make_gateway):
    gateway, other = make_gateway(), make_gateway()
    with gateway.session() as outer:
        with gateway.session() as inner:
            assert inner.restore(gateway.redact("t", EMAIL).arguments) == EMAIL
            assert other.redact("t", EMAIL).arguments == "<EMAIL_1>"
        assert outer.restore(gateway.redact("t", EMAIL).arguments) == EMAIL
    assert gateway.redact("t", EMAIL).arguments == "<EMAIL_1>"


def test_threads_share_one_session(gateway):
    session = gateway.session()

    def work(number):
        arguments = [EMAIL, f"user{number}@example.org"]
        redacted = session.redact("t", arguments).arguments
        assert session.restore(redacted) == arguments
        return redacted

    with ThreadPoolExecutor(8) as pool:
        shared, own = zip(*pool.map(work, range(64)), strict=True)
    assert (len(set(shared)), len(set(own))) == (1, 64)


def test_tasks_keep_their_own_sessions(gateway):
    async def converse(name):
        with gateway.session(known={"PERSON_NAME": [name]}) as session:
            await asyncio.sleep(0)
            call = await gateway.aredact("t", "Mira met Okafor")
            assert (await session.aredact("t", "Mira met Okafor")).arguments == call.arguments
            return plain(call.arguments)

    async def both():
        return await asyncio.gather(converse("Mira"), converse("Okafor"))

    assert asyncio.run(both()) == ["PERSON_NAME met Okafor", "Mira met PERSON_NAME"]


def test_thousands_of_known_values(gateway):
    session = gateway.session(known={"MEDICAL_ID": [f"M-{number}" for number in range(10_000, 15_000)]})
    assert plain(session.redact("t", "M-14999 and M-15000").arguments) == "MEDICAL_ID and M-15000"


def test_a_result_gets_only_the_tokens_that_its_tool_was_sent(gateway):
    session = gateway.session()
    email, phone = session.redact("crm", EMAIL).arguments, session.redact("sms", PHONE).arguments
    assert session.receive("crm", {"a": [f"{email} {phone}"]}) == {"a": [f"{EMAIL} {phone}"]}
    assert session.call("search", phone, lambda query: f"{query} {email}") == f"{phone} {email}"
    unreadable = [email, b"bytes"]
    assert session.receive("crm", unreadable) is unreadable


class Finds:
    def __init__(self, text, category, overshoot=0):
        self.text, self.category, self.overshoot = text, category, overshoot

    def detect(self, scan):
        for field in scan.fields:
            if (start := field.text.find(self.text)) >= 0:
                yield Span(field, start, start + len(self.text) + self.overshoot, self.category, "mine")


def test_a_detector_of_your_own_takes_only_what_the_rules_left(make_gateway):
    detectors = [Finds(f"Ward 7 ({OTHER_EMAIL}), bed 2", "WARD")]
    gateway = make_gateway(custom={"WARD": {"detector": True}}, options={"detectors": detectors})
    call = gateway.redact("t", f"in Ward 7 ({OTHER_EMAIL}), bed 2.")
    assert call.arguments == "in <WARD_1> (<EMAIL_1>), <WARD_2>."
    assert [finding.detector for finding in call.findings] == ["mine", "rules", "mine"]


@pytest.mark.parametrize("detector", [Finds("Mira", "NAME"), Finds("Mira", "PERSON_NAME", overshoot=9)])
def test_a_detector_that_makes_no_sense_blocks(make_gateway, detector):
    assert blocked(make_gateway(options={"detectors": [detector]}), "t", "Mira").cause is Cause.INTERNAL


def test_known_takes_categories_as_a_policy_does(gateway):
    session = gateway.session(known={"person name": "Mira Holt", "PERSON_NAME": "Jon Berg", "medical-id": "48213977"})
    text = session.redact("t", "Mira Holt, Jon Berg, 48213977").arguments
    assert plain(text) == "PERSON_NAME, PERSON_NAME, MEDICAL_ID"


class CountingDetector:
    reads = 0

    def detect(self, scan):
        self.reads += scan.tool_name == "t"
        return ()


def read_ahead(gateway, session, request):
    """Gives the function that then runs the request."""
    passes = pipeline_of(gateway).start_together([Request("first", ""), request], memory_of(session))
    return lambda: list(passes)[-1][1]


@pytest.mark.parametrize(
    ("learned", "reads", "text"), [("Jon Berg", 1, "PERSON_NAME Holt"), ("Mira Holt", 2, "PERSON_NAME")]
)
def test_a_call_that_was_read_ahead_is_read_again_only_for_a_value_learned_since(make_gateway, learned, reads, text):
    detector = CountingDetector()
    gateway = make_gateway(options={"detectors": [detector]})
    session, request = gateway.session(known={"PERSON_NAME": "Mira"}), Request("t", f"Mira Holt, {EMAIL}")
    run = read_ahead(gateway, session, request)
    session.know({"PERSON_NAME": learned})
    assert plain(run().arguments) == f"{text}, EMAIL"
    assert detector.reads == reads


def test_reading_ahead_leaves_a_block_to_the_real_run(gateway):
    session, request = gateway.session(), Request("t", {"phone": 4155550137})
    run = read_ahead(gateway, session, request)
    with pytest.raises(Blocked, match="is a JSON number"):
        run()


def test_nothing_of_a_call_outlives_its_session(gateway):
    def run(start):
        for number in range(start, start + 60):
            name = "Mira" + "".join(chr(97 + int(digit)) for digit in str(number))
            arguments = {"first_name": name, f"u{number}": f"{name}: u{number}@example.org"}
            gateway.redact("t", arguments)
            with gateway.session() as session:
                session.restore(session.redact("t", arguments).arguments)

    run(0)
    tracemalloc.start()
    try:
        run(1000)
        gc.collect()
        snapshot = tracemalloc.take_snapshot()
    finally:
        tracemalloc.stop()
    # A name that some cache had kept would count against the line above that made it.
    assert len(snapshot.filter_traces([tracemalloc.Filter(True, __file__)]).traces) < 20
