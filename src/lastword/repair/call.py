"""One guarded call, from its first response to its ending.

A driver owns the sockets and the clock. `start` says where the first request goes. For each
response it calls `begin`, then `feed` until the body ends or `over` is set, then `end`, which says
what to do next. Once `streaming` is set, the caller's response can begin, under that head.
"""

from collections.abc import Mapping, Sequence
from functools import partial, reduce

from msgspec import structs

from lastword.diagnosis import error_body, judge
from lastword.dialects import Dialect
from lastword.dialects.body import add_usage
from lastword.dialects.problems import own_problem, problem_in, wait_in_headers
from lastword.dialects.request import Request
from lastword.ending import WHOLE, Cause, Ending
from lastword.jsontext import WRONG_SHAPE, Json
from lastword.limits import LIMITS, Limits
from lastword.policy import Policy
from lastword.record import CallIds, Outcome
from lastword.repair.attempt import UNEDITABLE, Attempt
from lastword.repair.budget import NoRepair
from lastword.repair.buffered import BufferedDraft
from lastword.repair.draft import Draft, Feed
from lastword.repair.memory import Memory
from lastword.repair.passing import is_the_sdks_error, is_worth_reading, outcome_if_wanted
from lastword.repair.planner import Planner
from lastword.repair.steps import CALLERS_OWN, Done, Send, Then, Wait
from lastword.repair.stream import StreamDraft
from lastword.repair.summary import aborted_loop, failure, timed_out, with_totals

_CLOCK_SLACK = 0.05


