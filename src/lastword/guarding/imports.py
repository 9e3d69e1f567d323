"""Runs a function on a module as soon as the program imports it, without importing it."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Hook = Callable[[ModuleType], None]


class ImportWatcher:
    """A finder on `sys.meta_path` that leaves the finding to the others. It owns the hooks."""

    def __init__(self) -> None:
        self._hooks: dict[str, Hook] = {}

    def watch(self, hooks: dict[str, Hook]) -> None:
        """Runs each now if its module is loaded, and again whenever that is loaded anew."""
        self._hooks = hooks
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        for name, hook in hooks.items():
            if module := sys.modules.get(name):
                hook(module)

    def stop(self) -> None:
        self._hooks = {}
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if (hook := self._hooks.pop(name, None)) is None:
            return None
        try:  # Without the hook meanwhile, since another watcher may ask us in turn.
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(
                filter(None, (each.find_spec(name, path, target) for each in finders)), None
            )
        finally:
            self._hooks[name] = hook
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _ThenHook(spec.loader, hook)  # type: ignore[assignment]
        return spec


class _ThenHook:
    """A module's own loader, which it gets back as it loads."""

    def __init__(self, loader: Any, hook: Hook) -> None:
        self._loader, self._hook = loader, hook

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._hook(module)
