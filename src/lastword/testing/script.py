"""What the fake provider is to say, and what is to go wrong."""

import json
import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from lastword.testing.dialects.composer import TOKEN

ALWAYS = sys.maxsize
"""For `times`: every request."""

REFUSAL = "I'm sorry, but I can't help with that."
LOOP = "And then it all began again, just as before. "


@dataclass
class Fault:
    kind: str
    times: int
    at: int | None = None
    byte: int | None = None
    label: str | None = None
    text: str = ""
    pending_call: bool = False
    seconds: float | None = None
    keep_alive: float | None = None
    status: int | None = None
    code: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None

    def __post_init__(self) -> None:
        for name, least in (("at", 0), ("byte", 0), ("times", 1)):
            value = getattr(self, name)
            if (value is not None or least) and (type(value) is not int or value < least):
                raise ValueError(f"{name} must be a whole number from {least}, not {value!r}.")
        if self.at is not None and self.byte is not None:
            raise ValueError("Give at (tokens) or byte, not both.")
        if self.status is not None and not 200 <= self.status <= 599:
            raise ValueError(f"status must be from 200 to 599, not {self.status!r}.")
        if (self.seconds or 0) < 0 or (self.keep_alive is not None and self.keep_alive <= 0):
            raise ValueError("A number of seconds must be positive.")


