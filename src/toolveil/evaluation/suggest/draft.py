"""A policy drafted from a survey. Whatever would let more through stands in a comment."""

import glob
import re
import tomllib
from collections.abc import Iterator, Mapping

from toolveil.categories import SECRET
from toolveil.evaluation.suggest.survey import Spot, Tally, ToolTraffic
from toolveil.payload import jsontext

_INTRODUCTION = """\
# Drafted by `toolveil policy suggest`. As it stands, this part changes nothing.
# To let a tool have a value that it really needs, remove the "# " before that line.
# Add `known_only = true` to a line to allow only the values that the session was told about.
"""
# In a policy's path these would be read as something other than a key's text.
_NOT_LITERAL = re.compile(r"[*\\]|\[\]|^\$?\.")
# How a finding's path shows a key that is personal data.
_HIDDEN_KEY = re.compile(r"(?<![^.])<[A-Z][A-Z0-9_]*>(?![^.])")


def draft_policy(tools: Mapping[str, ToolTraffic], base: str = "") -> str:
    """`base` is the text of the policy in use. It is kept whole, or the draft would lose its restrictions."""
    parts = [base.rstrip() + "\n"] if base.strip() else []
    parts.append(_INTRODUCTION)
    for name, traffic in sorted(tools.items()):
        notes = [f"{name} ({traffic.summary})", *_notes(traffic)]
        table = "".join(f"{line}\n" for line in _table(name, traffic))
        if table and not _is_toml(f"{base}\n{table}"):
            notes += ["Add what it needs to this tool's entry above:", *table.splitlines()]
            table = ""
        parts.append("".join(map(_comment, notes)) + table)
    draft = "\n".join(parts)
    return draft if tomllib.loads(draft) else f"{draft}\n[tools]\n"  # a file of comments alone is no policy


def _notes(traffic: ToolTraffic) -> Iterator[str]:
    for reason, count in traffic.blocks.most_common():
        yield f"Blocked ({count}): {reason}"
    for spot, tally in sorted(traffic.spots.items()):
        where = f"{spot.category} at {spot.path or 'the top level'}"
        if tally.is_probably_needed and not _can_be_named(spot, tally):
            yield f"{where} is probably needed, but a policy's path cannot name that key exactly"
        elif tally.measured and not tally.is_probably_needed:
            yield f"{where} stands in other text ({tally.measured}); the tool can probably do without it"


def _table(name: str, traffic: ToolTraffic) -> Iterator[str]:
    needed = [item for item in sorted(traffic.spots.items()) if item[1].is_probably_needed and _can_be_named(*item)]
    if needed:
        yield f"[tools.{jsontext.dumps(glob.escape(name))}]"
        yield "allow = ["
        yield from (f"    # {_selector(spot)},  # {_evidence(spot, tally)}" for spot, tally in needed)
        yield "]"
    if misshapen := [spot for spot, tally in needed if tally.misshapen]:
        yield "reshape = [  # instead of allowing: a number becomes 0, and a key its placeholder"
        yield from (f"    # {_selector(spot)}," for spot in misshapen)
        yield "]"


def _can_be_named(spot: Spot, tally: Tally) -> bool:
    return not (tally.ambiguous or _NOT_LITERAL.search(spot.path)) and spot.path.isprintable()


def _selector(spot: Spot) -> str:
    path = jsontext.dumps(_HIDDEN_KEY.sub("*", spot.path) or "**")
    return f'{{path = {path}, categories = ["{spot.category}"]}}'


def _evidence(spot: Spot, tally: Tally) -> str:
    seen = f"the field holds nothing else ({tally.alone} of {tally.measured})"
    if tally.misshapen:
        seen = f"a number or key, which blocks the call ({tally.misshapen})"
    warning = "; better give the tool its secrets outside the model's call" if spot.category == SECRET else ""
    return f"probably needed: {seen}{warning}"


def _comment(text: str) -> str:
    """A line break or control character in a name must not end the comment."""
    return f"# {text if text.isprintable() else ascii(text)}\n"


def _is_toml(text: str) -> bool:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return False
    return True
