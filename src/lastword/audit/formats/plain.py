"""The commonest records, read straight from their bytes: one choice, of text or whole calls.

These types fit only a record that has no request, and whose verdict can depend on nothing but its
reason and whether it has calls. Any field that is not listed sends a record the long way.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct
from msgspec.json import Decoder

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
    id: _Name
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


class _Part(_Strict, rename="camel"):
    text: Raw
    thought_signature: _Unread = _ABSENT


class _Content(_Strict):
    parts: tuple[_Part]
    role: _Unread = _ABSENT


class _Candidate(_Strict, rename="camel"):
    content: _Content
    finish_reason: _Reason
    index: Literal[0] = 0
    avg_logprobs: _Unread = _ABSENT


class _GeneratedUsage(Struct, gc=False, rename="camel"):
    prompt_token_count: _Count
    candidates_token_count: _Count
    thoughts_token_count: _Count = 0


class _Generated(_Strict, rename="camel"):
    candidates: tuple[_Candidate]
    usage_metadata: _GeneratedUsage
    model_version: _Name
    response_id: _Name


class _GeneratedResult(_Strict):
    key: _Name
    response: _Generated


Plain = tuple[str, Raw | None, str, int | None, str, int, int, int | None]
"""Reason, text (None if there are calls), id, time, model, and input, output, reasoning tokens."""

_decode_arguments = Decoder(dict[str, Any]).decode
_decode_text = Decoder(str | None).decode
_decode_chat = Decoder(_Chat).decode
_decode_chat_result = Decoder(_ChatResult).decode
_decode_message = Decoder(_Message).decode
_decode_message_result = Decoder(_MessageResult).decode
_decode_generated = Decoder(_Generated).decode
_decode_generated_result = Decoder(_GeneratedResult).decode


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


def _of_message(body: _Message, id: str) -> Plain:
    reason, text, usage = body.stop_reason, body.content[0].text, body.usage
    return reason, text, id, None, body.model, usage.input_tokens, usage.output_tokens, None


def _message(line: bytes) -> Plain:
    body = _decode_message(line)
    return _of_message(body, body.id)


def _message_result(line: bytes) -> Plain:
    result = _decode_message_result(line)
    return _of_message(result.result.message, result.custom_id)


def _of_generated(body: _Generated, id: str) -> Plain:
    [candidate], usage = body.candidates, body.usage_metadata
    reasoning = usage.thoughts_token_count
    return (
        candidate.finish_reason,
        candidate.content.parts[0].text,
        id,
        None,
        body.model_version,
        usage.prompt_token_count,
        usage.candidates_token_count + reasoning,
        reasoning,
    )


def _generated(line: bytes) -> Plain:
    body = _decode_generated(line)
    return _of_generated(body, body.response_id)


def _generated_result(line: bytes) -> Plain:
    result = _decode_generated_result(line)
    return _of_generated(result.response, result.key)


# By format and dialect. Each raises ValueError for a line that it does not fit.
SHAPES: dict[tuple[str, str], Callable[[bytes], Plain]] = {
    ("responses", "openai-chat"): _chat,
    ("responses", "anthropic"): _message,
    ("responses", "gemini"): _generated,
    ("openai-batch", "openai-chat"): _chat_result,
    ("anthropic-batch", "anthropic"): _message_result,
    ("gemini-batch", "gemini"): _generated_result,
}
