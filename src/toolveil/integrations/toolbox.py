"""Runs a model's tool calls on the user's functions, through the gateway. Vendors differ only in the envelopes."""

import asyncio
import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_json

from toolveil.errors import Blocked
from toolveil.formats.calls import ToolCall, read_call
from toolveil.formats.results import Parts, is_read_by_code, with_note
from toolveil.gateway import Gateway, current_session
from toolveil.session import Session, around_trip, is_inside, round_trip, unrestored
from toolveil.support.offload import offload

Functions = Mapping[str, Callable[..., Any]] | Iterable[Callable[..., Any]]


class Outcome(NamedTuple):
    # Text, or a list of the vendor's parts.
    content: Any
    is_error: bool

    def __repr__(self) -> str:
        return f"Outcome(is_error={self.is_error})"


class _Unusable(Exception):
    """The model's call does not fit any function; it is told so."""


def as_dict(item: Any) -> Any:
    """An SDK object as the JSON that it came from."""
    return item.model_dump(exclude_none=False, warnings=False) if isinstance(item, BaseModel) else item


def echoed(item: Mapping[str, Any], key: str) -> dict[str, Any]:
    """A member of the call that its result has to repeat."""
    return {key: item[key]} if item.get(key) else {}


def _read(item: Mapping[str, Any]) -> ToolCall:
    """A model can write a call with no name. It still needs an answer, which is that there is no such tool."""
    try:
        return read_call(item)
    except ValueError:
        return ToolCall("", {})


class Toolbox:
    def __init__(self, guard: Gateway | Session, functions: Functions, schemas: Mapping[str, Any]) -> None:
        self._session = current_session(guard) if isinstance(guard, Gateway) else guard
        self._functions = functions if isinstance(functions, Mapping) else {f.__name__: f for f in functions}
        self._schemas = schemas

    def run(self, item: Mapping[str, Any], parts: Parts, *, free_text: bool = False) -> Outcome:
        """An exception from the function itself goes to the caller: its text is not ours to show to a model."""
        name, given = _read(item)
        returned = []

        def dispatch(arguments: Any) -> Any:
            result = self._bound(name, arguments, free_text)()
            if inspect.iscoroutine(result):
                result.close()
                raise TypeError(f"{name} is async; use the async variant of this call")
            returned.append(result)
            return result

        try:
            result, note = round_trip(self._session, name, given, dispatch, self._schemas.get(name))
        except (Blocked, _Unusable) as error:
            return _failure(error)
        return self._success(item, parts, name, returned[0], result, note)

    async def arun(self, item: Mapping[str, Any], parts: Parts, *, free_text: bool = False) -> Outcome:
        name, given = _read(item)
        returned = []

        async def dispatch(arguments: Any) -> Any:
            function = await offload(self._bound, name, arguments, free_text)
            result = function() if inspect.iscoroutinefunction(function) else await asyncio.to_thread(function)
            returned.append(await result if inspect.isawaitable(result) else result)
            return returned[0]

        try:
            result, note = await around_trip(self._session, name, given, dispatch, self._schemas.get(name))
        except (Blocked, _Unusable) as error:
            return _failure(error)
        return await offload(partial(self._success, item, parts, name), returned[0], result, note)

    def _success(
        self, item: Mapping[str, Any], parts: Parts, name: str, returned: Any, result: Any, note: str
    ) -> Outcome:
        """`result` is what the gateway made of what the function `returned`."""
        content: Any = parts.listed(result)
        if not content:
            content = result if isinstance(result, str) else to_json(result, fallback=str).decode()
        elif not is_inside(self._session, name):  # the provider fetches an image's address, value and all
            pairs = zip(parts.listed(returned), content, strict=True)
            content = [new if parts.is_text(old) else unrestored(self._session, name, old) for old, new in pairs]
        return Outcome(content if is_read_by_code(item.get("caller")) else with_note(content, note, parts), False)

    def _bound(self, name: str, arguments: Any, free_text: bool) -> Callable[[], Any]:
        if name not in self._functions:
            raise _Unusable(f"there is no such tool; the tools are {', '.join(self._functions)}")
        function = self._functions[name]
        if free_text:
            return partial(function, arguments)
        try:
            keywords = json.loads(arguments or "{}", strict=False) if isinstance(arguments, str) else arguments
            inspect.signature(function).bind(**keywords)
        except (ValueError, TypeError, RecursionError):
            raise _Unusable(f"the arguments must be a JSON object that fits the parameters of {name}") from None
        return partial(function, **keywords)


def _failure(error: Exception) -> Outcome:
    return Outcome(error.for_agent if isinstance(error, Blocked) else f"Error: {error}", True)
