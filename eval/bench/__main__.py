"""Times toolveil and prints Markdown tables. docs/performance.md gives the method."""

import argparse
import os
import sys
import tempfile
import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import sqlalchemy as sa

from bench import (
    adapters,
    conversations,
    cores,
    interfaces,
    library,
    memory,
    proxy,
    report,
    routes,
    scaling,
    start,
    targets,
    trail,
)
from bench.measure import BenchmarkError
from bench.plan import QUICK, Plan, Sizes
from toolveil import ToolveilError
from toolveil.store.keys import make_keys_if_absent

SECTIONS = {
    "library": library.library,
    "start": start.start,
    "memory": memory.memory,
    "targets": targets.targets,
    "presidio": library.presidio,
    "interfaces": interfaces.interfaces,
    "commands": interfaces.commands,
    "http": routes.http,
    "mcp": proxy.mcp,
    "proxy": conversations.proxy,
    "guard": conversations.guard,
    "adapters": adapters.adapters,
    "scaling": scaling.scaling,
    "cores": cores.cores,
    "event-loop": cores.event_loop,
    "trail": trail.trail,
}


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError
    return number


def parse() -> tuple[Plan, list[str], Path]:
    parser = argparse.ArgumentParser(prog="eval/bench.sh", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"default: all of {', '.join(SECTIONS)}")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="holds labelled-calls.jsonl, calls/ and text/")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to try it out")
    parser.add_argument("--no-peers", action="store_true", help="time only toolveil")
    parser.add_argument("--records", type=positive, metavar="N", help=f"in the trail; default: {Sizes.records:,}")
    parser.add_argument("--values", type=positive, metavar="N", help=f"for memory; default: {Sizes.values:,}")
    # Not /tmp, which is often in memory, where a sync costs nothing.
    parser.add_argument("--scratch", type=Path, default="/var/tmp", metavar="FOLDER", help="default: %(default)s")
    parser.add_argument("--database-url", metavar="URL", help="an empty PostgreSQL database, for http or trail alone")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"no section is called {unknown[0]}; there are {', '.join(SECTIONS)}")
    for folder in (options.data, options.scratch):
        if folder and not folder.is_dir():
            parser.error(f"{folder} is not a folder")
    if not options.no_peers and not find_spec("presidio_analyzer"):
        parser.error("Presidio is not installed; run eval/bench.sh, or add --no-peers")
    if options.database_url and options.sections not in (["http"], ["trail"]):
        parser.error("--database-url takes one section, http or trail")
    chosen = {name: size for name in ("records", "values") if (size := getattr(options, name))}
    sizes = replace(QUICK if options.quick else Sizes(), **chosen)
    plan = Plan(sizes, options.data, not options.no_peers, options.quick, options.database_url)
    return plan, options.sections or list(SECTIONS), options.scratch.resolve()


def use_empty_database(url: str) -> None:
    """Records cannot be taken out of a trail again."""
    try:
        tables = sa.inspect(sa.create_engine(url, poolclass=sa.NullPool)).get_table_names()
    except (sa.exc.SQLAlchemyError, ModuleNotFoundError) as error:  # its text can hold the password
        raise BenchmarkError(f"cannot open the database ({type(error).__name__})") from None
    if tables:
        raise BenchmarkError("that database is not empty")
    os.environ["TOOLVEIL_DATABASE_URL"] = url


def main() -> None:
    plan, sections, scratch = parse()
    for name in [name for name in os.environ if name.startswith("TOOLVEIL_")]:
        del os.environ[name]
    os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")
    if plan.database_url:
        use_empty_database(plan.database_url)
    print(report.machine(plan, scratch), flush=True)
    for name in sections:
        started = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="toolveil-bench-", dir=scratch) as folder:
            os.environ.update(TOOLVEIL_HOME=f"{folder}/home", TMPDIR=folder)
            tempfile.tempdir = folder
            if plan.database_url:  # a gateway on PostgreSQL does not start beside its private key
                make_keys_if_absent(Path(folder, "home", "keys"), Path(folder, "safe"))
            print(f"\n## {name}\n\n{SECTIONS[name](plan)}", flush=True)
        print(f"({name} took {time.monotonic() - started:.0f} s)", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, ToolveilError, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
