"""One guarded call, from its first request to its ending. `state.py` has the rules.

A driver owns the sockets and the clock, and takes each step that the call gives it. `start` gives
the first. For each response the driver calls `begin`, then `feed` until the body ends or `over` is
set, then `end`. Once `streaming` is set, the caller's response can begin, under that head.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import ParamSpec, TypeVar

from msgspec import structs

from lastword.diagnosis import judge
from lastword.dialects import Dialect
from lastword.dialects.body import add_usage
from lastword.dialects.problems import Problem
from lastword.dialects.request import Request
from lastword.ending import Cause, Ending, Finish
from lastword.jsontext import WRONG_SHAPE, Json
from lastword.limits import LIMITS, Limits
from lastword.policy import Policy
from lastword.record import Action, CallIds, Outcome
from lastword.repair import passing, summary
from lastword.repair.answer import Answer, Feed, Part, Text
from lastword.repair.attempt import BLOCKED, Attempt, NoRepair, Reply, Result, Stop
from lastword.repair.buffered import BufferedAnswer
from lastword.repair.clock import Clock
from lastword.repair.fates import ending_of_reply, fate_of_reply
from lastword.repair.memory import SHARED, Memory
from lastword.repair.plan import Planner
from lastword.repair.resume import fingerprint, parts_to_resume
from lastword.repair.state import JOINED, NEXT_STATE, Event, Fate, State
from lastword.repair.steps import Done, Send, Then, Wait
from lastword.repair.streamed import StreamedAnswer
from lastword.repair.upstreams import Upstreams

Step = Send | Wait | Done

P = ParamSpec("P")
T = TypeVar("T")


class Call:
    """It owns the state, the results so far, and the best answer that they have given."""

    feed: Feed
    streaming = False
    """The caller's response is a stream, whose head can be passed on."""
    _reply: Reply
    _reading: Answer
    """What takes that reply: the answer, a rival to it, or a scratch one for an error or probe."""
    _planner: Planner | None = None
    _fault: Ending | None = None
    """The first ending that needed a repair."""
    _head: Reply | None = None
    """The reply under whose status and headers the caller's response goes."""
    _own_failure: NoRepair | None = None
    _probing: Request | None = None
    """The probe that other calls are waiting for."""
    _unsent = _first_error = b""

    def __init__(
        self,
        dialect: Dialect,
        request: Request,
        policy: Policy,
        *,
        now: float,
        clock_time: float,
        limits: Limits = LIMITS,
        timeout: float | None = None,
        replicas: Sequence[str] = (),
        ids: CallIds | None = None,
        memory: Memory | None = None,
        veto: Callable[[Ending], str | None] | None = None,
    ) -> None:
        """`now`, here and below, is monotonic seconds; `clock_time` is the time of day.

        `timeout` is the caller's own, for one read. `replicas` has this request's URL on each
        server that may take it with the caller's credentials, if there are several. `veto` is
        asked before the first repair, and may give a reason against it.
        """
        self.dialect, self.request, self.policy = dialect, request, policy
        self.state = State.PLANNING
        self.results: list[Result] = []
        self._limits, self._ids, self._memory = limits, ids, memory or SHARED
        self._veto, self._clock_time = veto, clock_time
        self._began_at = self._spoke_at = now
        self._clock = Clock(policy, timeout, now, streams=request.stream)
        self._upstreams = Upstreams(request, replicas, policy.fallbacks, self._memory, now)
        self._answer = self._new_answer(streamed=request.stream)

    def _new_answer(self, *, streamed: bool, parts: Sequence[Part] = (Text(),)) -> Answer:
        kind = StreamedAnswer if streamed else BufferedAnswer
        return kind(self.dialect, self.policy, self._limits, parts)

    def _on(self, event: Event) -> None:
        if (state := NEXT_STATE[self.state].get(event)) is None:
            raise RuntimeError(f"A call that is {self.state.name} cannot take {event.name}.")
        self.state = state

    # What a driver asks

    @property
    def over(self) -> bool:
        """The driver should stop reading this response."""
        return self._reply.stop is not None

    @property
    def attempt(self) -> Attempt:
        """The latest one that was sent."""
        return self._reply.attempt

    @property
    def left(self) -> bool:
        return self.state is State.LEFT

    @property
    def final_id(self) -> str | None:
        """The id that a stream ends under, if it began under another."""
        renamed = self._answer.outlet.renamed if isinstance(self._answer, StreamedAnswer) else None
        return renamed[1] if renamed else None

    @property
    def problem(self) -> Problem | None:
        """The provider's error behind a failed call's ending."""
        return next((r.reader.problem for r in self.results if r.ending is self._fault), None)

    def patience(self, now: float) -> float | None:
        """How long the driver may wait for the response's head or its next bytes."""
        return self._clock.patience(self._reply, now)

    def error_event(self, body: Json) -> bytes:
        """After a streamed call has failed: its reason, and the event for this error body."""
        assert isinstance(self._answer, StreamedAnswer) and self._fault
        return self._answer.error_event(self._told(self._fault), body)

    # What a driver reports

    def start(self) -> Step:
        now, ending = self._began_at, self.policy.resume
        if ending is None or (parts := parts_to_resume(ending, self.request)) is None:
            return self._send_first("first", now)
        self._answer = self._new_answer(streamed=self.request.stream, parts=parts)
        self._fault = structs.replace(
            ending, advice="The answer was taken up, and is still not whole."
        )
        self._planner = self._plan_from(ending)
        self._planner.carry_on_from(ending, now)
        return self.wake(now)

    def wake(self, now: float) -> Step:
        """A `Wait` is over."""
        return self._or_give_up(partial(self._repair, now, 0.0), now)

    def begin(self, status: int, headers: Mapping[str, str], now: float) -> None:
        """A response's head has come. Header names are looked up in lower case."""
        self._on(Event.HEAD)
        reply, attempt = self._reply, self._reply.attempt
        reply.status, reply.headers, reply.heard_at = status, headers, now
        if reply.answered and attempt.action != "probe":
            self._reading = self._answer_for(reply)
            self._head = self._head if self.streaming else reply
            self.streaming = isinstance(self._reading, StreamedAnswer)
        else:
            self._reading = self._new_answer(streamed=False)
            can_fail_over = bool(self.results) or self._upstreams.has_untried
            is_read = passing.is_worth_reading(status, self.policy, can_fail_over=can_fail_over)
            reply.stop = None if attempt.is_repair or is_read else Stop.NOT_NEEDED
        if attempt.is_repair:
            self.feed = self._editing(self._reading.begin, reply) or _ignore
            self.feed = partial(self._feed_repair, self.feed)
        else:
            self.feed = self._reading.begin(reply)
        if self.policy.observing and self.streaming:
            self.feed = partial(self._observe, self.feed)
        if self._clock.times(reply):
            self.feed = partial(self._feed_in_time, self.feed)

    def end(self, now: float, broke: Cause | None = None) -> Step:
        """The response is over, or never came. `broke` is CONNECTION_LOST or STALLED."""
        self._on(Event.END)
        self._end_probe()
        if self._reply.attempt.is_repair:
            return self._or_give_up(lambda: self._after(self._take_result(now, broke), now), now)
        result = self._take_result(now, broke)
        step = self._without_repair(result, now, broke)
        return step or self._or_give_up(partial(self._after, result, now), now)

    def leave(self, now: float) -> Ending:
        """The caller has closed or cancelled the call."""
        in_flight = self.state in (State.SENDING, State.READING)
        self._on(Event.LEAVE)
        self._end_probe()
        ending = self.results[-1].ending if self.results else Ending(Finish.INTERRUPTED)
        if in_flight:
            reply = self._reply
            ending = judge(reply.reader, reply.attempt.request, self.policy.reasons)
            if ending.cause is Cause.CONNECTION_LOST:
                advice = "The caller left before the end."
                ending = structs.replace(ending, cause=None, advice=advice)
            self._note(ending, Fate.BROKE_OFF, now)
        return self._with_totals(ending, "left", now)

    # Reading a response

    def _answer_for(self, reply: Reply) -> Answer:
        attempt, answer = reply.attempt, self._answer
        if answer.reply is None and not answer.size:
            streamed = self.request.stream or "stream" in reply.headers.get("content-type", "")
            self._answer = self._new_answer(streamed=streamed)
            return self._answer
        if attempt.action == "reattach" and answer.reply:
            reply.reader = answer.reply.reader
        goes_on = attempt.seam or attempt.action in ("resume", "reattach")
        return answer if goes_on else answer.restarted()

    def _editing(self, edit: Callable[P, T], *args: P.args, **keywords: P.kwargs) -> T | None:
        """If our own editing fails during a repair, the call ends with its first fault."""
        try:
            return edit(*args, **keywords)
        except WRONG_SHAPE as error:
            self._own_failure, self._reply.stop = summary.own_failure(error), Stop.ABORTED
            return None

    def _feed_repair(self, feed: Feed, data: bytes, now: float) -> bytes:
        return self._editing(feed, data, now) or b""

    def _feed_in_time(self, feed: Feed, data: bytes, now: float) -> bytes:
        out = feed(data, now)
        if not self.over and self._clock.is_over(self._reply, now):
            self._reply.stop = Stop.TOO_LATE
        return out

    def _observe(self, feed: Feed, data: bytes, now: float) -> bytes:
        feed(data, now)
        if self.over:
            self._unsent = data
            return b""
        return data

    def _take_result(self, now: float, broke: Cause | None) -> Result:
        if self._own_failure:
            raise self._own_failure
        reply, reading = self._reply, self._reading if self._reply.status else None
        broke = Cause.STALLED if reply.stop is Stop.TOO_LATE else broke
        clock_time = self._clock_time + now - self._began_at
        ending = ending_of_reply(reply, reading, self.policy, broke, clock_time)
        if ending.cause is Cause.STALLED and (limit := self._clock.ran_out(reply, now)):
            ending = summary.timed_out(ending, limit)
        size = self._answer.size
        fate = fate_of_reply(reply, reading, ending, now)
        if reading and reply.answered and fate is not Fate.PROBED:
            is_rival = fate is Fate.CUT and reading.is_better_than(self._answer)
            if is_rival or fate in (Fate.WHOLE, Fate.PAUSED) or reading.is_visible:
                self._answer = reading
        result = self._note(ending, fate, now, grew=self._answer.size > size)
        self._upstreams.note(result, now)
        return result

    def _note(self, ending: Ending, fate: Fate, now: float, *, grew: bool = False) -> Result:
        reply = self._reply
        streamed = self.streaming and reply.answered and fate is not Fate.PROBED
        record = reply.record(ending, self._upstreams.current.origin, now, streamed=streamed)
        verdict = self._reading.ending if fate in JOINED else ending
        result = Result(reply, fate, ending, verdict, record, reply.reader.usage, grew)
        self.results.append(result)
        return result

    # Choosing the next step

    def _without_repair(self, result: Result, now: float, broke: Cause | None) -> Step | None:
        """Until a server has given an answer with a fault, the caller gets what the server sent."""
        reply, request = result.reply, self.request
        if request.by_body_only and not reply.reader.is_answer:
            return self._untouched("passed", now, broke)
        if result.fate is Fate.WHOLE:
            return self._untouched("repaired" if len(self.results) > 1 else "whole", now, broke)
        if reply.answered:
            wanted = passing.outcome_if_wanted(result, request, self.policy)
            return wanted and self._untouched(wanted, now, broke)
        is_late = result.ending.cause is Cause.STALLED and self._clock.ran_out(reply, now)
        if len(self.results) == 1 and reply.status:
            self._first_error = self._body_read()
        failed = result.is_outage or self._upstreams.current.fallback
        if failed and passing.may_fail_over(result, self.policy) and self._upstreams.has_untried:
            self._upstreams.move_on()
            return self._or_give_up(partial(self._fail_over, now), now)
        if is_late or not (broke or passing.is_the_sdks_error(result, self.policy)):
            return None
        if failed and len(self.results) > 1:
            return self._pass_first_error(now)
        return self._untouched("passed", now, broke)

    def _fail_over(self, now: float) -> Step:
        self._clock.check(self._began_at, now)
        return self._send_first("resend", now)

    def _or_give_up(self, step: Callable[[], Step], now: float) -> Step:
        try:
            return step()
        except NoRepair as obstacle:
            return self._give_up(obstacle, now)
        except WRONG_SHAPE as error:
            return self._give_up(summary.own_failure(error), now)

    def _after(self, result: Result, now: float) -> Step:
        if result.fate is Fate.WHOLE:
            return self._deliver("repaired", now)
        if result.fate in JOINED and (
            wanted := passing.outcome_if_wanted(result, self.request, self.policy)
        ):
            self._answer = self._reading
            return self._deliver(wanted, now)
        if result.fate is not Fate.PAUSED:
            self._fault = self._fault or result.ending
        if result.reply.stop is Stop.TOO_LATE or result.ending.cause is Cause.STALLED:
            self._clock.check(result.reply.spoke_at, now)
        if reason := passing.why_final(result):
            raise NoRepair(reason)
        planner = self._planner = self._planner or self._plan_from(result.ending)
        planner.learn(result, now)
        if result.fate is Fate.PAUSED:
            self._answer.settle()
            return self._send(planner.resumption(), now)
        if path := planner.reattachment(result, self._answer):
            attempt = Attempt("reattach", result.attempt.request)
            return self._send(attempt, now, self._clock.wait_after(result), path)
        planner.check_allowed(self._answer)
        if self._veto and self._fault and (reason := self._veto(self._fault)):
            raise NoRepair(reason)
        self._veto = None
        if not result.is_outage or self._upstreams.move_on():
            return self._repair(now, 0.0)
        try:
            wait = self._clock.wait_after(result)
        except NoRepair:
            self._upstreams.give_up(result, now)
            raise
        return self._repair(now, wait)

    def _plan_from(self, first: Ending) -> Planner:
        return Planner(self.request, first, self.policy, self._upstreams, self._memory)

    def _repair(self, now: float, wait: float) -> Step:
        assert self._planner
        self._clock.check(self._spoke_at, now + wait)
        self._upstreams.admit(now)
        attempt = self._planner.next(self._answer, now)
        if attempt.action == "probe":
            if self._memory.may_probe(attempt.request, now):
                self._probing = attempt.request
            elif nap := self._clock.wait_for_probe():
                return Wait(max(wait, nap), self._output(now))
        return self._send(attempt, now, wait)

    def _end_probe(self) -> None:
        if self._probing:
            self._memory.end_probe(self._probing)
            self._probing = None

    def _send_first(self, action: Action, now: float) -> Send:
        request, watches = self._upstreams.adapt(self.request), self.policy.abort_loops
        watches &= not self.policy.observing
        return self._send(Attempt(action, request, watches_loops=watches, is_repair=False), now)

    def _send(self, attempt: Attempt, now: float, wait: float = 0.0, path: str = "") -> Send:
        """With a `path`, it is a GET."""
        out, target = self._output(now), self._upstreams.target(self.request, path)
        body = (
            b"" if path else None if attempt.request is self.request else attempt.request.encode()
        )
        if attempt.is_repair and body is None:
            body = self.request.encode()  # So that it loses the first one's idempotency key.
        self._on(Event.SEND)
        self._reply = Reply(attempt, self.dialect.reader(), now + wait, now + wait, self._spoke_at)
        return Send(target, body, out, wait, self._clock.times(self._reply))

    def _output(self, now: float) -> bytes:
        """What the caller may have between two responses."""
        out = self._answer.output(last=False)
        if self.results:
            self._spoke_at = now if out else max(self._spoke_at, self._reply.spoke_at)
        return out

    # Ending

    def _body_read(self) -> bytes:
        reading = self._reading if self._reply.status else None
        return reading.original if isinstance(reading, BufferedAnswer) else b""

    def _untouched(self, outcome: Outcome, now: float, broke: Cause | None) -> Done:
        """The latest response goes to the caller as it came, and so does a break in it."""
        reply, out = self._reply, self._body_read()
        if self.streaming:
            self._answer.deliver(None)
            out = self._unsent if self.policy.observing else self._answer.output(last=True)
        ending = self.results[-1].ending
        forgiven = ending.complete and not self.policy.observing
        if reply.stop is Stop.TOO_LATE or (broke and (forgiven or self._clock.ran_out(reply, now))):
            then = Then.CLOSE
        elif broke:
            then = Then.RERAISE
        elif reply.stop:
            then = Then.DRAIN if forgiven else Then.FORWARD
        else:
            then = Then.CLOSE
        return self._done(out, ending, outcome, now, then, reply, edited=False)

    def _pass_first_error(self, now: float) -> Done:
        """No server answered, so the caller gets what its own did."""
        first = self.results[0]
        then = Then.CLOSE if first.reply.status else Then.RERAISE
        return self._done(
            self._first_error, first.ending, "passed", now, then, first.reply, edited=False
        )

    def _deliver(self, outcome: Outcome, now: float) -> Done:
        answer = self._answer
        answer.deliver(self._usage())
        ending = answer.ending
        if not ending.choices:
            ending = structs.replace(ending, text=answer.text)
        return self._done(answer.output(last=True), ending, outcome, now, Then.CLOSE, self._head)

    def _give_up(self, obstacle: NoRepair, now: float) -> Done:
        answer, policy, results = self._answer, self.policy, self.results
        self._fault = self._fault or next(r.ending for r in results[::-1] if not r.ending.complete)
        is_first_error = len(results) == 1 and not (self._head or results[0].attempt.is_repair)
        if is_first_error and self._fault.cause is Cause.CONTEXT_WINDOW and policy.shrink:
            return self._untouched("passed", now, None)  # `shrink` did not help.
        ending = summary.failure(results, self._fault, answer, obstacle)
        if (
            all(result.fate is not Fate.LOST_PROMPT for result in results)
            and len(answer.turns) == 1
        ):
            ending = structs.replace(ending, fingerprint=fingerprint(self.request))
        head = self._head or (results[0].reply if results else None)
        with suppress(*WRONG_SHAPE):  # Then only the exception is left.
            marker = policy.marker if policy.on_incomplete == "mark" else ""
            usage = self._usage() if len(results) > 1 else None
            if policy.on_incomplete != "raise" and answer.cut_short(
                self._told(ending), marker, usage
            ):
                return self._done(answer.output(last=True), ending, "marked", now, Then.CLOSE, head)
            answer.abandon(ending)
        return self._done(answer.output(last=True), ending, "raised", now, Then.RAISE, head)

    def _told(self, ending: Ending) -> Ending:
        """Text that a filter ended must not go out under an earlier, milder reason."""
        return self._answer.ending if self._answer.ending.finish in BLOCKED else ending

    def _usage(self) -> Json | None:
        total: Json | None = reduce(
            add_usage, (r.usage for r in summary.billed(self.results)), None
        )
        return total

    def _done(
        self,
        out: bytes,
        ending: Ending,
        outcome: Outcome,
        now: float,
        then: Then,
        head: Reply | None,
        *,
        edited: bool = True,
    ) -> Done:
        self._on(Event.FINISH)
        status, headers = (head.status, head.headers) if head else (None, {})
        return Done(
            out, self._with_totals(ending, outcome, now), outcome, then, status, headers, edited
        )

    def _with_totals(self, ending: Ending, outcome: Outcome, now: float) -> Ending:
        return summary.with_totals(
            ending,
            outcome,
            self.results,
            self.request,
            self.policy,
            dialect=self.dialect.name,
            streamed=self.streaming,
            ids=self._ids,
            clock_time=self._clock_time,
            began_at=self._began_at,
            now=now,
        )


def _ignore(data: bytes, now: float) -> bytes:
    return b""
