import sqlite3
import time
from contextlib import closing

import pytest

from tests.detect.llm.model import completion, honest_reply, shown

NAMES = dict.fromkeys(["Helena Marsh", "Yusuf Demir", "Carla Pinto", "Owen Price"], "PERSON_NAME")
PLANTED = NAMES | {"twelve Larch Walk": "ADDRESS"}


def statuses(result):
    """The status of each subject's last line."""
    return {line[5:16].strip(): line[:4].strip() for line in result.stdout.splitlines()}


def with_llm(server, form="values", timeout=60):
    llm = f'base_url = "{server.url}"\nmodel = "tiny"\nreply = "{form}"\ntimeout = {timeout}'
    return f"[tagger]\nenabled = false\n[tools.'*']\nbypass = true\n[llm]\n{llm}"


def knowing(values, form="values"):
    return lambda request: request.answer(body=completion(honest_reply(request.body, form, values)))


def test_a_fresh_set_up_passes_with_warnings_and_records_nothing(cli, home):
    result = cli("doctor", env={"TOOLVEIL_RULES_ONLY": "true"})
    assert (result.returncode, result.stderr) == (0, "")
    expected = {"policy": "ok", "detectors": "warn", "store": "ok", "audit key": "warn", "alerts": "warn", "LLM": "ok"}
    assert statuses(result) == expected
    with closing(sqlite3.connect(home / "toolveil.db")) as database:
        assert database.execute("SELECT count(*) FROM audit_records").fetchone() == (0,)


def test_the_key_warning_ends_when_the_key_is_moved(run, tmp_path):
    assert "toolveil audit move-key" in run("doctor").stdout
    assert run("audit", "move-key", tmp_path / "drive").exit_code == 0
    assert statuses(run("doctor"))["audit key"] == "ok"


def test_a_key_that_anyone_can_read(run, home):
    assert "any user" not in run("doctor").stdout
    (home / "keys").chmod(0o755)
    (home / "keys" / "secret.key").chmod(0o644)
    assert "any user may read" in run("doctor").stdout


def test_a_bad_policy_fails_and_names_the_setting(run):
    result = run("doctor", policy="rules_olny = true")
    assert (result.exit_code, statuses(result)) == (1, {"policy": "fail"})
    assert "rules_olny" in result.stdout


def test_tools_that_get_calls_unchanged_are_named(run):
    result = run("doctor", policy='rules_only = true\n[tools."crm_[a]\\u001b"]\nbypass = true')
    assert (result.exit_code, statuses(result)["policy"]) == (0, "warn")
    assert r"crm_[a]\x1b" in result.stdout


@pytest.mark.parametrize("file", ["toolveil.db", "keys/secret.key", "buffer/1.damaged"])
def test_a_broken_store_fails_and_the_other_checks_go_on(run, home, file):
    run("doctor")
    (home / file).parent.mkdir(exist_ok=True)
    (home / file).write_text("damaged " * 100)
    result = run("doctor")
    assert (result.exit_code, statuses(result)["store"], statuses(result)["LLM"]) == (1, "fail", "ok")


def test_a_test_alert_is_sent_only_on_request(run, serve):
    working, broken = serve(), serve(lambda request: request.answer(404))
    policy = f'rules_only = true\nalerts.webhooks = [{{url = "{working.url}"}}, {{url = "{broken.url}/hush"}}]'
    assert run("doctor", policy=policy).exit_code == 0
    assert working.requests == broken.requests == []
    result = run("doctor", "--send-test-alert", policy=policy)
    assert [body["event"] for body in working.bodies] == ["test_alert"]
    assert result.exit_code == 1
    assert "webhook 2 (json): the webhook answered 404" in result.stdout
    assert "hush" not in result.output


