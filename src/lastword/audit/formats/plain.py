"""A shortcut for the commonest record: one choice, of ordinary text or whole calls.

Nothing is judged here. These types fit only a record that has no request, and whose verdict can
depend on nothing but its reason and whether it has calls. The first of each sort is diagnosed in
full, and the rest take its verdict. Any field that is not listed sends a record the long way, as
does any sign of a cut's particular cause.
"""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct
from msgspec.json import Decoder

from lastword.audit.answer import Answer, Verdict
from lastword.diagnosis.loops import CUT_SPAN, period_of
from lastword.ending import Finish
from lastword.jsontext import loads
from lastword.limits import MAX_REASON_LENGTH

_Count = Annotated[int, Meta(gt=0, lt=10**15)]
_Name = Annotated[str, Meta(min_length=1, max_length=200)]
_Reason = Annotated[str, Meta(min_length=1, max_length=MAX_REASON_LENGTH)]
_Time = Annotated[int, Meta(ge=10**9, lt=4 * 10**9)]
_Unread = Raw
_ABSENT = Raw()


class _Strict(Struct, gc=False, kw_only=True, forbid_unknown_fields=True):
    pass


class _Function(_Strict):
    name: _Name
    arguments: str


class _ChatCall(_Strict):
    id: _Name
    type: Literal["function"]
    function: _Function


class _ChatMessage(_Strict):
    content: Raw
    role: Literal["assistant"]
    refusal: None = None
    annotations: _Unread = _ABSENT
    audio: None = None
    function_call: None = None
    tool_calls: tuple[_ChatCall, ...] | None = None


class _ChatChoice(_Strict):
    message: _ChatMessage
    finish_reason: _Reason
    index: Literal[0] = 0
    logprobs: None = None


class _ChatDetails(Struct, gc=False):
    reasoning_tokens: int | None = None


class _ChatUsage(Struct, gc=False):
    prompt_tokens: _Count
    completion_tokens: _Count
    completion_tokens_details: _ChatDetails | None = None


class _Chat(_Strict):
    id: _Name
    model: _Name
    choices: tuple[_ChatChoice]
    usage: _ChatUsage
    created: _Time | None = None
    object: _Unread = _ABSENT
    service_tier: _Unread = _ABSENT
    system_fingerprint: _Unread = _ABSENT


class _ChatResponse(Struct, gc=False):
    status_code: Literal[200]
    body: _Chat


class _ChatResult(_Strict):
    custom_id: _Name
    response: _ChatResponse
    id: _Unread = _ABSENT
    error: None = None


class _TextBlock(_Strict):
    type: Literal["text"]
    text: Raw
    citations: None = None


class _MessageUsage(Struct, gc=False):
    input_tokens: _Count
    output_tokens: _Count
    output_tokens_details: None = None


class _Message(_Strict):
    type: Literal["message"]
    model: _Name
    content: tuple[_TextBlock]
    stop_reason: _Reason
    usage: _MessageUsage
    id: _Unread = _ABSENT
    role: _Unread = _ABSENT
    stop_sequence: None = None
    stop_details: None = None
    container: None = None


class _Succeeded(_Strict):
    type: Literal["succeeded"]
    message: _Message


class _MessageResult(_Strict):
    custom_id: _Name
    result: _Succeeded


Plain = tuple[str, Raw | None, str, int | None, str, int, int, int | None]
"""Reason, text (None if there are calls), id, time, model, and input, output, reasoning tokens."""

_decode_arguments = Decoder(dict[str, Any]).decode
_decode_text = Decoder(str | None).decode
_decode_chat = Decoder(_Chat).decode
_decode_chat_result = Decoder(_ChatResult).decode
_decode_message_result = Decoder(_MessageResult).decode


def _of_chat(body: _Chat, id: str) -> Plain:
    [choice], usage = body.choices, body.usage
    details, message = usage.completion_tokens_details, choice.message
    for call in message.tool_calls or ():
        _decode_arguments(call.function.arguments)
        _decode_text(message.content)
    return (
        choice.finish_reason,
        None if message.tool_calls else message.content,
        id,
        body.created,
        body.model,
        usage.prompt_tokens,
        usage.completion_tokens,
        details.reasoning_tokens if details else None,
    )


def _chat(line: bytes) -> Plain:
    body = _decode_chat(line)
    return _of_chat(body, body.id)


def _chat_result(line: bytes) -> Plain:
    result = _decode_chat_result(line)
    return _of_chat(result.response.body, result.custom_id)


def _message_result(line: bytes) -> Plain:
    result = _decode_message_result(line)
    body = result.result.message
    return (
        body.stop_reason,
        body.content[0].text,
        result.custom_id,
        None,
        body.model,
        body.usage.input_tokens,
        body.usage.output_tokens,
        None,
    )


SHAPES: dict[str, Callable[[bytes], Plain]] = {
    "responses": _chat,
    "openai-batch": _chat_result,
    "anthropic-batch": _message_result,
}

# A string that is not blank, and does not open with a tag such as <think>. It is told by its
# first bytes, so the stretches of Unicode that hold white space are ruled out, raw and escaped.
_is_ordinary = re.compile(
    rb'"(?:\\n| )*+(?!\xc2|\xe1\x9a|\xe2[\x80\x81]|\xe3\x80\x80)'
    rb'(?:[^"\\<]|\\"|\\u(?!00[0-38aA]|1680|20[0-5]|3000))'
).match
_LENGTH = Finish.LENGTH


class Shortcut:
    def __init__(self, format_name: str) -> None:
        self.format_name = format_name
        self._read = SHAPES[format_name]
        self._verdicts: dict[str, Verdict] = {}
        self._verdicts_on_calls: dict[str, Verdict] = {}
        self._first_of: Plain | None = None

    def answer(self, line: bytes) -> Answer | None:
        """None if the line must be diagnosed in full, after which `learn` takes the result."""
        self._first_of = None
        try:
            plain = self._read(line)
        except (ValueError, RecursionError):
            return None
        reason, text, id, time, model, tokens_in, tokens_out, _ = plain
        if text is None:
            verdict = self._verdicts_on_calls.get(reason)
        elif _is_ordinary(text):
            verdict = self._verdicts.get(reason)
        else:
            return None
        if verdict is None:
            self._first_of = plain
            return None
        answer = Answer(verdict, id, time, model, tokens_in, tokens_out, tokens_out)
        if verdict.fate != "whole":
            if verdict.finish is _LENGTH and _may_have_cause(plain):
                return None
            answer.first_input, answer.first_length, answer.raw = tokens_in, tokens_out, reason
        return answer

    def learn(self, answer: Answer) -> None:
        plain, verdict = self._first_of, answer.verdict
        if not plain or verdict.finish is Finish.UNKNOWN:
            return  # There is no end to unknown reasons.
        if not (verdict.finish is _LENGTH and _may_have_cause(plain)):
            verdicts = self._verdicts_on_calls if plain[1] is None else self._verdicts
            verdicts[plain[0]] = verdict


def _may_have_cause(plain: Plain) -> bool:
    text, reasoning = plain[1], plain[-1]
    return text is None or bool(reasoning or period_of(loads(text), CUT_SPAN))
