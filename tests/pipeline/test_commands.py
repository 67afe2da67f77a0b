"""A value that is restored into a command or a query stays data."""

import json
import shlex

import pytest

from tests.samples import EMAIL, blocked

PLACES = {
    "a shell": [
        ("bash", lambda value: {"command": f"grep '{value}' f"}),
        ("do", lambda value: {"shellCommand": f'grep "{value}" f'}),
        ("do", lambda value: {"input": f"grep '{value}' f"}),
        ("do", lambda value: {"input": f"mytool --for '{value}'"}),
        ("do", lambda value: {"steps": [{"cmd": ["sh", "-c", f"x '{value}'"]}]}),
        ("mcp__box__run_terminal", lambda value: {"text": f"x '{value}'"}),
        ("do", lambda value: {"program": "sh", "args": ["-c", f"x '{value}'"]}),
        ("do", lambda value: {"input": f"find . -name '{value}'"}),
        ("shell", lambda value: f"x '{value}'"),
        ("do", lambda value: json.dumps({"script": f"x '{value}'"})),
        ("edit_file", lambda value: {"path": "f", "command": f"x '{value}'"}),
    ],
    "SQL": [
        ("do", lambda value: {"sql": f"x '{value}'"}),
        ("do", lambda value: {"query": f"-- find\nSELECT id\nFROM users WHERE a = '{value}'"}),
        ("do", lambda value: {"q": f"update users set a = '{value}'"}),
        ("do", lambda value: {"q": f"WITH a AS (VALUES ('{value}')) TABLE a"}),
        ("update", lambda value: {"file": "a.db", "query": f"UPDATE users SET a = '{value}'"}),
        ("postgres_query", lambda value: {"filter": f"a = '{value}'"}),
    ],
    "a program": [("run_python", lambda value: {"source": f"print('{value}')"})],
    "whatever runs it": [
        ("do", lambda value: {"filter": f"it's name = 'x {value}'"}),
        ("do", lambda value: {"input": f"login '{value}' | head"}),
    ],
}
ALL_PLACES = [(language, *place) for language, places in PLACES.items() for place in places]


@pytest.fixture
def session(make_gateway):
    return make_gateway(tools={"*": {"inside": True}}).session(known={"PERSON_NAME": ["Mira Holt", "Ann O'Neil"]})


def token_of(session, password):
    token = session.receive("crm", {"password": password})["password"]
    assert session.restore(token) == password != token
    return token


@pytest.mark.parametrize(("language", "tool", "arguments"), ALL_PLACES)
def test_a_quote_blocks_and_a_plain_value_is_restored(session, language, tool, arguments):
    reason = blocked(session, tool, arguments(token_of(session, "x9'; touch y; 'Zq"))).reason
    assert f"that {language} would not read as data" in reason
    assert "touch" not in reason
    for value in (EMAIL, "Mira Holt"):
        assert session.prepare(tool, arguments(session.receive("crm", value))) == arguments(value)


@pytest.mark.parametrize("character", "'\"`$\\;&|<>(){}*?!#~\n")
def test_each_of_the_shells_metacharacters_blocks(session, character):
    assert blocked(session, "bash", {"command": f"grep '{token_of(session, f'Zq9{character}x7Kw')}' f"})


@pytest.mark.parametrize("password", ["Zq9--x7Kw", "Zq9/*x7Kw", "Zq9;x7Kw", "Zq9\\x7Kw", 'Zq9"x7Kw', "Zq9$$x7Kw"])
def test_each_of_sqls_does(session, password):
    assert blocked(session, "do", {"sql": f"SELECT '{token_of(session, password)}'"})


@pytest.mark.parametrize("command", ["rm {}.pdf", "echo 'a' {}", "echo \\' {} \\'", 'echo "$(rm {})"', "{}"])
def test_a_value_with_a_space_needs_quotes(session, command):
    assert blocked(session, "bash", {"command": command.format(session.receive("crm", "Mira Holt"))})


def test_a_value_is_no_option(session):
    assert blocked(session, "bash", {"command": f"grep '{token_of(session, '-rf9Zq7x')}' f"})


def test_an_outside_tool_is_held_to_the_same(make_gateway):
    tools = {"crm": {"inside": True}, "bash": {"allow": [{"categories": ["SECRET"]}]}}
    session = make_gateway(tools=tools).session()
    assert blocked(session, "bash", {"command": f"grep '{token_of(session, 'Zq9`id`x7')}' f"})
    command = session.prepare("bash", {"command": f"grep '{token_of(session, 'Zq9x7Kw2')}' f"})["command"]
    assert shlex.split(command) == ["grep", "Zq9x7Kw2", "f"]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("run_sql", lambda value: {"sql": "SELECT id FROM users WHERE name = ?", "params": [value]}),
        ("search", lambda value: {"query": f"{value} invoices"}),
        ("bash", lambda value: {"command": "ls", "description": f"Look for {value}"}),
        ("add_note", lambda value: {"text": f"It's {value}'s turn, says \"{value}\""}),
        ("write_file", lambda value: json.dumps({"path": "a", "content": json.dumps({"command": f"x '{value}'"})})),
        ("git_commit", lambda value: {"message": f"Add {value} to the list"}),
        ("write_file", lambda value: {"path": "a.sh", "content": f'echo "{value}"'}),
    ],
)
def test_what_is_not_run_gets_any_value(session, tool, arguments):
    assert session.prepare(tool, arguments(session.receive("crm", "Ann O'Neil"))) == arguments("Ann O'Neil")