def thoughts(tokens: int) -> str:
    """Reasoning of this length that does not repeat itself."""
    size = tokens * TOKEN
    return "".join(f"Step {step} holds. " for step in range(1, size // 14 + 2))[:size]


class Turn:
    """One answer of the model. Every method returns the turn, so that a script is one line.

    Each request for the turn meets the first of its faults that has `times` left. `at` counts
    the tokens of that response, reasoning included, and defaults to half of them; `byte` counts
    the bytes of its body.
    """

    def __init__(self, *texts: str) -> None:
        for text in texts:
            if not isinstance(text, str):
                raise TypeError(f"An answer is a str, not {type(text).__name__}; see json().")
        self.texts = texts or ("",)
        self.calls: list[tuple[str, str]] = []
        self.searches: list[str] = []
        self.thinking = ""
        self.cut_label: str | None = None
        self.quote_reply: Callable[[str, str], str] | None = None
        self.faults: list[Fault] = []

    # Content

    def tool_call(self, name: str, arguments: Any = None, /, **keywords: Any) -> Self:
        """Adds a call after the text. A string for `arguments` is sent as it is."""
        if not isinstance(arguments, str):
            arguments = json.dumps({**(arguments or {}), **keywords}, ensure_ascii=False)
        self.calls.append((name, arguments))
        return self

    def reasoning(self, text: str = "", *, tokens: int = 16) -> Self:
        """Thinks first: this text, or filler of so many tokens. It spends the cap."""
        self.thinking = text or thoughts(tokens)
        return self

    def search(self, query: str) -> Self:
        """Runs the server's own web search before the text, in dialects that have one."""
        self.searches.append(query)
        return self

    def on_quote(self, reply: Callable[[str, str], str]) -> Self:
        """Asked to repeat a tail and go on, says `reply(tail, rest)` and not `tail + rest`."""
        self.quote_reply = reply
        return self

    # The model's faults

    def cut(self, at: int | None = None, *, label: str | None = None, times: int = 1) -> Self:
        """Ends as if the budget had run out, whatever the cap is.

        With a `label` ("stop", "tool_calls", or any raw value) it says that instead, and its usage
        is the request's cap: the one trace that a server which mislabels leaves.
        """
        return self._add(Fault("cut", times, at, label=label))

    def mislabel(self, label: str = "stop") -> Self:
        """Gives this label whenever the request's own cap cuts the answer."""
        self.cut_label = label
        return self

    def overthink(self, *, times: int = 1) -> Self:
        """Spends the whole cap on reasoning, or 256 tokens if there is none."""
        return self._add(Fault("overthink", times))

    def filter(self, at: int | None = None, *, times: int = ALWAYS) -> Self:
        """A content filter ends the answer."""
        return self._add(Fault("filter", times, at))

    def refusal(self, text: str = REFUSAL, *, times: int = ALWAYS) -> Self:
        """Refuses. In a dialect with no way to say so, the filter's label is sent."""
        return self._add(Fault("refusal", times, text=text))

    def pause(self, at: int | None = None, *, pending_call: bool = False, times: int = 1) -> Self:
        """Pauses the turn, perhaps on a call of the server's own. Sent back, it goes on."""
        return self._add(Fault("pause", times, at, pending_call=pending_call))

    def loop(self, at: int | None = None, *, text: str = LOOP, times: int = ALWAYS) -> Self:
        """Repeats `text` up to the cap, or to 4,096 tokens if there is none."""
        if not text:
            raise ValueError("A loop needs some text to repeat.")
        return self._add(Fault("loop", times, at, text=text))

    def unknown_reason(
        self, at: int | None = None, *, label: str = "never_seen_before", times: int = ALWAYS
    ) -> Self:
        """Ends early, with a reason that no client knows."""
        return self._add(Fault("unknown_reason", times, at, label=label))

    def no_reason(self, at: int | None = None, *, times: int = ALWAYS) -> Self:
        """Ends in good order but gives no reason: after the whole answer, unless `at` is given."""
        return self._add(Fault("no_reason", times, at, label=""))

    def empty(self, *, times: int = ALWAYS) -> Self:
        """Ends normally with no output at all."""
        return self._add(Fault("empty", times))

    # The transport's faults

    def close(self, at: int | None = None, *, byte: int | None = None, times: int = 1) -> Self:
        """Ends the HTTP body early and cleanly, so that no HTTP client sees an error."""
        return self._add(Fault("close", times, at, byte))

    def disconnect(self, at: int | None = None, *, byte: int | None = None, times: int = 1) -> Self:
        """Closes the connection in the middle of the HTTP body."""
        return self._add(Fault("disconnect", times, at, byte))

    def reset(self, at: int | None = None, *, byte: int | None = None, times: int = 1) -> Self:
        """Resets the connection."""
        return self._add(Fault("reset", times, at, byte))

    def stall(
        self,
        at: int | None = None,
        *,
        byte: int | None = None,
        seconds: float | None = None,
        keep_alive: float | None = None,
        times: int = 1,
    ) -> Self:
        """Goes silent for `seconds` and then goes on; without them, until the client leaves.

        `at=0` is before the first token. `keep_alive` is the seconds between keep-alives, in
        dialects that have them. A buffered response stalls before its headers, or at `byte`.
        """
        return self._add(Fault("stall", times, at, byte, seconds=seconds, keep_alive=keep_alive))

    def error(
        self,
        at: int | None = None,
        *,
        status: int | None = None,
        message: str = "",
        code: str = "",
        times: int = 1,
    ) -> Self:
        """Ends a stream with the error event for this status; by default, overloaded.

        A buffered request gets the HTTP error.
        """
        return self._add(Fault("error", times, at, text=message, status=status, code=code))

    def rate_limit(
        self, at: int | None = None, *, retry_after: float = 0.01, times: int = 1
    ) -> Self:
        """HTTP 429 with Retry-After. With `at`, a stream gets an error event there instead."""
        if not 0 <= retry_after < math.inf:
            raise ValueError(f"retry_after must be 0 or more seconds, not {retry_after!r}.")
        headers = {
            "retry-after": str(math.ceil(retry_after)),
            "retry-after-ms": str(round(retry_after * 1000)),
        }
        message = f"Rate limit reached. Please try again in {retry_after:g}s."
        return self._add(Fault("rate_limit", times, at, text=message, status=429, headers=headers))

    def http_error(
        self,
        status: int = 500,
        message: str = "",
        *,
        code: str = "",
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        times: int = 1,
    ) -> Self:
        """Answers with this status, even 200, and the provider's error object or else `body`."""
        fault = Fault("http_error", times, text=message, status=status, code=code, body=body)
        fault.headers = {name.lower(): value for name, value in (headers or {}).items()}
        return self._add(fault)

    def _add(self, fault: Fault) -> Self:
        self.faults.append(fault)
        return self
