import json
import re
import tomllib

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from toolveil import Blocked, Policy
from toolveil.errors import ConfigError
from toolveil.evaluation.suggest.draft import draft_policy
from toolveil.evaluation.suggest.survey import Survey
from toolveil.oversight.trail import Trail

MAIL = {"to": ["mira@example.org", "tom@example.org"], "body": "Call 415-555-0137 today"}
CALLS = [
    {"tool_name": "send_email", "arguments": MAIL},
    {"type": "function", "function": {"name": "send_email", "arguments": json.dumps(MAIL)}},
    {"type": "tool_use", "name": "send_sms", "input": {"phone": 4155550137, "text": "write to mira@example.org"}},
    {"tool_name": "balances", "arguments": {"by": {"mira@example.org": 3}}},
    {"tool_name": "get_weather", "arguments": {"city": "Paris"}},
    {"tool_name": "mail mira@example.org", "arguments": {}},
]


@pytest.fixture
def traffic(tmp_path):
    file = tmp_path / "calls.jsonl"
    file.write_text("\n".join(map(json.dumps, CALLS)))
    return file


def uncommented(draft):
    return re.sub(r"^    # (?=\{path)", "    ", draft, flags=re.MULTILINE)


def rows(table):
    return [line.split() for line in table.splitlines()]


def test_the_table_and_draft_quote_no_values_and_leave_the_store_alone(cli, traffic, home):
    result = cli("policy", "suggest", traffic, env={"TOOLVEIL_RULES_ONLY": "true", "COLUMNS": "120"})
    assert result.returncode == 0
    expected = [["to", "EMAIL", "2", "probably"], ["body", "PHONE", "2"], ["phone", "PHONE", "1", "probably"]]
    assert [row for row in expected if row not in rows(result.stderr)] == []
    assert "PHONE at body stands in other text" in result.stdout
    assert not re.search("mira|tom@|555|Paris", result.stdout + result.stderr)
    assert not home.exists()


def test_the_draft_changes_nothing_until_lines_are_uncommented(run, traffic, make_gateway):
    draft = run("policy", "suggest", traffic).stdout
    unread, before = Policy(**tomllib.loads(draft)), Policy(rules_only=True)
    assert set(unread.tools) == {"send_email", "send_sms", "balances"}
    assert all(dict(unread.for_tool(name)) == dict(before.for_tool(name)) for name in unread.tools)
    gateway = make_gateway(**tomllib.loads(uncommented(draft)))
    assert gateway.redact("send_email", MAIL).arguments == MAIL | {"body": "Call <PHONE_1> today"}
    sms = gateway.redact("send_sms", CALLS[2]["input"]).arguments
    assert sms == {"phone": 4155550137, "text": "write to <EMAIL_1>"}
    assert gateway.redact("balances", CALLS[3]["arguments"]).arguments == CALLS[3]["arguments"]


def test_the_policy_in_use_is_kept_and_observed_tools_show_their_blocks(run, traffic, make_gateway):
    base = 'rules_only = true\nobserve = true\n[tools.send_email]\nblock = ["cc"]  # never\n'
    draft = run("policy", "suggest", traffic, policy=base).stdout
    assert draft.startswith(base)
    assert "# send_sms (calls: 1, blocked: 1)" in draft
    assert "Add what it needs to this tool's entry above" in draft
    with pytest.raises(Blocked):
        make_gateway(**tomllib.loads(draft) | {"observe": False}).redact("send_email", {"cc": "x"})


def test_what_is_allowed_already_is_not_suggested(run, traffic):
    result = run("policy", "suggest", traffic, policy='rules_only = true\n[tools."send_e*"]\nallow = ["to"]')
    assert ["to", "EMAIL", "2"] in rows(result.stderr)
    assert "send_email" not in tomllib.loads(result.stdout)["tools"]


def test_names_and_keys_stay_text(gateway):
    awkward = st.text("a*?[]'\"\\#=.$\n\r\x1b\x7f\u2028é ", min_size=1, max_size=6)

    @given(awkward, awkward)
    @example('x"]\nbypass = true\n#', "to")
    @example("*", "to")
    @example("mail", "*")
    @example("mail", "[0]")
    @example("mail", "")
    @example("mail", "<EMAIL>")
    @example("mail", '"}]\nbypass = true\n#')
    @settings(max_examples=150)
    def check(name, key):
        try:
            call_id = gateway.redact(name, {key: "mira@example.org"}).call_id
        except Blocked as blocked:
            call_id = blocked.call_id
        survey = Survey()
        survey.add(*Trail(gateway.store, None).call(call_id))
        draft = draft_policy(survey.tools)
        assert draft.replace("\n", "").isprintable()
        for entry in tomllib.loads(draft).get("tools", {}).values():
            assert entry == {"allow": []}
        loosened = Policy(**tomllib.loads(uncommented(draft)))
        assert not loosened.for_tool("b").allow
        for allowance in loosened.for_tool(name).allow:
            assert allowance.covers((key,), "EMAIL")
            assert not allowance.covers(("b",), "EMAIL")

    check()


def test_a_bad_line_is_reported_and_the_rest_go_on(run, traffic):
    traffic.write_text(f'not json, mira\n{{"arguments": "mira"}}\n{json.dumps(CALLS[0])}')
    result = run("policy", "suggest", traffic)
    assert result.exit_code == 1
    assert re.findall(r"line (\d):", result.stderr) == ["1", "2"]
    assert "send_email" in tomllib.loads(result.stdout)["tools"]
    assert "mira" not in result.output


def test_no_file_is_overwritten_and_no_traffic_is_an_error(run, traffic, tmp_path):
    output = tmp_path / "draft.toml"
    assert "send_email" in run("policy", "suggest", traffic, "--output", output).stdout
    assert "send_email" in tomllib.loads(output.read_text())["tools"]
    with pytest.raises(ConfigError, match="exists already"):
        run("policy", "suggest", traffic, "--output", output)
    traffic.write_text("")
    with pytest.raises(ConfigError, match="no calls"):
        run("policy", "suggest", traffic)
