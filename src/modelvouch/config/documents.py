"""Reading a YAML file, and pointing at the line that is wrong with it."""

import re
import typing
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.scalarbool import ScalarBoolean

from modelvouch.errors import InputError, suggest

MAX_BYTES = 2**20
VARIABLE = re.compile(r"\$\{\s*([A-Za-z_]\w*)\s*\}")
Model = TypeVar("Model", bound=BaseModel)


def read_text(path: Path, *, what: str) -> str:
    """A small UTF-8 file's text."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except UnicodeDecodeError:
        raise InputError(f"The {what} {path} is not UTF-8. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"The {what} {path} is over the limit of 1 MiB. Check the path.")
    return text


def read_yaml(path: Path) -> Mapping[Any, Any]:
    """A config file's top-level mapping, which remembers its lines."""
    text = read_text(path, what="config file")
    try:
        document = YAML().load(text)
        _measure(document, MAX_BYTES, path)
    except MarkedYAMLError as error:
        # The library's own message quotes the line and the values, which can hold a key.
        problem = str(error.problem).partition(" with value")[0]
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        remedy = _odd_space(text) or (
            "Indent with spaces, put a space after each colon, and quote values that hold : or { }."
        )
        raise InputError(f"{path}{line} is not valid YAML: {problem}. {remedy}") from None
    # For bad tags and directives, the library lets the built-in errors through.
    except (YAMLError, ValueError, LookupError, TypeError, AssertionError):
        raise InputError(f"{path} holds a character or value that YAML cannot read.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply, or an alias contains itself.") from None
    if not isinstance(document, Mapping):
        raise InputError(f"{path} holds no `name: value` settings. See `modelvouch init`.")
    return document


def _odd_space(text: str) -> str:
    """Text pasted from a web page can hold spaces that look right and that YAML does not count."""
    if match := re.search(r"^( *|[^#\n]*:)[\xa0\u3000]", text, re.MULTILINE):
        line = text.count("\n", 0, match.start()) + 1
        return f"Line {line} holds a no-break or full-width space. Retype it as a plain space."
    return ""


def plain_json(node: object) -> Any:
    """Copy settings without the YAML library's own kinds of number, which JSON cannot carry."""

    def plain(value: object) -> object:
        for kind, convert in ((ScalarBoolean, bool), (int, int), (float, float), (str, str)):
            if isinstance(value, kind):
                return convert(value)
        raise ValueError("should hold only text, numbers, true, false, lists and mappings")

    return msgspec.to_builtins(node, enc_hook=plain)


def unset_message(user: str, variable: str) -> str:
    # A long mixed-case "name" is most likely a key pasted in its place.
    shown = variable if variable.isupper() or len(variable) < 20 else f"{variable[:4]}…"
    return (
        f"{user} needs the variable {shown}, which is unset or empty. "
        "Export it or add it to .env, then rerun."
    )


def _measure(node: object, room: int, path: Path) -> int:
    children: Sequence[object] = ()
    if isinstance(node, Mapping):
        children = [*node.keys(), *node.values()]
    elif isinstance(node, list | tuple):
        children = node
    room -= len(node) + 1 if isinstance(node, str) else 4
    if room < 0:
        raise InputError(f"{path} is over the limit of 1 MiB once its aliases are expanded.")
    for child in children:
        room = _measure(child, room, path)
    return room


def validate(
    model: type[Model],
    values: object,
    *,
    source: str,
    document: object = None,
    at: Sequence[int | str] = (),
) -> Model:
    """Build a model, or raise one message about the first problem. Values are never quoted.

    `at` is the place of the values in the document.
    """
    try:
        return model.model_validate(values)
    except ValidationError as error:
        # A mistyped key also leaves the right one missing; the typo is the cause.
        problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    location = (*at, *problem["loc"])
    name = ".".join(map(str, location))
    if problem["type"] == "extra_forbidden":
        known = _model_at(model, problem["loc"][:-1]).model_fields
        # In `{api_key:sk-123}` or `{api_key=sk-123}`, the value is part of the key.
        separator = r"[:=：\s]" if problem["input"] is None else "[:=：]"
        key, *value = re.split(separator, str(location[-1]), maxsplit=1)
        name = ".".join(map(str, (*location[:-1], key)))
        advice = "Put a colon and a space before its value." if value else suggest(key, known)
        message = f"unknown key {name!r}. {advice}"
    elif problem["type"] == "missing":
        message = f"{name} is missing. Add it."
    elif isinstance(problem["input"], str) and (unset := VARIABLE.fullmatch(problem["input"])):
        message = unset_message(name, unset[1])
    elif problem["type"] in ("model_type", "dict_type"):
        message = f"{name} should hold `name: value` settings, indented below it."
    else:
        message = f"{name} {problem['msg'].removeprefix('Value error, ').removeprefix('Input ')}."
    raise InputError(f"{source}{_line_of(document, location)}: {message}")


def _model_at(model: type[BaseModel], location: Sequence[int | str]) -> type[BaseModel]:
    steps = iter(location)
    for step in steps:
        annotation: Any = model.model_fields[str(step)].annotation
        while arguments := [a for a in typing.get_args(annotation) if a not in (type(None), ...)]:
            if typing.get_origin(annotation) in (dict, tuple, list):
                next(steps, None)
            annotation = arguments[-1]
        model = annotation
    return model


def _line_of(node: Any, location: Sequence[int | str]) -> str:
    line = ""
    with suppress(AttributeError, LookupError, TypeError):
        for step in location:
            line = f", line {node.lc.data[step][0] + 1}"
            node = node[step]
    return line
