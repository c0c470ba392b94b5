"""Reading JSON and YAML within limits, with errors that name the file and the line. The parsers get the bytes."""

import codecs
import difflib
import gc
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode
from ruamel.yaml.reader import ReaderError

from sim_assets.common import lfs
from sim_assets.common.errors import SimAssetsError
from sim_assets.common.publish import write_file

MAX_TEXT_BYTES = 256 << 20
MAX_JSON_DEPTH = 128
MAX_YAML_DEPTH = 64
MAX_REPEATED_VALUES = 200_000
"""How much a YAML file's aliases may add to it. Long text counts once for every `_CHARACTERS_PER_VALUE`."""
_CHARACTERS_PER_VALUE = 100
# ruamel.yaml lets these out for such input as `!!bool maybe`, `%YAML 1.9` or a mapping used as a key.
_YAML_FAILURES = (YAMLError, AssertionError, AttributeError, LookupError, TypeError, ValueError)
_NO_BREAK_SPACE = re.compile(r"(?m)(^ *-?|:)\xa0")

Model = TypeVar("Model", bound=BaseModel)


class UnreadableText(SimAssetsError):
    """The file's content is at fault. A file that cannot be opened raises OSError instead."""


def read_bytes(path: Path) -> bytes:
    """A text file's bytes, for its parser. One over the size limit is refused, and so is a Git LFS pointer."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise UnreadableText(f"{path}: larger than the {MAX_TEXT_BYTES >> 20} MiB limit for a text file.")
    data = path.read_bytes()
    if lfs.is_pointer(data):
        raise UnreadableText(f"{path}: {lfs.POINTER}")
    return data


def split_lines(data: bytes) -> list[bytes]:
    """The lines of a file such as JSON Lines, as UTF-8. The last is empty if the file ends with a line end.

    UTF-16 cannot be split as bytes, so it is recoded first. Otherwise a bad byte spoils only its own line.
    """
    encoding = json.detect_encoding(data)
    if not encoding.startswith("utf-8"):
        data = data.decode(encoding, "replace").encode()
    lines = data.removeprefix(codecs.BOM_UTF8).splitlines()
    if not lines or data.endswith((b"\n", b"\r")):
        lines.append(b"")
    return lines


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


def _as_null(name: str) -> None:
    return None


def parse_json(data: bytes | str, where: object, *, allow_nan: bool = False, nan_as_null: bool = False) -> Any:
    """The JSON value. NaN and infinity are refused, unless a flag keeps them or makes them null."""
    if nan_as_null:
        parse_constant = _as_null
    elif allow_nan:
        parse_constant = None
    else:
        parse_constant = _refuse_constant
    try:
        value = json.loads(data, parse_constant=parse_constant)
    except UnicodeDecodeError as error:
        raise _not_text(where, error.object, error.start) from None
    except ValueError as error:
        raise UnreadableText(f"{where}: not valid JSON ({error}). Restore or rewrite the file.") from None
    except RecursionError:
        raise _too_deep(where, MAX_JSON_DEPTH) from None
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        level = gc.get_referents(*level)  # the members of all its lists and dicts, ten times faster than a loop
        if not level:
            return value
    raise _too_deep(where, MAX_JSON_DEPTH)


def _too_deep(where: object, limit: int) -> UnreadableText:
    return UnreadableText(f"{where}: is nested deeper than the limit of {limit} levels. Flatten it.")


def _not_text(where: object, data: bytes, position: int) -> UnreadableText:
    if b"\n" in data:
        line = data.count(b"\n", 0, position) + 1
        where = f"{where}, line {line}"
    return UnreadableText(f"{where}: not UTF-8 text. Save the file as UTF-8.")


def read_json_object(path: Path, *, allow_nan: bool = False) -> dict[str, Any]:
    value = parse_json(read_bytes(path), path, allow_nan=allow_nan)
    if not isinstance(value, dict):
        raise UnreadableText(f"{path}: holds a JSON {type(value).__name__} where an object is expected.")
    return value


def json_bytes(value: Any, *, indent: int | None = None) -> bytes:
    """UTF-8 JSON and a newline. Undecodable file names survive as escapes."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, indent=indent)
    return (text + "\n").encode("utf-8", "backslashreplace")


