import re
import tomllib
from pathlib import Path

import pytest
from pydantic import BaseModel

from toolveil import ConfigError, Policy, Style, load_policy, policy


@pytest.fixture
def load(tmp_path):
    def load(content):
        file = tmp_path / "policy.toml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_policy(file)

    return load


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("stile = 'typed'", "stile: unknown setting"),
        ("[tools.t]\nalow = ['a']", "tools.t.alow: unknown setting"),
        ("[tools.t]\nallow = [{path = 'a', category = 'EMAIL'}]", "tools.t.allow.0.category: unknown setting"),
        ("style = 'bold'", "'typed', 'token', 'hashed' or 'masked'"),
        ("categories = ['emails']", "unknown category EMAILS; the categories are PERSON_NAME"),
        ("[tools.t]\nblock = ['SSN']", 'write {categories = ["SSN"]}'),
        ("[tools.t]\nallow = [{}]", "give a path, categories, or both"),
        ("[tools.t]\nallow = ['to[0]']", "leave the index out"),
        ("[tools.t]\nbypass = true\nblock = ['a']", "no effect"),
        ("[tools.t]\nattachments = [{categories = ['EMAIL']}]", "paths and no categories"),
        ("[tools.t]\nrestore = [{path = 'to', categories = ['EMAIL']}]", "needs inside = true"),
        ("[custom.A]\npattern = '(?<=a)b'", "custom.A.pattern: not an RE2 pattern"),
        ("[custom.A]", "give a pattern"),
        ("[custom.A]\nwords = 'a'\n[custom.a]\nwords = 'b'", "the same name"),
        ("[custom.A]\ndescription = 'a thing'", "takes an LLM"),
        ("[tagger]\nenabled = false", "set rules_only"),
        ("[llm]\nmodel = 'm'", "llm.base_url: Field required"),
        ("[llm]\nmodel = 'm'\nbase_url = 'localhost:1'", "http://"),
        ("[llm]\nmodel = 'm'\nbase_url = 'http://127.0.0.1'\ntimeout = inf", "llm.timeout"),
        ("rules_only = true\n[llm]\nmodel = 'm'\nbase_url = 'http://127.0.0.1'", "remove one"),
        ("style = ", "not valid TOML"),
        ("style = 'typed'".encode("utf-16"), "save it as UTF-8"),
        ("", "policy.toml is empty"),
        ("# Our policy\n", "policy.toml is empty"),
        ("\ufeff \r\n", "policy.toml is empty"),
    ],
)
def test_a_mistake_is_named(load, content, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        load(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"cannot read the policy .*gone\.toml"):
        load_policy(tmp_path / "gone.toml")


@pytest.mark.parametrize("name", ["TOOLVEIL_STILE", "TOOLVEIL_LLM__URL", "TOOLVEIL_STORE__A__B", "TOOLVEIL_OBSERVE"])
def test_a_mistake_in_the_environment_is_named_and_not_quoted(monkeypatch, name):
    monkeypatch.setenv(name, "hunter22")
    with pytest.raises(ConfigError, match=name) as caught:
        load_policy()
    assert "hunter22" not in str(caught.value)


def test_the_environment_overrides_a_file_and_fills_in_an_object(load, monkeypatch):
    monkeypatch.setenv("TOOLVEIL_STYLE", "MASKED")
    monkeypatch.setenv("TOOLVEIL_CATEGORIES", "EMAIL, PHONE")
    monkeypatch.setenv("TOOLVEIL_LLM__TIMEOUT", "2.5")
    loaded = load("\ufeffstyle = 'typed'\r\n[llm]\r\nmodel = 'm'\r\nbase_url = 'http://127.0.0.1'")
    assert (loaded.style, loaded.categories, loaded.llm.timeout) == (Style.MASKED, ("EMAIL", "PHONE"), 2.5)
    loaded = load_policy(Policy(style="typed", llm={"model": "m", "base_url": "http://127.0.0.1"}))
    assert (loaded.style, loaded.llm.timeout) == (Style.TYPED, 2.5)


def test_the_environment_names_the_file_and_paths_start_from_it(load, tmp_path, monkeypatch):
    assert load_policy().slug == "default"
    load("slug = 'mine'\n[store]\nkeys = 'keys'")
    monkeypatch.setenv("TOOLVEIL_POLICY", str(tmp_path / "policy.toml"))
    assert (load_policy().slug, load_policy().store.keys) == ("mine", tmp_path / "keys")


def test_the_hash_follows_decisions_and_not_places():
    assert Policy().digest() == Policy(store={"home": "elsewhere"}).digest() != Policy(style="masked").digest()


def test_every_setting_is_documented():
    page = (Path(__file__).parents[2] / "docs/policy.md").read_text(encoding="utf-8")
    sections = [item for item in vars(policy).values() if isinstance(item, type) and issubclass(item, BaseModel)]
    names = {name for section in sections for name in section.model_fields}
    assert {name for name in names if not re.search(rf"`\[*(\w+\.)?{name}\b", page)} == set()
    for example in re.findall(r"```toml\n(.*?)```", page, re.DOTALL):
        Policy.model_validate(tomllib.loads(example))


WRITTEN = """\
categories = ["{email}", "{card}"]
style = "{masked}"

[custom.{badge}]
pattern = 'B-\\d+'

[store]
never_store = "{card}"

[[alerts.webhooks]]
url = "http://127.0.0.1:1"
format = "{slack}"

[tools.send]
categories = ["{email}", "{badge}"]
block = [{{categories = ["{card}"]}}]
"""
CLEAN = WRITTEN.format(email="EMAIL", card="CREDIT_CARD", masked="masked", badge="STAFF_BADGE", slack="slack")


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", " \r\n\r\n"),
        CLEAN.replace("\n", "\r"),
        WRITTEN.format(email="email", card="credit_card", masked="MASKED", badge="staff_badge", slack="SLACK"),
        WRITTEN.format(email=" Email ", card="Credit card", masked="Masked ", badge="staff-badge", slack="Slack"),
    ],
    ids=["windows", "carriage returns", "other case", "as in prose"],
)
def test_a_policy_as_people_save_it(load, content):
    assert load(content) == load(CLEAN)


def test_the_environment_as_people_write_it(load, tmp_path, monkeypatch):
    clean = load(
        "categories = ['EMAIL', 'CREDIT_CARD']\n[custom.BADGE]\nwords = ['a', 'b']\n[tools.sendMail]\nreview = true"
    )
    (tmp_path / "policy.toml").write_text("[custom.BADGE]\nwords = 'c'")
    settings = {
        "POLICY": tmp_path / "policy.toml",
        "HOME": clean.store.home,
        "CATEGORIES": "email, credit-card,",
        "CUSTOM__BADGE__WORDS": "a,b",
        "TOOLS__sendMail__REVIEW": "True",
    }
    for name, text in settings.items():
        monkeypatch.setenv(f"TOOLVEIL_{name}", f"{text}\r")
    assert load_policy() == clean


def test_a_comma_does_not_switch_every_category_off(monkeypatch):
    monkeypatch.setenv("TOOLVEIL_CATEGORIES", ",")
    with pytest.raises(ConfigError, match="unknown category"):
        load_policy()
