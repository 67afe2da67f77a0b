import io
import json

import pytest

from toolveil.formats.callfile import read_records
from toolveil.formats.calls import read_call

CALLS = [{"tool_name": name, "arguments": {"text": 'a "]}\\', "rows": [{"name": 1}, {"name": 2}]}} for name in "abc"]
A, B, C = map(json.dumps, CALLS)


def read(text):
    """Each record as its tool's name, or as the line of its problem."""
    return [record.line if record.problem else record.value["tool_name"] for record in read_records(io.StringIO(text))]


@pytest.mark.parametrize(
    "text",
    [
        f"{A}\n\n{B}\r\n  {C}",
        f"{A},\n{B},\n{C}\n",
        f"\ufeff{A}\r\n \r\n\ufeff{B}\r\n\ufeff[{C}]\r\n",
        f"[\n{A},\n{B}\n,{C}\n]\n",
        f"{A[:-1]}\n}}\n{B[:-2]}\n}}\r\n}}\n{C}",
        json.dumps(CALLS),
        json.dumps(CALLS, indent=2),
        json.dumps(CALLS, indent=0),
        "\n".join(json.dumps(call, indent=2) for call in CALLS),
        A.replace('"arguments":', '"arguments":\n') + f"\n[{B}]\n[]\n{C}",
    ],
)
def test_layouts(text):
    assert [record.value for record in read_records(io.StringIO(text))] == CALLS


@pytest.mark.parametrize(
    "bad",
    [
        "two words",
        "[INFO] some log line",
        '{"tool_name": "x", "argu',
        '{"tool_name": "x",',
        '{"tool_name": "x", "arguments": {',
        '{"tool_name": "x", "tool_name": "y"}',
        '{"tool_name": "caf\udce9"}',
        '{"a":' * 5000 + "1" + "}" * 5000,
    ],
    ids=lambda bad: ascii(bad[:40]),
)
def test_a_bad_line_is_one_record_and_spoils_no_other(bad):
    assert read(f"{A}\n{bad}\n{B}\nmore bad words\n{C}\n") == ["a", 2, "b", 4, "c"]


def test_bad_arrays():
    assert read(f'[\n{A},\n{{"a": nope}},\n{C}\n]') == ["a", 3, "c"]
    assert read(f'[\n{A},\n{{"a": {{\n{C}\n]') == ["a", 3, "c"]
    assert read(f"[\n{A},\n{B},\n") == ["a", "b", 1]


@pytest.mark.parametrize(
    ("item", "arguments"),
    [
        ({"tool_name": "t", "arguments": {"a": 1}, "name": "other", "method": "GET"}, {"a": 1}),
        ({"tool_name": "t"}, {}),
        ({"type": "function", "function": {"name": "t", "arguments": "{}"}}, "{}"),
        ({"type": "custom", "custom": {"name": "t", "input": "text"}}, "text"),
        ({"type": "function_call", "name": "t", "arguments": ""}, ""),
        ({"type": "tool_use", "name": "t", "input": {"a": 1}}, {"a": 1}),
        ({"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "t"}}, {}),
    ],
)
def test_shapes(item, arguments):
    assert read_call(item) == ("t", arguments)


@pytest.mark.parametrize(
    ("item", "problem"),
    [
        ([], "a JSON object"),
        ({"tool_name": 7}, "as a string"),
        ({"name": "Mira Holt", "age": 40}, 'needs "arguments"'),
        ({"name": "t", "args": {}}, 'not "args"'),
        ({"method": "tools/list"}, "tools/call"),
        ({"role": "assistant", "tool_calls": []}, "each item"),
    ],
)
def test_what_is_no_call(item, problem):
    with pytest.raises(ValueError, match=problem):
        read_call(item)


@pytest.mark.parametrize(
    "item",
    [
        {"type": "function_call", "namespace": "web", "name": "search", "arguments": "{}"},
        {"type": "custom_tool_call", "namespace": "web", "name": "search", "input": "text"},
        {"type": "tool_use", "toolset_name": "web", "namespace": None, "name": "search", "input": {}},
        {"namespace": "web", "function": {"name": "search", "arguments": "{}"}},
        {"namespace": "web", "tool_name": "search"},
        {"namespace": "", "tool_name": "web.search"},
    ],
)
def test_a_tool_in_a_group_has_the_groups_name_before_its_own(item):
    assert read_call(item).name == "web.search"


@pytest.mark.parametrize("group", [["web"], 0, False])
def test_a_group_that_is_no_string_is_refused(group):
    with pytest.raises(ValueError, match='"namespace" is a string'):
        read_call({"namespace": group, "tool_name": "search"})


@pytest.mark.parametrize("key", ["argument", "Arguments", "arguemnts", "inputs", "arg", "parameter"])
def test_a_misspelt_key_is_not_an_empty_call(key):
    for call in ({"tool_name": "t", key: {"a": 1}}, {"method": "tools/call", "params": {"name": "t", key: {"a": 1}}}):
        with pytest.raises(ValueError, match="misspelt"):
            read_call(call)
    assert read_call({"tool_name": "t", "id": "1", "agent": "a", "output": None}) == ("t", {})
