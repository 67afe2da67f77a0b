"""A gateway in a process of its own. Prints the id of each call that it releases."""

import os
import sys
import threading

from tests.store.trail import EMAIL
from toolveil import Gateway, Policy


def write(gateway, calls):
    for _ in range(calls):
        os.write(1, f"{gateway.redact('t', EMAIL).call_id}\n".encode())


def together(gateway):
    write(gateway, 10)


def endless(gateway):
    for _ in range(3):
        threading.Thread(target=write, args=(gateway, 10**6)).start()
    write(gateway, 10**6)


def forked(gateway):
    """The child outlives its parent, as a daemon does."""
    write(gateway, 2)
    (child_waits, parent_is_done), (parent_waits, child_has_begun) = os.pipe(), os.pipe()
    if os.fork():
        os.read(parent_waits, 1)
        write(gateway, 2)
        gateway.close()
        os.write(parent_is_done, b".")
        return
    os.close(parent_is_done)
    write(gateway, 2)
    os.write(child_has_begun, b".")
    os.read(child_waits, 1)
    write(gateway, 2)
    os._exit(0)


if __name__ == "__main__":
    print("ready", flush=True)
    sys.stdin.read()
    with Gateway(Policy(rules_only=True)) as gateway:
        {"together": together, "endless": endless, "forked": forked}[sys.argv[1]](gateway)
