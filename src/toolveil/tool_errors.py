"""An inside tool's exception is read as its result is, since any layer further out may show it to the model."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import NoReturn

from toolveil.errors import Blocked, ToolveilError

# Exceptions that steer a framework, and pass as they are.
Signals = tuple[type[Exception], ...]
# Redacts texts that come from an inside tool. An outside tool has one only once a value was restored for it.
Redactor = Callable[[list[str]], list[str]]


class InsideToolError(ToolveilError):
    """Stands in for an inside tool's exception that held personal data. It has that one's type name and text."""


@contextmanager
def redacting_errors(redact: Redactor | None, signals: Signals = ()) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if redact and (stand_in := _stand_in(redact, error, signals)):
            _raise_alone(stand_in)
        raise


@asynccontextmanager
async def aredacting_errors(redact: Redactor | None, signals: Signals = ()) -> AsyncIterator[None]:
    try:
        yield
    except Exception as error:
        if redact and (stand_in := await asyncio.to_thread(_stand_in, redact, error, signals)):
            _raise_alone(stand_in)
        raise


def _stand_in(redact: Redactor, error: Exception, signals: Signals) -> ToolveilError | None:
    """None for an exception that can keep its type, which retry rules go by."""
    if isinstance(error, (Blocked, *signals)):
        return None
    texts = [text for part in _parts(error) for text in (str(part), repr(part), *getattr(part, "__notes__", ()))]
    try:
        redacted = redact(texts)
    except Blocked as withheld:
        return withheld
    return None if redacted == texts else InsideToolError(f"{type(error).__name__}: {redacted[0]}")


def _parts(error: BaseException) -> list[BaseException]:
    """The exception, and those that its traceback would show with it."""
    parts = [error]
    for part in parts:
        cause = part.__cause__ or (None if part.__suppress_context__ else part.__context__)
        members = part.exceptions if isinstance(part, BaseExceptionGroup) else ()
        parts += [other for other in (cause, *members) if other is not None and other not in parts]
    return parts


def _raise_alone(error: ToolveilError) -> NoReturn:
    try:
        raise error from None
    finally:
        error.__context__ = None  # `from None` only hides it
