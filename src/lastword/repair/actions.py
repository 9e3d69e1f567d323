"""The kinds of request that can repair an answer.

Each is a function from the `Situation` to an attempt. It returns None if it does not apply, and
raises NoRepair if it is the only way and cannot be taken. The first in `ACTIONS` that applies wins.
"""

from collections.abc import Callable

from msgspec import Struct

from lastword.dialects.reader import Reader
from lastword.dialects.request import Request
from lastword.dialects.schemas import without_format
from lastword.ending import Cause
from lastword.modeltext import HALF_CHARACTER
from lastword.policy import OnLength, Way
from lastword.record import Action
from lastword.repair import documents
from lastword.repair.answer import Answer
from lastword.repair.attempt import Attempt, NoRepair
from lastword.repair.remedies import Remedy
from lastword.repair.seams import calls, continuation, structured
from lastword.repair.seams.base import Continuation, Cut, Means
from lastword.repair.seams.text import ReplaySeam

_WORDS_PER_TOKEN = 0.5  # About two thirds of the true rate, since models overshoot.
_SHORTEN = "Keep your whole answer under {words} words, and bring it to a proper end."
_USE_BUFFERED = 'Use delivery="buffered"'

_REPLAY: frozenset[Way] = frozenset({"replay"})
_RESENDS: dict[Remedy, Action] = {
    Remedy.MORE_BUDGET: "raise_budget",
    Remedy.LESS_INPUT: "shrink",
    Remedy.FEWER_STOPS: "drop_stop",
}


class Situation(Struct, frozen=True, kw_only=True):
    """All that the choice of an action depends on."""

    request: Request
    """The caller's, as the next server takes it, with the cap that the budget gives."""
    answer: Answer
    reader: Reader | None
    """Of the reply that took the answer as far as it is."""
    remedy: Remedy
    strategy: OnLength
    ways: frozenset[Way]
    """Those that the policy and the server allow. Prefill is among them while that is unknown."""
    needs_probe: bool
    """Only a probe can tell whether the server honours prefill."""
    failed: tuple[str, ...]
    """The actions whose replies have not joined at this place."""
    deterministic: bool
    no_resend: NoRepair | None
    """Why the answer, begun again, could get no further than before."""
    prefers_resend: bool
    usual_size: int
    """The caller's cap, or else the size of the answer that was cut."""
    taken: tuple[str, ...]
    """The actions of all earlier attempts."""

    @property
    def must_continue(self) -> bool:
        return not self.answer.can_restart

    @property
    def should_continue(self) -> bool:
        return self.must_continue or (self.answer.can_keep and not self.prefers_resend)


def _shorten(s: Situation) -> Attempt | None:
    """Asks again, for an answer that fits the caller's cap."""
    if s.strategy != "shorten":
        return None
    if s.must_continue or not s.request.can_instruct:
        raise NoRepair(f"a shorter answer cannot follow delivered text. {_USE_BUFFERED}")
    words = max(1, int(s.usual_size * _WORDS_PER_TOKEN) >> s.taken.count("shorten"))
    return Attempt("shorten", s.request.instructed(None, _SHORTEN.format(words=words)))


def _finish_call(s: Situation) -> Attempt | None:
    """Asks for the rest of a call's arguments, in a second call of the same tool."""
    is_malformed = s.answer.ending.cause is Cause.MALFORMED_TOOL_CALL
    if is_malformed or not s.answer.can_keep or (s.prefers_resend and not s.no_resend):
        return None
    if not s.answer.calls or s.request.count > 1 or s.request.forbids_joins:
        return None
    chosen = documents.rest_of_call(s.request, s.answer, Means(s.ways, s.failed, s.deterministic))
    if chosen is None and s.no_resend and "parts" in s.failed:
        raise NoRepair("no second call took up the arguments where they were cut")
    return chosen and continued(s, chosen)


