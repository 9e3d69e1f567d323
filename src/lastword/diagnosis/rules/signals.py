"""Rules about what the server and the connection say, beside the label."""

from lastword.diagnosis.evidence import Evidence
from lastword.diagnosis.text_shape import breaks_off
from lastword.dialects.reasons import Meaning
from lastword.ending import WHOLE, Cause, Finish


def error_in_body(e: Evidence, verdict: Meaning) -> Meaning | None:
    return e.reader.problem.meaning if e.reader.problem else None


def blocked_prompt(e: Evidence, verdict: Meaning) -> Meaning | None:
    return Meaning(Finish.CONTENT_FILTER, Cause.PROMPT) if e.reader.prompt_blocked else None


def native_reason(e: Evidence, verdict: Meaning) -> Meaning | None:
    for reason in e.choice.other_reasons:
        native = e.meaning(reason)
        if not native or native.finish in WHOLE or e.reader.problem:
            continue
        if verdict.finish is Finish.CONTENT_FILTER and native.finish is not Finish.REFUSAL:
            continue
        if native.finish is not verdict.finish or native.cause not in (None, verdict.cause):
            return native
    return None


def masking_guardrail(e: Evidence, verdict: Meaning) -> Meaning | None:
    return Meaning(Finish.STOP) if e.reader.only_masked else None


def final_answer(e: Evidence, verdict: Meaning) -> Meaning | None:
    if not e.choice.has_final_answer or e.reader.problem or e.at_cap or breaks_off(e.text):
        return None
    return Meaning(Finish.STOP)


def content_after_reason(e: Evidence, verdict: Meaning) -> Meaning | None:
    went_on = not e.reader.closed and e.choice.content > e.choice.content_at_reason
    return Meaning(Finish.INTERRUPTED, Cause.CONNECTION_LOST) if went_on else None


def broken_connection(e: Evidence, verdict: Meaning) -> Meaning | None:
    if e.broke is None or e.reader.closed or e.reader.has_final_usage:
        return None
    return Meaning(Finish.INTERRUPTED, e.broke)


def refusal_field(e: Evidence, verdict: Meaning) -> Meaning | None:
    return Meaning(Finish.REFUSAL) if e.choice.refusal else None
