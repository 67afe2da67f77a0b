"""A policy from a TOML file and the environment."""

import os
import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from toolveil.errors import ConfigError
from toolveil.policy.model import Policy
from toolveil.policy.tools import comma_separated

_PREFIX = "TOOLVEIL_"
_SHORT_NAMES = {"HOME": "STORE__HOME", "DATABASE_URL": "STORE__DATABASE_URL"}
# Read elsewhere: the policy's file, and the key with which a person signs in at the terminal.
_NOT_SETTINGS = ("POLICY", "KEY")
_LIST_SETTINGS = ("terms", "email_domains", "words")
_PATH_SETTINGS = (("store", "home"), ("store", "keys"), ("tagger", "model"), ("llm", "prompts"))


def load_policy(source: Policy | str | os.PathLike[str] | None = None) -> Policy:
    """Read `source`, else the file named by `TOOLVEIL_POLICY`, else start from the built-in policy.

    The environment overrides a file. It only fills in what a `Policy` object leaves unset.
    """
    if isinstance(source, Policy):
        return _validate(overlay(_from_environment(), _given(source)), "the policy")
    path = policy_file(source)
    settings = _from_file(path) if path else {}
    return _validate(overlay(settings, _from_environment()), str(path or "the environment"))


def policy_file(named: str | os.PathLike[str] | None) -> Path | None:
    path = named or os.environ.get("TOOLVEIL_POLICY", "").strip()
    return Path(path) if path else None


def _given(section: BaseModel) -> dict[str, Any]:
    values = {name: getattr(section, name) for name in section.model_fields_set}
    return {name: _given(value) if isinstance(value, BaseModel) else value for name, value in values.items()}


def _from_file(path: Path) -> dict[str, Any]:
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"cannot read the policy {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None
    if not settings:  # as a failed copy or a full disk leaves it, perhaps after the opening comments
        raise ConfigError(f"the policy {path} is empty of settings; for the default policy, name no file")
    for section, name in _PATH_SETTINGS:
        table = settings.get(section)
        if isinstance(table, dict) and isinstance(table.get(name), str):
            table[name] = path.parent.absolute() / Path(table[name]).expanduser()
    return settings


def _from_environment() -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for variable, written in os.environ.items():
        name = variable.removeprefix(_PREFIX)
        text = written.strip()  # an environment file saved on Windows leaves a carriage return
        if name == variable or name in _NOT_SETTINGS or not text:
            continue
        steps = _steps(_SHORT_NAMES.get(name, name))
        if steps[0] not in Policy.model_fields:
            raise ConfigError(f"unknown setting {variable} in the environment")
        value: Any = comma_separated(text) if steps[-1] in _LIST_SETTINGS else text
        for step in reversed(steps):
            value = {step: value}
        settings = overlay(settings, value)
    return settings


def _steps(name: str) -> list[str]:
    """Capitals stand for lower case, except in the name of a category, or of a tool that is written in both."""
    written, steps = name.split("__"), name.lower().split("__")
    if len(steps) > 1 and (steps[0] == "custom" or (steps[0] == "tools" and not written[1].isupper())):
        steps[1] = written[1]
    return steps


def overlay(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    both = [name for name in top if isinstance(top[name], dict) and isinstance(base.get(name), dict)]
    return base | top | {name: overlay(base[name], top[name]) for name in both}


def _validate(settings: dict[str, Any], origin: str) -> Policy:
    try:
        return Policy.model_validate(settings)
    except ValidationError as error:
        problems = error.errors(include_input=False)
    lines = []
    for problem in problems:
        place = ".".join(map(str, problem["loc"]))
        variable = _PREFIX + place.upper().replace(".", "__")
        given = [name for name in os.environ if f"{name}__".startswith(f"{variable}__")]
        place += f" ({given[0]})" if given and place else ""
        message = "unknown setting" if problem["type"] == "extra_forbidden" else problem["msg"]
        lines.append(f"{place}: {message}".removeprefix(": ").replace("Value error, ", ""))
    raise ConfigError(f"in {origin}: " + "; ".join(lines))
