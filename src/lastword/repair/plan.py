"""Learns from each result, and chooses the next request of a call or says why there is none."""

from collections.abc import Callable, Sequence
from typing import ClassVar, cast

from msgspec import structs

from lastword.diagnosis import COUNT_ONLY_RULES
from lastword.dialects.request import Request
from lastword.dialects.request_facts import has_tools
from lastword.ending import Cause, Ending, Finish
from lastword.jsontext import loads
from lastword.policy import OnLength, Policy, Way
from lastword.repair.actions import ACTIONS, Situation
from lastword.repair.answer import Answer
from lastword.repair.attempt import BYTES_PER_TOKEN, Attempt, NoRepair, Result, Stop
from lastword.repair.budget import Budget
from lastword.repair.memory import Memory, ModelLimits
from lastword.repair.remedies import Remedy, remedy_for
from lastword.repair.seams.continuation import PROBE_TOKENS, honours_prefill
from lastword.repair.state import Fate
from lastword.repair.upstreams import Upstreams

# 402 and 429: a large cap can exceed the credit, or the tokens allowed in a minute.
_MAY_BE_OUR_EDIT = (400, 402, 413, 422, 429, 500)
_TEMPLATE_NOISE = 2  # Tokens by which one prompt's count may vary, as with a date in it.
_PART_NOISE = 0.8  # A longer request has at least this share of an earlier part's input tokens.
_NO_ROOM = "the context window will not hold the next part. Send less input, or set Policy.shrink"