def read_yaml(path: Path) -> Any:
    """The document with its comments and line numbers; an empty file is an empty mapping."""
    data = read_bytes(path)
    yaml = YAML()
    with _blaming_yaml(path, data):
        root = yaml.compose(data)
    if root is None:
        return {}
    _require_modest(root, path)
    with _blaming_yaml(path, data):
        document = yaml.constructor.construct_document(root)
    return {} if document is None else document


def write_yaml(path: Path, document: Any) -> None:
    """Stores what `read_yaml` returned, with its comments."""
    yaml = YAML()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 4096
    text = io.StringIO()
    yaml.dump(document, text)
    write_file(path, text.getvalue().replace("\r\n", "\n").encode())  # comments keep the line ends they had


@contextmanager
def _blaming_yaml(path: Path, data: bytes) -> Iterator[None]:
    """Around a call of the YAML library."""
    try:
        yield
    except RecursionError:
        raise _too_deep(path, MAX_YAML_DEPTH) from None
    except ReaderError as error:
        # For a control character, the library's position counts characters instead of bytes.
        is_control = error.encoding == "unicode"
        position = data.find(chr(error.character).encode()) if is_control else error.position
        raise _not_text(path, data, position) from None
    except MarkedYAMLError as error:
        raise UnreadableText(_describe_syntax_error(path, error)) from None
    except _YAML_FAILURES as error:
        raise UnreadableText(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None


def _describe_syntax_error(path: Path, error: MarkedYAMLError) -> str:
    mark = error.problem_mark
    if mark is None:
        return f"{path}: not valid YAML: {error.problem}. Correct the file."
    text = getattr(mark, "buffer", None) or ""
    if found := _NO_BREAK_SPACE.search(text):
        line = text.count("\n", 0, found.end()) + 1
        return f"{path}, line {line}: has a no-break space. Type a plain space there."
    return f"{path}, line {mark.line + 1}: not valid YAML: {error.problem}. Correct that line."


def _require_modest(root: Node, path: Path) -> None:
    """Refuses a document that is too deep or too large once its aliases are written out."""
    seen: set[int] = set()
    repeated = 0
    pending = [(root, 0)]
    while pending:
        node, depth = pending.pop()
        if depth > MAX_YAML_DEPTH:
            raise _too_deep(f"{path}, line {node.start_mark.line + 1}", MAX_YAML_DEPTH)
        if id(node) in seen:
            repeated += 1 + len(node.value) // _CHARACTERS_PER_VALUE
        seen.add(id(node))
        if repeated > MAX_REPEATED_VALUES:
            raise UnreadableText(
                f"{path}: its aliases repeat more than the limit of {MAX_REPEATED_VALUES:,} values. Use fewer of them."
            )
        if isinstance(node, MappingNode):
            pending += [(child, depth + 1) for pair in node.value for child in pair]
        elif isinstance(node, SequenceNode):
            pending += [(child, depth + 1) for child in node.value]


def validate(model: type[Model], document: Any, where: object) -> Model:
    """`document` as a `model`. The first fault is reported with its key and, for YAML, its line."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        fault = error.errors()[0]
    if line := _line_of(document, fault["loc"]):
        where = f"{where}, line {line}"
    raise UnreadableText(f"{where}: {_describe_fault(model, fault)}")


def _describe_fault(model: type[BaseModel], fault: ErrorDetails) -> str:
    location = fault["loc"]
    key = ".".join(map(str, location))
    if fault["type"] == "extra_forbidden":
        known = _known_keys(model, location[:-1])
        nearest = difflib.get_close_matches(str(location[-1]), known, n=1)
        remedy = f"Did you mean `{nearest[0]}`?" if nearest else f"Known keys: {', '.join(known)}."
        return f"unknown key `{key}`. {remedy}"
    if fault["type"] == "missing":
        cause = "is missing."
    elif fault["type"] == "value_error":
        cause = fault["msg"].removeprefix("Value error, ")
    else:
        expected = "Input should be a mapping of keys" if fault["type"] == "model_type" else fault["msg"]
        cause = f"{expected.replace('Input should', 'should')}, but is {str(fault['input'])[:80]!r}."
    return f"`{key}` {cause}" if key else cause


def _line_of(node: Any, location: tuple[int | str, ...]) -> int | None:
    line = None
    for step in location:
        try:
            line = node.lc.data[step][0] + 1
            node = node[step]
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
    for argument in get_args(annotation):
        if model := _model_inside(argument):
            return model
    return None
