"""A tool's own JSON Schema: which values it lists, and where a redacted call no longer fits it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

from toolveil.errors import Blocked, Cause
from toolveil.payload import Path

# In characters. A client can send a schema of any size.
_LONGEST_CACHED = 50_000


class ToolSchema:
    def __init__(self, schema: Mapping[str, Any]) -> None:
        self._schema = schema
        self.constants = frozenset(_constants(schema))

    @cached_property
    def _validator(self) -> Any:
        import jsonschema
        import referencing

        validator = jsonschema.validators.validator_for(self._schema, jsonschema.Draft202012Validator)
        # With an empty registry a remote $ref is an error, not a download.
        return validator(self._schema, registry=referencing.Registry(), format_checker=jsonschema.FormatChecker())

    def newly_broken(self, before: Any, after: Any) -> list[Path]:
        """Where `after` fails and `before` did not. A call that was already wrong is the tool's to refuse."""
        try:
            errors = self._errors(after)
            return sorted((path for path, _ in errors - self._errors(before)), key=str) if errors else []
        except Exception as error:  # messages quote the instance, so only the type is kept
            problem = type(error).__name__.lstrip("_")
        raise Blocked(f"the tool's JSON Schema cannot be applied ({problem})", Cause.SHAPE)

    def _errors(self, arguments: Any) -> set[tuple[Path, Path]]:
        if isinstance(arguments, str) and arguments.lstrip().startswith(("{", "[")):
            with suppress(ValueError):  # then it is text
                arguments = json.loads(arguments, strict=False)
        return {place for error in self._validator.iter_errors(arguments) for place in _places(error)}


def _places(error: Any) -> set[tuple[Path, Path]]:
    """Where in the call and in the schema. An `anyOf` fails on a whole object, and its branches name the member."""
    below = {place for cause in error.context for place in _places(cause) if len(place[0]) > len(error.absolute_path)}
    return below or {(tuple(error.absolute_path), tuple(error.absolute_schema_path))}


def _constants(node: Any) -> Iterator[str]:
    if isinstance(node, Mapping):
        listed = node.get("enum")
        yield from (
            value
            for value in (*(listed if isinstance(listed, list) else ()), node.get("const"))
            if isinstance(value, str)
        )
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _constants(child)


@lru_cache(maxsize=512)
def _compiled(text: str) -> ToolSchema:
    return ToolSchema(json.loads(text))


def compile_schema(schema: Mapping[str, Any] | None) -> ToolSchema | None:
    if not schema:
        return None
    try:
        text = json.dumps(dict(schema))
    except (TypeError, ValueError, RecursionError):
        raise Blocked("the tool's JSON Schema is not a JSON object", Cause.SHAPE) from None
    return (_compiled if len(text) <= _LONGEST_CACHED else _compiled.__wrapped__)(text)
