"""Whether a command is a Python that will guard itself, and what it may need to borrow."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from importlib.util import find_spec

BOOT = os.path.join(os.path.dirname(__file__), "boot")
"""The folder with our `sitecustomize`."""

# lastword, and what the guard imports.
_PACKAGES = (
    "lastword msgspec anyio sniffio typing_extensions "
    "jsonschema jsonschema_specifications referencing rpds attr attrs"
)
_SKIPS_SITECUSTOMIZE = re.compile(r"-[bBdiOPqRsuvx]*[EIS]")
_NAMES_THE_PROGRAM = re.compile(r"[^-]|-[bBdiOPqRsuvx]*[cm]|-$")


def package_folders() -> dict[str, str]:
    folders = {}
    for name in _PACKAGES.split():
        if (spec := find_spec(name)) and spec.origin:
            place = os.path.dirname(spec.origin)
            folders[name] = os.path.dirname(place) if spec.submodule_search_locations else place
    return folders


def guards_itself(command: Sequence[str]) -> bool:
    """True for the Python that we run on, in any virtual environment, and for its scripts."""
    words = list(command)
    if not _is_our_python(words[0]):
        words = _shebang(words[0])
        if words and os.path.basename(words[0]) == "env":
            words = words[1:]
        if not (words and _is_our_python(words[0])):
            return False
    options = iter(words[1:])
    for option in options:
        if _SKIPS_SITECUSTOMIZE.match(option):
            return False
        if _NAMES_THE_PROGRAM.match(option):
            break
        if option in ("-W", "-X"):
            next(options, None)
    return True


def _is_our_python(name: str) -> bool:
    path = shutil.which(name)
    return path is not None and os.path.realpath(path) == os.path.realpath(sys.executable)


def _shebang(name: str) -> list[str]:
    try:
        with open(shutil.which(name) or name, "rb") as file:
            line = file.readline(512)
    except OSError:
        return []
    return os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []
