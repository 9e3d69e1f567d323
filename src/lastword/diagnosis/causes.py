"""Tells apart the causes of `length`, which have opposite fixes."""

from lastword.diagnosis.evidence import Evidence
from lastword.diagnosis.loops import loop_period
from lastword.ending import Cause

# Windows that are no multiple of 256.
KNOWN_WINDOWS = frozenset({4097, 16_385, 200_000, 400_000, 1_000_000, 1_047_576, 2_000_000})
MOST = 0.9


def length_cause(e: Evidence, stated: Cause | None) -> Cause | None:
    """`stated` is what the provider's own word implies."""
    if e.least_prompt:
        return Cause.CONTEXT_WINDOW
    e.period = loop_period(e.choice)
    if e.period:
        return Cause.REPETITION_LOOP
    if stated not in (None, Cause.OUTPUT_BUDGET):
        return stated
    cap, spent = None if e.cap_was_ignored else e.cap, e.spent
    if cap is None and spent and spent == e.reader.default_cap:
        return Cause.OUTPUT_BUDGET
    short_of_cap = bool(cap and spent and spent < MOST * cap)
    if spent and (short_of_cap or (e.request and cap is None)) and _fills_window(e):
        return Cause.CONTEXT_WINDOW
    if _reasoning_took_it(e):
        return Cause.REASONING_BUDGET
    if short_of_cap:
        return None
    # A delta is at least one token, which settles many streams that report no usage.
    reached = spent or len(e.choice.text) + len(e.choice.reasoning)
    return Cause.OUTPUT_BUDGET if cap is not None and reached >= MOST * cap else stated


def total_tokens(e: Evidence) -> int:
    return (e.usage.prompt_tokens or 0) + (e.spent or 0)


def _fills_window(e: Evidence) -> bool:
    total = total_tokens(e)
    return total > (e.spent or 0) and (total % 256 == 0 or total in KNOWN_WINDOWS)


def _reasoning_took_it(e: Evidence) -> bool:
    reasoning, output = e.usage.reasoning_tokens, e.usage.output_tokens
    if e.inline_thoughts is not None:
        return True
    if not (e.has_answer or e.calls):
        return e.reasoned
    return bool(reasoning and output and MOST * output <= reasoning <= output)
