"""Markdown for the tables, and the machine that they were measured on."""

import os
import platform
import re
import subprocess
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from bench.plan import Plan


def number(value: float) -> str:
    """About three significant digits."""
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


def duration(milliseconds: float) -> str:
    return f"{number(milliseconds / 1000)} s" if milliseconds >= 1000 else f"{number(milliseconds)} ms"


def size(megabytes: float) -> str:
    return f"{number(megabytes)} MB"


def ratio(value: float, base: float) -> str:
    return f"{value / base:.1f}x"


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], note: str = "") -> str:
    lines = (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
    return "\n".join(lines) + (f"\n\n{note}" if note else "")


def machine(plan: Plan, scratch: Path) -> str:
    cpu = Path("/proc/cpuinfo").read_text()
    model = next(iter(re.findall(r"model name\s*: (.+)", cpu)), platform.machine())
    features = [name for name in ("avx2", "avx512f", "avx_vnni", "avx512_vnni") if name in cpu.split()]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    file_system = subprocess.check_output(["df", "--output=fstype", scratch], text=True).split()[-1]
    packages = ["toolveil", "onnxruntime", *(["presidio-analyzer", "spacy"] if plan.with_peers else [])]
    lines = [
        f"{len(os.sched_getaffinity(0))} cores of {', '.join([model, *features])}; {memory:.0f} GiB;"
        f" load {os.getloadavg()[0]:.1f} at the start.",
        f"Python {platform.python_version()}, {', '.join(f'{name} {version(name)}' for name in packages)}.",
        f"Default settings; the audit trail is in {'PostgreSQL' if plan.database_url else f'SQLite on {file_system}'}.",
    ]
    if not plan.data:
        lines.append("Without `--data`, the inputs are the bundled and generated ones.")
    if plan.is_quick:
        lines.append("**A quick run: the sizes are tiny, and the figures mean nothing.**")
    return "\n".join(lines)
