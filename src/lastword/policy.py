"""What a guard may do about an answer that is not whole."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Literal, Self, TypedDict, Unpack, get_args

from msgspec import Struct, field, structs

from lastword.ending import Ending, Finish

OnLength = Literal["auto", "raise_budget", "continue", "shorten", "fail"]
OnIncomplete = Literal["raise", "mark", "pass"]
Delivery = Literal["text", "live", "buffered"]
Shrink = Callable[[dict[str, Any]], dict[str, Any] | None]


class PolicyFields(TypedDict, total=False):
    """`Policy`'s fields as keywords."""

    on_length: OnLength
    accept: Collection[str]
    on_incomplete: OnIncomplete
    marker: str
    delivery: Delivery
    max_requests: int
    max_pauses: int
    max_repair_tokens: int | None
    max_wait: float
    first_token_timeout: float | None
    idle_timeout: float | None
    abort_loops: bool
    reasons: Mapping[str, str]
    shrink: Shrink | None
    label: str | None
    journal: str | os.PathLike[str] | None
    on_ending: Callable[[Ending], object] | None


class Policy(Struct, frozen=True, kw_only=True):
    """Bounds and choices for repair. The defaults repair what can be and raise for the rest."""

    on_length: OnLength = "auto"
    accept: Collection[str] = frozenset()
    on_incomplete: OnIncomplete = "raise"
    marker: str = "\n\n[incomplete]"
    delivery: Delivery = "text"
    max_requests: int = 4
    max_pauses: int = 10
    max_repair_tokens: int | None = None
    max_wait: float = 60.0
    first_token_timeout: float | None = None
    idle_timeout: float | None = None
    abort_loops: bool = False
    reasons: Mapping[str, str] = field(default_factory=dict)
    shrink: Shrink | None = None
    label: str | None = None
    journal: str | os.PathLike[str] | None = None
    on_ending: Callable[[Ending], object] | None = None

    def __post_init__(self) -> None:
        for name, (is_valid, expected) in _CHECKS.items():
            value = getattr(self, name)
            if not is_valid(value):
                raise ValueError(f"{name} must be {expected}, not {value!r}")
        structs.force_setattr(self, "accept", finishes(self.accept))
        structs.force_setattr(self, "reasons", checked_reasons(self.reasons))

    @classmethod
    def observe(cls, **fields: Unpack[PolicyFields]) -> Self:
        """A policy that records every ending and changes nothing."""
        return cls(accept=frozenset(Finish), delivery="live").replace(**fields)

    @property
    def observing(self) -> bool:
        return self.delivery == "live" and len(self.accept) == len(Finish)

    def replace(self, **fields: Unpack[PolicyFields]) -> Self:
        """A copy with some fields changed."""
        return type(self)(**{**structs.asdict(self), **fields}) if fields else self


def finishes(names: Iterable[str]) -> frozenset[Finish]:
    """`accept` as a set of finishes."""
    return frozenset(
        _finish("accept", name) for name in ([names] if isinstance(names, str) else names)
    )


def checked_reasons(reasons: Mapping[str, str]) -> dict[str, Finish]:
    return {str(raw): _finish("reasons", name) for raw, name in reasons.items()}


def _finish(field_name: str, name: str) -> Finish:
    try:
        return Finish(name)
    except ValueError:
        raise ValueError(
            f"{field_name} takes the finishes {', '.join(Finish)}, not {name!r}"
        ) from None


_Check = tuple[Callable[[Any], bool], str]


def _one_of(choices: Any) -> _Check:
    values = get_args(choices)
    return values.__contains__, "one of " + ", ".join(map(repr, values))


def _at_least(least: int) -> _Check:
    return (lambda value: type(value) is int and value >= least), f"a whole number from {least} up"


def _optional(check: _Check) -> _Check:
    return (lambda value: value is None or check[0](value)), f"{check[1]} or None"


_TEXT: _Check = (lambda value: isinstance(value, str), "a string")
_FUNCTION: _Check = (callable, "a function")
_TIMEOUT: _Check = (lambda value: type(value) in (int, float) and value > 0, "seconds above 0")

_CHECKS: dict[str, _Check] = {
    "on_length": _one_of(OnLength),
    "on_incomplete": _one_of(OnIncomplete),
    "delivery": _one_of(Delivery),
    "accept": (lambda value: isinstance(value, Iterable), "a set of finishes"),
    "marker": _TEXT,
    "max_requests": _at_least(1),
    "max_pauses": _at_least(0),
    "max_repair_tokens": _optional(_at_least(0)),
    "max_wait": (lambda value: type(value) in (int, float) and value >= 0, "seconds, 0 or more"),
    "first_token_timeout": _optional(_TIMEOUT),
    "idle_timeout": _optional(_TIMEOUT),
    "abort_loops": (lambda value: isinstance(value, bool), "True or False"),
    "reasons": (lambda value: isinstance(value, Mapping), "a mapping of reasons to finishes"),
    "shrink": _optional(_FUNCTION),
    "label": _optional(_TEXT),
    "journal": _optional((lambda value: isinstance(value, str | os.PathLike), "a path")),
    "on_ending": _optional(_FUNCTION),
}
