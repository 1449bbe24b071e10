"""Validating tables of settings, with errors that name the key and the fix."""

import difflib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from brinell.core.errors import InputError
from brinell.core.settings.schema import Table

_SHOWN = 10


def validate[T: Table](
    kind: type[T], tables: dict[str, Any], source: str, folder: Path = Path()
) -> T:
    problems: list[str] = []
    table = attempt(kind, tables, [], folder, problems)
    if table is None:
        raise refusal(source, problems)
    return table


def attempt[T: Table](
    kind: type[T], tables: Any, path: list[str], folder: Path, problems: list[str]
) -> T | None:
    """The table at this `path` of keys, or None with what is wrong added to `problems`."""
    try:
        return kind.model_validate(in_lower_case(kind, tables), context={"folder": folder})
    except ValidationError as error:
        problems += (_explain(kind, path, each) for each in error.errors())
        return None


def refusal(source: str, problems: list[str]) -> InputError:
    more = [f"and {len(problems) - _SHOWN} more"] * (len(problems) > _SHOWN)
    return InputError("\n".join([f"{source}: {each}" for each in problems[:_SHOWN]] + more))


@cache
def _contents(annotation: Any) -> tuple[type[Table] | None, dict[str, str]]:
    """The table that a key holds, and its choices by their lower case."""
    if isinstance(annotation, str):
        return None, {annotation.lower(): annotation}
    if isinstance(annotation, type) and issubclass(annotation, Table):
        return annotation, {}
    parts = [_contents(each) for each in get_args(annotation)]
    table = next((table for table, _ in parts if table), None)
    return table, {lower: choice for _, choices in parts for lower, choice in choices.items()}


def in_lower_case(table: type[Table], given: Any) -> Any:
    """Keys and choices in any letter case. Names are the user's own, and stay as they are."""
    if not isinstance(given, dict):
        return given
    out, fields = {}, table.model_fields
    for key, value in given.items():
        if key.lower() in fields and key.lower() not in given and key.lower() not in out:
            key = key.lower()
        annotation: Any = fields[key].annotation if key in fields else None
        inner, choices = _contents(annotation)
        if inner and get_origin(annotation) in (dict, Mapping) and isinstance(value, dict):
            value = {name: in_lower_case(inner, each) for name, each in value.items()}
        elif inner:
            value = in_lower_case(inner, value)
        out[key] = choices.get(value.lower(), value) if isinstance(value, str) else value
    return out


def _explain(root: type[Table], above: list[str], error: ErrorDetails) -> str:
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
        case "model_type" | "dict_type" | "mapping_type":
            problem = "expected a table, such as [this.key] or { key = value }"
        case _:
            problem = f"{error['msg'].removeprefix('Input ')}, not {error['input']!r}"
    return f"{'.'.join(above + path)}: {problem}" if above or path else problem


def _keys_at(table: type[Table], path: list[str]) -> list[str]:
    if not path:
        return list(table.model_fields)
    annotation: Any = table.model_fields[path[0]].annotation
    inner, _ = _contents(annotation)
    assert inner
    return _keys_at(inner, path[2:] if get_origin(annotation) in (dict, Mapping) else path[1:])
