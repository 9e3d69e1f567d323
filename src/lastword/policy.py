"""What a guard may do about an answer that is not whole."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, Self, TypedDict, Unpack, get_args

from msgspec import Struct, field, structs

from lastword.ending import Cause, Ending, Finish

OnLength = Literal["auto", "raise_budget", "continue", "shorten", "fail"]
OnIncomplete = Literal["raise", "mark", "pass"]
Delivery = Literal["text", "live", "buffered"]
Way = Literal["prefill", "replay", "quote", "parts"]
Shrink = Callable[[dict[str, Any]], dict[str, Any] | None]

_BASE_URL = re.compile(r"https?://[^\s/?#@]+(/[^\s?#]*)?")
_KEY = re.compile(r"[!-~]+").fullmatch


class Fallback(Struct, frozen=True):
    """Another server of the same API, on which a call is repaired when its own upstream fails."""

    url: str
    """The base URL that the SDK would take."""
    api_key: str | None = None
    """The caller's own key is never sent there."""
    model: str | None = None
    """None keeps the request's."""

    def __post_init__(self) -> None:
        if not (isinstance(self.url, str) and _BASE_URL.fullmatch(self.url)):
            raise ValueError("a fallback's url must be http(s)://host/path, with no user or query")
        if not (self.api_key is None or (isinstance(self.api_key, str) and _KEY(self.api_key))):
            raise ValueError("a fallback's api_key must be None or printable ASCII without spaces")
        if not (self.model is None or (isinstance(self.model, str) and self.model)):
            raise ValueError("a fallback's model must be a name or None")

    def __repr__(self) -> str:
        return f"Fallback({self.url!r}, model={self.model!r})"

    def __rich_repr__(self) -> Any:
        return [("url", self.url), ("model", self.model)]


class PolicyFields(TypedDict, total=False):
    """`Policy`'s fields as keywords."""

    on_length: OnLength
    accept: Collection[str]
    on_incomplete: OnIncomplete
    marker: str
    delivery: Delivery
    seams: Collection[str]
    max_requests: int | None
    max_pauses: int
    max_repair_tokens: int | None
    max_wait: float
    deadline: float | None
    fallbacks: Sequence[Fallback]
    first_token_timeout: float | None
    idle_timeout: float | None
    abort_loops: bool
    reasons: Mapping[str, str]
    shrink: Shrink | None
    resume: Ending | None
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
    seams: Collection[str] = frozenset(get_args(Way))
    max_requests: int | None = None
    max_pauses: int = 10
    max_repair_tokens: int | None = None
    max_wait: float = 60.0
    deadline: float | None = None
    fallbacks: Sequence[Fallback] = ()
    first_token_timeout: float | None = None
    idle_timeout: float | None = None
    abort_loops: bool = False
    reasons: Mapping[str, str] = field(default_factory=dict)
    shrink: Shrink | None = None
    resume: Ending | None = None
    label: str | None = None
    journal: str | os.PathLike[str] | None = None
    on_ending: Callable[[Ending], object] | None = None

    def __post_init__(self) -> None:
        for name, (is_valid, expected) in _CHECKS.items():
            value = getattr(self, name)
            if not is_valid(value):
                raise ValueError(f"{name} must be {expected}, not {value!r}")
        listed = isinstance(self.fallbacks, list | tuple)
        if not (listed and all(isinstance(each, Fallback) for each in self.fallbacks)):
            # The value is not shown: it may hold a key.
            raise ValueError("fallbacks must be a list of lastword.Fallback")
        structs.force_setattr(self, "accept", acceptable(self.accept))
        structs.force_setattr(self, "seams", _ways(self.seams))
        structs.force_setattr(self, "fallbacks", tuple(self.fallbacks))
        structs.force_setattr(self, "reasons", checked_reasons(self.reasons))

    @classmethod
    def observe(cls, **fields: Unpack[PolicyFields]) -> Self:
        """A policy that records every ending and changes nothing."""
        return cls(accept=frozenset(Finish), delivery="live").replace(**fields)

    @property
    def observing(self) -> bool:
        return self.delivery == "live" and _EVERY_FINISH.issubset(self.accept)

    def accepts(self, ending: Ending) -> bool:
        return ending.finish in self.accept or ending.cause in self.accept

    def replace(self, **fields: Unpack[PolicyFields]) -> Self:
        """A copy with some fields changed."""
        return type(self)(**{**structs.asdict(self), **fields}) if fields else self


_EVERY_FINISH = frozenset(Finish)
_ACCEPTABLE: dict[str, Finish | Cause] = {word.value: word for word in (*Finish, *Cause)}


def acceptable(names: Iterable[str]) -> frozenset[Finish | Cause]:
    """`accept` as a set of finishes and causes."""
    listed = [names] if isinstance(names, str) else list(names)
    for name in listed:
        if not isinstance(name, str) or name not in _ACCEPTABLE:
            raise ValueError(
                f"accept takes the finishes {', '.join(Finish)}, and their causes, not {name!r}"
            )
    return frozenset(_ACCEPTABLE[name] for name in listed)


def _ways(names: Iterable[str]) -> frozenset[str]:
    listed = [names] if isinstance(names, str) else list(names)
    for name in listed:
        if name not in get_args(Way):
            raise ValueError(f"seams takes {', '.join(get_args(Way))}, not {name!r}")
    return frozenset(listed)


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
    "accept": (lambda value: isinstance(value, Iterable), "a set of finishes and causes"),
    "seams": (lambda value: isinstance(value, Iterable), "a set of ways to join"),
    "marker": _TEXT,
    "max_requests": _optional(_at_least(1)),
    "max_pauses": _at_least(0),
    "max_repair_tokens": _optional(_at_least(0)),
    "max_wait": (lambda value: type(value) in (int, float) and value >= 0, "seconds, 0 or more"),
    "deadline": _optional(_TIMEOUT),
    "first_token_timeout": _optional(_TIMEOUT),
    "idle_timeout": _optional(_TIMEOUT),
    "abort_loops": (lambda value: isinstance(value, bool), "True or False"),
    "reasons": (lambda value: isinstance(value, Mapping), "a mapping of reasons to finishes"),
    "shrink": _optional(_FUNCTION),
    "resume": _optional((lambda value: isinstance(value, Ending), "an error's ending")),
    "label": _optional(_TEXT),
    "journal": _optional((lambda value: isinstance(value, str | os.PathLike), "a path")),
    "on_ending": _optional(_FUNCTION),
}
