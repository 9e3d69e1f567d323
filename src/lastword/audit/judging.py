"""The library's verdict on a logged call, with allowance for what a logger left out."""

from collections.abc import Mapping

from lastword.audit.answer import Answer, Fate, count_of, id_of, name_of, names_of, verdict_of
from lastword.audit.formats.copies import fills_cap, has_reason_field, hide_text, is_altered
from lastword.audit.formats.exchange import Exchange
from lastword.diagnosis import judge
from lastword.diagnosis.advice import WHITESPACE_STOP
from lastword.dialects import DIALECTS
from lastword.dialects.request import Request
from lastword.ending import WHOLE, Cause, Ending, Finish


def answer_of(exchange: Exchange, reasons: Mapping[str, Finish]) -> Answer:
    """All but the time, which the caller reads."""
    reader, request = exchange.reader, exchange.request
    if type(request) is dict:
        request = DIALECTS[reader.dialect].request(request)
        # Some exports write numbers as text.
        if request.cap is None and type(cap := request.find(request.CAP)) is str:
            request = request.with_value(request.place_of(request.CAP), count_of(cap))
    elif not isinstance(request, Request):
        request = None
    ending = judge(reader, request, reasons)
    answer = _answer(ending, exchange, request)
    if (copy := exchange.copy) is None:
        return answer
    answer.size = len(copy if type(copy) is str else ending.text)
    for call in ending.tool_calls:
        answer.size = max(answer.size, len(call.raw_arguments))
    if ending.finish in WHOLE or reader.problem:
        return answer
    if not ending.rule:
        is_open_stream = type(copy) is str and reader.recognized and not reader.closed
        answer.is_doubtful = is_open_stream and not copy.endswith("\n")
        return answer
    shows_it = is_altered(reader, ending, copy, answer.cap)
    has_text = bool(ending.text or ending.tool_calls)
    may_be_clipped = has_text and isinstance(copy, dict) and not fills_cap(ending, answer.cap)
    if not (shows_it or may_be_clipped):
        return answer
    hide_text(reader)
    by_reason = _answer(judge(reader, request, reasons), exchange, request)
    by_reason.text_altered = by_reason.verdict.finish in WHOLE
    if shows_it and (has_text or not by_reason.text_altered):
        return by_reason
    if by_reason.text_altered:
        answer.is_doubtful, answer.if_altered = True, by_reason
    return answer


def _answer(ending: Ending, exchange: Exchange, request: Request | None) -> Answer:
    reader, cap = exchange.reader, request.cap if request else None
    usage = ending.usage
    length = usage.output_tokens and usage.output_tokens // len(reader.choices)
    end = ending.finish, ending.cause
    answer = Answer(
        verdict_of(end, end, "incomplete"),
        None,
        None,
        name_of(exchange.model or (request and request.model) or reader.model),
        usage.input_tokens or 0,
        usage.output_tokens or 0,
        length,
        (exchange.label and name_of(exchange.label)) or None,
        cap or (reader.echoed_cap and count_of(reader.echoed_cap)) or None,
    )
    answer.upstream, answer.duration = exchange.upstream, exchange.duration
    answer.whitespace_stop = ending.advice is WHITESPACE_STOP
    if exchange.streamed:
        answer.characters = len(ending.text)
    if ending.raw is not None:
        answer.producer = exchange.producer
    if ending.finish not in WHOLE:
        _add_fault(answer, ending, exchange, request)
    return answer


def _add_fault(answer: Answer, ending: Ending, exchange: Exchange, request: Request | None) -> None:
    reader, cause = exchange.reader, ending.cause
    answer.id = id_of(exchange.id) or id_of(reader.id)
    answer.status = reader.problem.status if reader.problem else None
    answer.first_input, answer.first_length = ending.usage.input_tokens, answer.length
    answer.reasoning_tokens = ending.usage.reasoning_tokens
    answer.raw, answer.categories = ending.raw, names_of(ending.categories)
    fate: Fate = "incomplete"
    if exchange.left and ending.finish is Finish.INTERRUPTED:
        fate, cause = "left", None
    elif cause is Cause.PENDING or (request and request.asked_for(ending, reader)):
        fate = "accepted"
    elif answer.status and not reader.recognized:
        fate = "http_error"
    elif cause is Cause.NO_REASON and ending.raw is None and exchange.producer:
        if not has_reason_field(exchange.copy):
            answer.producer, answer.unended = exchange.producer, True
        if answer.unended or (request and request.stream):
            # A logger that builds a stream up into one object closes it however the stream ended.
            cause = Cause.CONNECTION_LOST
    answer.verdict = verdict_of((ending.finish, cause), (ending.finish, cause), fate)
