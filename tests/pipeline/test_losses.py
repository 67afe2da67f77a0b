"""No placeholder is saved in a file by accident, and the agent is told where a tool got one."""

import tomllib

import pytest

from tests.samples import EMAIL, PHONE
from toolveil import Blocked
from toolveil.gateway import pipeline_of
from toolveil.pipeline.request import Request

TEXT = f"Write to {EMAIL}"
SAVING = [
    ("write_file", {"path": "a", "content": TEXT}),
    ("fs.writeFile", {"name": "a", "body": TEXT}),
    ("edit_file", {"path": "a", "edits": [{"oldText": "a", "newText": TEXT}]}),
    ("Edit", {"file_path": "a", "old_string": "a", "new_string": TEXT}),
    ("str_replace_based_edit_tool", {"command": "create", "path": "a", "file_text": TEXT}),
    ("apply_patch", f"*** Begin Patch\n+{TEXT}"),
    ("create_or_update_file", {"repo": "r", "path": "a", "content": TEXT}),
    ("push_files", {"files": [{"path": "a", "content": TEXT}]}),
    ("NotebookEdit", {"notebook_path": "a", "new_source": TEXT}),
    ("save_report", {"filename": "a", "text": TEXT}),
    ("persist", {"path": "a", "contents": TEXT}),
    ("move_file", {"source": "a", "destination": f"{EMAIL} notes"}),
    ("bash", {"command": f"echo '{TEXT}' >> notes.txt"}),
    ("bash", {"command": f"cat > notes.txt <<EOF\n{TEXT}\nEOF"}),
    ("bash", {"command": f"sed -i 's/a/ {EMAIL} /' notes.txt"}),
    ("bash", {"command": f"echo {EMAIL} | tee notes.txt"}),
]
OTHER = [
    ("read_file", {"path": TEXT}),
    ("search_files", {"path": "a", "content": TEXT}),
    ("send_email", {"to": EMAIL, "content": TEXT, "file": "a"}),
    ("http_request", {"path": "/a", "content": TEXT}),
    ("create_ticket", {"content": TEXT}),
    ("update_profile", {"text": TEXT}),
    ("bash", {"command": f"grep '<p>{EMAIL}</p>' f 2>&1 >/dev/null"}),
]


@pytest.mark.parametrize(("tool", "arguments"), SAVING)
def test_a_call_that_would_save_a_placeholder_is_blocked_where_toolveil_runs_it(gateway, tool, arguments):
    with pytest.raises(Blocked, match="would be saved in place of its value"):
        gateway.session().call(tool, arguments, pytest.fail)
    assert EMAIL not in str(gateway.redact(tool, arguments).arguments)
    assert EMAIL not in str(gateway.session().redact(tool, arguments).arguments)


@pytest.mark.parametrize(("tool", "arguments"), OTHER)
def test_other_tools_get_placeholders(gateway, tool, arguments):
    assert EMAIL not in str(gateway.session().prepare(tool, arguments))


def test_a_tool_can_say_that_it_is_destructive(gateway):
    pipeline = pipeline_of(gateway)
    with pytest.raises(Blocked, match="would be saved"):
        pipeline.run(Request("sync", {"a": TEXT}, will_run=True, is_destructive=True), pipeline.new_memory())
    harmless = Request("sync", {"a": "b"}, will_run=True, is_destructive=True)
    assert pipeline.run(harmless, pipeline.new_memory()).arguments == {"a": "b"}


def test_the_file_is_left_alone_and_each_line_of_the_advice_settles_it(make_gateway, tmp_path):
    file = tmp_path / "notes.txt"
    file.write_text(TEXT)

    def write_file(content):
        file.write_text(content)

    with pytest.raises(Blocked) as caught:
        make_gateway().guard(write_file)(f"{TEXT}!")
    assert file.read_text() == TEXT
    lines, _, table = caught.value.reason.partition("add ")[2].removesuffix(" in the policy").partition(" under ")
    for line, saved in zip(lines.split(" or "), (f"{TEXT}!", f"{TEXT}!", "Write to <EMAIL_1>!"), strict=True):
        make_gateway(**tomllib.loads(f"{table}\n{line}")).guard(write_file)(f"{TEXT}!")
        assert file.read_text() == saved


@pytest.mark.parametrize("tool", [{}, {"allow": ["**"]}, {"inside": True, "restore": ["path"]}])
@pytest.mark.parametrize("alter", [str, str.lower])
def test_the_agents_own_tokens_are_not_saved_either(make_gateway, tool, alter):
    session = make_gateway(tools={"read_file": {"inside": True}, "write_file": tool}).session()
    with pytest.raises(Blocked, match="at content would be saved"):
        session.prepare("write_file", {"path": "a", "content": alter(session.receive("read_file", TEXT))})


@pytest.mark.parametrize("style", [None, "hashed", "masked"])
def test_nor_are_placeholders_that_cannot_be_restored(make_gateway, style):
    gateway = make_gateway(style=style, tools={"*": {"inside": True}})
    text = gateway.guard(name="read_file")(lambda: TEXT)()
    with pytest.raises(Blocked, match="placeholder at content"):
        gateway.guard(name="write_file")(lambda content: pytest.fail(content))(text)


def test_the_note_names_the_arguments_that_held_placeholders(make_gateway):
    tools = {"crm": {"inside": True}, "mail": {"allow": [{"path": "to", "categories": ["EMAIL"]}]}}
    session = make_gateway(tools=tools).session()
    token = session.receive("crm", EMAIL)
    call = session.redact("mail", {"to": token, "cc": [token], "subject": "Hi", "body": f"{PHONE} {PHONE}"})
    assert (
        call.note
        == "toolveil: the tool got placeholders instead of personal data in body, cc[0], whatever its result shows."
    )
    assert session.redact("mail", {"to": token}).note == session.redact("mail", {"to": EMAIL}).note == ""
    assert "in its input," in session.redact("mail", PHONE).note
    assert "a[7] and 992 more" in session.redact("mail", {"a": [PHONE] * 1000}).note


@pytest.mark.parametrize("policy", [{"note": False}, {"tools": {"mail": {"note": False}}}, {"observe": True}])
def test_a_call_without_a_note(make_gateway, policy):
    assert make_gateway(**policy).redact("mail", {"body": PHONE}).note == ""
