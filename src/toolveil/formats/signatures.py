"""A call of a Python function as a tool call: its arguments by name."""

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from toolveil.errors import ConfigError


class FunctionTool:
    """`skip` lists parameters that are not data, such as a client."""

    def __init__(self, function: Callable[..., Any], name: str | None, skip: Collection[str]) -> None:
        self.name: str = name or getattr(function, "__name__", type(function).__name__)
        self.is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
        self._function, self._signature, self._skip = function, inspect.signature(function), skip
        parameters = self._signature.parameters
        if unknown := set(skip) - parameters.keys():
            raise ConfigError(f"{self.name} has no parameter {unknown.pop()} to skip")
        self._receiver = next((first for first in list(parameters)[:1] if first in ("self", "cls")), "")
        self._rest = next((p.name for p in parameters.values() if p.kind is p.VAR_KEYWORD), "")

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[dict[str, Any], Callable[[Any], Any]]:
        """The call's data, and what runs the function with other data in its place."""
        bound = self._signature.bind(*args, **kwargs)
        # A plain function can have a parameter named `cls` too, as in a booking's class.
        is_data = type(bound.arguments.get(self._receiver)) in (str, int, float, dict, list, tuple)
        skipped = {*self._skip} if is_data else {*self._skip, self._receiver}
        named = {key: value for key, value in bound.arguments.items() if key not in skipped}
        # What `**kwargs` took stands beside the named arguments, as it did in the agent's call.
        extra = named.pop(self._rest, {})
        if named.keys() & extra.keys():
            raise TypeError(f"{self.name} got a keyword that repeats a positional-only parameter")
        return named | extra, partial(self._call, bound, named.keys())

    def _call(self, bound: inspect.BoundArguments, names: Collection[str], data: dict[str, Any]) -> Any:
        bound.arguments.update({name: data[name] for name in names})
        if self._rest and (extra := {key: value for key, value in data.items() if key not in names}):
            bound.arguments[self._rest] = extra
        return self._function(*bound.args, **bound.kwargs)
