"""Outside programs and heavy packages. A missing one skips the test, and fails it in CI."""

import importlib
import os
import shutil
from pathlib import Path

import pytest

TOOLS = Path(os.environ.get("LASTWORD_TOOLS") or Path.home() / ".cache" / "lastword")


def missing(what):
    reason = f"{what} is not installed; .ci/run installs it"
    if os.environ.get("LASTWORD_REQUIRE_ALL"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def program(name, *folders):
    """The path of a program on PATH, or in one of these folders under the tools folder."""
    places = [*(str(TOOLS / folder) for folder in folders), os.environ["PATH"], "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(places)) or missing(name)


def tool_path(relative):
    path = TOOLS / relative
    return path if path.exists() else missing(relative)


def package(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        return missing(name)
