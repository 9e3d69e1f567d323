"""An LLM answer is whole, or the caller is told exactly why it is not."""

from importlib import import_module
from typing import TYPE_CHECKING

from lastword.drivers.context import capture, options
from lastword.ending import Cause, Ending, Finish, ToolCall, Usage
from lastword.errors import (
    Filtered,
    IncompleteResponse,
    Interrupted,
    InvalidOutput,
    LastwordError,
    LimitExceeded,
    Paused,
    ProviderFailed,
    Refused,
    ToolCallsPending,
    Truncated,
    UnknownFinish,
    UnrecognizedResponse,
)
from lastword.policy import Fallback, Policy
from lastword.record import AttemptRecord, CallRecord

__version__ = "0.1.0"

# These are loaded on first use, so that a program starts without waiting for what it never uses.
_MODULES = {
    "diagnose": "checks.whole",
    "tool_calls": "checks.whole",
    "unwrap": "checks.whole",
    "extract": "checks.extract",
    "watch": "checks.watch",
    "ending_of": "checks.sdk_errors",
    "guard": "guarding.client",
    "guard_litellm": "guarding.process",
    "install": "guarding.process",
    "uninstall": "guarding.process",
    "http_client": "guarding.http_clients",
    "async_http_client": "guarding.http_clients",
}

if TYPE_CHECKING:
    from lastword import audit as audit
    from lastword import testing as testing
    from lastword.checks.extract import extract
    from lastword.checks.sdk_errors import ending_of
    from lastword.checks.watch import watch
    from lastword.checks.whole import diagnose, tool_calls, unwrap
    from lastword.guarding.client import guard
    from lastword.guarding.http_clients import async_http_client, http_client
    from lastword.guarding.process import guard_litellm, install, uninstall
else:

    def __getattr__(name: str) -> object:
        if name in ("audit", "testing"):
            return import_module(f"{__name__}.{name}")
        if name in _MODULES:
            globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
            return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list({*globals(), *_MODULES})


__all__ = [
    "AttemptRecord",
    "CallRecord",
    "Cause",
    "Ending",
    "Fallback",
    "Filtered",
    "Finish",
    "IncompleteResponse",
    "Interrupted",
    "InvalidOutput",
    "LastwordError",
    "LimitExceeded",
    "Paused",
    "Policy",
    "ProviderFailed",
    "Refused",
    "ToolCall",
    "ToolCallsPending",
    "Truncated",
    "UnknownFinish",
    "UnrecognizedResponse",
    "Usage",
    "async_http_client",
    "capture",
    "diagnose",
    "ending_of",
    "extract",
    "guard",
    "guard_litellm",
    "http_client",
    "install",
    "options",
    "tool_calls",
    "uninstall",
    "unwrap",
    "watch",
]
