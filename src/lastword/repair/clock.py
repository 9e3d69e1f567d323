"""How long a call may wait: for the upstream's bytes, and between its requests."""

from random import SystemRandom

from lastword.ending import Finish
from lastword.policy import Policy
from lastword.repair.attempt import Attempt, NoRepair, Reply, Result
from lastword.repair.state import Fate

# Seconds before each further request to a failing server. Each is cut by up to half, at random.
_BACKOFF = (0.04, 0.25, 0.5, 1.0, 2.0, 2.0, 4.0, 4.0, 8.0)
_LEAST_TRIES = 3
_SILENCE_IN_TIMEOUTS = 1.95  # Twice, less the time that it takes to close and raise.
_SLACK = 0.05
_LEAST_NAP, _LONGEST_NAP = 0.01, 0.25

jitter = SystemRandom().uniform  # Not the shared generator, which programs seed.


class Clock:
    """It owns a call's limits of time, and the waiting that the call has spent."""

    def __init__(self, policy: Policy, timeout: float | None, now: float, *, streams: bool) -> None:
        self._policy = policy
        self._timeout = timeout
        self._began_at = self.asked_at = now
        """A driver sets the second when the caller asks for bytes. Until then it was busy."""
        self._watches_stream = streams and bool(policy.first_token_timeout or policy.idle_timeout)
        self._waited = 0.0
        self._step = self._refusals = 0

    def times(self, attempt: Attempt) -> bool:
        """Whether any limit applies to the reply to this attempt."""
        applies = self._watches_stream or self._policy.deadline
        applies = applies or (self._timeout and attempt.action != "first")
        return bool(applies) and not self._policy.observing

    def _call_limits(self, spoke_at: float | None) -> list[tuple[float, str]]:
        """When each limit on the whole call runs out, and its name."""
        limits = []
        if deadline := self._policy.deadline:
            limits.append((self._began_at + deadline, f"Policy.deadline ({deadline:g} s)"))
        if self._timeout and spoke_at is not None:
            name = f"twice the client's timeout ({self._timeout:g} s) without output"
            since = max(spoke_at, self.asked_at)
            limits.append((since + _SILENCE_IN_TIMEOUTS * self._timeout, name))
        return limits

    def _next_limit(self, reply: Reply) -> tuple[float, str] | None:
        if not reply.is_timed:
            return None
        limits = self._call_limits(_silent_since(reply))
        if self._watches_stream:
            name, since = "first_token_timeout", reply.sent_at
            is_probe = reply.attempt.action == "probe" and reply.status
            if reply.first_token is not None or (is_probe and not self._policy.first_token_timeout):
                name, since = "idle_timeout", reply.heard_at
            if seconds := getattr(self._policy, name):
                limits.append((since + seconds, f"Policy.{name} ({seconds:g} s)"))
        return min(limits, default=None)

    def patience(self, reply: Reply, now: float) -> float | None:
        """How long the driver may wait for the reply's head or its next bytes."""
        if reply.lingers_until is not None:
            return max(0.0, reply.lingers_until - now)
        limit = self._next_limit(reply)
        return None if limit is None else max(0.0, limit[0] - now)

    def is_over(self, reply: Reply, now: float) -> bool:
        """Whether the call's time is up, although bytes still come."""
        return any(end < now for end, _ in self._call_limits(_silent_since(reply)))

    def ran_out(self, reply: Reply, now: float) -> str | None:
        """The name of the limit that ended a stalled reply, unless it was the HTTP library's."""
        limit = self._next_limit(reply)
        return limit[1] if limit and limit[0] - now < _SLACK else None

    def check(self, spoke_at: float, at: float) -> None:
        """Raises NoRepair if a request that is sent `at` that time would be too late."""
        for end, name in self._call_limits(spoke_at):
            if at + _SLACK >= end:
                raise NoRepair(f"it would take longer than {name}")

    def wait_for_probe(self) -> float:
        """Spends a short wait for another call's probe; 0 if no waiting is left."""
        wait = min(
            max(_LEAST_NAP, self._waited / 4), _LONGEST_NAP, self._policy.max_wait - self._waited
        )
        self._waited += max(0.0, wait)
        return max(0.0, wait)

    def wait_after(self, result: Result, asked: float | None) -> float:
        """Spends the wait after a failure; the next server `asked` for one. Raises NoRepair."""
        max_wait = self._policy.max_wait
        if result.fate is Fate.UNAVAILABLE:
            self._refusals += 1
            self._waited += max(0.0, result.record.duration)
            if self._waited >= max_wait and self._refusals >= _LEAST_TRIES:
                raise NoRepair(f"the server was not back within Policy.max_wait ({max_wait:g} s)")
        left = max(0.0, max_wait - self._waited)
        if asked is not None and asked > left + _SLACK:
            raise NoRepair(
                f"the provider asks for a wait of {asked:g} s, which is more than is left of "
                f"Policy.max_wait ({max_wait:g} s)"
            )
        if not (result.reply.answered and result.ending.finish is Finish.INTERRUPTED):
            self._step = max(self._step, 2)  # Only a dropped stream is taken up almost at once.
        elif result.grew:
            self._step = 0
        backoff = _BACKOFF[min(self._step, len(_BACKOFF) - 1)] * jitter(0.5, 1.0)
        self._step += 1
        wait = max(asked or 0.0, min(left, max(backoff, (asked or 0.0) * jitter(1.0, 1.1))))
        self._waited += wait
        return wait


def _silent_since(reply: Reply) -> float | None:
    """None for the caller's own request, which is timed as it would be without a guard."""
    return None if reply.attempt.action == "first" else reply.spoke_at
