"""lastword's own journal, whose calls were judged as they happened."""

from lastword.audit.answer import Answer, Fate, Unreadable, Verdict, count_of, name_of, verdict_of
from lastword.ending import WHOLE, Cause, Finish
from lastword.jsontext import Json, dumps
from lastword.record import AttemptRecord
from lastword.telemetry import journal

_FATES: dict[str, Fate] = {"accepted": "accepted", "left": "left", "passed": "http_error"}
# These requests add to the answer; the others begin it again.
_ADDS = ("resume", "prefill", "quote")


def fits(record: Json) -> bool:
    return ("lastword" in record and "outcome" in record) or type(record.get("lastword")) is int


def read(fields: Json) -> Answer:
    try:
        # The time is read as in any log: other tools may have respelled it.
        record = journal.decode(dumps({**fields, "time": 0}))
    except journal.UnreadableLine as error:
        raise Unreadable(str(error)) from None
    attempts = record.attempts or (AttemptRecord(action="first", finish=record.first_finish),)
    first = attempts[0]
    gap = record.longest_gap if first.longest_gap is None else first.longest_gap
    if record.first_finish is Finish.INTERRUPTED and first.last_gap is not None:
        gap = first.last_gap
    spent = [(count_of(a.input_tokens) or 0, count_of(a.output_tokens) or 0) for a in attempts]
    return Answer(
        verdict_for(
            (record.first_finish, record.first_cause), (record.finish, record.cause), record.outcome
        ),
        record.id,
        fields.get("time"),
        name_of(record.model),
        sum(tokens for tokens, _ in spent),
        sum(tokens for _, tokens in spent),
        _whole_length(attempts) if record.finish in WHOLE else count_of(first.output_tokens),
        name_of(record.label),
        count_of(first.cap),
        first_input=count_of(first.input_tokens),
        first_length=count_of(first.output_tokens),
        reasoning_tokens=count_of(first.reasoning_tokens),
        repair_tokens=sum(map(sum, spent[1:])),
        raw=name_of(record.raw if first.raw is None else first.raw),
        categories=tuple(filter(None, map(name_of, record.categories))),
        whitespace_stop=record.whitespace_stop,
        status=first.status,
        upstream=name_of(record.upstream) or "",
        duration=first.duration or (record.duration if len(attempts) == 1 else None),
        gap=gap,
        characters=count_of(first.characters) if record.stream else None,
    )


def verdict_for(
    first: tuple[Finish, Cause | None], final: tuple[Finish, Cause | None], outcome: str
) -> Verdict:
    return verdict_of(first, final, _FATES.get(outcome, "incomplete"))


def _whole_length(attempts: tuple[AttemptRecord, ...]) -> int | None:
    """What one request would have needed. A continuation's overlap makes it a little high."""
    length = 0
    for attempt in reversed(attempts):
        if attempt.action == "probe":
            continue
        if (tokens := count_of(attempt.output_tokens)) is None or attempt.action == "shorten":
            return None
        length += tokens
        if attempt.action not in _ADDS:
            break
    return length