class Planner:
    """It owns the request that repairs are made from, the budget, and what has been tried."""

    def __init__(
        self, request: Request, first: Ending, policy: Policy, upstreams: Upstreams, memory: Memory
    ) -> None:
        self._policy, self._upstreams, self._memory = policy, upstreams, memory
        self._original = self._base = request
        """The request for the turn that is open."""
        size = first.usage.output_tokens or len(first.text.encode()) // BYTES_PER_TOKEN
        self._budget = Budget(request, size, policy)
        self._usual_size = request.cap or size
        self._fault: Result | None = None
        """The latest result that took the answer as far as it is."""
        self._remedy = Remedy.AGAIN
        self._prompt: tuple[int, Request] | None = None
        """The input tokens of the base request, and the request that they were counted in."""
        self._part: Result | None = None
        """The latest part that was joined to an answer to that request."""
        self._prefill: dict[str, bool] = {}
        """By upstream, where this call has found out."""
        self._rule: str | None = None
        """The evidence rule behind the answer's fault."""
        self._failed: list[str] = []
        self._taken: list[str] = []
        self._ran_effects = self._builds_on = self._nearly_whole = self._resent_once = False

    def carry_on_from(self, ending: Ending, now: float) -> None:
        """The call begins with the text of an earlier one that failed."""
        self._builds_on, self._rule = True, ending.rule
        request, records = self._base, ending.record.attempts[:1] if ending.record else ()
        for record, first in zip(records, ending.attempts, strict=False):
            is_same = (record.action, record.upstream) == ("first", request.route.upstream)
            if is_same and not has_tools(request) and (tokens := first.usage.prompt_tokens):
                self._prompt = tokens, request
        if ending.finish is Finish.LENGTH:
            self._remedy = Remedy.MORE_BUDGET
            self._budget.note_cut(self._base.cap, self._usual_size, self._limits(now))

    def count_failovers(self, results: Sequence[Result]) -> None:
        """Servers that gave no answer came before the one that did."""
        for result in results if self._policy.max_requests else ():
            self._budget.charge(result)

    # What a result teaches

    def learn(self, result: Result, now: float) -> None:
        """Raises NoRepair."""
        self._budget.charge(result)
        self._taken.append(result.attempt.action)
        self._ran_effects |= result.reader.ran_effects
        if result.grew:
            self._failed, self._builds_on = [], result.attempt.seam is not None
        self.LESSONS[result.fate](self, result, now)

    def _after_cut(self, result: Result, now: float) -> None:
        self._fault, self._remedy = result, remedy_for(result, self._policy)
        self._rule = result.ending.rule
        self._note_prompt(result)
        match self._remedy:
            case Remedy.NONE:
                raise NoRepair
            case Remedy.MORE_BUDGET:
                self._note_cut(result, now)
            case Remedy.LESS_INPUT:
                self._shrink(result)
            case Remedy.FEWER_STOPS:
                fired, stops = result.verdict.stop_sequence, self._base.stops
                self._base = self._base.with_stops([s for s in stops if fired and s != fired])
            case Remedy.ONCE_MORE:
                if self._resent_once:
                    raise NoRepair
                self._resent_once = True

    def _after_pause(self, result: Result, now: float) -> None:
        if self._taken.count("resume") >= (most := self._policy.max_pauses):
            raise NoRepair(f"it paused more than Policy.max_pauses ({most}) times")
        resumed = result.attempt.request.resumed(result.reader)
        assert resumed
        cap = self._budget.cap_after_pause(resumed.cap)
        self._base = resumed.with_cap(cap) if cap and cap != resumed.cap else resumed
        self._prompt, self._part, self._builds_on = None, None, False
        self._upstreams.stay()

    def _after_failed_seam(self, result: Result, now: float) -> None:
        ending, seam = result.ending, result.attempt.seam
        if self._remedy is Remedy.ONCE_MORE:
            raise NoRepair
        if not (ending.complete or result.reply.stop is Stop.UNJOINED):
            remedy = remedy_for(result, self._policy)
            if remedy is Remedy.NONE:
                raise NoRepair
            if remedy is Remedy.MORE_BUDGET:
                self._note_cut(result, now)
            if remedy is Remedy.LESS_INPUT:
                self._shrink(result)
        if result.fate is Fate.UNJOINED:
            self._failed.append(result.attempt.action)
        self._nearly_whole = seam is not None and seam.added_nothing

    def _after_lost_prompt(self, result: Result, now: float) -> None:
        raise NoRepair(
            "the server dropped part of the prompt to make room for the repair. Use a larger "
            "context window, or send less input"
        )

    def _after_rejection(self, result: Result, now: float) -> None:
        problem, request, ending = result.reader.problem, result.attempt.request, result.ending
        is_cut = ending.finish is Finish.LENGTH and ending.cause is not Cause.CONTEXT_WINDOW
        if is_cut or not result.attempt.is_repair:
            return self._after_cut(result, now)
        if problem is None or result.attempt.action == "reattach":
            return
        if problem.meaning.transient:
            if problem.may_blame_cap:
                self._budget.learn_limit(request.cap, None, problem, self._limits(now))
            return
        is_prefill, upstream = result.attempt.action == "prefill", request.route.upstream
        prompt = self._prompt[0] if self._prompt else None
        if prompt and result.attempt.seam and result.attempt.action != "replay":
            prompt = self._budget.prompt_with_answer(prompt)
        if result.reply.status not in _MAY_BE_OUR_EDIT or ending.finish is Finish.CONTENT_FILTER:
            self._try_elsewhere(ending)
        elif request.corrected(problem) and (cap := request.cap):
            self._base = self._base.with_cap(cap).corrected(problem) or self._base
        elif is_prefill and problem.rejects_prefill:
            self._prefill[upstream] = False
            self._memory.learn_prefill(request, False, now)
        elif self._budget.learn_limit(request.cap, prompt, problem, self._limits(now)):
            pass
        elif ending.cause is Cause.CONTEXT_WINDOW:
            self._shrink(result)
        elif is_prefill:
            self._prefill[upstream] = False
        else:
            self._try_elsewhere(ending)

    def _after_probe(self, result: Result, now: float) -> None:
        request, honoured = result.attempt.request, honours_prefill(result.ending.text)
        self._prefill[request.route.upstream] = honoured
        if result.reader.first.reason is not None or result.reply.status in (400, 422):
            self._memory.learn_prefill(request, honoured, now)

    def _after_nothing(self, result: Result, now: float) -> None:
        """The server did not take the request, so the same one is due again."""

    LESSONS: ClassVar[dict[Fate, Callable[["Planner", Result, float], None]]] = {
        Fate.CUT: _after_cut,
        Fate.PAUSED: _after_pause,
        Fate.UNJOINED: _after_failed_seam,
        Fate.BROKE_OFF: _after_failed_seam,
        Fate.LOST_PROMPT: _after_lost_prompt,
        Fate.REJECTED: _after_rejection,
        Fate.UNAVAILABLE: _after_nothing,
        Fate.PROBED: _after_probe,
    }

    def _try_elsewhere(self, ending: Ending) -> None:
        """A fallback that will not take the request, say for its key, does not end the call."""
        if ending.finish is not Finish.ERROR or not self._upstreams.drop_fallback():
            raise NoRepair

    def _note_cut(self, result: Result, now: float) -> None:
        request = result.attempt.request
        cap = request.cap_for(result.reader)
        self._budget.note_cut(cap, result.output_tokens // request.count, self._limits(now))

    def _note_prompt(self, result: Result) -> None:
        # What a server's own tools fetch is counted as input too, and differs each time.
        if result.reader.first.has_server_tools or not (tokens := result.reader.prompt_tokens()):
            return
        if result.attempt.seam:
            self._part = result
        elif self._prompt is None:
            self._prompt = tokens, result.attempt.request

    def _shrink(self, result: Result) -> None:
        if self._policy.shrink is None or self._base.has_effects:
            raise NoRepair(_NO_ROOM if result.attempt.seam else "")
        original = self._base.encode()
        try:
            smaller = self._policy.shrink(loads(original))
        except Exception as error:
            raise NoRepair(f"Policy.shrink raised {type(error).__name__}") from error
        if not isinstance(smaller, dict) or smaller == loads(original):
            raise NoRepair("Policy.shrink returned no smaller request")
        self._base, self._prompt, self._part = self._base.with_fields(smaller), None, None

    # What to send

    def resumption(self) -> Attempt:
        """The request by which the provider takes a paused turn up again."""
        return Attempt("resume", self._base, watches_loops=self._policy.abort_loops)

    def reattachment(self, result: Result, answer: Answer) -> str | None:
        """The path of a GET for the rest of a dropped stream. It generates nothing."""
        if not (result.is_outage and answer.reply and answer.ending.finish is Finish.INTERRUPTED):
            return None
        is_latest = result.reply is answer.reply or result.attempt.action == "reattach"
        if not is_latest or answer.reply.attempt.seam or answer.reply.reader.problem:
            return None
        if path := result.attempt.request.reattachment(answer.reply.reader):
            self._budget.check_requests()
        return path

    def check_allowed(self, answer: Answer) -> None:
        """Raises NoRepair if no request that generates may be sent."""
        if self._base.has_effects:
            raise NoRepair("the request has effects on the server, so it is never sent twice")
        if self._ran_effects:
            raise NoRepair("a tool with effects on the server has run, so nothing is sent twice")
        if obstacle := answer.obstacle:
            raise NoRepair(obstacle)
        if answer.is_unusable and not answer.can_restart:
            raise NoRepair('the delivered text cannot be built on. Use delivery="buffered"')
        self._budget.check_requests()

    def next(self, answer: Answer, now: float) -> Attempt:
        """Raises NoRepair."""
        situation = self._situation(answer, now)
        attempt = next(found for action in ACTIONS if (found := action(situation)))
        # Under the caller's own cap, repetition is the caller's business.
        watches = self._budget.has_been_cut or self._policy.abort_loops
        least = 0 if attempt.action == "probe" else self._least_prompt(attempt.request)
        least = max(least, self._least_after_part(attempt))
        return structs.replace(attempt, least_prompt=least, watches_loops=watches)

    def _situation(self, answer: Answer, now: float) -> Situation:
        budget, limits, request = self._budget, self._limits(now), self._upstreams.adapt(self._base)
        limit = limits.stated
        if limit and not self._upstreams.current.fallback:
            limit = max(limit, self._original.cap or 0)
        strategy: OnLength = self._policy.on_length
        if self._remedy is not Remedy.MORE_BUDGET and strategy != "raise_budget":
            strategy = "auto"
        cap = budget.cap(limit, choices=request.count - answer.whole_choices)
        if strategy == "shorten":
            if budget.tokens_left < self._usual_size:
                raise budget.shortage(limit, resends=False)
        elif cap is not None and cap != request.cap:
            request = request.with_cap(cap)
        prefill = self._honours_prefill(request, now)
        continues = strategy == "continue" or self._builds_on
        return Situation(
            request=request.for_repair(),
            answer=answer,
            reader=self._fault.reader if self._fault else None,
            remedy=self._remedy,
            strategy=strategy,
            ways=self._ways(request, strategy, prefill, answer),
            needs_probe=prefill is None,
            failed=tuple(self._failed),
            # Only a replay can show that the text was whole, or lacked just its full stop.
            deterministic=request.deterministic or self._nearly_whole,
            no_resend=None
            if budget.outgrows_cuts(cap)
            else budget.shortage(limit or limits.seen, resends=True),
            prefers_resend=self._policy.on_length == "raise_budget"
            or answer.is_unusable
            or (not continues and budget.is_worth_resending(cap, limits)),
            usual_size=self._usual_size,
            taken=tuple(self._taken),
        )

    def _ways(
        self, request: Request, strategy: OnLength, prefill: bool | None, answer: Answer
    ) -> frozenset[Way]:
        ways = set(cast("frozenset[Way]", self._policy.seams))
        raises_budget = strategy == "raise_budget" and self._remedy is Remedy.MORE_BUDGET
        if raises_budget or answer.may_end_in_call:
            ways &= {"replay"}
        if prefill is False or (prefill is None and not self._budget.affords_probe(PROBE_TOKENS)):
            ways.discard("prefill")
        # If only a count suggests a cut, the text may be whole, and a model that is asked for more
        # will write more.
        if not request.can_instruct or self._rule in COUNT_ONLY_RULES:
            ways -= {"quote", "parts"}
        return frozenset(ways)

    def _honours_prefill(self, request: Request, now: float) -> bool | None:
        answers = (
            self._prefill.get(request.route.upstream),
            request.honours_prefill(),
            self._memory.honours_prefill(request, now),
        )
        return next((answer for answer in answers if answer is not None), None)

    def _limits(self, now: float) -> ModelLimits:
        return self._memory.limits(self._upstreams.adapt(self._original), now)

    def _least_after_part(self, attempt: Attempt) -> int:
        """Late in a long answer, a server can drop far more than the first prompt's size."""
        if self._part is None or self._part.attempt.action != attempt.action:
            return 0
        old, new = self._part.attempt.request, attempt.request
        is_same_model = (old.route.upstream, old.model) == (new.route.upstream, new.model)
        has_grown = is_same_model and len(new.encode()) >= len(old.encode())
        return int(_PART_NOISE * (self._part.reader.prompt_tokens() or 0)) if has_grown else 0

    def _least_prompt(self, request: Request) -> int:
        if self._prompt is None:
            return 0
        tokens, counted_in = self._prompt
        if (request.route.upstream, request.model) != (counted_in.route.upstream, counted_in.model):
            return tokens // 2  # Another tokeniser and template count differently.
        # Some servers count the prompt once for each choice.
        return tokens * request.count // counted_in.count - _TEMPLATE_NOISE
