"""What a call's repairs may still spend, and the cap for the next request."""

from lastword.dialects.problems import Problem
from lastword.dialects.request import Request
from lastword.policy import Policy
from lastword.repair.attempt import Attempt
from lastword.repair.memory import Knowledge

USUAL_REQUESTS = 4
LEAST_ALLOWANCE = 4096
ALLOWANCE_IN_CAPS = 4
_WORTHWHILE_RAISE = 1.5
_ROOM_FOR_INSTRUCTION = 128


def default_allowance(request: Request, first_answer: int = 0) -> int:
    """`first_answer` is its size in tokens, which stands in for a missing cap."""
    size = (request.cap or 0) * request.count or first_answer
    return max(LEAST_ALLOWANCE, ALLOWANCE_IN_CAPS * size)


class Budget:
    def __init__(self, first: Attempt, policy: Policy) -> None:
        self._first = first
        self._explicit = policy.max_repair_tokens is not None
        default = default_allowance(first.request, first.output_tokens)
        self.allowance = default if policy.max_repair_tokens is None else policy.max_repair_tokens
        self.tokens_left = self.allowance
        self.requests_left = policy.max_requests or USUAL_REQUESTS
        self._largest_cut: int | None = None
        """The largest budget that has proved too small."""
        self._window: int | None = None
        """The room for output beside this call's prompt."""
        self._guessed_limit: int | None = None

    def charge(self, attempt: Attempt) -> None:
        if attempt.action != "resume":
            self.requests_left -= 1
        if attempt.action not in ("first", "resume"):
            self.tokens_left -= attempt.output_tokens

    def affords_probe(self, tokens: int) -> bool:
        """A probe is of use only if a continuation can follow it."""
        return self.requests_left > 1 and self.tokens_left > tokens

    def note_cut(self, attempt: Attempt) -> None:
        size = attempt.request.cap or attempt.output_tokens // attempt.request.count
        self._largest_cut = max(self._largest_cut or 0, size)

    def _limits(self, known: Knowledge) -> list[int]:
        limits = (
            known.output_limit,
            self._first.request.ceiling,
            self._window,
            self._guessed_limit,
        )
        return [limit for limit in limits if limit is not None]

    def cap(self, known: Knowledge, choices: int) -> int | None:
        """The original cap until a budget has proved too small; after that, all that is left."""
        most = min([self.tokens_left // max(choices, 1), *self._limits(known)])
        if most <= 0:
            raise NoRepair(self.shortage(known))
        if not self._first.request.takes_cap:
            return None
        if self._largest_cut is not None:
            return most
        original = self._first.request.cap
        if original is None:
            return most if self._explicit else None
        return min(original, most)

    def outgrows_cuts(self, cap: int | None) -> bool:
        """Whether the answer, begun again, could get further than before."""
        return self._largest_cut is None or (cap or 0) > self._largest_cut

    def is_worth_resending(self, cap: int | None) -> bool:
        return self._largest_cut is None or (cap or 0) >= _WORTHWHILE_RAISE * self._largest_cut

    def learn_limit(self, attempt: Attempt, problem: Problem, known: Knowledge) -> bool:
        """Lowers the cap after a rejection. False if the cap cannot have been the trouble."""
        sent, original = attempt.request.cap, self._first.request.cap or self._first.output_tokens
        if sent is None:
            return False
        prompt = self._first.ending.usage.input_tokens
        if prompt and attempt.action in ("prefill", "quote"):
            prompt += self._first.output_tokens + _ROOM_FOR_INSTRUCTION
        if (limit := problem.model_limit()) and limit < sent:
            known.output_limit = limit
        elif (room := problem.room_in_window(prompt)) is not None and room < sent:
            self._window = room
            return room > 0
        elif sent > original > 0:
            # The error names no number. Twice the cap is a fair try; the cap itself is safe.
            self._guessed_limit = 2 * original if sent > 2 * original else original
        else:
            return False
        return True

    def shortage(self, known: Knowledge) -> str:
        limit = min(self._limits(known), default=None)
        if limit is not None and limit < self.tokens_left:
            return f"the model takes no budget above {limit:,} tokens here"
        if self.tokens_left > 0 and not self._first.request.takes_cap:
            return "this request cannot be given a budget"
        return f"Policy.max_repair_tokens ({self.allowance:,}) does not allow a larger budget"


class NoRepair(Exception):
    """Its message, if any, says what stands in the way."""
