"""What a controller's code does, as digests: of its file, and of each module beside it that it imports.

Nothing is imported to find that out. Comments, docstrings and layout do not count.
"""

import ast
import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

from sim_assets.common.fingerprint import digest, file_sha256

OWN_FILE = ""
"""The key of the controller's file, which may be renamed."""
_LAYOUT_FIELDS = ("kind", "type_comment", "type_ignores")


def code_digests(controller: Path) -> dict[str, str]:
    """Returns a digest per module, by its path from the controller's folder."""
    folder = controller.parent
    digests: dict[Path, str] = {}
    waiting = [controller]
    while waiting:
        path = waiting.pop()
        if path in digests:
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(path.read_bytes())
            digests[path] = digest(_meaning(tree))
        except (SyntaxError, ValueError, RecursionError):  # the worker reports it, unless its newer Python takes it
            digests[path] = file_sha256(path)
            continue
        for start, module in _imports(tree, path, folder):
            waiting.extend(_files_of(start, module))
    return {OWN_FILE if path == controller else os.path.relpath(path, folder): digests[path] for path in digests}


def changed_module(recorded: Mapping[str, str], present: Mapping[str, str]) -> str | None:
    """Returns the key of the first module that differs, if any does."""
    return min((name for name in {*recorded, *present} if recorded.get(name) != present.get(name)), default=None)


def _meaning(node: object) -> object:
    """As `ast.dump`, whose text differs between versions of Python. Each adds fields, but those are empty."""
    if isinstance(node, list):
        return [_meaning(item) for item in node if not _is_remark(item)]
    if not isinstance(node, ast.AST):
        return repr(node)
    stated = [(name, value) for name, value in ast.iter_fields(node) if name not in _LAYOUT_FIELDS]
    return [type(node).__name__, {name: _meaning(value) for name, value in stated if value not in (None, [])}]


def _is_remark(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


def _imports(tree: ast.AST, path: Path, folder: Path) -> Iterator[tuple[Path, str]]:
    """Yields the folder to look in, and a dotted name that may be a module's."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((folder, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(path.parents):
            start = path.parents[node.level - 1] if node.level else folder
            yield from ((start, f"{node.module or ''}.{alias.name}".lstrip(".")) for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            yield from ((folder, str(name.value)) for name in node.args[:1] if isinstance(name, ast.Constant))


def _files_of(start: Path, module: str) -> list[Path]:
    """Returns the files that importing it runs: its own, and those of the packages on the way."""
    names = module.split(".")
    if names[0] == "sim_assets":
        return []
    steps = [start.joinpath(*names[:count]) for count in range(1, len(names) + 1)]
    return [file for step in steps for file in (step / "__init__.py", Path(f"{step}.py")) if os.path.isfile(file)]