@pytest.mark.parametrize(
    ("form", "respond", "expected"),
    [
        ("values", knowing(PLANTED), ["ok", "ok", "ok"]),
        ("payload", knowing(PLANTED, "payload"), ["ok", "ok", "ok"]),
        ("values", knowing(NAMES), ["ok", "warn", "ok"]),
        ("values", knowing(PLANTED | {"toner": "PERSON_NAME"}), ["ok", "warn", "ok"]),
        ("values", knowing({}), ["ok", "fail", "ok"]),
        ("values", lambda request: request.answer(body=completion("Sure!")), ["fail", "fail", "ok"]),
        ("values", lambda request: request.answer(404), ["fail"]),
    ],
    ids=["good", "good payload", "misses one", "false find", "finds nothing", "prose", "no such model"],
)
def test_llms_good_and_bad(run, serve, form, respond, expected):
    webhook = serve()
    result = run("doctor", policy=f'{with_llm(serve(respond), form)}\n[[alerts.webhooks]]\nurl = "{webhook.url}"')
    assert [status for subject, status in statuses(result).items() if subject.startswith("LLM")][:3] == expected
    assert result.exit_code == ("fail" in expected)
    assert webhook.requests == []


def able_to(*uses):
    """A model that does these well, and answers in prose otherwise."""

    def respond(request):
        asked = str(request.body["response_format"])
        use = "values" if "'found'" in asked else "payload" if "sanitized" in asked else "referee"
        if use not in uses:
            return request.answer(body=completion("Sure!"))
        if use != "referee":
            return knowing(PLANTED, use)(request)
        is_thing = any(word in shown(request.body)["text"] for word in ("train", "Linux", "green"))
        return request.answer(body=completion({"is": "word" if is_thing else "person"}))

    return respond


@pytest.mark.parametrize(
    ("uses", "more", "status", "advice"),
    [
        (["referee", "values", "payload"], "", "ok", 'use llm.task = "referee", or to find more, llm.task = "find"'),
        (["values"], "", "warn", 'use llm.task = "find" with llm.reply = "values"'),
        (["payload"], "", "ok", 'use llm.task = "find" with llm.reply = "payload"'),
        (["referee"], 'task = "referee"', "ok", 'use llm.task = "referee" (referee 6 of 6 right, values was blocked'),
        (["referee", "values"], '[custom.PET]\ndescription = "a pet"', "warn", 'use llm.task = "find" with'),
        ([], "", "warn", "no task suits this model"),
    ],
)
def test_the_task_and_form_that_suit_the_model_are_named(run, serve, uses, more, status, advice):
    result = run("doctor", policy=f'[llm]\nbase_url = "{serve(able_to(*uses)).url}"\nmodel = "m"\ntimeout = 60\n{more}')
    assert statuses(result)["LLM task"] == status
    assert advice in result.stdout


@pytest.mark.parametrize("kind", ["person", "word"])
def test_a_referee_with_one_answer_fails(run, serve, kind):
    server = serve(lambda request: request.answer(body=completion({"is": kind})))
    result = run("doctor", policy=f'llm = {{base_url = "{server.url}", model = "m", timeout = 60, task = "referee"}}')
    assert (result.exit_code, statuses(result)["LLM replies"], statuses(result)["LLM verdict"]) == (1, "ok", "fail")


def test_a_good_but_slow_llm_fails_on_speed_alone(run, serve):
    server = serve(lambda request: (time.sleep(0.1), knowing(PLANTED)(request)))
    result = run("doctor", policy=with_llm(server, timeout=0.05))
    assert [statuses(result)[f"LLM {check}"] for check in ("replies", "finds", "speed")] == ["ok", "ok", "fail"]
    assert "llm.timeout is 0.05 s; set it to" in result.stdout


def test_a_blocked_path_that_reads_like_a_category_is_pointed_out(run):
    result = run("doctor", policy="rules_only = true\n[tools.t]\nblock = ['ssn', 'notes']")
    assert result.stdout.count("covers only an argument") == result.stdout.count('{categories = ["SSN"]}') == 1
