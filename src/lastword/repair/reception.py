"""One attempt in flight: from its response's bytes to its ending and its fate."""

from functools import partial

from lastword.diagnosis import error_body, judge
from lastword.dialects.problems import own_problem, problem_in, wait_in_headers
from lastword.ending import Cause, Ending
from lastword.jsontext import WRONG_SHAPE
from lastword.policy import Policy
from lastword.repair import advice
from lastword.repair.answer import Answer, Feed
from lastword.repair.attempt import NoRepair, Reply, Stop
from lastword.repair.buffered import BufferedAnswer
from lastword.repair.clock import Clock
from lastword.repair.passing import is_from_gateway
from lastword.repair.state import Fate

_UNAVAILABLE = (502, 503)
_QUICK_REFUSAL = 3.0  # Seconds. A server that hangs up later may have been generating.


class Reception:
    """It owns the reply, and knows the answer that the reply is read into."""

    reading: Answer | None = None
    """The call's answer, a rival to it, or a scratch one for an error or a probe."""
    unsent = b""
    """The last read of a stream that is only observed."""
    _own_failure: NoRepair | None = None

    def __init__(self, reply: Reply, policy: Policy, clock: Clock) -> None:
        self.reply, self._policy, self._clock = reply, policy, clock

    @property
    def body(self) -> bytes:
        """A response that is no stream, as it came."""
        return self.reading.original if isinstance(self.reading, BufferedAnswer) else b""

    def read_into(self, answer: Answer) -> Feed:
        self.reading = answer
        if self.reply.attempt.is_repair:
            self._feed: Feed | None = None
            feed: Feed = self._feed_repair
            feed(b"", self.reply.heard_at)
        else:
            feed = answer.begin(self.reply)
        if self._policy.observing and not isinstance(answer, BufferedAnswer):
            feed = partial(self._observe, feed)
        return partial(self._feed_in_time, feed) if self.reply.is_timed else feed

    def _feed_repair(self, data: bytes, now: float) -> bytes:
        """If our own editing fails during a repair, the call ends with its first fault."""
        assert self.reading
        try:
            self._feed = self._feed or self.reading.begin(self.reply)
            return data and self._feed(data, now)
        except WRONG_SHAPE as error:
            self._own_failure, self.reply.stop = advice.own_failure(error), Stop.ABORTED
            return b""

    def _feed_in_time(self, feed: Feed, data: bytes, now: float) -> bytes:
        out = feed(data, now)
        if not self.reply.stop and self._clock.is_over(self.reply, now):
            self.reply.stop = Stop.TOO_LATE
        return out

    def _observe(self, feed: Feed, data: bytes, now: float) -> bytes:
        feed(data, now)
        if self.reply.stop:
            self.unsent = data
            return b""
        return data

    def ending(self, broke: Cause | None, now: float, clock_time: float) -> Ending:
        """The response is over, or never came. Raises NoRepair."""
        if self._own_failure:
            raise self._own_failure
        reply, reader = self.reply, self.reply.reader
        broke = Cause.STALLED if reply.stop is Stop.TOO_LATE else broke
        is_plausible = not self.reading or self.reading.finish_reading(broke=broke is not None)
        if reply.status and not reply.answered:
            reader.problem = problem_in(error_body(self.body), reply.status)
            wait = wait_in_headers(reply.headers, clock_time)
            reader.problem.retry_after = reader.problem.retry_after if wait is None else wait
        elif not (is_plausible or broke or reader.is_answer or reader.problem):
            reader.fail(own_problem("The upstream sent no LLM response.", transient=False))
        # A gateway's answer may be the sum of several, which the request's cap says nothing of.
        request = None if reader.closed and is_from_gateway(reply) else reply.attempt.request
        ending = judge(reader, request, self._policy.reasons, broke=broke)
        if reply.loop_period and not ending.complete:
            return advice.aborted_loop(ending, reply.loop_period)
        if ending.cause is Cause.STALLED and (limit := self._clock.ran_out(reply, now)):
            return advice.timed_out(ending, limit)
        return ending

    def fate(self, ending: Ending, now: float) -> Fate:
        """Also adds to the answer whatever of the reply joins it."""
        reply, reading = self.reply, self.reading
        is_quick = now - reply.sent_at < _QUICK_REFUSAL
        was_refused = reply.status is None and ending.cause is Cause.CONNECTION_LOST and is_quick
        if was_refused or reply.status in _UNAVAILABLE:
            return Fate.UNAVAILABLE
        if reply.attempt.action == "probe":
            return Fate.PROBED
        if reading is None or not reply.answered:
            return Fate.REJECTED
        fate = reading.take(ending)
        if fate is Fate.CUT and reading.can_keep and reply.attempt.request.resumed(reply.reader):
            return Fate.PAUSED
        return fate