class Call:
    streaming = False
    """The caller's response is a stream, whose head can be passed on."""
    left = False
    records_whole = True
    """A driver may clear this if nobody will read a whole first answer's attempts or record."""
    has_clocks = False
    feed: Feed
    _draft: Draft | None = None
    _best: Draft | None = None
    _reading: Draft | None = None
    """What takes the current response: the draft, or a scratch one for an error or a probe."""
    _planner: Planner | None = None
    _unsent = b""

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
    ) -> None:
        """`now`, here and below, is monotonic seconds; `clock_time` is the time of day.

        `timeout` is the caller's own, for one read. `replicas` has this request's URL on each
        server that may take it with the caller's credentials, if there are several.
        """
        self.ids = ids
        self._broke: Cause | None = None
        self._head: tuple[int | None, Mapping[str, str]] = None, {}
        self.dialect = dialect
        self.request = request
        self.policy = policy
        self.limits = limits
        self.clock_time = clock_time
        self._observing = policy.observing
        if policy.first_token_timeout or policy.idle_timeout:
            self.has_clocks = request.stream and not self._observing
        self.attempt = Attempt("first", request, dialect.reader(), now, now)
        self.attempts = [self.attempt]

    def start(self) -> Send | Wait | Done:
        return Send(CALLERS_OWN, None, timed=self.has_clocks)

    def wake(self, now: float) -> Send | Wait | Done:
        """A `Wait` is over."""
        return self.start()

    @property
    def over(self) -> bool:
        """The driver should stop reading this response."""
        return self.attempt.over

    def patience(self, now: float) -> float | None:
        """How long the driver may wait for the response's head or its next bytes."""
        if not self.has_clocks:
            return None
        attempt, policy = self.attempt, self.policy
        if attempt.action == "probe" and attempt.status:
            return policy.first_token_timeout or policy.idle_timeout
        if attempt.first_token is not None:
            return policy.idle_timeout
        if policy.first_token_timeout is None:
            return None
        return max(0.0, attempt.sent_at + policy.first_token_timeout - now)

    def begin(self, status: int, headers: Mapping[str, str], now: float) -> None:
        """A response's head has come. Header names are looked up in lower case."""
        attempt = self.attempt
        attempt.status, attempt.answered, attempt.heard_at = status, status in (200, 201), now
        if self._head[0] is None or (attempt.answered and attempt.action != "probe"):
            self._head = status, headers
        if attempt.answered and attempt.action != "probe":
            content_type = headers.get("content-type", "")
            try:
                self._reading = self._draft = self._draft_for(attempt, content_type)
                self.feed = self._reading.begin(attempt)
            except WRONG_SHAPE:
                self._read_aside(attempt)
                attempt.refuse(UNEDITABLE)
        else:
            elapsed = now - self.attempts[0].sent_at
            attempt.retry_after = wait_in_headers(headers, self.clock_time + elapsed)
            self._read_aside(attempt)
            attempt.over = attempt.action == "first" and not is_worth_reading(status, self.policy)
        if self._observing and self.streaming:
            self.feed = partial(self._observe, self.feed)

    def _read_aside(self, attempt: Attempt) -> None:
        self._reading = BufferedDraft(self.dialect, self.policy, self.limits)
        self.feed = self._reading.begin(attempt)

    def _draft_for(self, attempt: Attempt, content_type: str) -> Draft:
        if self._draft is None:
            self.streaming = "stream" in content_type or self.request.stream
            kind = StreamDraft if self.streaming else BufferedDraft
            return kind(self.dialect, self.policy, self.limits)
        assert self._best
        if attempt.action == "resume":
            return self._draft
        if attempt.seam:
            self._best.keep()
            return self._best
        return self._best.restarted()

    def _observe(self, feed: Feed, data: bytes, now: float) -> bytes:
        feed(data, now)
        if self.over:
            self._unsent = data
            return b""
        return data

    def end(self, now: float, broke: Cause | None = None) -> Send | Done:
        """The response is over, or never came. `broke` is CONNECTION_LOST or STALLED."""
        self._broke = broke
        try:
            return self._next_step(now, broke)
        except WRONG_SHAPE:
            attempt = self.attempt
            if attempt.ending.complete:
                attempt.reader.fail(own_problem(UNEDITABLE, transient=False))
                attempt.ending = judge(attempt.reader)
            ending = failure(self.attempts, self._best, "what came back could not be edited")
            return self._done(b"", ending, "raised")

    def _next_step(self, now: float, broke: Cause | None) -> Send | Done:
        attempt = self.attempt
        self._judge(now, broke)
        if attempt.action == "first" and attempt.ending.finish in WHOLE and self._draft:
            return self._deliver(self._draft, "whole")
        if attempt.action == "first" and self._passes_through(now, broke):
            body = self._reading.original if isinstance(self._reading, BufferedDraft) else b""
            return self._done(body, attempt.ending, "passed", untouched=True)
        if (draft := self._draft) and draft is self._reading:
            draft.take_stock()
            if attempt.joined:
                if attempt.verdict.complete:
                    return self._deliver(draft, "repaired")
                attempt.resumed = attempt.request.resumed(attempt.reader)
                if outcome := outcome_if_wanted(attempt, self.request, self.policy):
                    return self._deliver(draft, outcome)
            if not self._best or attempt.resumed or draft.is_better_than(self._best):
                self._best = draft
        self._planner = self._planner or Planner(self.dialect, attempt, self.policy)
        try:
            plan = self._planner.next(attempt, self._best)
        except NoRepair as obstacle:
            return self._give_up(str(obstacle))
        if plan.attempt.action == "resume" and self._draft:
            self._draft.settle()
        self.attempt, self._reading = plan.attempt, None
        self.attempt.sent_at = self.attempt.heard_at = now + plan.wait
        self.attempts.append(self.attempt)
        out = self._draft.take(last=False) if self._draft else b""
        return Send(CALLERS_OWN, self.attempt.request.encode(), out, plan.wait, self.has_clocks)

    def leave(self, now: float) -> Ending:
        """The caller has closed or cancelled the call."""
        self.left = True
        attempt, reader = self.attempt, self.attempt.reader
        attempt.ended_at = now
        ending = judge(reader, attempt.request, self.policy.reasons)
        if ending.cause is Cause.CONNECTION_LOST:
            ending = structs.replace(ending, cause=None, advice="The caller left before the end.")
        attempt.ending = ending
        return with_totals(self, ending, "left", now)

    @property
    def final_id(self) -> str | None:
        """The id that a stream ends under, if it began under another."""
        renamed = self._draft.outlet.renamed if isinstance(self._draft, StreamDraft) else None
        return renamed[1] if renamed else None

    def error_event(self, body: Json) -> bytes:
        """After a streamed call has failed, the dialect's event for this error body."""
        assert isinstance(self._draft, StreamDraft)
        return self._draft.outlet.error(self.attempt, body)

    def _judge(self, now: float, broke: Cause | None) -> None:
        attempt, reader = self.attempt, self.attempt.reader
        attempt.ended_at = now
        if self._reading:
            self._reading.finish_reading(broke=broke is not None)
            if not attempt.answered and attempt.status:
                assert isinstance(self._reading, BufferedDraft)
                reader.problem = problem_in(error_body(self._reading.original), attempt.status)
            elif not (reader.recognized or broke) and self._reading.is_foreign:
                reader.fail(own_problem("The upstream sent no LLM response.", transient=False))
        if reader.problem and attempt.retry_after is not None:
            reader.problem.retry_after = attempt.retry_after
        reasons = self.policy.reasons
        attempt.ending = judge(reader, attempt.request, reasons, broke=broke)
        if self.has_clocks and attempt.ending.cause is Cause.STALLED:
            attempt.ending = timed_out(attempt, self.policy)
        if attempt.looped and not attempt.ending.complete:
            attempt.ending = aborted_loop(attempt.ending, attempt.looped)

    def _passes_through(self, now: float, broke: Cause | None) -> bool:
        """HTTP and connection errors before the first answer are for the SDK to handle."""
        attempt = self.attempt
        if attempt.status is None:
            patience = self.patience(now)
            return broke is not Cause.STALLED or patience is None or patience > _CLOCK_SLACK
        return not attempt.answered and (
            broke is not None or is_the_sdks_error(attempt, self.policy)
        )

    def _deliver(self, draft: Draft, outcome: Outcome) -> Done:
        attempt = self.attempt
        if attempt.action == "first":
            draft.deliver(None)
            out = draft.take(last=True)
            out = self._unsent if self._observing and self.streaming else out
            return self._done(out, attempt.ending, outcome, untouched=True)
        draft.deliver(self._usage())
        ending = attempt.verdict
        if not ending.choices:
            ending = structs.replace(ending, text=draft.text)
        return self._done(draft.take(last=True), ending, outcome)

    def _give_up(self, obstacle: str) -> Done:
        draft, policy = self._best, self.policy
        ending = failure(self.attempts, draft, obstacle)
        if self.attempt.action == "first" and ending.cause is Cause.CONTEXT_WINDOW and not draft:
            assert isinstance(self._reading, BufferedDraft)
            return self._done(self._reading.original, ending, "passed", untouched=True)
        if draft is None:
            return self._done(b"", ending, "raised")
        self._draft = draft
        if policy.on_incomplete != "raise":
            marker = policy.marker if policy.on_incomplete == "mark" else ""
            # Text that a filter ended must not go out under an earlier, milder reason.
            told = draft.attempt.verdict if draft.attempt.was_blocked else ending
            if draft.cut_short(told, marker, self._usage() if len(self.attempts) > 1 else None):
                return self._done(draft.take(last=True), ending, "marked")
        draft.abandon(ending)
        return self._done(draft.take(last=True), ending, "raised")

    def _usage(self) -> Json | None:
        total: Json | None = reduce(add_usage, (attempt.reader.usage for attempt in self.attempts))
        return total

    def _done(self, out: bytes, ending: Ending, outcome: Outcome, untouched: bool = False) -> Done:
        then = Then.RAISE if outcome == "raised" else Then.CLOSE
        forgiven = outcome == "whole" and not self._observing
        if untouched and self._broke:
            then = Then.CLOSE if forgiven else Then.RERAISE
        elif untouched and self.over:
            then = Then.DRAIN if forgiven else Then.FORWARD
        if outcome != "whole" or self.records_whole:
            ending = with_totals(self, ending, outcome, self.attempt.ended_at)
        return Done(out, ending, outcome, then, *self._head, not untouched)
