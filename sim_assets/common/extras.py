"""The optional parts of an installation."""

import shlex
import sys


def install_command(extra: str) -> str:
    """Returns the shell command that adds an extra to this installation.

    It names the interpreter, whose pip reads the extra from the installed copy. Any other pip would look for
    `sim-assets` in a registry, where the project is not published.
    """
    return shlex.join([sys.executable, "-m", "pip", "install", f"sim-assets[{extra}]"])
