"""Run by each Python process under `lastword run`, which puts this folder on PYTHONPATH.

The process may be any Python 3, and may not have lastword installed.
"""

from __future__ import annotations

import json
import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder


class Lender:
    """Finds lastword and what it needs in `lastword run`'s environment, if this one lacks them."""

    def __init__(self, folders: dict[str, str]) -> None:
        self.folders = folders

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self.folders[name]]) if name in self.folders else None


def run_the_one_that_this_hides() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != here]
    this = sys.modules.pop(__name__)
    try:
        import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


def guard_this_process() -> None:
    settings = json.loads(os.environ.get("LASTWORD_RUN") or "null")
    if settings is None:
        return
    if settings["python"] == sys.implementation.cache_tag:
        sys.meta_path.append(Lender(settings["packages"]))
    try:
        from lastword.launch.hook import start

        start(settings)
    except Exception as error:
        cause = ascii(f"{type(error).__name__}: {error}")[1:-1]
        sys.stderr.write(f"lastword: {sys.executable} is not guarded from within: {cause}\n")


try:
    run_the_one_that_this_hides()
finally:
    guard_this_process()
