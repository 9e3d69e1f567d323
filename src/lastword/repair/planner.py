"""Chooses the next request of a call whose answer is not whole, or says why there is none."""

from typing import NamedTuple, cast

from lastword.diagnosis import is_transient
from lastword.dialects import Dialect
from lastword.dialects.request import Request
from lastword.ending import Cause, Ending, Finish
from lastword.jsontext import loads, opens_structure
from lastword.modeltext import HALF_CHARACTER
from lastword.policy import OnLength, Policy
from lastword.record import Action
from lastword.repair.attempt import Attempt
from lastword.repair.budget import Budget, NoRepair
from lastword.repair.draft import Draft
from lastword.repair.memory import knowledge_of
from lastword.repair.remedies import Remedy, remedy_for
from lastword.repair.seams import continuation
from lastword.repair.seams.text import ReplaySeam

_FIRST_BACKOFF = 0.5
_WORDS_PER_TOKEN = 0.5  # About two thirds of the true rate, since models overshoot.
_SHORTEN = "Keep your whole answer under {words} words, and bring it to a proper end."

# 402 and 429: a large cap can exceed the credit, or the tokens allowed in a minute.
_MAY_BE_OUR_EDIT = (400, 402, 413, 422, 429, 500)
_RESENDS: dict[Remedy, Action] = {
    Remedy.MORE_BUDGET: "raise_budget",
    Remedy.LESS_INPUT: "shrink",
    Remedy.FEWER_STOPS: "drop_stop",
}


class Plan(NamedTuple):
    attempt: Attempt
    wait: float = 0.0


