"""lastword's own journal, whose calls were judged as they happened."""

from lastword.audit.answer import (
    Answer,
    Fate,
    Unreadable,
    Verdict,
    count_of,
    name_of,
    names_of,
    verdict_of,
)
from lastword.ending import WHOLE, Cause, Finish
from lastword.jsontext import Json, dumps
from lastword.record import AttemptRecord, CallRecord
from lastword.telemetry import journal

OPENING = b'{"lastword":'

_FATES: dict[str, Fate] = {"accepted": "accepted", "left": "left", "passed": "http_error"}
# These requests add to the answer; the others begin it again.
_ADDS = ("resume", "prefill", "quote")
_INTERRUPTED = Finish.INTERRUPTED


def fits(record: Json) -> bool:
    return ("lastword" in record and "outcome" in record) or type(record.get("lastword")) is int


def read_line(line: bytes) -> Answer | None:
    """Decodes a line straight into its record; None if it needs the care that `read` takes."""
    try:
        record = journal.decode(line)
    except journal.UnreadableLine:
        return None
    return _answer(record, record.time)


def read(fields: Json) -> Answer:
    # Log collectors respell the time, and put `stdout` in a field named `stream`.
    time, fields["time"], fields["stream"] = fields.get("time"), 0, fields.get("stream") is True
    if not fields.get("upstream"):
        fields["upstream"] = ""  # A table's empty cell.
    for name in ("id", "label", "model"):
        if type(fields.get(name)) is int:
            fields[name] = str(fields[name])
    try:
        return _answer(journal.decode(dumps(fields)), time)
    except journal.UnreadableLine as error:
        raise Unreadable(str(error)) from None


def _answer(record: CallRecord, time: float | None) -> Answer:
    attempts = record.attempts or (AttemptRecord(action="first", finish=record.first_finish),)
    first, repairs = attempts[0], attempts[1:]
    tokens_in, tokens_out = count_of(first.input_tokens), count_of(first.output_tokens)
    gap = record.longest_gap if first.longest_gap is None else first.longest_gap
    if record.first_finish is _INTERRUPTED and first.last_gap is not None:
        gap = first.last_gap
    ends = (record.first_finish, record.first_cause), (record.finish, record.cause)
    answer = Answer(
        verdict_for(*ends, record.outcome),
        record.id,
        time,
        name_of(record.model),
        tokens_in or 0,
        tokens_out or 0,
        _whole_length(attempts) if repairs and record.finish in WHOLE else tokens_out,
        name_of(record.label),
        count_of(first.cap),
    )
    answer.whitespace_stop, answer.gap = record.whitespace_stop, gap
    answer.upstream = name_of((repairs and first.upstream) or record.upstream) or ""
    answer.duration = first.duration or (None if repairs else record.duration)
    answer.characters = count_of(first.characters) if record.stream else None
    if answer.verdict.fate != "whole":
        answer.first_input, answer.first_length = tokens_in, tokens_out
        answer.reasoning_tokens, answer.status = count_of(first.reasoning_tokens), first.status
        answer.raw = name_of(record.raw if first.raw is None else first.raw)
        answer.categories = names_of(record.categories)
    for repair in repairs:
        more_in, more_out = count_of(repair.input_tokens) or 0, count_of(repair.output_tokens) or 0
        answer.input_tokens += more_in
        answer.output_tokens += more_out
        answer.repair_tokens += more_in + more_out
    return answer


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
