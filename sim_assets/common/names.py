"""Turning users' names into ones that are safe as folders and partition keys, and ordering them."""

import hashlib
import re
from fnmatch import fnmatchcase

# Path separators, what Dagster reserves in partition keys, control characters, undecodable bytes,
# and the ending that marks a validation dataset.
_UNSAFE = re.compile(r"[/\\|,\[\]\x00-\x1f\x7f\ud800-\udfff]|\.{3,}|^[.\s]|\s$|\.(?=validation$)")
_MAX_BYTES = 200
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:8]


def safe_name(name: str) -> str:
    """`name` itself if it is safe. Otherwise a cleaned form with a hash, so that two names never merge."""
    cleaned = _UNSAFE.sub("_", name).encode()[:_MAX_BYTES].decode(errors="ignore")
    if name and cleaned == name:
        return name
    return f"{cleaned}_{short_hash(name)}"


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sort key under which `demo_2` comes before `demo_12`."""
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def names_episode(entry: str, path: str, episode_id: str | None = None) -> bool:
    """Whether `entry` is the id, or a pattern for `path` (`family/task/name`) or for a folder above it."""
    entry = entry.rstrip("/")
    return entry in (episode_id, path) or fnmatchcase(path, entry) or fnmatchcase(path, f"{entry}/*")


def names_task(entry: str, family: str, task: str) -> bool:
    """Whether `entry` is a pattern for `family/task`, or for the task alone."""
    return any(fnmatchcase(name, entry.rstrip("/")) for name in (f"{family}/{task}", task))


def counted(count: int, noun: str) -> str:
    """Such as `1 episode` or `1,200 episodes`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Names and prompts come from other people's files, and must not steer a terminal."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)
