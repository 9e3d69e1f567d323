"""The record of one request."""

from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal[
    "answer", "tool_result", "prefill", "quote", "parts", "continue", "resume", "probe", "other"
]


@dataclass
class Received:
    """A request that the fake provider got, and what it did with it."""

    method: str
    path: str
    query: str
    headers: dict[str, str] = field(repr=False)
    """By lower-case name."""
    body: bytes = field(repr=False)
    json: Any = field(default=None, repr=False)
    dialect: str | None = None
    stream: bool = False
    cap: int | None = None
    kind: Kind = "other"
    """What it was taken for. `resume` is a paused turn sent back, and `quote` a user turn that
    ends with a tail of the answer so far; `continue` is one that only asks to go on. `parts` asks
    for the rest of JSON or of a call in a second, whole document."""
    fault: str | None = None
    """The name of the `Turn` method whose fault struck it."""
    status: int = 200
    output_tokens: int = 0
    """Spent on it so far. A stream that breaks, or that the client leaves, spends no more."""
