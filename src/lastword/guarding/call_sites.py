"""Whose code is making a call: the application's function, and the packages on the way."""

import os
import sys
from functools import lru_cache
from types import FrameType
from typing import NamedTuple

from lastword.guarding.awaiters import callers

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
# These send on someone else's behalf, wherever they are installed.
_GO_BETWEENS = (
    *("lastword", "httpx", "requests", "aiohttp", "boto", "aiobotocore", "anyio", "tenacity"),
    *("openai", "anthropic", "google", "cohere", "mistralai", "ollama", "groq", "together"),
    *("litellm", "langchain", "langgraph", "langsmith", "llama_index", "pydantic", "instructor"),
    *("dspy", "crewai", "haystack", "smolagents", "huggingface_hub", "agents", "opentelemetry"),
    *("wrapt", "vcr", "respx", "backoff", "trio", "uvicorn", "starlette", "fastapi"),
)


class CallSite(NamedTuple):
    """The application's function that made a call."""

    label: str | None
    """As in `billing.reports:summarise`."""
    packages: set[str]
    """The installed ones that were called from there."""


def current() -> CallSite:
    """The innermost function that is not installed code.

    An application may itself be installed, so failing that, it is the innermost of no go-between.
    """
    packages: set[str] = set()
    installed = None
    for frame in callers(sys._getframe(1)):
        module, package = _origin(frame.f_code.co_filename, frame.f_globals.get("__name__"))
        if package is None:
            return CallSite(_label(module, frame), packages)
        if package not in packages:
            packages.add(package)
            if not (installed or not module or package.startswith(_GO_BETWEENS)):
                installed = _label(module, frame)
    return CallSite(installed, packages)


def _label(module: str, frame: FrameType) -> str:
    return f"{module}:{frame.f_code.co_qualname.replace('<locals>.', '')}"


@lru_cache(maxsize=4096)
def _origin(file: str, name: object) -> tuple[str, str | None]:
    """The module's name, and its package if it is installed code. Python's own has neither."""
    module = str(name)
    package = module.partition(".")[0]
    if package == "lastword" or {"site-packages", "dist-packages"} & set(file.split(os.sep)):
        return module, package
    if file.startswith(("<frozen", _STANDARD_LIBRARY)):
        return "", ""
    if os.path.dirname(file) == os.path.dirname(sys.executable):
        return "", ""  # The script that starts an installed command.
    if package in ("__main__", "__mp_main__") and not file.startswith("<"):
        return os.path.splitext(os.path.basename(file))[0], None
    # Code that a library compiles has no file, and runs under the library's name.
    return module, package if file.startswith("<") and package != "__main__" else None
