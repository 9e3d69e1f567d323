"""What a call's repairs may still spend, and the cap for the next request."""

from lastword.dialects.problems import Problem
from lastword.dialects.request import Request
from lastword.ending import Finish
from lastword.policy import Policy
from lastword.repair.attempt import NoRepair, Result
from lastword.repair.memory import ModelLimits
from lastword.repair.state import Fate

USUAL_REQUESTS = 4
"""The first request, and three that have little to show for the prompt that they pay for."""
LEAST_ALLOWANCE = 4096
ALLOWANCE_IN_CAPS = 4

_FREE_REJECTIONS = 3
_WORTHWHILE_RAISE = 1.5
_ROOM_FOR_INSTRUCTION = 128
_LEAST_PART = 16
_FULL_PART = 0.7  # Of the longest so far. Where usage is not reported, sizes are estimates.


class AtModelsLimit(NoRepair):
    """The model's own output limit stands in the way, so no setting would help."""


def default_allowance(request: Request, first_answer: int = 0) -> int:
    """`first_answer` is its size in tokens, which stands in for a missing cap."""
    size = (request.cap or 0) * request.count or first_answer
    return max(LEAST_ALLOWANCE, ALLOWANCE_IN_CAPS * size)


class Budget:
    """It owns the tokens and requests that are left, and the sizes that have proved too small."""

    def __init__(self, request: Request, first_answer: int, policy: Policy) -> None:
        """`request` is the caller's, and `first_answer` the tokens that it got."""
        self._request = request
        self._first_answer = first_answer
        self._policy = policy
        default = default_allowance(request, first_answer)
        self._allowance = default if policy.max_repair_tokens is None else policy.max_repair_tokens
        self.tokens_left = self._allowance
        self._requests_left = policy.max_requests or USUAL_REQUESTS
        self._free_rejections = _FREE_REJECTIONS
        self._largest_cut: int | None = None
        """The largest cap that has proved too small."""
        self._longest_part = 0
        """The most tokens that a reply had when it was cut."""
        self._window: int | None = None
        """The room for output beside this call's prompt."""
        self._guessed_limit: int | None = None

    # Spending

    def charge(self, result: Result) -> None:
        action = result.attempt.action
        if action == "resume":
            self.tokens_left -= max(0, result.output_tokens - self._usual_size(result))
        elif action == "reattach":
            is_free = result.grew and self._policy.max_requests is None
            self._requests_left -= not (is_free or result.fate is Fate.UNAVAILABLE)
        else:
            self._requests_left -= not self._is_free(result)
            self.tokens_left -= result.output_tokens if result.attempt.is_repair else 0

    def _usual_size(self, result: Result) -> int:
        """What a paused turn may spend without charge: as much as the caller's own request."""
        raised = result.attempt.request.cap != self._request.cap
        return (self._request.cap or 0) if raised else result.output_tokens

    def _is_free(self, result: Result) -> bool:
        if result.fate is Fate.UNAVAILABLE:
            return True
        if self._policy.max_requests or not result.attempt.is_repair:
            return False
        if result.fate is Fate.REJECTED and not result.ending.usage.output_tokens:
            refused = (
                result.reply.status in (400, 413, 422) and result.ending.finish is Finish.ERROR
            )
            self._free_rejections -= refused
            return refused and self._free_rejections >= 0
        is_full = result.output_tokens >= max(_LEAST_PART, _FULL_PART * self._longest_part)
        is_part = result.fate is Fate.CUT and result.ending.finish is Finish.LENGTH and result.grew
        return is_part and is_full

    def check_requests(self) -> None:
        if self._requests_left > 0:
            return
        if most := self._policy.max_requests:
            raise NoRepair(f"Policy.max_requests ({most}) is spent")
        raise NoRepair(
            f"{USUAL_REQUESTS - 1} requests had little to show. Set Policy.max_requests for more"
        )

    def affords_probe(self, tokens: int) -> bool:
        """A probe is of use only if a continuation can follow it."""
        return self._requests_left > 1 and self.tokens_left > tokens

    # The cap

    @property
    def has_been_cut(self) -> bool:
        return self._largest_cut is not None

    def note_cut(self, cap: int | None, tokens: int, limits: ModelLimits) -> None:
        """A reply of so many tokens was cut under this cap."""
        same_place = tokens >= _LEAST_PART and abs(tokens - self._longest_part) <= tokens // 50
        if same_place and cap and cap >= _WORTHWHILE_RAISE * tokens:
            limits.seen = tokens
        self._largest_cut = max(self._largest_cut or 0, cap or tokens)
        self._longest_part = max(self._longest_part, tokens)

    def cap(self, limit: int | None, choices: int) -> int | None:
        """The caller's cap until one has proved too small; after that, all that is left."""
        most = min([self.tokens_left // max(choices, 1), *self._limits(limit)])
        if most <= 0:
            raise self.shortage(limit, resends=False)
        if not self._request.takes_cap:
            return None
        if self._largest_cut is not None:
            return most
        if self._request.cap is None:
            return None if self._policy.max_repair_tokens is None else most
        return min(self._request.cap, most)

    def cap_after_pause(self, cap: int | None) -> int | None:
        """A raised cap stays only as far as the allowance pays for it."""
        if cap is None or cap == self._request.cap:
            return cap
        if (most := (self._request.cap or 0) + max(0, self.tokens_left)) <= 0:
            raise self.shortage(None, resends=False)
        return min(cap, most)

    def _limits(self, limit: int | None) -> list[int]:
        limits = (limit, self._request.ceiling, self._window, self._guessed_limit)
        return [each for each in limits if each is not None]

    def outgrows_cuts(self, cap: int | None) -> bool:
        """Whether the answer, begun again, could get further than before."""
        return self._largest_cut is None or (cap or 0) > self._largest_cut

    def is_worth_resending(self, cap: int | None, limits: ModelLimits) -> bool:
        room = min(cap or 0, limits.seen or cap or 0)
        return self._largest_cut is None or room >= _WORTHWHILE_RAISE * self._largest_cut

    def learn_limit(
        self, sent: int | None, prompt: int | None, problem: Problem, limits: ModelLimits
    ) -> bool:
        """Lowers the cap after a rejection. False if the cap cannot have been the trouble."""
        usual = self._request.cap or self._first_answer
        if sent is None:
            return False
        if (limit := problem.model_limit()) and limit < sent:
            limits.stated = limit
        elif (room := problem.room_in_window(prompt)) is not None and room < sent:
            self._window = room
            return room > 0
        elif (fits := problem.cap_that_fits(sent, prompt)) is not None and 0 < fits < sent:
            self._guessed_limit = fits
        elif problem.may_blame_cap:
            if not sent > usual > 0:
                return False
            self._guessed_limit = max(usual, sent // 2)
        elif sent > usual > 0:
            # The error names no number. Twice the cap is a fair try; the cap itself is safe.
            self._guessed_limit = 2 * usual if sent > 2 * usual else usual
        else:
            return False
        return True

    def prompt_with_answer(self, prompt: int) -> int:
        """About how large the prompt of a continuation is."""
        return prompt + self._first_answer + _ROOM_FOR_INSTRUCTION

    def shortage(self, limit: int | None, *, resends: bool) -> NoRepair:
        """Why no cap that would help can be sent."""
        least = min(self._limits(limit), default=None)
        if least is not None and (least <= 0 or (resends and least <= (self._largest_cut or 0))):
            if least == self._window:
                return AtModelsLimit("the context window has no room for a longer answer")
            return AtModelsLimit(f"the model takes no budget above {least:,} tokens here")
        if self.tokens_left > 0 and not self._request.takes_cap:
            return NoRepair("this request cannot be given a budget")
        return NoRepair(
            f"Policy.max_repair_tokens ({self._allowance:,}) does not allow a larger budget"
        )
