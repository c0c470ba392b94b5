"""Reading text, JSON and YAML as people save them, with errors that name the file and the line."""

import codecs
import difflib
import json
import re
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from sim_assets.common.errors import SimAssetsError

MAX_TEXT_BYTES = 256 << 20

Model = TypeVar("Model", bound=BaseModel)


class UnreadableText(SimAssetsError):
    """The file's content is at fault. A file that cannot be opened raises OSError instead."""


def read_text(path: Path) -> str:
    """UTF-8 or, with a byte-order mark, UTF-16; any line ends."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise UnreadableText(f"{path}: larger than the {MAX_TEXT_BYTES >> 20} MiB limit for a text file.")
    data = path.read_bytes()
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UnreadableText(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


def parse_json(text: str, where: object, *, allow_nan: bool = False, nan_as_null: bool = False) -> Any:
    try:
        return json.loads(
            text, parse_constant=(lambda _: None) if nan_as_null else None if allow_nan else _refuse_constant
        )
    except (ValueError, RecursionError) as error:
        raise UnreadableText(f"{where}: not valid JSON ({error}). Restore or rewrite the file.") from None


def read_json_object(path: Path, *, allow_nan: bool = False) -> dict[str, Any]:
    value = parse_json(read_text(path), path, allow_nan=allow_nan)
    if not isinstance(value, dict):
        raise UnreadableText(f"{path}: holds a JSON {type(value).__name__} where an object is expected.")
    return value


def json_bytes(value: Any, *, indent: int | None = None) -> bytes:
    """UTF-8 JSON and a newline. Undecodable file names survive as escapes."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, indent=indent)
    return (text + "\n").encode("utf-8", "backslashreplace")


def read_yaml(path: Path) -> Any:
    """The document with its comments and line numbers; an empty file is an empty mapping."""
    text = read_text(path)
    try:
        document = YAML().load(text)
    except MarkedYAMLError as error:
        if found := re.search(r"(?m)(^ *-?|:)\xa0", text):
            number = text.count("\n", 0, found.end()) + 1
            raise UnreadableText(f"{path}, line {number}: has a no-break space. Type a plain space there.") from None
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UnreadableText(f"{path}{line}: not valid YAML: {error.problem}. Correct that line.") from None
    except (YAMLError, ValueError) as error:
        raise UnreadableText(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    return {} if document is None else document


def validate(model: type[Model], document: Any, where: object) -> Model:
    """`document` as a `model`. The first fault is reported with its key and, for YAML, its line."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        fault = error.errors()[0]
    location = fault["loc"]
    key = ".".join(map(str, location))
    line = _line_of(document, location)
    where = f"{where}, line {line}" if line else where
    if fault["type"] == "extra_forbidden":
        known = _known_keys(model, location[:-1])
        nearest = difflib.get_close_matches(str(location[-1]), known, n=1)
        remedy = f"Did you mean `{nearest[0]}`?" if nearest else f"Known keys: {', '.join(known)}."
        raise UnreadableText(f"{where}: unknown key `{key}`. {remedy}")
    if fault["type"] == "missing":
        raise UnreadableText(f"{where}: `{key}` is missing.")
    if fault["type"] == "value_error":
        cause = fault["msg"].removeprefix("Value error, ")
    else:
        expected = "Input should be a mapping of keys" if fault["type"] == "model_type" else fault["msg"]
        cause = f"{expected.replace('Input should', 'should')}, but is {str(fault['input'])[:80]!r}."
    raise UnreadableText(f"{where}: {f'`{key}` ' if key else ''}{cause}")


def _line_of(node: Any, location: tuple[int | str, ...]) -> int | None:
    line = None
    for step in location:
        try:
            line, node = node.lc.data[step][0] + 1, node[step]
        except (AttributeError, LookupError, TypeError):
            break
    return line


def _known_keys(model: type[BaseModel], location: tuple[int | str, ...]) -> list[str]:
    for step in location:
        if isinstance(step, str) and step in model.model_fields:
            model = _model_inside(model.model_fields[step].annotation) or model
    return list(model.model_fields)


def _model_inside(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_inside, get_args(annotation))), None)
