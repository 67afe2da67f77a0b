import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.detect.llm.clock import Clock
from tests.detect.llm.model import verdict
from tests.evaluation.calls import save, written
from toolveil.errors import ToolveilError
from toolveil.support.files import bundled_folder


class Model(BaseHTTPRequestHandler):
    """Finds one name, and fails in whatever way the call's text asks for."""

    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        asked, server = messages[-1]["content"], self.server
        server.requests.append(asked)
        if server.together:
            server.together.wait(60)
        if "stall-this" in asked:
            server.clock.start()
            server.done.wait()
        if "stall-this" in asked or "drop-this" in asked:
            return
        content = json.dumps({"PERSON_NAME": ["Wendelin"] if "Wendelin" in asked else []})
        if "garble-once" in asked and "rejected" not in asked:
            content = "no JSON"
        body = json.dumps({"choices": [{"message": {"content": content}, "finish_reason": "stop"}]})
        status, body = (500, asked) if "refuse-this" in asked else (200, body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.requests, server.done, server.together = [], threading.Event(), None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.done.set()
        server.shutdown()


def policy(server, model="mock", timeout=60, concurrency=4, more=""):
    return f"""
        tagger.enabled = false
        [llm]
        base_url = "http://127.0.0.1:{server.server_port}/v1"
        api_key = "not-for-the-file"
        reply = "values"
        concurrency = {concurrency}
        model = "{model}"
        timeout = {timeout}
        {more}
    """


def test_replay_scores_as_the_recording_did_with_no_server(evaluate, calls, server):
    gate = ("--baseline", "baseline.json", "--sample", 12)
    assert evaluate(calls, *gate, "--update-baseline", "--record", "llm.json", policy=policy(server)).exit_code == 0
    asked = len(server.requests)
    replayed = evaluate(calls, *gate, "--replay", "llm.json", "--json", "-", policy=policy(server))
    report = json.loads(replayed.stdout)
    assert (replayed.exit_code, report["gate"]["changes"], len(server.requests)) == (0, [], asked)
    assert {name: row["leak_rate"]["count"] for name, row in report["by_stage"].items()} == {
        "rules": 1,
        "rules + LLM": 0,
    }
    assert not any(text in Path("llm.json").read_text() for text in ("Bescheid", "not-for-the-file", "127.0.0.1"))


def test_failed_attempts_replay_too(evaluate, calls, server, monkeypatch):
    server.clock, hasty = Clock(monkeypatch), policy(server, timeout=0.2, concurrency=1)
    words = ("garble-once", "refuse-this", "drop-this", "stall-this")
    save(calls, [written({"body": f"Wendelin says {word}"}, {"Wendelin": "PERSON_NAME"}, id=word) for word in words])
    recorded, replayed = (
        json.loads(evaluate(calls, option, "llm.json", "--json", "-", policy=hasty).stdout)
        for option in ("--record", "--replay")
    )
    assert recorded["misses"] == replayed["misses"]
    assert {miss["id"]: miss["blocked"] for miss in replayed["misses"]} == dict.fromkeys(words[1:], "llm_unavailable")
    assert "refuse-this" not in Path("llm.json").read_text()


def test_a_changed_prompt_or_model_fails_until_it_is_recorded(evaluate, calls, server):
    evaluate(calls, "--record", "llm.json", policy=policy(server))
    prompt = Path(shutil.copy(bundled_folder("prompts") / "values.txt", "values.txt"))
    prompt.write_text(prompt.read_text().replace("=== system\n", "=== system\nBe brief.\n", 1))
    for changed in (policy(server, model="other"), policy(server, more='prompts = "."')):
        result = evaluate(calls, "--replay", "llm.json", policy=changed)
        assert result.exit_code == 1
        assert "--record llm.json in place of --replay" in result.stderr
    evaluate(calls, "--record", "llm.json", policy=changed)
    assert evaluate(calls, "--replay", "llm.json", policy=changed).exit_code == 0


def test_a_recording_outlives_what_the_earlier_stages_find(evaluate, calls, server):
    cases = [
        written({"body": "Wendelin and Ottokar are late"}, {"Wendelin": "PERSON_NAME", "Ottokar": "PERSON_NAME"}),
        written({"Ottokar": "a key that blocks the call"}, id="blocked"),
    ]
    plain, stricter = policy(server), policy(server, more='[custom.PERSON_NAME]\nwords = ["Ottokar"]')

    def leaks(option, policy):
        result = evaluate(save(calls, cases), option, "llm.json", "--json", "-", policy=policy)
        return [row["leak_rate"]["count"] for row in json.loads(result.stdout)["by_stage"].values()]

    assert (leaks("--record", plain), leaks("--replay", stricter)) == ([2, 1], [1, 0])
    assert (leaks("--record", stricter), leaks("--replay", plain)) == ([1, 0], [2, 1])


def test_a_replay_fails_the_gate_when_replies_are_put_to_worse_use(evaluate, calls, server, monkeypatch):
    gate = (calls, "--baseline", "baseline.json")
    evaluate(*gate, "--update-baseline", "--record", "llm.json", policy=policy(server))
    monkeypatch.setattr("toolveil.detect.llm.finder._spans", lambda *_: [])
    result = evaluate(*gate, "--replay", "llm.json", policy=policy(server))
    assert (result.exit_code, "FAILED  recall" in result.stdout) == (1, True)


def test_a_referee_is_replayed_with_its_log_probabilities_under_another_tagger(evaluate, serve):
    """The model takes no temperature, and its word alone would clear every doubtful name."""
    answer = verdict(place=0.5, person=0.49)
    server = serve(lambda r: r.answer(400, "no temperature") if "temperature" in r.body else r.answer(body=answer))
    llm = f'llm = {{base_url = "{server.url}", model = "m", task = "referee", timeout = 60, concurrency = 1}}'

    def leaks(option, policy):
        result = evaluate("--sample", 60, option, "llm.json", "--json", "-", policy=policy)
        return json.loads(result.stdout)["by_stage"]["rules + tagger + LLM"]["leak_rate"]["count"]

    recorded, asked = leaks("--record", llm), len(server.requests)
    assert asked > 2
    assert leaks("--replay", llm) == recorded <= leaks("--replay", f"tagger.threshold = 0.9\n{llm}")
    assert len(server.requests) == asked
    assert all(reply["tokens"] for reply in json.loads(Path("llm.json").read_text())["replies"].values())


def test_a_missing_recording_says_how_to_record(evaluate, calls, server):
    with pytest.raises(ToolveilError, match=r"--record llm\.json"):
        evaluate(calls, "--replay", "llm.json", policy=policy(server))


def test_a_server_that_never_answers_does_not_replace_a_recording(evaluate, calls, server):
    Path("llm.json").write_text("earlier")
    with pytest.raises(ToolveilError, match="answered no request"):
        evaluate(save(calls, [written({"a": "Please refuse-this"})]), "--record", "llm.json", policy=policy(server))
    assert Path("llm.json").read_text() == "earlier"


def test_requests_are_concurrent(evaluate, calls, server):
    server.together = threading.Barrier(4)
    save(calls, [written({"body": f"Wendelin has {n} cats"}, {"Wendelin": "PERSON_NAME"}) for n in range(4)])
    assert json.loads(evaluate(calls, "--json", "-", policy=policy(server)).stdout)["misses"] == []
