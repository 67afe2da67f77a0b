"""Baselines and recordings: JSON that lives in a repository, with one entry a line so that its diffs can be read."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from toolveil.evaluation.cases import DatasetError
from toolveil.support.files import save

Model = TypeVar("Model", bound=BaseModel)


def read_model(model: type[Model], file: Path, what: str, advice: str) -> Model:
    try:
        return model.model_validate(json.loads(file.read_text(encoding="utf-8-sig")))
    except OSError as error:
        cause = f"{error.strerror}; {advice}"
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text; save it as UTF-8"
    except json.JSONDecodeError as error:
        cause = f"line {error.lineno} is not valid JSON: {error.msg}"
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        place = ".".join(map(str, problem["loc"])) if problem["loc"][:1] == ("limits",) else f"it is not a {what}"
        cause = f"{place}: {problem['msg']}"
    raise DatasetError(f"cannot read the {what} {file}: {cause}")


def write_entries(file: Path, head: Mapping[str, Any], **tables: Mapping[str, Any]) -> None:
    members = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in head.items()]
    for name, entries in tables.items():
        lines = ",\n".join(f"    {json.dumps(key)}: {json.dumps(entries[key])}" for key in sorted(entries))
        members.append(f'  "{name}": {{\n{lines}\n  }}')
    save(file, "{\n" + ",\n".join(members) + "\n}\n")
