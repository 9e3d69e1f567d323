"""What a probe found."""

from enum import StrEnum
from typing import Any, Literal

from msgspec import Struct

from lastword.errors import LastwordError


class Unreachable(LastwordError):
    """The route gives no answer that could be examined."""


class Status(StrEnum):
    OK = "ok"
    FAULT = "fault"
    """Seen to happen, and wrong."""
    NOTE = "note"
    """Seen to happen, and allowed, but it limits what a guard can do."""
    UNDECIDED = "undecided"
    """The answers were no evidence either way."""


class Check(Struct, frozen=True):
    name: str
    status: Status
    message: str
    seconds: float | None = None
    """A time limit that was found."""
    tested_seconds: float | None = None
    """How long the route is known to hold out, where no limit was found."""
    side: Literal["route", "provider"] | None = None
    """Who is at fault, if the provider was probed too and that decides it."""
    ran: bool = True
    """False if it got no answer of the kind that it tests. The route is not known to be clean."""


class Cost(Struct, frozen=True):
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.requests + other.requests,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
        )

    def __mul__(self, times: int) -> "Cost":
        return Cost(self.requests * times, self.input_tokens * times, self.output_tokens * times)

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Report(Struct, frozen=True):
    url: str
    """Without credentials, query or anything in the path that might be a key."""
    model: str
    dialect: str
    checks: tuple[Check, ...]
    policy: dict[str, Any]
    """The `Policy` fields that this route needs."""
    spent: Cost
    """As the route reported it. Where it did not, the most that the request can have cost."""
    direct: "Report | None" = None

    @property
    def faults(self) -> list[Check]:
        return [check for check in self.checks if check.status is Status.FAULT]

    @property
    def not_run(self) -> list[Check]:
        return [check for check in self.checks if not check.ran]

    @property
    def clean(self) -> bool:
        return not (self.faults or self.not_run)
