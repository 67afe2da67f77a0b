"""Real parts that some tests need: PostgreSQL, Chromium, the frameworks, a local LLM."""

import importlib.util
import os
import shutil
from contextlib import contextmanager

import pytest


def need(is_there, what):
    """On a user's machine a missing part skips the test, and says so. Under `.ci/run` it fails."""
    if is_there:
        return
    if os.environ.get("REQUIRE_ALL_PARTS"):
        pytest.fail(f"{what} is missing", pytrace=False)
    pytest.skip(f"{what} is missing", allow_module_level=True)


def as_a_user():
    """What to start a command with, since root ignores modes unless it gives up its capabilities."""
    if os.geteuid():
        return []
    need(shutil.which("setpriv"), "setpriv")
    return ["setpriv", "--inh-caps=-all", "--bounding-set=-all"]


@contextmanager
def files_end_at(size):
    """A full disk, for this process."""
    resource = pytest.importorskip("resource")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def need_module(name):
    need(importlib.util.find_spec(name), f"the package {name}")
