"""Python's own error names a module, which invites installing a stranger's package of that name."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the imports of a framework."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"this adapter needs toolveil's {extra} extra", name=error.name) from None
