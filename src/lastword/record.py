"""What telemetry knows of a guarded call. No field holds a prompt, an answer or a key."""

from typing import Literal

from msgspec import Struct

from lastword.finishes import Cause, Finish

Action = Literal[
    "first",
    "resend",
    "raise_budget",
    "drop_stop",
    "shorten",
    "shrink",
    "resume",
    "probe",
    "prefill",
    "quote",
    "replay",
    "parts",
    "reattach",
]

# `accepted` is an ending that the caller wanted, and `observed` one that `Policy.observe()` let by.
# `passed` is an HTTP error that went straight through; `left` is a caller who hung up.
Outcome = Literal["whole", "repaired", "accepted", "observed", "marked", "raised", "passed", "left"]


class CallIds(Struct, frozen=True, kw_only=True):
    """The names under which other systems know a call."""

    call: str | None = None
    """The gateway's own id."""
    request: str | None = None
    """The client's request id."""
    traceparent: str | None = None


class AttemptRecord(Struct, frozen=True, kw_only=True):
    """One request of a call. Times are in seconds, counted from when it was sent."""

    action: Action
    upstream: str | None = None
    """Scheme, host and port of the server that it went to. None in journals of version 1."""
    finish: Finish
    cause: Cause | None = None
    raw: str | int | None = None
    status: int | None = None
    cap: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    characters: int = 0
    duration: float = 0.0
    first_token: float | None = None
    longest_gap: float | None = None
    last_gap: float | None = None
    """The silence between a stream's last bytes and its end."""


class CallRecord(Struct, frozen=True, kw_only=True):
    time: float
    """When the call began, in seconds since the epoch."""
    id: str | None = None
    """The provider's id of the first response."""
    ids: CallIds | None = None
    label: str | None = None
    upstream: str = ""
    """Scheme, host and port."""
    model: str | None = None
    response_model: str | None = None
    """The model that the first response names."""
    dialect: str
    stream: bool = False
    outcome: Outcome
    first_finish: Finish
    first_cause: Cause | None = None
    finish: Finish
    cause: Cause | None = None
    raw: str | int | None = None
    rule: str | None = None
    categories: tuple[str, ...] = ()
    whitespace_stop: bool = False
    """A stop string made of whitespace fired, or may have."""
    first_token: float | None = None
    longest_gap: float | None = None
    duration: float = 0.0
    attempts: tuple[AttemptRecord, ...] = ()
