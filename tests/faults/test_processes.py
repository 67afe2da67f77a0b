"""Ctrl-C, kill -9 and fork."""

import signal

import pytest

from tests.detect.llm.model import completion
from tests.store.trail import EMAIL, assert_recorded


def test_ctrl_c_at_any_moment_loses_no_record_of_a_released_call(database, scenario, make_gateway):
    calls = scenario("interrupted", 150 if database == "sqlite" else 15)
    assert len(calls) > 40
    assert_recorded(make_gateway().store, calls)


def test_kill_9_at_any_moment_of_a_first_run_leaves_a_store_that_works(scenario, make_gateway, tmp_path):
    scenario("killed", 15, tmp_path)
    released = {file.stem: file.read_text().split() for file in tmp_path.glob("*.released")}
    assert {len(calls) for calls in released.values()} >= {0, 2}
    for name, calls in released.items():
        gateway = make_gateway(store={"home": tmp_path / name})
        assert_recorded(gateway.store, [*calls, gateway.session("chat").redact("t", EMAIL).call_id])
        gateway.close()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_command_is_stopped(redacting, make_gateway, number):
    command = redacting()
    assert command.call()["status"] == "allowed"
    command.process.send_signal(number)
    command.process.wait(120)
    assert command.finish() == (130 if number == signal.SIGINT else -number, "")
    assert assert_recorded(make_gateway().store, []).records == 1


def test_a_fork_while_other_threads_are_in_calls(database, scenario, make_gateway, serve, tmp_path):
    llm, webhook = serve(lambda request: request.answer(body=completion({}))), serve()
    (tmp_path / "policy.toml").write_text(f"""
        tagger.enabled = false
        llm = {{ base_url = "{llm.url}", model = "tiny", reply = "values", timeout = 60 }}
        alerts.webhooks = [{{ url = "{webhook.url}" }}]
    """)
    calls = scenario("forked_while_busy", tmp_path / "policy.toml")
    assert len(calls) >= 2 * 2 * 3
    assert len(assert_recorded(make_gateway().store, calls).heads) == 3
    assert len(llm.requests) >= len(calls)
    assert len({body["reason"] for body in webhook.bodies}) == len(webhook.bodies) == 3


def test_a_child_that_inherits_an_sqlite_transaction_buffers_its_records(scenario, make_gateway, home):
    calls = scenario("forked_in_a_transaction")
    assert len(calls) == len(list((home / "buffer").iterdir())) == 1
    assert_recorded(make_gateway().store, calls)
