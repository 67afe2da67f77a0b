import pytest

from tests.server.console.reviewer import status
from tests.server.console.visitor import Visitor, person
from tests.server.running import Running, wait_until
from toolveil.store.api_keys import ApiKeys

PAGES = {
    "reviewer": ["queue", "queue/{id}"],
    "auditor": ["trail", "trail/{id}", "trail.csv", "trail.jsonl", "overview", "overview.csv"],
}


def leads_to_sign_in(response):
    return response.headers["location"].startswith("/console/sign-in?")


@pytest.mark.parametrize("role", PAGES)
def test_a_role_opens_its_own_pages_only(server, visitor, hold, role):
    id, someone, nobody = hold(), visitor(role), visitor()
    for owner, pages in PAGES.items():
        for page in (page.format(id=id) for page in pages):
            response = someone.http.get(page, follow_redirects=True)
            assert response.status_code == (200 if owner == role else 403), page
            assert response.headers["cache-control"] == "no-store"
            assert "default-src 'none'" in response.headers["content-security-policy"]
            assert leads_to_sign_in(nobody.get(page))
    assert leads_to_sign_in(nobody.http.post(f"queue/{id}", data={"action": "approve"}))
    assert someone.post("trail/verify").status_code == (303 if role == "auditor" else 403)
    someone.post(f"queue/{id}", action="approve")
    assert status(server, id) == ("allowed" if role == "reviewer" else "held")


def test_only_a_reviewer_or_an_auditor_signs_in(server, visitor):
    stranger = visitor()
    tries = (server.key, person(server, "approver")[0], "tv_wrong")
    assert [stranger.sign_in(secret).status_code for secret in tries] == [403, 403, 401]
    assert leads_to_sign_in(stranger.get("try"))


def test_an_account_sees_nothing_of_another(server, visitor, hold):
    id, other = hold(tool="their_tool"), visitor("reviewer", "auditor", account="globex")
    assert [other.get(f"{page}/{id}").status_code for page in ("queue", "trail")] == [404, 404]
    for action in ("approve", "reject", "redact"):
        assert other.post(f"queue/{id}", action=action).status_code == 404
    for page in ("queue", "trail", "trail.csv", "trail.jsonl", "overview"):
        assert other.get(page).status_code == 200
        assert "their_tool" not in other.get(page).text
    assert other.post("try", policy="watch", call='{"tool_name": "t"}').status_code == 404
    assert status(server, id) == "held"


def test_a_form_counts_only_with_its_own_sessions_token(server, visitor, hold):
    id, rita = hold(), visitor("reviewer")
    for token, headers in [
        ("", {}),
        ("é", {}),
        (visitor("reviewer").token(), {}),
        (rita.token("sign-in"), {}),
        (rita.token(), {"Sec-Fetch-Site": "same-site"}),
    ]:
        for page in (f"queue/{id}", "sign-out", "try"):
            assert rita.http.post(page, data={"action": "approve", "token": token}, headers=headers).status_code == 403
    assert status(server, id) == "held"
    borrowed = {"key": rita.secret, "token": visitor().token("sign-in")}
    assert visitor().http.post("sign-in", data=borrowed).status_code == 403


@pytest.mark.parametrize("then", ["//example.com", "https://example.com", "/\\example.com", "/console/\r\nX: y"])
def test_signing_in_leads_only_into_the_console(server, visitor, then):
    someone = visitor()
    form = {"key": person(server, "auditor")[0], "token": someone.token("sign-in")}
    assert someone.http.post("sign-in", params={"then": then}, data=form).headers["location"].startswith("/console/")


def test_the_cookie_is_guarded_and_holds_no_key(server, visitor):
    secret, _ = person(server, "auditor")
    plain = visitor().sign_in(secret).headers["set-cookie"]
    assert {"HttpOnly", "SameSite=strict", "Max-Age=28800", "Path=/console"} <= set(plain.split("; "))
    assert secret not in plain + server.log()
    assert (
        "; Secure" in visitor().sign_in(secret, {"Origin": server.url.replace("http", "https")}).headers["set-cookie"]
    )


def test_a_session_ends_with_its_key_or_by_signing_out(server, visitor):
    revoked, leaving, copy = visitor("auditor"), visitor("auditor"), visitor()
    copy.http.cookies = leaving.http.cookies
    assert revoked.get("trail").status_code == copy.get("trail").status_code == 200
    ApiKeys(server.store).revoke(revoked.key.id)
    leaving.post("sign-out")
    assert all(leads_to_sign_in(someone.get("trail")) for someone in (revoked, leaving, copy))
    leaving.sign_in(leaving.secret)
    assert leaving.get("trail").status_code == 200


def test_a_session_expires_and_cannot_be_altered(server, visitor, monkeypatch):
    from toolveil.server.console import visits

    def opens(cookie):
        return visitor().http.get("trail", headers={"Cookie": f"{visits.SESSION}={cookie}"}).status_code == 200

    key, other, present = person(server, "auditor")[1], person(server, "auditor")[1], visits.now()
    assert not opens(visits.new_session(server.store, key).replace(key.id, other.id))
    for hours, is_open in ((7, True), (9, False)):
        monkeypatch.setattr(visits, "now", lambda hours=hours: present - hours * 3600 * 10**6)
        assert opens(visits.new_session(server.store, key)) == is_open


def test_failed_sign_ins_are_limited(home):
    with Running(home) as server, Visitor(server, "auditor") as someone:
        assert {someone.sign_in(someone.secret).status_code for _ in range(12)} == {303}
        assert {someone.sign_in("tv_wrong").status_code for _ in range(10)} == {401}
        wait_until(
            lambda: someone.sign_in("tv_wrong").status_code == someone.sign_in(someone.secret).status_code == 429
        )
