"""Review of a call whose tokens will be restored."""

import pytest

from tests.oversight.people import EMAIL, desk_for, everything_stored, hold, outcomes
from toolveil import Blocked

TO = {"path": "to", "categories": ["EMAIL"]}


@pytest.fixture(params=[{"allow": [TO]}, {"inside": True, "restore": [TO]}], ids=["outside", "inside"])
def gateway(make_gateway, request):
    return make_gateway(review=True, tools={"crm": {"inside": True}, "send": request.param})


@pytest.fixture
def session(gateway):
    with gateway.session() as session:
        yield session


@pytest.fixture
def token(session):
    return session.receive("crm", EMAIL)


def test_the_reviewer_sees_which_token_will_be_restored_and_not_its_value(gateway, session, token):
    id, desk = hold(session, {"to": token.lower(), "body": f"Zorbo {token}"}), desk_for(gateway)
    shown = desk.show(id)
    assert shown.item.reason.endswith("would restore EMAIL")
    assert [field.pieces for field in shown.fields] == [
        [(token.lower(), "restored", "EMAIL")],
        [(f"Zorbo {token}", "", "")],
    ]
    assert EMAIL not in shown.arguments + everything_stored(gateway)
    [correction] = desk.redact(id, "Zorbo").findings
    desk.approve(id)
    call = gateway.collect(id)
    assert call.arguments == {"to": EMAIL, "body": f"{correction.placeholder} {token}"}
    assert "personal data in body," in call.note


def test_a_reviewers_placeholder_and_a_later_token_are_not_restored(gateway, session, token):
    id, desk = hold(session, {"to": f"{token}, zorbo"}), desk_for(gateway)
    [correction] = desk.redact(id, "zorbo", "EMAIL").findings
    desk.approve(id)
    assert gateway.collect(id).arguments == {"to": f"{EMAIL}, {correction.placeholder}"}


def test_a_token_that_expires_during_review_blocks_the_call(gateway, session, token):
    id = hold(session, {"to": token})
    desk_for(gateway).approve(id)
    session.restore(token, once=True)
    with pytest.raises(Blocked, match="has expired"):
        gateway.collect(id)
    assert outcomes(gateway, id)[-1] == "blocked"
