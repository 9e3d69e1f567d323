"""The verdict: the provider's label, then the rules, then the cause."""

from collections.abc import Mapping

from msgspec import structs

from lastword.diagnosis.advice import WHITESPACE_STOP, advise
from lastword.diagnosis.causes import length_cause
from lastword.diagnosis.evidence import Evidence, joined, with_raw_arguments
from lastword.diagnosis.rules import UNUSABLE_TEXT_RULES, Rule, rules_for
from lastword.dialects.reader import Choice, Reader
from lastword.dialects.reasons import Meaning, meaning_of
from lastword.dialects.request import Request
from lastword.ending import WHOLE, Cause, Ending, Finish, Usage
from lastword.limits import MAX_CHOICES

_UNKNOWN = Meaning(Finish.UNKNOWN)
# Looking up a member of an enum takes as long as a call.
_STOP, _END_TURN = Finish.STOP, Cause.END_TURN


def judge(
    reader: Reader,
    request: Request | None = None,
    reasons: Mapping[str, str] = {},
    *,
    broke: Cause | None = None,
) -> Ending:
    """`broke` is CONNECTION_LOST or STALLED if the transport failed before the body ended."""
    if reader.problem and (verdict := reader.problem.verdict):
        return structs.replace(verdict, dialect=reader.dialect, text=joined(reader.text))
    if request and len(reader.choices) > 1:
        reader.note_request(request)
    usage = reader.tokens()
    if request and not reader.closed and reader.usage is None:
        # A stream can be cut before some of its choices have begun.
        for index in range(1, min(request.count, MAX_CHOICES)):
            reader.choices.setdefault(index, Choice())
    if len(reader.choices) == 1:
        return _judge_choice(reader, reader.first, request, reasons, usage, broke)
    choices = [choice for _, choice in sorted(reader.choices.items())]
    if reader.closed and choices[0] == Choice():
        choices = choices[1:]  # Numbered from 1.
    return overall([_judge_choice(reader, c, request, reasons, usage, broke) for c in choices])


def overall(choices: list[Ending]) -> Ending:
    """The ending of several choices: the first that is not complete, else the first."""
    if len(choices) == 1:
        return choices[0]
    top = next((choice for choice in choices if not choice.complete), choices[0])
    if top.finish is Finish.TOOL_USE and not top.tool_calls:  # They have a choice of their own.
        top = structs.replace(top, tool_calls=sum((each.tool_calls for each in choices), ()))
    return structs.replace(top, choices=tuple(choices))


def is_transient(reader: Reader) -> bool:
    """Whether an `error` ending could go away if the request were sent again."""
    if reader.problem:
        return reader.problem.meaning.transient
    meanings = [
        meaning
        for choice in reader.choices.values()
        for reason in (choice.reason, *choice.other_reasons)
        if reason is not None and (meaning := meaning_of(reason)) and meaning.finish not in WHOLE
    ]
    return bool(meanings) and all(meaning.transient for meaning in meanings)


def _judge_choice(
    reader: Reader,
    choice: Choice,
    request: Request | None,
    reasons: Mapping[str, str],
    usage: Usage,
    broke: Cause | None,
) -> Ending:
    e = Evidence(reader, choice, request, reasons, usage, joined(choice.text), broke)
    verdict = _label(e)
    finish = verdict.finish
    if choice.calls:
        e.read_calls(ended_normally=finish in WHOLE or reader.only_masked)
    deciding: Rule | None = None
    for rule in rules_for(e, finish):
        if finish in rule.applies_to and (overruled := rule.overrule(e, verdict)):
            if overruled.finish is not finish or rule.name in UNUSABLE_TEXT_RULES:
                deciding = rule
            verdict, finish = overruled, overruled.finish
    cause = e.stop_cause() if finish is _STOP else _cause(e, verdict)
    ending = Ending(
        finish,
        cause,
        choice.reason,
        reader.dialect,
        "",
        e.text,
        e.calls and tuple(map(with_raw_arguments, e.calls, choice.calls.values())),
        usage,
        choice.stop_sequence and e.matched_stop,
        rule=deciding.name if deciding else None,
    )
    if finish in WHOLE:
        suspect = finish is _STOP and cause is not _END_TURN and e.possible_stops()
        if suspect and any(stop.isspace() for stop in suspect):
            return structs.replace(ending, advice=WHITESPACE_STOP)
        return ending
    problem = reader.problem
    return structs.replace(
        ending,
        advice=advise(e, finish, cause, deciding),
        refusal=joined(choice.refusal) or None,
        categories=choice.categories or (problem.categories if problem else ()),
        retry_after=problem.retry_after if problem else None,
        detail=problem.message or None if problem else None,
    )


def _label(e: Evidence) -> Meaning:
    if (reason := e.choice.reason) is not None or (reason := e.choice.implied_reason):
        return e.meaning(reason) or _UNKNOWN
    if not e.reader.closed:
        return Meaning(Finish.INTERRUPTED, Cause.CONNECTION_LOST)
    return e.meaning("") or Meaning(Finish.INTERRUPTED, Cause.NO_REASON)


def _cause(e: Evidence, verdict: Meaning) -> Cause | None:
    if verdict.finish is Finish.LENGTH:
        return length_cause(e, verdict.cause)
    if verdict.finish is Finish.CONTENT_FILTER and verdict.cause is None:
        # A notice with no tokens spent on it may stand for a blocked prompt.
        return None if e.text and e.spent == 0 else Cause.OUTPUT
    return e.broke if e.broke and verdict.cause is Cause.CONNECTION_LOST else verdict.cause
