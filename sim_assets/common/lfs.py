"""Recognising a Git LFS pointer: the few lines of text that a plain clone leaves in a large file's place."""

import codecs
import os
from pathlib import Path

POINTER = "is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`."
# Both are from git-lfs/git-lfs, docs/spec.md. The second line is that of its pre-release.
_MAX_BYTES = 1024
_FIRST_LINES = (b"version https://git-lfs", b"version https://hawser.github.com/spec")


def is_pointer(data: bytes) -> bool:
    """Whether `data`, a whole file, is a pointer. Its line ends do not matter."""
    return len(data) < _MAX_BYTES and data.removeprefix(codecs.BOM_UTF8).startswith(_FIRST_LINES)


def pointer_message(path: Path | str) -> str | None:
    """The whole message, with the file's name and the remedy, if `path` is a pointer.

    None for anything else, also for a file that is missing or unreadable, so it is safe to ask while handling an error.
    """
    try:
        if os.path.isfile(path) and os.path.getsize(path) < _MAX_BYTES and is_pointer(Path(path).read_bytes()):
            return f"{path}: {POINTER}"
    except OSError:
        return None
    return None
