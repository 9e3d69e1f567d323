"""The ending of a whole call, from those of its attempts."""

from typing import Protocol

from msgspec import structs

from lastword.diagnosis.advice import WHITESPACE_STOP
from lastword.dialects.request import Request
from lastword.ending import Cause, Ending, Finish, Usage
from lastword.policy import Policy
from lastword.record import CallIds, CallRecord, Outcome
from lastword.repair.attempt import Attempt
from lastword.repair.draft import Draft

_LONGEST_NAME = 200


class CallFacts(Protocol):
    request: Request
    policy: Policy
    attempts: list[Attempt]
    clock_time: float
    streaming: bool
    ids: CallIds | None


def aborted_loop(ending: Ending, period: int) -> Ending:
    advice = (
        f"The model repeated itself with a period of {period:,} characters, so the request was "
        "ended. Change the prompt, the temperature or the repetition penalty."
    )
    return structs.replace(ending, finish=Finish.LENGTH, cause=Cause.REPETITION_LOOP, advice=advice)


def timed_out(attempt: Attempt, policy: Policy) -> Ending:
    """A stalled ending, which names the policy's clock if that is what ran out."""
    if attempt.first_token is None:
        name, waited = "first_token_timeout", attempt.ended_at - attempt.sent_at
    else:
        name, waited = "idle_timeout", attempt.ended_at - attempt.heard_at
    seconds = getattr(policy, name)
    if seconds is None or waited < 0.9 * seconds:
        return attempt.ending
    advice = (
        f"The stream was given up at Policy.{name} ({seconds:g} s). Raise that, or send it again."
    )
    return structs.replace(attempt.ending, advice=advice)


def failure(attempts: list[Attempt], draft: Draft | None, obstacle: str) -> Ending:
    """The first fault, with the best text, and with what came of the repairs in its advice."""
    last = attempts[-1]
    # A pause that was taken up again is no fault.
    pairs = zip(attempts, [*attempts[1:], None], strict=True)
    first = next(this for this, after in pairs if not after or after.action != "resume")
    ending, advice = first.ending, first.ending.advice
    if last is not first and last.was_blocked:
        advice = f"Its repair ended in {last.ending.summary}. {last.ending.advice}"
    elif last is not first:
        count = len(attempts) - attempts.index(first) - 1
        tries = "One more request" if count == 1 else f"The last of {count} more requests"
        cap = f", with a budget of {last.request.cap:,}," if last.request.cap else ""
        result = "did not join" if last.seam_refused else f"ended in {last.ending.summary}"
        if last.status is not None and not last.answered:
            result += f", HTTP {last.status}"
        advice += f" {tries}{cap} {result}."
    if obstacle:
        advice += f" It was not repaired{'' if last is first else ' further'}: {obstacle}."
    if draft and draft.attempt.verdict.choices:
        choices = draft.attempt.verdict
        ending = structs.replace(ending, text=choices.text, choices=choices.choices)
    elif draft and (len(draft.text) > len(ending.text) or draft.committed):
        ending = structs.replace(ending, text=draft.text)
    retry_after = ending.retry_after if last.ending.retry_after is None else last.ending.retry_after
    return structs.replace(ending, advice=advice, retry_after=retry_after)


def with_totals(call: CallFacts, ending: Ending, outcome: Outcome, now: float) -> Ending:
    """Adds the attempts, their summed usage, and the record for telemetry."""
    attempts = call.attempts
    first = attempts[0]
    records = tuple([attempt.record() for attempt in attempts])
    first_token = next((a.first_token for a in attempts if a.first_token is not None), None)
    record = CallRecord(
        time=call.clock_time,
        id=_name(first.reader.id),
        ids=call.ids,
        label=call.policy.label,
        upstream=call.request.route.upstream,
        model=_name(call.request.model or first.reader.model),
        dialect=first.reader.dialect,
        stream=call.streaming,
        outcome=outcome,
        first_finish=first.ending.finish,
        first_cause=first.ending.cause,
        finish=ending.finish,
        cause=ending.cause,
        raw=ending.raw,
        rule=first.ending.rule,
        categories=ending.categories,
        whitespace_stop=ending.advice is WHITESPACE_STOP,
        first_token=None if first_token is None else first_token - first.sent_at,
        longest_gap=max([a.longest_gap for a in attempts]) if call.streaming else None,
        duration=now - first.sent_at,
        attempts=records,
    )
    endings = tuple([attempt.ending for attempt in attempts])
    usage = ending.usage if len(attempts) == 1 else sum((e.usage for e in endings), Usage())
    return structs.replace(ending, usage=usage, attempts=endings, record=record)


def _name(value: object) -> str | None:
    if not isinstance(value, str):
        return None
    return value[:_LONGEST_NAME].encode(errors="replace").decode()
