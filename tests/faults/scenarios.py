"""What cannot be done to the test runner's own process. Each prints the id of every call that was released."""

import itertools
import os
import signal
import sys
import threading
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.store.trail import EMAIL
from toolveil import Blocked, Gateway, Policy
from toolveil.gateway import pipeline_of

RULES = Policy(rules_only=True)
_numbers = itertools.count()


def release(guard):
    os.write(1, f"{guard.redact('t', f'Write to {next(_numbers)}.{EMAIL}').call_id}\n".encode())


def work(gateway):
    """A lone call, one into a vault, and a restore."""
    release(gateway)
    release(session := gateway.session(f"chat-{next(_numbers)}"))
    assert session.restore(session.redact("t", EMAIL).arguments) == EMAIL


@contextmanager
def at_moment(number, strike):
    """Calls `strike` at one of the places where Python handles a signal. Gives the list of those that were passed."""
    passed = []

    def watch(frame, event, _):
        if event in ("call", "c_return"):
            passed.append(event)
            if len(passed) == number:
                strike()

    sys.setprofile(watch)
    try:
        yield passed
    finally:
        sys.setprofile(None)


def moments(action, count):
    with at_moment(0, None) as passed:
        action()
    return range(1, len(passed), max(len(passed) // int(count), 1))


def in_child(action):
    if pid := os.fork():
        return pid
    signal.alarm(120)  # ends a deadlock
    try:
        action()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def exit_code(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def interrupted(count):
    """A program that catches Ctrl-C and goes on, as a notebook does."""

    def press():
        raise KeyboardInterrupt

    with Gateway(RULES) as gateway:
        work(gateway)
        for moment in moments(lambda: work(gateway), count):
            with suppress(KeyboardInterrupt, Blocked), at_moment(moment, press):
                work(gateway)
            work(gateway)


def killed(count, folder):
    """First runs, each in a new folder and each killed later than the last."""

    def first_run(name):
        with Gateway(Policy(rules_only=True, store={"home": Path(folder, name)})) as gateway:
            work(gateway)

    def doomed(moment):
        os.dup2(os.open(Path(folder, f"{moment}.released"), os.O_WRONLY | os.O_CREAT), 1)
        with at_moment(moment, lambda: os.kill(os.getpid(), signal.SIGKILL)):
            first_run(str(moment))

    first_run("warm")
    for moment in moments(lambda: first_run("counted"), count):
        assert exit_code(in_child(lambda: doomed(moment))) in (0, -signal.SIGKILL)  # noqa: B023


def forked_while_busy(policy_file):
    """Children are made while three threads call, and use the gateway that they inherit from two threads."""
    stop, failures = threading.Event(), []
    threading.excepthook = lambda failure: failures.append(failure.exc_value)

    def calling(times):
        for _ in itertools.takewhile(lambda _: not stop.is_set(), range(times)):
            work(gateway)
            release(shared)

    def threads(count, times):
        started = [threading.Thread(target=calling, args=[times]) for _ in range(count)]
        for thread in started:
            thread.start()
        return started

    def child():
        pipeline_of(gateway).refuse(f"from child {os.getpid()}")
        for thread in threads(2, 1):
            thread.join()
        assert "toolveil-vault" in [thread.name for thread in threading.enumerate()]
        gateway.close()
        assert not failures, failures

    with Gateway(policy_file) as gateway:
        shared = gateway.session()
        busy = threads(3, 10**6)
        pipeline_of(gateway).refuse("from the parent")
        codes = [exit_code(in_child(child)) for _ in range(2)]
        stop.set()
        for thread in busy:
            thread.join()
    assert (codes, failures) == ([0, 0], [])


def forked_in_a_transaction():
    with Gateway(RULES) as gateway, gateway.store.database.snapshot():
        assert exit_code(in_child(lambda: release(gateway))) == 0


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