class Planner:
    def __init__(self, dialect: Dialect, first: Attempt, policy: Policy) -> None:
        self.dialect = dialect
        self.policy = policy
        self.base = first.request
        """The request for the part of the answer that is not settled yet."""
        self.fault = first
        """The latest attempt that took the answer as far as it is."""
        self.remedy = Remedy.NONE
        """For that attempt."""
        self.budget = Budget(first, policy)
        self.known = knowledge_of(first.request)
        self._prefill: bool | None = None
        self._failed_seams: list[str] = []
        self._text_at_seam = 0
        self._resent_once = self._nearly_whole = False
        self._shortened = self._pauses = self._waits = 0

    def next(self, attempt: Attempt, draft: Draft | None) -> Plan:
        """`draft` is the best one so far. Raises NoRepair."""
        self.budget.charge(attempt)
        if attempt.resumed and draft and draft.can_keep:
            return self._resume(attempt.resumed)
        if attempt.action == "probe":
            self._learn_from_probe(attempt)
        elif not (attempt.answered or attempt.action == "first" or _is_cut(attempt.ending)):
            self._learn_from_rejection(attempt)
        elif not attempt.joined:
            self._learn_from_failed_seam(attempt)
        else:
            self._learn_from_answer(attempt)
        self._check_allowed(draft)
        wait = self._wait_after(attempt)
        return Plan(self._repair(draft), wait)

    def _attempt(self, action: Action, request: Request) -> Attempt:
        return Attempt(action, request, self.dialect.reader())

    def _resume(self, resumed: Request) -> Plan:
        self._pauses += 1
        if self._pauses > self.policy.max_pauses:
            raise NoRepair(
                f"it paused more than Policy.max_pauses ({self.policy.max_pauses}) times"
            )
        self.base = resumed
        return Plan(self._attempt("resume", resumed))

    # What an attempt teaches

    def _learn_from_probe(self, probe: Attempt) -> None:
        self._prefill = continuation.honours_prefill(probe.ending.text)
        if probe.reader.first.reason is not None or probe.status in (400, 422):
            self.known.honours_prefill = self._prefill

    def _learn_from_rejection(self, attempt: Attempt) -> None:
        problem = attempt.reader.problem
        if problem is None or problem.meaning.transient:
            return
        if attempt.status not in _MAY_BE_OUR_EDIT:
            raise NoRepair
        if attempt.request.corrected(problem) and (cap := attempt.request.cap):
            self.base = self.base.with_cap(cap).corrected(problem) or self.base
        elif attempt.action == "prefill" and problem.rejects_prefill:
            self._prefill = self.known.honours_prefill = False
        elif self.budget.learn_limit(attempt, problem, self.known):
            pass
        elif attempt.ending.cause is Cause.CONTEXT_WINDOW:
            self._shrink()
        elif attempt.action == "prefill":
            self._prefill = False
        else:
            raise NoRepair

    def _learn_from_failed_seam(self, attempt: Attempt) -> None:
        ending = attempt.ending
        if self.remedy is Remedy.ONCE_MORE:
            raise NoRepair
        if not (ending.complete or attempt.mismatched):
            remedy = remedy_for(attempt, self.policy)
            if remedy is Remedy.NONE:
                raise NoRepair
            if remedy is Remedy.MORE_BUDGET:
                self.budget.note_cut(attempt)
        if attempt.seam_refused:
            self._failed_seams.append(attempt.action)
        self._nearly_whole = attempt.seam is not None and attempt.seam.added_nothing

    def _learn_from_answer(self, attempt: Attempt) -> None:
        self.fault, self.remedy = attempt, remedy_for(attempt, self.policy)
        match self.remedy:
            case Remedy.NONE:
                raise NoRepair
            case Remedy.MORE_BUDGET:
                self.budget.note_cut(attempt)
            case Remedy.LESS_INPUT:
                self._shrink()
            case Remedy.FEWER_STOPS:
                fired = attempt.verdict.stop_sequence
                self.base = self.base.with_stops(
                    [s for s in self.base.stops if fired and s != fired]
                )
            case Remedy.ONCE_MORE:
                if self._resent_once:
                    raise NoRepair
                self._resent_once = True

    def _shrink(self) -> None:
        if self.policy.shrink is None or self.base.has_effects:
            raise NoRepair
        original = self.base.encode()
        try:
            smaller = self.policy.shrink(loads(original))
        except Exception as error:
            raise NoRepair(f"Policy.shrink raised {type(error).__name__}") from error
        if not isinstance(smaller, dict) or smaller == loads(original):
            raise NoRepair("Policy.shrink returned no smaller request")
        self.base = self.base.with_fields(smaller)

    # What to send

    def _check_allowed(self, draft: Draft | None) -> None:
        if self.base.has_effects:
            raise NoRepair("the request has effects on the server, so it is never sent twice")
        if draft and (obstacle := draft.obstacle):
            raise NoRepair(obstacle)
        if draft and draft.committed and not self._can_continue(draft.kept):
            kind = "JSON" if self.base.wants_json or self.base.can_continue else "this output"
            raise NoRepair(
                f'{kind} is never stitched, and part of it was delivered. Use delivery="buffered"'
            )
        if self.budget.requests_left <= 0:
            raise NoRepair(f"Policy.max_requests ({self.policy.max_requests or 4}) is spent")

    def _can_continue(self, text: str) -> bool:
        return self.base.can_continue and self.base.count == 1 and not opens_structure(text)

    def _wait_after(self, attempt: Attempt) -> float:
        wait = attempt.ending.retry_after
        failed = attempt.ending.finish is Finish.ERROR and is_transient(attempt.reader)
        if not (failed or attempt.status is None):
            return 0.0
        if wait is None:
            self._waits += 1
            return min(self.policy.max_wait, _FIRST_BACKOFF * 2.0 ** (self._waits - 1))
        if wait > self.policy.max_wait:
            raise NoRepair(
                f"the provider asks for a wait of {wait:g} s, which is more than Policy.max_wait"
            )
        return wait

    def _repair(self, draft: Draft | None) -> Attempt:
        committed = draft is not None and draft.committed
        if self._strategy == "shorten":
            return self._shorter(committed)
        missing = self.base.count - (draft.whole_choices if draft else 0)
        cap = self.budget.cap(self.known, choices=missing)
        request = self.base if cap == self.base.cap or cap is None else self.base.with_cap(cap)
        can_resend = self.budget.outgrows_cuts(cap)
        if draft and (committed or self._prefers_to_continue(draft, cap, can_resend)):
            return self._continuation(draft, request, can_resend)
        if not can_resend:
            raise NoRepair(self.budget.shortage(self.known))
        if missing != request.count:
            request = request.with_count(missing)
        return self._attempt(_RESENDS.get(self.remedy, "resend"), request)

    @property
    def _strategy(self) -> OnLength:
        return self.policy.on_length if self.remedy is Remedy.MORE_BUDGET else "auto"

    def _prefers_to_continue(self, draft: Draft, cap: int | None, can_resend: bool) -> bool:
        text = draft.kept + draft.spare
        possible = text.strip() and draft.can_keep and self._can_continue(text)
        if not possible or draft.cut_call is not None or self.policy.on_length == "raise_budget":
            return False
        if self._strategy == "continue":
            return True
        return not (can_resend and self.budget.is_worth_resending(cap))

    def _shorter(self, committed: bool) -> Attempt:
        if committed or not self.base.can_instruct:
            raise NoRepair('a shorter answer cannot follow delivered text. Use delivery="buffered"')
        size = self.base.cap or self.fault.output_tokens
        if self.budget.tokens_left < size:
            raise NoRepair(self.budget.shortage(self.known))
        words = max(1, int(size * _WORDS_PER_TOKEN) >> self._shortened)
        self._shortened += 1
        return self._attempt("shorten", self.base.instructed(None, _SHORTEN.format(words=words)))

    def _continuation(self, draft: Draft, request: Request, can_replay: bool) -> Attempt:
        text = draft.kept + draft.spare.rstrip(HALF_CHARACTER)
        if len(text) > self._text_at_seam:
            self._text_at_seam, self._failed_seams = len(text), []
        if draft.cut_call is not None or self._strategy == "raise_budget":
            if not can_replay:
                raise NoRepair(self.budget.shortage(self.known))
            if "replay" in self._failed_seams and draft.cut_call is None:
                raise NoRepair("the answer, begun again, differed from the text that was delivered")
            attempt = self._attempt("replay", request)
            attempt.await_seam(ReplaySeam(text), draft.cut_call)
            return attempt
        needs_probe = self._honours_prefill() is None and not text.isspace()
        if needs_probe and self.budget.affords_probe(continuation.PROBE_TOKENS):
            probe = continuation.PROBE_QUESTION, continuation.PROBE_PREFILL
            return self._attempt("probe", self.base.probe(*probe, continuation.PROBE_TOKENS))
        chosen = continuation.choose(
            text,
            "".join(self.fault.reader.text[-1:]),
            prefill=bool(self._honours_prefill()),
            can_replay=can_replay,
            # Only a replay can show that the text was whole, or lacked just its full stop.
            deterministic=self.base.deterministic or self._nearly_whole,
            failed=self._failed_seams + ([] if self.base.can_instruct else ["quote"] * 9),
        )
        if chosen is None:
            raise NoRepair("no continuation repeated the end of the text, so none was joined")
        if chosen.assistant is not None:
            request = request.with_server_results(self.fault.reader)
        if chosen.instruction is not None:
            request = request.instructed(chosen.assistant, chosen.instruction)
        elif chosen.assistant is not None:
            request = request.prefilled(chosen.assistant)
        attempt = self._attempt(cast(Action, chosen.action), request)
        attempt.await_seam(chosen.seam)
        return attempt

    def _honours_prefill(self) -> bool | None:
        answers = (self._prefill, self.base.honours_prefill(), self.known.honours_prefill)
        return next((answer for answer in answers if answer is not None), None)


def _is_cut(ending: Ending) -> bool:
    return ending.finish is Finish.LENGTH and ending.cause is not Cause.CONTEXT_WINDOW
