"""`@gateway.guard`: a function that only ever runs on redacted arguments."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

from toolveil.errors import ConfigError

if TYPE_CHECKING:
    from toolveil.gateway import Gateway


def guarded(
    gateway: "Gateway",
    function: Callable[..., Any],
    name: str | None = None,
    schema: Mapping[str, Any] | None = None,
    skip: Collection[str] = (),
) -> Callable[..., Any]:
    tool_name = name or getattr(function, "__name__", type(function).__name__)
    signature = inspect.signature(function)
    if unknown := set(skip) - signature.parameters.keys():
        raise ConfigError(f"{tool_name} has no parameter {unknown.pop()} to skip")
    receiver = next((first for first in list(signature.parameters)[:1] if first in ("self", "cls")), "")
    rest = next((p.name for p in signature.parameters.values() if p.kind is p.VAR_KEYWORD), None)

    def skipped_in(bound: inspect.BoundArguments) -> set[str]:
        # A plain function can have a parameter named `cls` too, as in a booking's class.
        is_data = type(bound.arguments.get(receiver)) in (str, int, float, dict, list, tuple)
        return {*skip} if is_data else {*skip, receiver}

    def data_of(bound: inspect.BoundArguments) -> dict[str, Any]:
        """What `**kwargs` took stands beside the named arguments, as it did in the agent's call."""
        skipped = skipped_in(bound)
        named = {key: value for key, value in bound.arguments.items() if key not in skipped and key != rest}
        extra = bound.arguments.get(rest, {}) if rest and rest not in skipped else {}
        if named.keys() & extra.keys():
            raise TypeError(f"{tool_name} got a keyword that repeats a positional-only parameter")
        return named | extra

    def call_with(bound: inspect.BoundArguments, data: dict[str, Any]) -> Any:
        data = dict(data)
        for key in bound.arguments.keys() - skipped_in(bound) - {rest}:
            bound.arguments[key] = data.pop(key)
        if rest and data:
            bound.arguments[rest] = data
        return function(*bound.args, **bound.kwargs)

    @functools.wraps(function)
    def sync_tool(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        dispatch = functools.partial(call_with, bound)
        return gateway.conversation().call(tool_name, data_of(bound), dispatch, schema=schema)

    @functools.wraps(function)
    async def async_tool(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        dispatch = functools.partial(call_with, bound)
        return await gateway.conversation().acall(tool_name, data_of(bound), dispatch, schema=schema)

    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    return async_tool if is_async else sync_tool
