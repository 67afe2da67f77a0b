"""Follows a page of the manual from top to bottom, as a reader would.

- `sh` blocks run in one shell, and each command must succeed. A json, text or toml block just below is the output.
- `python` blocks run in one namespace. Each line that they print must be a comment of the block, in order.
- `toml` blocks are loaded as policies, and `json` blocks are parsed.
- A block whose lead-in ends in "`name.ext`:" is saved as that file.

In output, `...` stands for anything, a token for any token of its category, and spacing does not count.
"""

import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, redirect_stdout, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

from tests.parts import need, need_module
from tests.postgres import free_port
from toolveil import Gateway, load_policy

TOP = Path(__file__).parents[2]
# The service gets a free port and runs in the background, where a reader would open a second terminal.
SHELL_START = """
exec 3>&1
trap 'echo failed >&3' EXIT
curl() { command curl --fail "$@"; }
toolveil() {
  if [ "$1" != serve ]; then command toolveil "$@"; return; fi
  command toolveil "$@" --port $PORT >>service.log 2>&1 &
  until curl -s http://127.0.0.1:$PORT/readyz >/dev/null; do
    kill -0 $! || { cat service.log >&2; exit 1; }
    sleep 0.1
  done
}
"""
STAND_INS = {
    r"127\.0\.0\.1:8000": "127.0.0.1:$PORT",
    r"/media/": "media/",
    r"(?<![\w$])((?:CALL_)?ID)\b(?!=)": r"$\1",
}


@dataclass
class Block:
    place: str
    section: str
    language: str
    text: str
    file: str | None
    output: str | None = None


def blocks_of(page):
    blocks, section, lead_in = [], "", ""
    for before, token in pairwise(MarkdownIt().parse((TOP / page).read_text(encoding="utf-8"))):
        if token.type == "inline":
            lead_in = token.content
            section = lead_in if before.type == "heading_open" else section
        elif before.type == "fence" and before.info == "sh" and token.info in ("json", "text", "toml"):
            blocks[-1].output = token.content
        elif token.type in ("fence", "code_block"):
            named = re.search(r"`([\w.-]+\.\w+)`:$", lead_in) if token.info not in ("sh", "python") else None
            blocks.append(Block(f"{page}:{token.map[0] + 1}", section, token.info, token.content, named and named[1]))
            lead_in = ""
    return blocks


def is_shown(actual, shown):
    actual, shown = (re.sub(r"_[0-9A-F]{8}\]", "_]", "".join(text.split())) for text in (actual, shown))
    return bool(re.fullmatch(".*".join(map(re.escape, shown.split("..."))), actual))


class Reader(ExitStack):
    """Works in the current folder, which gets the examples and stands in for the top of a clone."""

    def __init__(self):
        super().__init__()
        self.names = {}
        self.stand_ins = dict(STAND_INS)
        self._bash = None
        shutil.copytree(TOP / "examples", "examples")
        for drive in ("safe", "backup", "key-drive"):
            Path("media", drive).mkdir(parents=True)

    def follow(self, block):
        if block.file:
            Path(block.file).write_text(block.text, encoding="utf-8")
        match block.language:
            case "sh":
                printed = self.shell(block.text, block.place)
                assert block.output is None or is_shown(printed, block.output), f"{block.place} printed:\n{printed}"
            case "python":
                self._python(block)
            case "toml":
                Path("block.toml").write_text(block.text, encoding="utf-8")
                load_policy("block.toml")
            case "json":
                for document in re.split(r"(?m)^(?=\{)", block.text)[1:] or [block.text]:
                    json.loads(document)
            case _:
                assert block.file, f"{block.place} is neither run, nor output, nor listed in NOT_RUN"

    def _python(self, block):
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(block.text, block.place, "exec"), self.names)
        for value in self.names.values():
            if isinstance(value, Gateway):
                self.callback(value.close)
        comments = iter(re.findall(r"(?m)# (.*)$", block.text))
        for line in printed.getvalue().splitlines():
            assert any(is_shown(line, comment) for comment in comments), f"{block.place} printed: {line}"
        assert printed.getvalue() or "print(" not in block.text, f"{block.place} printed nothing"

    def shell(self, script, place="a given"):
        """What it wrote to standard output."""
        for pattern, stand_in in self.stand_ins.items():
            script = re.sub(pattern, stand_in, script)
        assert not re.search(r"://(?!(\w+@)?127\.0\.0\.1\b)", script), (
            f"{place} names another host, and needs a stand-in"
        )
        for program in re.findall(r"\b(?:curl|jq|sqlite3|pg_dump)\b", script):
            need(shutil.which(program), program)
        if "toolveil serve" in script:
            need_module("fastapi")
            need(shutil.which("curl"), "curl")
        Path("block.sh").write_text(script, encoding="utf-8")
        self._bash = self._bash or self._start_shell()
        print("source ./block.sh </dev/null >block.out 2>block.err; echo", file=self._bash.stdin, flush=True)
        # Background jobs keep the pipe open, so a shell that fails says so before it ends.
        succeeded = self._bash.stdout.readline() == "\n"
        printed, errors = (Path(name).read_text(encoding="utf-8") for name in ("block.out", "block.err"))
        assert succeeded, f"{place} failed:\n{printed}\n{errors}"
        return printed

    def _start_shell(self):
        need(shutil.which("bash"), "bash")
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": path, "PORT": str(free_port()), "COLUMNS": "120", "no_proxy": "127.0.0.1"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        bash = subprocess.Popen(["bash", "-eu"], env=environment, text=True, start_new_session=True, **pipes)
        self.enter_context(bash)
        self.callback(_end_with_its_jobs, bash)
        print(SHELL_START, file=bash.stdin)
        return bash


def _end_with_its_jobs(bash):
    with suppress(ProcessLookupError):
        os.killpg(bash.pid, signal.SIGTERM)
    bash.stdout.read()  # ends when the last of them has let go of the pipe
