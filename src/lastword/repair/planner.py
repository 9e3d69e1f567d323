"""Chooses the next request of a call whose answer is not whole, or says why there is none."""

from typing import NamedTuple, cast

from lastword.diagnosis import is_transient
from lastword.dialects import Dialect
from lastword.dialects.request import Request
from lastword.ending import Cause, Ending, Finish
from lastword.jsontext import loads, opens_structure
from lastword.policy import Policy
from lastword.record import Action
from lastword.repair import continuation
from lastword.repair.attempt import Attempt
from lastword.repair.budget import Budget, NoRepair
from lastword.repair.draft import HALF_CHARACTER, Draft
from lastword.repair.memory import knowledge_of
from lastword.repair.seam import ReplaySeam

_FIRST_BACKOFF = 0.5
_WORDS_PER_TOKEN = 0.5  # About two thirds of the true rate, since models overshoot.
_SHORTEN = "Keep your whole answer under {words} words, and bring it to a proper end."

_RESENT_ONCE = (Cause.MALFORMED_TOOL_CALL, Cause.EMPTY_OUTPUT, None)
_PROVIDERS_FAULT = (Cause.OVERLOADED, Cause.RATE_LIMIT, Cause.PROVIDER_ERROR)
_NEVER_RESENT = (Finish.CONTENT_FILTER, Finish.REFUSAL, Finish.UNKNOWN, Finish.PAUSE)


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
        self.budget = Budget(first, policy)
        self.known = knowledge_of(first.request)
        self._prefill: bool | None = None
        self._failed_seams: list[str] = []
        self._text_at_seam = 0
        self._calls_were_cut = False
        self._resent_once = False
        self._shortened = self._pauses = self._waits = 0

    def next(self, attempt: Attempt, draft: Draft | None) -> Plan:
        """`draft` is the best one so far. Raises NoRepair."""
        self.budget.charge(attempt)
        if attempt.joined and (resumed := attempt.request.resumed(attempt.reader)):
            return self._resume(resumed)
        if attempt.action == "probe":
            self._learn_from_probe(attempt)
        elif attempt.action != "first" and not attempt.answered and not _is_cut(attempt.ending):
            self._learn_from_rejection(attempt)
        else:
            self._learn_from_answer(attempt)
        self._check_allowed(attempt, draft)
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
        self.base, self._calls_were_cut = resumed, False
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
        if attempt.status not in (400, 413, 422, 500):
            raise NoRepair
        if corrected := attempt.request.corrected(problem):
            self.base = self.base.with_cap(self.base.cap or 1).corrected(problem) or corrected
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

    def _learn_from_answer(self, attempt: Attempt) -> None:
        if not attempt.joined:
            if (
                attempt.ending.finish in _NEVER_RESENT
                or attempt.ending.cause is Cause.REPETITION_LOOP
            ):
                raise NoRepair
            if attempt.ending.cause is Cause.REASONING_BUDGET:
                self.budget.note_cut(attempt)
            if attempt.seam_refused:
                self._failed_seams.append(attempt.action)
            return
        self.fault = attempt
        self._calls_were_cut |= (
            attempt.has_calls or attempt.ending.cause is Cause.MALFORMED_TOOL_CALL
        )
        for ending in attempt.verdict.choices or (attempt.verdict,):
            if not ending.complete:
                self._check_repairable(attempt, ending)
        ending = attempt.verdict
        if ending.cause is Cause.CONTEXT_WINDOW:
            self._shrink()
        elif ending.finish is Finish.LENGTH:
            self.budget.note_cut(attempt)
        elif ending.cause is Cause.STOP_SEQUENCE:
            fired = ending.stop_sequence
            self.base = self.base.with_stops([s for s in self.base.stops if fired and s != fired])
        elif ending.finish is Finish.ERROR and ending.cause in _RESENT_ONCE:
            if self._resent_once:
                raise NoRepair
            self._resent_once = True

    def _check_repairable(self, attempt: Attempt, ending: Ending) -> None:
        finish, cause = ending.finish, ending.cause
        if finish in _NEVER_RESENT or finish in self.policy.accept or ending.refusal:
            raise NoRepair
        if cause in (Cause.NO_REASON, Cause.REPETITION_LOOP):
            raise NoRepair
        if finish is Finish.LENGTH and self.policy.on_length == "fail":
            raise NoRepair
        if cause is Cause.STOP_SEQUENCE:
            is_json = self.base.wants_json or ending.text or ending.tool_calls
            if not (is_json and self.base.stops):
                raise NoRepair
        elif cause in _PROVIDERS_FAULT and not is_transient(attempt.reader):
            raise NoRepair

    def _shrink(self) -> None:
        if self.policy.shrink is None or self.base.has_effects:
            raise NoRepair
        original = self.base.encode()
        smaller = self.policy.shrink(loads(original))
        if smaller is None or smaller == loads(original):
            raise NoRepair("Policy.shrink returned no smaller request")
        self.base = self.base.with_fields(smaller)

    # What to send

    def _check_allowed(self, attempt: Attempt, draft: Draft | None) -> None:
        if self.base.has_effects:
            raise NoRepair("the request has effects on the server, so it is never sent twice")
        if attempt.request.client_resumes(attempt.reader):
            raise NoRepair
        if draft and draft.obstacle:
            raise NoRepair(draft.obstacle)
        if draft and draft.committed and not self._can_continue(draft.kept):
            kind = "JSON" if self.base.wants_json or self.base.can_continue else "this output"
            raise NoRepair(
                f'{kind} is never stitched, and part of it was delivered. Use delivery="buffered"'
            )
        if self.budget.requests_left <= 0:
            raise NoRepair(f"Policy.max_requests ({self.policy.max_requests}) is spent")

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
        strategy, ending = self.policy.on_length, self.fault.verdict
        committed = draft is not None and draft.committed
        if strategy == "shorten" and _is_cut(ending):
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
        actions: dict[Cause | None, Action] = {
            Cause.CONTEXT_WINDOW: "shrink",
            Cause.STOP_SEQUENCE: "drop_stop",
        }
        default: Action = "raise_budget" if ending.finish is Finish.LENGTH else "resend"
        return self._attempt(actions.get(ending.cause, default), request)

    def _prefers_to_continue(self, draft: Draft, cap: int | None, can_resend: bool) -> bool:
        text = draft.kept + draft.spare
        possible = text.strip() and draft.can_keep and self._can_continue(text)
        if not possible or self._calls_were_cut or self.policy.on_length == "raise_budget":
            return False
        if self.policy.on_length == "continue" and _is_cut(self.fault.verdict):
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
        only_raises = self.policy.on_length == "raise_budget" and _is_cut(self.fault.verdict)
        if self._calls_were_cut or only_raises:
            if not can_replay:
                raise NoRepair(self.budget.shortage(self.known))
            attempt = self._attempt("replay", request)
            attempt.await_seam(ReplaySeam(text), only_calls_matter=self._calls_were_cut)
            return attempt
        if self._honours_prefill() is None and self.budget.requests_left > 1:
            probe = continuation.PROBE_QUESTION, continuation.PROBE_PREFILL
            return self._attempt("probe", self.base.probe(*probe, continuation.PROBE_TOKENS))
        chosen = continuation.choose(
            text,
            "".join(self.fault.reader.text[-1:]),
            prefill=bool(self._honours_prefill()),
            can_replay=can_replay,
            deterministic=self.base.deterministic,
            failed=self._failed_seams + ([] if self.base.can_instruct else ["quote"] * 9),
        )
        if chosen is None:
            raise NoRepair("no continuation repeated the end of the text, so none was joined")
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
