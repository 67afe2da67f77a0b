import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.browser import SCREENS, expect, fits_the_width, watched_page
from tests.evaluation.calls import dataset, save, written
from toolveil import Policy
from toolveil.evaluation.runner import stage_policies
from toolveil.trial import trial_gateway

FILES = {"--json": "r.json", "--markdown": "r.md", "--junit": "r.xml", "--html": "r.html"}
ALL_REPORTS = [part for option in FILES.items() for part in option]
HOSTILE = "<img src=x onerror=document.title='hit'>|\x1b[31m[a](b)\n\ud800"


def test_the_command_with_no_arguments_runs_the_bundled_sets(cli, home):
    result = cli("eval", "--sample", 40, "--json", "-", env={"TOOLVEIL_RULES_ONLY": "true"})
    report = json.loads(result.stdout)
    assert (result.returncode, report["overall"]["calls"]) == (0, 40)
    assert any("text" in value for miss in report["misses"] for value in miss["leaked"])
    assert "Leak rate" in result.stderr
    assert not home.exists()


def test_figures(evaluate, calls):
    report = json.loads(evaluate(calls, "--json", "-").stdout)
    assert [report["overall"][name]["value"] for name in ("recall", "damage_rate", "precision")] == [7 / 8, 0, 1]
    leaks = {name: row["leak_rate"]["value"] for name, row in report["by_category"].items()}
    assert leaks == {"EMAIL": 0, "PERSON_NAME": 1, "PHONE": 0}
    assert {name: row["calls"] for name, row in report["by_slice"].items()} == {"clean": 4, "prose": 8}
    assert report["by_language"]["de"]["recall"]["value"] == 0


def test_users_calls_are_quoted_only_on_request(evaluate, calls):
    save(calls, [written({"Wendelin": "Sag Wendelin Bescheid"}, {"Wendelin": "PERSON_NAME"})])
    terminal = evaluate(calls, *ALL_REPORTS).output
    assert not any("Wendelin" in text for text in [terminal, *(Path(file).read_text() for file in FILES.values())])
    evaluate(calls, *ALL_REPORTS, "--show-values")
    assert [file for file in FILES.values() if "Wendelin" in Path(file).read_text()] == ["r.json", "r.html"]


def test_junit_fails_what_the_command_fails(evaluate, calls):
    def failures(*options):
        evaluate(calls, "--junit", "r.xml", *options)
        return [test.get("name") for test in ElementTree.parse("r.xml").iterfind(".//testcase[failure]")]

    assert failures() == ["name"]
    assert failures("--min-recall", 0.5) == []
    assert failures("--min-recall", 1) == ["recall floor"]


@pytest.fixture
def hostile(evaluate, calls):
    evaluate(calls, "--baseline", "b.json", "--update-baseline")
    arguments = {HOSTILE: f"{HOSTILE} Ask Wendelin about ana@example.com"}
    save(calls, [*dataset(), written(arguments, {"Wendelin": "PERSON_NAME"}, id=HOSTILE, slice=HOSTILE)])
    return evaluate(calls, *ALL_REPORTS, "--show-values", "--baseline", "b.json")


def test_users_text_stays_text(hostile):
    assert "\x1b" not in hostile.output
    assert "<img" in ElementTree.parse("r.xml").findtext(".//system-out")
    assert r"| \<img src=x onerror=document.title='hit'\>\|\\x1b\[31m\[a\](b)\\n\\ud800 |" in Path("r.md").read_text()


@pytest.fixture(params=SCREENS)
def page(request, browser, evaluate):
    """For `r.html`, which may load nothing else."""
    with watched_page(browser, request.param, Path("r.html").absolute().as_uri()) as page:
        yield page


def test_the_page_in_a_browser(hostile, page):
    page.goto("r.html")
    assert (page.title(), page.locator("img").count()) == ("toolveil evaluation", 0)
    assert page.locator("pre mark.leak").all_inner_texts() == ["Wendelin"] * 2
    assert page.locator("pre mark.damage").all_inner_texts() == ["ana@example.com"]
    assert page.locator("rect.leak").first.bounding_box()["width"] > 0


def test_the_worst_come_first_and_a_row_leads_to_its_misses(evaluate, calls, page):
    def case(id, text, labels, slice="prose"):
        return written({"text": text}, labels, id=id, slice=slice)

    names = [case(f"name{n}", "Ask Wendelin", {"Wendelin": "PERSON_NAME"}) for n in range(40)]
    both = case("both", "Ask Wendelin at the old mill", {"Wendelin": "PERSON_NAME", "the old mill": "ADDRESS"})
    found = case("found", "ana@example.com, 12 Elm Street", {"ana@example.com": "EMAIL", "12 Elm Street": "ADDRESS"})
    save(calls, [*names, found, both, case("damaged", "Write to ana@example.com", {}, "clean")])
    evaluate(calls, "--html", "r.html", "--show-values")
    page.goto("r.html")
    shown = page.locator("article:visible h3")
    rows = page.locator("#by-category + div tbody th")
    expect(rows).to_have_text(["PERSON_NAME 41 misses", "ADDRESS 2 misses", "EMAIL 1 miss"])
    expect(shown).to_contain_text(["both", "name0", "name1", "name2", "name3"])
    expect(shown).to_have_count(5)
    for link, first, count in [
        ("ADDRESS 2", "both", 2),
        ("EMAIL 1", "damaged", 1),
        ("clean 1", "damaged", 1),
        ("PERSON_NAME 41", "both", 41),
        ("All misses", "both", 43),
    ]:
        page.get_by_role("link", name=link).click()
        expect(shown).to_have_count(count)
        expect(shown.first).to_contain_text(first)
        expect(shown.first).to_be_in_viewport()
    assert fits_the_width(page)


def test_a_trial_audits_to_a_store_of_its_own(monkeypatch, tmp_path, home):
    monkeypatch.setenv("TOOLVEIL_DATABASE_URL", f"sqlite:///{tmp_path}/production.db")
    monkeypatch.setenv("TOOLVEIL_STORE__KEYS", str(tmp_path / "keys"))
    monkeypatch.setenv("TOOLVEIL_REVIEW", "true")
    alerts = {"webhooks": [{"url": "http://127.0.0.1:9/"}]}
    with trial_gateway(Policy(rules_only=True, alerts=alerts, tools={"send": {"review": True}})) as gateway:
        assert gateway.redact("send", ["ana@example.com"]).arguments == ["<EMAIL_1>"]
        assert not any((gateway.policy.alerts.webhooks, gateway.policy.review, gateway.policy.for_tool("send").review))
        assert (gateway.store.home / "toolveil.db").exists()
    assert not gateway.store.home.exists()
    assert list(tmp_path.iterdir()) == []


def test_stages_are_the_policy_cut_short():
    llm = {"base_url": "http://127.0.0.1:9/v1", "model": "m"}
    stages = stage_policies(Policy(llm=llm, tools={"send": {"skip_llm": False}}))
    uses = {
        name: (policy.tagger.enabled, *(not policy.for_tool(tool).skip_llm for tool in ("send", "other")))
        for name, policy in stages.items()
    }
    assert uses == {
        "rules": (False, False, False),
        "rules + tagger": (True, False, False),
        "rules + tagger + LLM": (True, True, True),
    }
    assert [policy.rules_only for policy in stage_policies(Policy()).values()] == [True, False]
