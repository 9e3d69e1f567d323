"""One guarded call, from its first request to its ending. `state.py` has the rules.

A driver owns the sockets and the clock, and takes each step that the call gives it. `start` gives
the first. For each response the driver calls `begin`, then `feed` until the body ends or
`reply.stop` is set, then `end`. Once `streaming` is set, the caller's response can begin, under
that head.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from msgspec import structs

from lastword.diagnosis import judge
from lastword.dialects import Dialect
from lastword.dialects.problems import Problem
from lastword.dialects.request import Request
from lastword.ending import Cause, Ending, Finish
from lastword.jsontext import WRONG_SHAPE, Json
from lastword.limits import LIMITS, Limits
from lastword.policy import Policy
from lastword.record import Action, CallIds, Outcome
from lastword.repair import advice, passing
from lastword.repair.answer import Answer, Feed, Part, Text
from lastword.repair.attempt import Attempt, NoRepair, Reply, Result, Stop
from lastword.repair.buffered import BufferedAnswer
from lastword.repair.clock import Clock
from lastword.repair.ledger import Ledger
from lastword.repair.memory import SHARED, Memory
from lastword.repair.plan import Planner
from lastword.repair.reception import Reception
from lastword.repair.resume import parts_to_resume
from lastword.repair.state import JOINED, NEXT_STATE, Event, Fate, State
from lastword.repair.steps import Done, Send, Then, Wait
from lastword.repair.streamed import StreamedAnswer
from lastword.repair.upstreams import Upstreams

Step = Send | Wait | Done

_RESUMED = "The answer was taken up again, and is still not whole."


class Call:
    """It owns the state, the attempt in flight, and the best answer so far."""

    feed: Feed
    reply: Reply
    """To the latest request that was sent."""
    _reception: Reception
    _planner: Planner | None = None
    _probing: Request | None = None
    """The probe that other calls are waiting for."""
    _first_error = b""
    """The body of the first response, while other servers are tried in its place."""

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
        self._ledger = Ledger(dialect.name, request, policy, ids, now, clock_time)
        self.results = self._ledger.results
        self._limits, self._memory, self._veto = limits, memory or SHARED, veto
        self._spoke_at = now
        self.clock = Clock(policy, timeout, now, streams=request.stream)
        self._upstreams = Upstreams(request, replicas, policy.fallbacks, self._memory, now)
        self._answer = self._new_answer(streamed=False)

    def _new_answer(self, *, streamed: bool, parts: Sequence[Part] = (Text(),)) -> Answer:
        kind = StreamedAnswer if streamed else BufferedAnswer
        return kind(self.dialect, self.policy, self._limits, parts)

    def _on(self, event: Event) -> None:
        if (state := NEXT_STATE[self.state].get(event)) is None:
            raise RuntimeError(f"A call that is {self.state.name} cannot take {event.name}.")
        self.state = state

    # What a driver asks

    @property
    def streaming(self) -> bool:
        """The caller's response is a stream, whose head can be passed on."""
        return self._ledger.streamed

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
        fault = self._ledger.fault
        return next((r.reader.problem for r in self.results if r.ending is fault), None)

    def error_event(self, body: Json) -> bytes:
        """After a streamed call has failed: its reason, and the event for this error body."""
        assert isinstance(self._answer, StreamedAnswer) and self._ledger.fault
        return self._answer.error_event(self._ledger.fault, body)

    # What a driver reports

    def start(self) -> Step:
        now, ending = self._ledger.began_at, self.policy.resume
        if ending is None or (parts := parts_to_resume(ending, self.request)) is None:
            return self._send_first("first", now)
        self._answer = self._new_answer(streamed=self.request.stream, parts=parts)
        self._ledger.fault = structs.replace(ending, advice=_RESUMED)
        self._planner = self._plan_from(ending)
        self._planner.carry_on_from(ending, now)
        return self.wake(now)

    def wake(self, now: float) -> Step:
        """A `Wait` is over."""
        return self._take_step(partial(self._repair, now, 0.0), now)

    def begin(self, status: int, headers: Mapping[str, str], now: float) -> None:
        """A response's head has come. Header names are looked up in lower case."""
        self._on(Event.HEAD)
        reply, ledger = self.reply, self._ledger
        reply.status, reply.headers, reply.heard_at = status, headers, now
        if passing.is_foreign(reply, self.dialect.framer.content_type):
            reading, reply.stop = self._new_answer(streamed=False), Stop.NOT_NEEDED
        elif reply.answered and reply.attempt.action != "probe":
            reading = self._answer_for(reply)
            ledger.head = ledger.head if ledger.streamed else reply
            ledger.streamed = isinstance(reading, StreamedAnswer)
        else:
            reading = self._new_answer(streamed=False)
            can_fail_over = bool(self.results) or self._upstreams.has_untried
            is_read = passing.is_worth_reading(status, self.policy, can_fail_over=can_fail_over)
            reply.stop = None if reply.attempt.is_repair or is_read else Stop.NOT_NEEDED
        self.feed = self._reception.read_into(reading)

    def end(self, now: float, broke: Cause | None = None) -> Step:
        """The response is over, or never came. `broke` is CONNECTION_LOST or STALLED."""
        self._on(Event.END)
        self._end_probe()
        broke = None if self.reply.lingers_until is not None else broke
        if self.reply.attempt.is_repair:
            return self._take_step(lambda: self._after(self._take_result(now, broke), now), now)
        result = self._take_result(now, broke)
        if done := self._without_repair(result, now, broke):
            self._on(Event.FINISH)
            return done
        return self._take_step(partial(self._after, result, now), now)

    def leave(self, now: float) -> Ending:
        """The caller has closed or cancelled the call."""
        in_flight = self.state in (State.SENDING, State.READING)
        self._on(Event.LEAVE)
        self._end_probe()
        ending = self.results[-1].ending if self.results else Ending(Finish.INTERRUPTED)
        if in_flight:
            ending = judge(self.reply.reader, self.reply.attempt.request, self.policy.reasons)
            if ending.cause is Cause.CONNECTION_LOST:
                left = "The caller left before the end."
                ending = structs.replace(ending, cause=None, advice=left)
            self._note(ending, ending, Fate.BROKE_OFF, now)
        return self._ledger.totalled(ending, "left", now)

    # Reading a response

    def _answer_for(self, reply: Reply) -> Answer:
        attempt, answer = reply.attempt, self._answer
        if answer.reply is None and not answer.size:
            if self.request.stream or self._is_unasked_stream(reply):
                self._answer = self._new_answer(streamed=True)
            return self._answer
        if attempt.action == "reattach" and answer.reply:
            reply.reader, reply.reattached_at = answer.reply.reader, answer.reply.reader.cursor
        goes_on = attempt.seam or attempt.action in ("resume", "reattach")
        return answer if goes_on else answer.restarted()

    def _is_unasked_stream(self, reply: Reply) -> bool:
        if "stream" not in reply.headers.get("content-type", ""):
            return False
        wants_body = self.request.reads_only_events or self.request.get("stream") is False
        return self.policy.observing or not wants_body

    def _take_result(self, now: float, broke: Cause | None) -> Result:
        reception, ledger, size = self._reception, self._ledger, self._answer.size
        verdict = ending = reception.ending(broke, now, ledger.clock_time + now - ledger.began_at)
        fate = reception.fate(ending, now)
        if reading := reception.reading:
            verdict = reading.ending if fate in JOINED else ending
            is_better = fate is Fate.CUT and reading.is_better_than(self._answer)
            if is_better or fate in (Fate.WHOLE, Fate.PAUSED) or reading.is_visible:
                self._answer = reading
        grew = self._answer.size > size or self.reply.moved_on
        result = self._note(ending, verdict, fate, now, grew=grew)
        self._upstreams.note(result, now)
        return result

    def _note(
        self, ending: Ending, verdict: Ending, fate: Fate, now: float, *, grew: bool = False
    ) -> Result:
        reply, streamed = self.reply, isinstance(self._reception.reading, StreamedAnswer)
        record = reply.record(ending, self._upstreams.current.origin, now, streamed=streamed)
        self.results.append(Result(reply, fate, ending, verdict, record, reply.reader.usage, grew))
        return self.results[-1]

    # Before any repair

    def _without_repair(self, result: Result, now: float, broke: Cause | None) -> Done | None:
        """Until a server has given an answer with a fault, the caller gets what the server sent."""
        reply, request = result.reply, self.request
        outcome: Outcome | None = "passed"
        if request.by_body_only and not (reply.reader.is_answer or reply.was_torn):
            pass
        elif result.fate is Fate.WHOLE:
            outcome = "repaired" if len(self.results) > 1 else "whole"
        elif reply.answered:
            outcome = passing.outcome_if_wanted(result, request, self.policy)
        elif self._should_fail_over(result) or (broke and self.clock.ran_out(reply, now)):
            return None
        elif not (broke or passing.is_the_sdks_error(result, self.policy)):
            outcome = None
        elif len(self.results) > 1 and (result.is_outage or self._upstreams.current.fallback):
            first = self.results[0]  # No server answered, so the caller gets what its own did.
            then = Then.CLOSE if first.reply.status else Then.RERAISE
            return self._ledger.passed_on(first, self._first_error, "passed", then, now)
        return outcome and self._untouched(result, outcome, now, broke)

    def _should_fail_over(self, result: Result) -> bool:
        if result.attempt.is_repair or result.reply.answered or not self._upstreams.has_untried:
            return False
        taken = sum(each.fate is not Fate.UNAVAILABLE for each in self.results)
        if self.policy.max_requests and taken >= self.policy.max_requests:
            return False
        failed = result.is_outage or self._upstreams.current.fallback is not None
        return failed and passing.may_fail_over(result, self.policy)

    def _untouched(self, result: Result, outcome: Outcome, now: float, broke: Cause | None) -> Done:
        """The latest response goes to the caller as it came, and so does a break in it."""
        reply, out, observing = result.reply, self._reception.body, self.policy.observing
        if self.streaming:
            self._answer.deliver(None)
            out = self._reception.unsent if observing else self._answer.output(last=True)
        forgiven, then = result.ending.complete and not observing, Then.CLOSE
        if broke and not (forgiven or self.clock.ran_out(reply, now)):
            then = Then.RERAISE
        elif not broke and reply.stop not in (None, Stop.TOO_LATE):
            then = Then.DRAIN if forgiven else Then.FORWARD
        return self._ledger.passed_on(result, out, outcome, then, now)

    # Repairing

    def _take_step(self, choose: Callable[[], Step], now: float) -> Step:
        try:
            step = choose()
        except NoRepair as obstacle:
            step = self._give_up(obstacle, now)
        except WRONG_SHAPE as error:
            step = self._give_up(advice.own_failure(error), now)
        if isinstance(step, Done):
            self._on(Event.FINISH)
        return step

    def _give_up(self, obstacle: NoRepair, now: float) -> Done:
        self._end_probe()
        if self.results and not self._ledger.head:
            result, is_only = self.results[-1], len(self.results) == 1
            is_too_long = result.ending.cause is Cause.CONTEXT_WINDOW
            shrink_failed = self.policy.shrink and is_too_long and not result.attempt.is_repair
            is_resumed = self.results[0].attempt.is_repair
            if (is_only and shrink_failed) or (is_resumed and passing.is_callers_error(result)):
                return self._untouched(result, "passed", now, None)
        return self._ledger.failed(self._answer, obstacle, now)

    def _after(self, result: Result, now: float) -> Step:
        """Raises NoRepair."""
        ledger = self._ledger
        if result.fate is Fate.WHOLE:
            return ledger.delivered(self._answer, "repaired", now)
        wanted = passing.outcome_if_wanted(result, self.request, self.policy)
        if wanted and result.fate in JOINED and self._reception.reading:
            self._answer = self._reception.reading
            return ledger.delivered(self._answer, wanted, now)
        if self._should_fail_over(result):
            self._first_error = self._first_error if self.results[1:] else self._reception.body
            self._upstreams.move_on()
            self.clock.check(self._spoke_at, now)
            return self._send_first("resend", now)
        if result.fate is not Fate.PAUSED:
            ledger.fault = ledger.fault or result.ending
        if reason := passing.why_final(result):
            raise NoRepair(reason)
        planner = self._planner = self._planner or self._plan_from(result.ending)
        planner.learn(result, now)
        if result.fate is Fate.PAUSED:
            self._answer.settle()
            return self._send(planner.resumption(), now)
        can_move = self._upstreams.has_untried and not self.request.has_effects
        is_gone = can_move and result.attempt.action == "reattach" and not result.reply.answered
        if not is_gone and (path := planner.reattachment(result, self._answer)):
            attempt = Attempt("reattach", result.attempt.request)
            wait = self._wait_after(result, result.ending.retry_after, now)
            return self._send(attempt, now, wait, path)
        planner.check_allowed(self._answer)
        veto, self._veto = self._veto, None
        if veto and (reason := veto(result.ending)):
            raise NoRepair(reason)
        if not result.is_outage or self._upstreams.move_on():
            return self._repair(now, 0.0)
        asked = self._upstreams.turn_to_soonest(now)
        return self._repair(now, self._wait_after(result, asked, now))

    def _plan_from(self, first: Ending) -> Planner:
        planner = Planner(self.request, first, self.policy, self._upstreams, self._memory)
        planner.count_failovers(self.results[:-1])
        return planner

    def _wait_after(self, result: Result, asked: float | None, now: float) -> float:
        try:
            return self.clock.wait_after(result, asked)
        except NoRepair:
            self._upstreams.give_up(result, now)
            raise

    def _repair(self, now: float, wait: float) -> Step:
        assert self._planner
        self._upstreams.admit(now)
        attempt = self._planner.next(self._answer, now)
        if attempt.action == "probe":
            if self._memory.may_probe(attempt.request, now):
                self._probing = attempt.request
            elif nap := self.clock.wait_for_probe():
                return Wait(max(wait, nap), self._output(now, max(wait, nap)))
        return self._send(attempt, now, wait)

    def _end_probe(self) -> None:
        if self._probing:
            self._memory.end_probe(self._probing)
            self._probing = None

    # Sending

    def _send_first(self, action: Action, now: float) -> Send:
        request = self._upstreams.adapt(self.request)
        watches = self.policy.abort_loops and not self.policy.observing
        return self._send(Attempt(action, request, watches_loops=watches, is_repair=False), now)

    def _send(self, attempt: Attempt, now: float, wait: float = 0.0, path: str = "") -> Send:
        """With a `path`, it is a GET."""
        out = self._output(now, wait) if attempt.is_repair else b""
        is_own = attempt.request is self.request and not attempt.is_repair
        body = b"" if path else None if is_own else attempt.request.encode()
        reply = Reply(attempt, self.dialect.reader(), now + wait, now + wait, self._spoke_at)
        if not self.policy.observing:
            reply.reader.expect(attempt.request)
        reply.is_timed = self.clock.times(attempt)
        self.reply, self._reception = reply, Reception(reply, self.policy, self.clock)
        self._on(Event.SEND)
        return Send(self._upstreams.target(self.request, path), body, out, wait)

    def _output(self, now: float, wait: float) -> bytes:
        """What the caller may have before a wait. Raises NoRepair if that wait is too long."""
        if self.results:
            self._spoke_at = max(self._spoke_at, self.reply.spoke_at)
        self.clock.check(self._spoke_at, now + wait)
        if out := self._answer.output(last=False):
            self._spoke_at = now
        return out
