"""From the trials to the route's idle limit and its limit on the total duration.

A limit is a cut that comes twice at the same time. If bytes were still coming, it is on the
total. If it came in a silence, and some other request lived longer, it is on silence.
"""

from typing import NamedTuple

from lastword.probe.exchange import Exchange
from lastword.probe.report import Check, Status
from lastword.probe.trials import SHORTEST_LIMIT, Trials, agreed, was_cut

IDLE, TOTAL, EITHER = "idle_limit", "total_limit", "time_limit"

_CLEARLY_LONGER = 1.2
_TIMER_SLACK = 0.35  # seconds


class _Cut(NamedTuple):
    """An experiment's repeated cut."""

    seconds: float | None
    """Since the request was sent; None if the tries disagree."""
    silence: float | None
    """Since the last byte; None if bytes were still coming, or the tries disagree."""
    busy: bool
    example: Exchange


def limits(trials: Trials, earlier: list[Exchange], longest: float) -> list[Check]:
    lasting, silent, stalled = _cut(trials.lasting), _cut(trials.silent), _cut(trials.stalled)
    tried = trials.lasting + trials.silent + trials.stalled
    total = _total(lasting, silent, trials.pace)
    if total and any(_lived(one) > _CLEARLY_LONGER * total for one in trials.lasting):
        total = None
    if total and lasting and not lasting.busy:
        lasting = None  # It was silent only because a layer held its chunks.
    quiet = [
        cut
        for cut in (silent, stalled, lasting)
        if cut and cut.silence and not _is_explained(cut, total, earlier + tried)
    ]
    lived = max(map(_lived, trials.lasting + earlier))
    idle = _none_found(IDLE, max(map(_silence_survived, tried)), longest, trials.silent)
    whole = _none_found(TOTAL, max(map(_lived, trials.lasting)), longest, trials.lasting)
    if total:
        outlived = any(_lived(one) > _CLEARLY_LONGER * total for one in trials.silent)
        whole = Check(TOTAL, Status.FAULT, _total_message(total, outlived), round(total, 2))
        if not outlived and idle.status is Status.UNDECIDED:
            message = f"none below the total limit of {total:.1f} s, which hides any longer one"
            idle = Check(IDLE, Status.UNDECIDED, message, tested_seconds=round(total, 2))
    if not quiet:
        return [idle, whole]
    # The buffered request's is the most exact: nginx moves a running timer only in 0.3 s steps.
    shortest = min(cut.silence or 0 for cut in quiet)
    cut = next(cut for cut in quiet if (cut.silence or 0) <= shortest + _TIMER_SLACK)
    seconds = round(cut.silence or 0, 2)
    if lived > _CLEARLY_LONGER * (cut.seconds or seconds) or cut.seconds is None:
        message = _idle_message(cut, lived, trials, stalled)
        return [Check(IDLE, Status.FAULT, message, seconds), whole]
    seconds = round(cut.seconds, 2)
    message = (
        f"a request is cut after {seconds:.1f} s ({cut.example.mishap}). No stream could be kept "
        "coming for longer, so this may be a limit on silence or on the total"
    )
    see = f"see {EITHER}"
    undecided = [Check(name, Status.UNDECIDED, see) for name in (IDLE, TOTAL)]
    return [Check(EITHER, Status.FAULT, message, seconds), *undecided]


def _cut(tries: list[Exchange]) -> _Cut | None:
    cuts = [one for one in tries if was_cut(one)]
    if len(cuts) < 2:
        return None
    quiet = [one.last_silence for one in cuts if not _was_busy(one)]
    silence = agreed([seconds for seconds in quiet if seconds >= SHORTEST_LIMIT])
    return _Cut(agreed([one.seconds for one in cuts]), silence, len(quiet) < 2, cuts[0])


def _was_busy(exchange: Exchange) -> bool:
    usual = min(1.5 * exchange.longest_gap + 0.25, exchange.seconds / 2)
    return exchange.succeeded and exchange.last_silence <= usual


def _total(lasting: _Cut | None, silent: _Cut | None, pace: float | None) -> float | None:
    if lasting and lasting.seconds:
        # The mock is known to have been writing, whatever a layer let through.
        paced = pace is not None and 2 * pace < lasting.seconds
        if lasting.busy or (paced and not lasting.example.flowed):
            return lasting.seconds
        # Two silences of clearly different lengths that end at the same moment.
        heard_until = lasting.example.seconds - lasting.example.last_silence
        same_moment = silent and silent.seconds and agreed([silent.seconds, lasting.seconds])
        if same_moment and heard_until > lasting.seconds / 4:
            return lasting.seconds
    # Some gateways keep a buffered answer alive with blanks.
    return silent.seconds if silent and silent.busy else None


def _is_explained(cut: _Cut, total: float | None, others: list[Exchange]) -> bool:
    """By the total limit, or as no limit at all, since a longer silence did no harm."""
    if total and cut.seconds and _CLEARLY_LONGER * cut.seconds > total:
        return True
    alike = (one for one in others if one.request.stream == cut.example.request.stream)
    return any(_silence_survived(one) > _CLEARLY_LONGER * (cut.silence or 0) + 1 for one in alike)


def _lived(exchange: Exchange) -> float:
    """How long the exchange is known to have been alive."""
    gone_quiet = exchange.flowed and exchange.last_silence > max(5, 3 * exchange.longest_gap)
    if exchange.succeeded and (exchange.broke or gone_quiet):
        return exchange.seconds - exchange.last_silence
    return exchange.seconds if exchange.succeeded or exchange.timed_out else 0.0


def _silence_survived(exchange: Exchange) -> float:
    if exchange.timed_out:
        return max(exchange.longest_gap, exchange.last_silence)
    return exchange.longest_gap if exchange.succeeded else 0.0


def _none_found(name: str, tested: float, longest: float, tries: list[Exchange]) -> Check:
    what = "a silence" if name == IDLE else "a stream"
    if tested >= longest:
        message = f"none up to {longest:g} s. For longer limits, raise --max-wait"
        return Check(name, Status.OK, message, tested_seconds=longest)
    ran = True
    if cuts := [one for one in tries if was_cut(one)]:
        times = ", ".join(f"{one.seconds:.1f}" for one in cuts)
        why = f"cuts came after {times} s, which shows no such limit"
    elif tries[-1].finished:
        why = f"the model was done too soon to make {what} last longer"
    else:
        why, ran = tries[-1].mishap, tries[-1].succeeded or tries[-1].timed_out
    message = f"tested only up to {tested:.1f} s: {why}"
    return Check(name, Status.UNDECIDED, message, tested_seconds=round(tested, 2), ran=ran)


def _total_message(seconds: float, buffered_outlived: bool) -> str:
    found = f"a request is cut after {seconds:.1f} s in all, even while chunks keep coming"
    if buffered_outlived:
        return f"{found}. A buffered one lived longer, so the limit is on streams, or on their size"
    return f"{found}. Keep-alives and streaming do not help: raise the limit"


def _idle_message(cut: _Cut, lived: float, trials: Trials, stalled: _Cut | None) -> str:
    found = f"a request is cut after {cut.silence:.1f} s of silence"
    if not cut.example.request.stream and not stalled:
        mid_stream = "does no harm" if trials.stalled else "could not be tested"
        found += f" before the answer (a pause inside a stream {mid_stream})"
    return (
        f"{found}, while a busy one lasted {lived:.1f} s. "
        "Raise the limit (proxy_read_timeout in nginx), or stream"
    )