def _repeat_calls(s: Situation) -> Attempt | None:
    """After delivered text, shows the model what it had said and begun, and asks for the calls."""
    if not (s.answer.calls and s.must_continue):
        return None
    if s.no_resend:
        raise s.no_resend
    text = s.answer.open_turn.text
    is_plain = s.request.can_continue and text.strip()
    if is_plain and "quote" in s.ways and s.failed.count("quote") <= s.failed.count("replay") + 1:
        request = s.request.with_server_results(s.reader) if s.reader else s.request
        instruction, only_calls = calls.ask_again(s.answer.calls, s.failed.count("quote"))
        return Attempt("quote", request.instructed(text, instruction), only_calls, len(text))
    if "replay" in s.ways and "replay" not in s.failed:
        seam = ReplaySeam(text) if text.strip() else calls.CallsOnly()
        return Attempt("replay", s.request, seam, len(text))
    raise NoRepair("no reply had calls that agree with the text that was delivered")


def _continue(s: Situation) -> Attempt | None:
    """Asks for the rest of the text, in the first way that its kind of seam offers."""
    turn = s.answer.open_turn
    text = turn.text[: turn.delivered] + turn.text[turn.delivered :].rstrip(HALF_CHARACTER)
    if s.answer.calls or not (s.must_continue or (s.should_continue and text.strip())):
        return None
    last_piece = "".join(s.reader.text[-1:]) if s.reader else ""
    cut = Cut(
        text, turn.delivered, last_piece, s.request.last_user_text, has_stops=bool(s.request.stops)
    )
    means = Means(s.ways - {"replay"} if s.no_resend else s.ways, s.failed, s.deterministic)
    if document := documents.cut_document(s.request, s.answer, cut):
        chosen = documents.rest_of_document(document, means, text)
    elif s.request.count == 1 and s.request.can_continue and documents.is_plain(text):
        chosen = continuation.choose(cut, means)
    elif not s.must_continue:
        return None
    elif s.request.count == 1 and not s.request.forbids_joins:
        # It was to be JSON, but is none so far: only the same answer again can extend it.
        chosen = continuation.choose(cut, means._replace(ways=_REPLAY.intersection(means.ways)))
    else:
        raise NoRepair(
            f"this output is never stitched, and part of it was delivered. {_USE_BUFFERED}"
        )
    if chosen is None and (s.must_continue or s.no_resend):
        if s.no_resend and not s.failed and s.ways <= {"replay"}:
            raise s.no_resend
        raise NoRepair(_why_unjoined(s))
    if chosen is None or (chosen.action == "replay" and not s.must_continue):
        return None  # Nothing was delivered, so any new sample will do.
    return continued(s, chosen)


def continued(s: Situation, chosen: Continuation) -> Attempt:
    """The attempt that makes this try, or first the probe that it depends on."""
    request = s.request
    if chosen.action == "prefill" and s.needs_probe:
        probe = continuation.PROBE_QUESTION, continuation.PROBE_PREFILL, continuation.PROBE_TOKENS
        return Attempt("probe", request.probe(*probe))
    if chosen.assistant is not None:
        request = request.with_server_results(s.reader) if s.reader else request
        if s.remedy is Remedy.MORE_BUDGET:
            request = request.with_cached_prefix()  # More parts may follow.
    if structured.wants_no_format(chosen):
        request = without_format(request)
    if chosen.instruction is not None:
        request = request.instructed(chosen.assistant, chosen.instruction)
    elif chosen.assistant is not None:
        request = request.prefilled(chosen.assistant)
    return Attempt(chosen.action, request, chosen.seam, chosen.kept)


def _why_unjoined(s: Situation) -> str:
    if not s.failed:
        return "no way to join that Policy.seams and the server allow is safe for this text"
    if set(s.failed) == {"replay"}:
        return "the answer, begun again, differed from the text that was delivered"
    return "no continuation repeated the end of the text, so none was joined"


def _resend(s: Situation) -> Attempt:
    """Asks for a new sample, or for new ones of the choices that are not whole."""
    if s.no_resend:
        raise s.no_resend
    request = s.request
    if kept := s.answer.whole_choices:
        # Servers sample choice i with the seed plus i, so the same seed would copy a kept one.
        request = request.reseeded(request.count * len(s.taken)).with_count(request.count - kept)
    return Attempt(_RESENDS.get(s.remedy, "resend"), request)


ACTIONS: tuple[Callable[[Situation], Attempt | None], ...] = (
    _shorten,
    _finish_call,
    _repeat_calls,
    _continue,
    _resend,
)
