"""Has one client read two files and edit a line, through the proxy. Run in a network namespace of its own.

    unshare --net python -m tests.proxy.offline CLIENT PROGRAM FOLDER

CLIENT is a library of `clients.py`, `codex`, `codex-code` or `claude`. It prints what happened, as JSON.
"""

import fcntl
import json
import os
import re
import socket
import struct
import subprocess
import sys
from pathlib import Path

from tests.proxy.running import EXAMPLE, Provider, Proxy, tokens_in
from tests.proxy.shapes import Call, Think

TASK = "Read .env and customers.csv, and move customer 1002 to the premium plan."
CODEX_SETTINGS = """
model_provider = "toolveil"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel = {{exporter = "none", metrics_exporter = "none"}}
[model_providers.toolveil]
name = "toolveil"
base_url = "{url}/v1"
env_key = "KEY"
request_max_retries = 0
stream_max_retries = 0
"""
QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_AUTOUPDATER": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}


def start_loopback():
    assert [name for _, name in socket.if_nameindex() if re.match("eth|en|wl", name)] == [], "the network is not cut"
    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def read(client, file):
    command = {"cmd": f"cat -n {file.name}"}
    if client == "codex-code":
        return Call("exec", f"text((await tools.exec_command({json.dumps(command)})).output)", is_custom=True)
    return Call("exec_command", command) if client == "codex" else Call("Read", {"file_path": str(file)})


def edit(client, file, old, new):
    patch = f"*** Begin Patch\n*** Update File: {file.name}\n@@\n-{old}\n+{new}\n*** End Patch\n"
    if client == "codex-code":
        return Call("exec", f"text(await tools.apply_patch({json.dumps(patch)}))", is_custom=True)
    if client == "codex":
        return Call("apply_patch", patch, is_custom=True)
    return Call("Edit", {"file_path": str(file), "old_string": old, "new_string": new})


def model(client, project):
    """It knows only what it is sent, and keeps the history of the responses that it gave."""
    histories = []

    def script(seen):
        if not seen.text:
            return []
        text = histories[-1] + seen.text if seen.body.get("previous_response_id") else seen.text
        histories.append(text)
        step = len(re.findall(r'"(?:role|type)": ?"(?:tool|tool_result|\w+_call_output)"', text))
        if step < 2:
            return ["Reading.", read(client, project / (".env", "customers.csv")[step])]
        line = re.search(r"1002,[^\\]*,basic", text)[0]
        name, email = tokens_in(line)[:2]
        if step == 2:
            change = edit(client, project / "customers.csv", line, line.replace("basic", "premium"))
            return [Think(f"That is {name}."), f"Moving {name}.", change]
        return [f"{name} ({email}) is on premium now."]

    return script


def command(client, program, url, home):
    if client.startswith("codex"):
        (home / ".codex").mkdir()
        (home / ".codex/config.toml").write_text(CODEX_SETTINGS.format(url=url))
        name = "gpt-6-astra" if client == "codex-code" else "gpt-5.5"
        return [program, "exec", "--model", name, "--skip-git-repo-check", "--sandbox", "danger-full-access", TASK]
    if client == "claude":
        return [program, "--permission-mode", "acceptEdits", "--print", TASK]
    return [program, str(Path(__file__).with_name("clients.py")), client, url, TASK]


def main(client, program, folder):
    start_loopback()
    project, home = folder / "project", folder / "user"
    home.mkdir()
    with Provider() as provider, Proxy(folder / "home", provider, "--policy", EXAMPLE, RULES_ONLY="false") as proxy:
        provider.script = model(client, project)
        own = {"HOME": str(home), "KEY": "key", "ANTHROPIC_API_KEY": "key", "ANTHROPIC_BASE_URL": proxy.url}
        done = subprocess.run(
            command(client, program, proxy.url, home),
            cwd=project,
            env=QUIET | own | {"PATH": os.environ["PATH"]},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
    seen = [[request.path, request.headers, request.text] for request in provider.seen]
    print(
        json.dumps({"status": done.returncode, "answer": done.stdout, "log": done.stderr + proxy.log(), "seen": seen})
    )


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
