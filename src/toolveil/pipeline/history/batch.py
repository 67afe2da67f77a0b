"""Several pieces as one call to the pipeline, each at the path that it has in the request."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from toolveil.formats.messages import Piece
from toolveil.payload import Path
from toolveil.pipeline.decide import Decision


def assembled(pieces: Sequence[Piece]) -> dict[str, Any]:
    """The request with nothing but these pieces in it."""
    request: dict[str, Any] = {}
    for piece in pieces:
        holder: Any = request
        for step, following in zip(piece.path, (*piece.path[1:], ""), strict=False):
            if isinstance(step, int):
                holder += [None] * (step + 1 - len(holder))
            if (holder[step] if isinstance(step, int) else holder.get(step)) is None:
                holder[step] = [] if isinstance(following, int) else {}
            holder = holder[step]
        holder.update(piece.members)
    return request


def value_in(before: Any, after: Any, piece: Piece) -> Any:
    """What became of a piece. Members are matched by their order, since redacting can change a key."""
    for step in piece.path:
        after = after[step] if isinstance(step, int) else list(after.values())[list(before).index(step)]
        before = before[step]
    own = piece.members
    members = dict(member for key, member in zip(before, after.items(), strict=True) if key in own)
    return next(iter(members.values())) if piece.key else members


def decisions_by_piece(pieces: Sequence[Piece], decisions: Sequence[Decision]) -> defaultdict[int, list[Decision]]:
    """By each piece's position among `pieces`."""
    positions: dict[Path, int] = {(*p.path, key): position for position, p in enumerate(pieces) for key in p.members}
    grouped: defaultdict[int, list[Decision]] = defaultdict(list)
    for decision in decisions:
        path = decision.span.field.path
        if place := next((path[:length] for length in range(1, len(path) + 1) if path[:length] in positions), None):
            grouped[positions[place]].append(decision)
    return grouped
