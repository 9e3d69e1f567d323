"""The verdict on one answer, with whatever arrived of it."""

from typing import Any

from msgspec import Struct

from lastword.finishes import WHOLE, Cause, Finish, summary_of
from lastword.record import CallRecord

__all__ = ["WHOLE", "Cause", "Ending", "Finish", "ToolCall", "Usage", "summary_of"]


class ToolCall(Struct, frozen=True):
    """A call for the caller to run.

    `arguments` is the parsed JSON, the free text of a custom tool, or None if the call was cut.
    """

    id: str | None
    name: str
    arguments: Any
    raw_arguments: str

    def __repr__(self) -> str:
        return f"ToolCall(id={self.id!r}, name={self.name!r})"

    def __rich_repr__(self) -> Any:
        return [("id", self.id), ("name", self.name)]

    def __hash__(self) -> int:
        return hash((self.id, self.name, self.raw_arguments))


class Usage(Struct, frozen=True):
    """Tokens as the provider reported them; None where it did not."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    cached_tokens: int = 0
    """The part of the prompt that the provider read from its cache."""
    cache_write_tokens: int = 0
    uncounted_tokens: int = 0
    """Those of the last two that the provider leaves out of `input_tokens`."""

    @property
    def prompt_tokens(self) -> int | None:
        """The whole prompt, cached or not."""
        return _sum(self.input_tokens, self.uncounted_tokens or None)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            _sum(self.input_tokens, other.input_tokens),
            _sum(self.output_tokens, other.output_tokens),
            _sum(self.reasoning_tokens, other.reasoning_tokens),
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.uncounted_tokens + other.uncounted_tokens,
        )


def _sum(a: int | None, b: int | None) -> int | None:
    return b if a is None else a + (b or 0)


class Ending(Struct, frozen=True):
    """The verdict on one answer, with whatever arrived of it."""

    finish: Finish
    cause: Cause | None = None
    raw: str | int | None = None
    """The provider's own reason."""
    dialect: str = ""
    advice: str = ""
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    usage: Usage = Usage()
    stop_sequence: str | None = None
    refusal: str | None = None
    categories: tuple[str, ...] = ()
    retry_after: float | None = None
    rule: str | None = None
    """The evidence rule that overruled the provider's label."""
    detail: str | None = None
    """The provider's error message. It may quote the prompt, so lastword never prints it."""
    choices: tuple["Ending", ...] = ()
    attempts: tuple["Ending", ...] = ()
    record: CallRecord | None = None
    """A guarded call's telemetry."""
    fingerprint: str | None = None
    """A digest of the request, if a guarded call failed and `Policy.resume` can take it up."""

    @property
    def complete(self) -> bool:
        return self.finish in WHOLE

    @property
    def summary(self) -> str:
        return summary_of(self.finish, self.cause)

    def __repr__(self) -> str:
        return f"Ending({', '.join(f'{name}={value!r}' for name, value in self.__rich_repr__())})"

    def __rich_repr__(self) -> Any:
        return [
            ("finish", self.finish.value),
            ("cause", self.cause and self.cause.value),
            ("raw", self.raw),
            ("dialect", self.dialect),
            ("usage", self.usage),
        ]
