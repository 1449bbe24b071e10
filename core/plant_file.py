"""Reading the plant file, with errors that name the key and the fix."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from brinell.core.errors import InputError
from brinell.core.plant import Plant
from brinell.core.schema import Table

T = TypeVar("T", bound=Table)

MAX_BYTES = 64 * 2**20
_SHOWN = 10


def load_plant(path: Path) -> Plant:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a plant file may be {MAX_BYTES // 2**20} MB at most")
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error
    return validate(Plant, tables, str(path), path.parent)


def validate(kind: type[T], tables: dict[str, Any], source: str, folder: Path = Path()) -> T:
    try:
        return kind.model_validate(tables, context={"folder": folder})
    except ValidationError as error:
        problems = [f"{source}: {_explain(kind, each)}" for each in error.errors()]
        if len(problems) > _SHOWN:
            problems[_SHOWN:] = [f"and {len(problems) - _SHOWN} more"]
        raise InputError("\n".join(problems)) from error


def _explain(root: type[Table], error: ErrorDetails) -> str:
    path = [str(part) for part in error["loc"] if part != "[key]"]
    match error["type"]:
        case "extra_forbidden":
            keys = _keys_at(root, path[:-1])
            close = difflib.get_close_matches(path[-1].lower(), keys, n=1)
            fix = f"Did you mean {close[0]}?" if close else f"The keys here are {', '.join(keys)}"
            problem = f"unknown key. {fix}"
        case "missing":
            problem = "this key is needed: add it"
        case "too_short":
            problem = "is empty: add at least one"
        case "too_long":
            problem = f"at most {error['ctx']['max_length']} are allowed"
        case "value_error":
            problem = str(error["ctx"]["error"])
        case "string_pattern_mismatch" if path[-1] == "bootstrap":
            problem = f'expected "host:port" or "host:port,host:port": {error["input"]!r}'
        case "string_pattern_mismatch":
            problem = "this name becomes part of a topic: use letters, digits, - and _"
        case "model_type" | "dict_type":
            problem = "expected a table, such as [this.key] or { key = value }"
        case _:
            problem = f"{error['msg'].removeprefix('Input ')}, not {error['input']!r}"
    return f"{'.'.join(path)}: {problem}" if path else problem


def _keys_at(table: type[Table], path: list[str]) -> list[str]:
    if not path:
        return list(table.model_fields)
    annotation = table.model_fields[path[0]].annotation
    inner = next(
        each
        for each in (annotation, *get_args(annotation))
        if isinstance(each, type) and issubclass(each, Table)
    )
    by_name = getattr(annotation, "__origin__", None) is dict
    return _keys_at(inner, path[2:] if by_name else path[1:])
