"""What calls learn from each other. It is only ever a shortcut, and all of it expires."""

from itertools import count
from typing import Generic, TypeVar
from weakref import WeakSet

from msgspec import Struct, field

from lastword.dialects.request import Request

T = TypeVar("T")

_MOST_ENTRIES = 4096
_LIFETIME = 3600.0
LONGEST_PROBE = 5.0
"""Seconds for which other calls wait for a probe that is under way."""


class ModelLimits(Struct):
    """The output that one model gives to one credential."""

    stated: int | None = None
    """From an error that named the cap."""
    seen: int | None = None
    """Where the server cut twice although the cap allowed more. It is never sent as a cap."""


class Health(Struct):
    """How an upstream has been doing."""

    failures: int = 0
    """Repairs that failed by a drop or a server error. Each that works halves the count."""
    failed_at: float = float("-inf")
    tried_at: float = float("-inf")
    """When a repair was last let through although repairs were failing."""
    down_at: float = float("-inf")
    """When any request last failed that way."""
    hung_for: float = 0.0
    """How long it took for that request to time out, until another is sent."""
    turned_away: int = 0
    """Calls in a row that came from another failing server, and got no answer here either."""
    turned_away_at: float = float("-inf")
    under_way: WeakSet[object] = field(default_factory=WeakSet)
    """The calls that have a repair on its way to it."""


class _Expiring(Generic[T]):
    """A table of bounded size, whose entries last for a time."""

    def __init__(self, lifetime: float) -> None:
        self._lifetime = lifetime
        self.entries: dict[object, tuple[float, T]] = {}

    def get(self, key: object, now: float) -> T | None:
        entry = self.entries.get(key)
        if entry and now - entry[0] >= self._lifetime:
            self.entries.pop(key, None)
            return None
        return entry[1] if entry else None

    def setdefault(self, key: object, value: T, now: float) -> T:
        """Atomic, so that of several threads only one puts its value."""
        self.get(key, now)
        if len(self.entries) >= _MOST_ENTRIES:
            self.entries.clear()
        return self.entries.setdefault(key, (now, value))[1]


class Memory:
    """It owns what is known of each model, credential and upstream. A process has one."""

    def __init__(self) -> None:
        self._limits = _Expiring[ModelLimits](_LIFETIME)
        self._health = _Expiring[Health](_LIFETIME)
        self._prefill = _Expiring[bool](_LIFETIME)
        self._probers = _Expiring[object](LONGEST_PROBE)
        self.turns = count()
        """Spreads first requests over replicas."""

    def limits(self, request: Request, now: float) -> ModelLimits:
        return self._limits.setdefault((_model(request), request.credential), ModelLimits(), now)

    def health(self, upstream: str, now: float) -> Health:
        return self._health.setdefault(upstream, Health(), now)

    def honours_prefill(self, request: Request, now: float) -> bool | None:
        return self._prefill.get(_model(request), now)

    def learn_prefill(self, request: Request, honoured: bool, now: float) -> None:
        self._prefill.entries.pop(_model(request), None)
        self._prefill.setdefault(_model(request), honoured, now)

    def may_probe(self, request: Request, now: float) -> bool:
        """False while another call is sending the same probe."""
        mine = object()
        return self._probers.setdefault(_model(request), mine, now) is mine

    def end_probe(self, request: Request) -> None:
        self._probers.entries.pop(_model(request), None)

    def clear(self) -> None:
        for table in (self._limits, self._health, self._prefill, self._probers):
            table.entries.clear()


def _model(request: Request) -> tuple[str, str, str | None]:
    return request.route.upstream, request.route.path, request.model


SHARED = Memory()
forget = SHARED.clear
