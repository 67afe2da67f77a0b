import re
import tomllib
from contextlib import suppress

import pytest

from tests.evaluation.test_suggest import CALLS, MAIL, traffic, uncommented  # noqa: F401
from tests.released.test_store_0_2_0 import gateway as old_gateway  # noqa: F401
from toolveil import Blocked, Policy
from toolveil.errors import ConfigError
from toolveil.evaluation.suggest.draft import draft_policy
from toolveil.evaluation.suggest.survey import Survey
from toolveil.formats.calls import read_call
from toolveil.oversight.trail import Trail

# ruff: noqa: F811
MIRA, TOM = MAIL["to"]
ARGUMENTS = [
    {"to": MIRA},
    {"to": [MIRA, TOM], "body": "Hello"},
    {"to": MIRA, "cc": TOM},
    {"to": MIRA, "body": "SSN 536-22-1948"},
    {"user": {"phone": 4155550137}},
    {"by": {TOM: 1}},
    '{"to": "tom@example.org"}',
    f"Write to {MIRA}",
    {"body": "Hello"},
]
ENTRIES = [
    {},
    {"allow": ["to"]},
    {"allow": [{"path": "to", "categories": ["EMAIL"], "known_only": True}], "block": ["cc"]},
    {"block": [{"categories": ["SSN"]}], "reshape": ["user.phone", "by"]},
    {"allow": ["**.phone", "by.*"]},
    {"inside": True},
]


def fate(gateway, arguments):
    """The call's id, and what became of it."""
    try:
        call = gateway.session(known={"EMAIL": [MIRA]}).redact("send", arguments)
    except Blocked as blocked:
        return blocked.call_id, "block"
    return call.call_id, "leave" if call.arguments == arguments else "change"


@pytest.mark.parametrize("recorded", ENTRIES)
def test_the_trail_foretells_what_enforcing_any_of_the_policies_does(make_gateway, recorded):
    observing = make_gateway(observe=True, tools={"send": recorded})
    ids = [fate(observing, arguments)[0] for arguments in ARGUMENTS]
    for entry, policy in [(recorded, None), *((e, Policy(rules_only=True, tools={"send": e})) for e in ENTRIES)]:
        survey, enforcing = Survey(policy, len(ids)), make_gateway(tools={"send": entry}, options={"account": "other"})
        for record in Trail(observing.store, "default").all():
            survey.add(record)
        foretold = {call.call_id: name for name, calls in survey.affected.items() for call in calls}
        assert [foretold.get(id, "leave") for id in ids] == [fate(enforcing, arguments)[1] for arguments in ARGUMENTS]


@pytest.mark.parametrize("observe", [True, False])
def test_the_trail_gives_the_draft_that_the_calls_give(run, traffic, make_gateway, observe):
    gateway = make_gateway(observe=observe)
    for call in CALLS:
        with suppress(Blocked):
            gateway.redact(*read_call(call))
    result = run("policy", "suggest", "--from-trail")
    # A tool's name that holds an address is hashed, with each store's own key.
    drafts = {re.sub(r"sha256::\w+", "", each.stdout) for each in (result, run("policy", "suggest", traffic))}
    assert len(drafts) == 1
    assert tomllib.loads(uncommented(result.stdout))["tools"]["send_email"]["allow"][0]["path"] == "to"
    assert not re.search("mira|tom@|555-|Paris", result.output)


def test_the_calls_that_enforcing_would_change_or_block_are_listed(database, run, make_gateway):
    gateway = make_gateway(observe=True, tools={"send": {"block": ["cc"]}})
    calls = [{"to": MIRA}, {"to": TOM}, {"cc": "the desk"}, {"body": "Hello"}]
    older, changed, blocked, left = (gateway.redact("send", arguments).call_id for arguments in calls)
    report = run("policy", "suggest", "--from-trail", "--limit", 1, policy='[tools.send]\nblock = ["cc"]').stderr
    assert "Observed calls: 4. Enforcing would block 1 and change 2." in report
    assert re.search(rf"block .* {blocked} send: the policy blocks any value at cc", report)
    assert re.search(rf"change .* {changed} send: EMAIL at to\nchange and 1 older", report)
    assert [id for id in (older, left) if id in report] == []
    with pytest.raises(ConfigError, match="no calls"):
        run("policy", "suggest", "--from-trail", "--until", "2020-01-01")


def test_old_records_are_counted_and_nothing_is_guessed_of_them(old_gateway):
    survey = Survey()
    for record in Trail(old_gateway.store, None).all():
        survey.add(record)
    assert survey.tools["send"].spots["to", "EMAIL"].redacted == 3
    assert not re.search("other text|probably needed", draft_policy(survey.tools))
