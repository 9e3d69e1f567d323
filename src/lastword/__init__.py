"""An LLM answer is whole, or the caller is told exactly why it is not."""

from importlib import import_module

from lastword.checks.extract import extract
from lastword.checks.sdk_errors import ending_of
from lastword.checks.watch import watch
from lastword.checks.whole import diagnose, tool_calls, unwrap
from lastword.clients.context import capture, options
from lastword.clients.guard import guard
from lastword.clients.http_clients import async_http_client, http_client
from lastword.clients.sdks.litellm import guard_litellm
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
from lastword.policy import Policy
from lastword.record import AttemptRecord, CallRecord

__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    # The tools are loaded on first use, which keeps this import quick.
    if name in ("audit", "testing"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "AttemptRecord",
    "CallRecord",
    "Cause",
    "Ending",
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
    "options",
    "tool_calls",
    "unwrap",
    "watch",
]
