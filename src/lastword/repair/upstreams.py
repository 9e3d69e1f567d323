"""Which server takes a call's next request, and whether repairs may be sent to it at all."""

from collections.abc import Sequence
from functools import lru_cache
from urllib.parse import urlsplit

from msgspec import Struct

from lastword.dialects.request import Request
from lastword.ending import Cause
from lastword.policy import Fallback
from lastword.repair.attempt import NoRepair, Result
from lastword.repair.memory import Health, Memory
from lastword.repair.state import Fate
from lastword.repair.steps import Target

MOST_FAILURES = 30
"""Failed repairs after which an upstream gets no more, apart from a trial now and then."""
_TRIAL_EVERY = 2.0
_FORGIVEN_AFTER = 10.0
_AVOIDED_FOR = 2.0
_LONGEST_TRIAL = 60.0
_FAILURES_IN_A_WAIT = 3
_MOST_TURNED_AWAY = 20


class Upstream(Struct, frozen=True):
    """One server: the caller's own, a replica of it with its `url`, or a `fallback`."""

    origin: str
    url: str | None = None
    fallback: Fallback | None = None


class Upstreams:
    """It owns a call's list of servers. The first in it is the one in use."""

    def __init__(
        self,
        request: Request,
        replicas: Sequence[str],
        fallbacks: Sequence[Fallback],
        memory: Memory,
        now: float,
    ) -> None:
        self._memory = memory
        own = request.route.upstream
        self._servers = self._in_turn(replicas, now) if replicas else [Upstream(own)]
        if fallbacks and not request.needs_own_server:
            self._servers += [Upstream(_origin(each.url), None, each) for each in fallbacks]
        self._untried = len(self._servers) - 1
        self._saw_outage = False
        self._asked: dict[Upstream, tuple[float, float]] = {}
        """When a server last gave a `Retry-After`, and for how long."""

    def _in_turn(self, replicas: Sequence[str], now: float) -> list[Upstream]:
        """The healthy ones come first, and each call begins with the next of those."""
        servers = [Upstream(_origin(url), url) for url in replicas]
        healthy = [each for each in servers if not self._is_down(each, now)]
        start = next(self._memory.turns) % (len(healthy) or 1)
        if healthy and (health := self._memory.health(healthy[start].origin, now)).hung_for:
            # A machine that is gone refuses nothing. One call finds out, and the others keep away.
            health.down_at, health.hung_for = now + health.hung_for, 0.0
        return healthy[start:] + healthy[:start] + [each for each in servers if each not in healthy]

    @property
    def current(self) -> Upstream:
        return self._servers[0]

    @property
    def has_untried(self) -> bool:
        return self._untried > 0

    def adapt(self, request: Request) -> Request:
        """The request as the current server takes it."""
        to = self.current.fallback
        return request.moved_to(to.url, to.api_key, to.model)[2] if to else request

    def target(self, request: Request, path: str = "") -> Target:
        """Where the caller's `request`, or an edit of it, goes. A `path` is for a GET."""
        server = self.current
        url, headers = server.url, None
        if to := server.fallback:
            url, headers, _ = request.moved_to(to.url, to.api_key, to.model)
        return Target(server.origin + path, "GET", headers) if path else Target(url, None, headers)

    def move_on(self) -> bool:
        """Turns to the next server. Returns whether this call has not failed there yet."""
        self._servers.append(self._servers.pop(0))
        self._untried -= 1
        return self._untried >= 0

    def turn_to_soonest(self, now: float) -> float:
        """Passes over servers that asked for a longer wait. Returns what is left of this one's."""
        asked = (self._asked.get(each, (now, 0.0)) for each in self._servers)
        waits = [max(0.0, seconds - (now - since)) for since, seconds in asked]
        for _ in range(waits.index(min(waits))):
            self.move_on()
        return min(waits)

    def drop_fallback(self) -> bool:
        """Gives up the current server, if it is a fallback and not the last that is left."""
        if not (self.current.fallback and len(self._servers) > 1):
            return False
        del self._servers[0]
        self._untried -= 1
        return True

    def stay(self) -> None:
        """From now on the turn has state on the current server."""
        self._servers, self._untried = self._servers[:1], 0

    def admit(self, now: float) -> None:
        """Makes the current server one that takes repairs. Raises NoRepair."""
        for _ in range(len(self._servers)):
            health = self._memory.health(self.current.origin, now)
            # A repair fails sooner than it succeeds, so in a crowd the failures all come first.
            most = max(MOST_FAILURES, len(health.under_way) // 2)
            if health.failures >= most and now - health.failed_at <= _FORGIVEN_AFTER:
                if now - max(health.tried_at, health.failed_at) < _TRIAL_EVERY:
                    self.move_on()
                    continue
                health.tried_at = now
            return health.under_way.add(self)
        raise NoRepair(
            "repairs on this upstream keep failing, so its repair budget is spent. One is tried "
            f"every {_TRIAL_EVERY:g} s, and repair comes back when that works"
        )

    def note(self, result: Result, now: float) -> None:
        """Counts a result for or against the current server."""
        if result.fate is Fate.WHOLE and result.attempt.action == "first":
            return
        health = self._memory.health(self.current.origin, now)
        health.under_way.discard(self)
        if result.ending.retry_after:
            self._asked[self.current] = now, result.ending.retry_after
        failed = result.is_outage and result.ending.cause is not Cause.RATE_LIMIT
        if failed:
            health.down_at = now
            if result.reply.status is None and result.ending.cause is Cause.STALLED:
                health.hung_for = min(result.record.duration, _LONGEST_TRIAL)
        if not result.attempt.is_repair:
            return self._note_failover(result, health, now)
        # A server that is restarting must not lose its repairs, so that counts only in `give_up`.
        if result.fate is Fate.UNAVAILABLE:
            return
        if failed and (result.reply.status or 500) // 100 != 4:
            self._saw_outage = True
            self._count(health, 1, now)
        elif result.fate is Fate.UNJOINED:
            # Such a reply is closed early, before it can show that it too would have dropped.
            self._count(health, int(self._saw_outage), now)
        elif result.reply.answered:
            health.failures = min(MOST_FAILURES, health.failures) // 2

    def _note_failover(self, result: Result, health: Health, now: float) -> None:
        """Or, while every server is overloaded, each call would be sent to all of them."""
        if result.reply.answered:
            health.turned_away = 0
            return
        if result.is_outage and result.attempt.action != "first":
            health.turned_away, health.turned_away_at = health.turned_away + 1, now
        for server in self._servers[1 : 1 + self._untried]:
            other = self._memory.health(server.origin, now)
            if other.turned_away >= _MOST_TURNED_AWAY and now - other.turned_away_at < _TRIAL_EVERY:
                self._servers.remove(server)
                self._servers.append(server)
                self._untried -= 1

    def give_up(self, last: Result, now: float) -> None:
        """The call will wait no longer, for any of its servers."""
        if last.fate is Fate.UNAVAILABLE:
            for server in self._servers:
                self._count(self._memory.health(server.origin, now), _FAILURES_IN_A_WAIT, now)

    def _count(self, health: Health, failures: int, now: float) -> None:
        if failures:
            earlier = 0 if now - health.failed_at > _FORGIVEN_AFTER else health.failures
            health.failures, health.failed_at = earlier + failures, now

    def _is_down(self, server: Upstream, now: float) -> bool:
        return now - self._memory.health(server.origin, now).down_at < _AVOIDED_FOR


@lru_cache(maxsize=256)
def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"
