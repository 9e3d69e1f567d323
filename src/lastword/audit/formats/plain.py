"""A shortcut for the commonest record: one choice of ordinary text, and no request.

Nothing is judged here. These types fit only a record whose verdict can depend on nothing but its
reason. The first one with each reason is diagnosed in full, and the rest take its verdict. Any
field that is not listed sends a record the long way.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct
from msgspec.json import Decoder

from lastword.audit.answer import Answer, Verdict
from lastword.ending import Finish

_Count = Annotated[int, Meta(gt=0, lt=10**15)]
_Name = Annotated[str, Meta(min_length=1, max_length=200)]
_Time = Annotated[int, Meta(ge=10**9, lt=4 * 10**9)]
_Unread = Raw
_ABSENT = Raw()


class _Strict(Struct, gc=False, kw_only=True, forbid_unknown_fields=True):
    pass


class _ChatMessage(_Strict):
    content: str
    role: Literal["assistant"]
    refusal: None = None
    annotations: _Unread = _ABSENT
    audio: None = None
    function_call: None = None
    tool_calls: tuple[()] | None = None


class _ChatChoice(_Strict):
    message: _ChatMessage
    finish_reason: str
    index: Literal[0] = 0
    logprobs: None = None


class _ChatUsage(Struct, gc=False):
    prompt_tokens: _Count
    completion_tokens: _Count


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
    text: str
    citations: None = None


class _MessageUsage(Struct, gc=False):
    input_tokens: _Count
    output_tokens: _Count


class _Message(_Strict):
    type: Literal["message"]
    model: _Name
    content: tuple[_TextBlock]
    stop_reason: str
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


Plain = tuple[str, str, str, int | None, str, int, int]
"""The reason, the text, the id, the time, the model, and the tokens in and out."""

_decode_chat = Decoder(_Chat).decode
_decode_chat_result = Decoder(_ChatResult).decode
_decode_message_result = Decoder(_MessageResult).decode


def _of_chat(body: _Chat, id: str) -> Plain:
    [choice], usage = body.choices, body.usage
    return (
        choice.finish_reason,
        choice.message.content,
        id,
        body.created,
        body.model,
        usage.prompt_tokens,
        usage.completion_tokens,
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
    )


SHAPES: dict[str, Callable[[bytes], Plain]] = {
    "responses": _chat,
    "openai-batch": _chat_result,
    "anthropic-batch": _message_result,
}

# What a cut means depends on the text and the counts: it may be a loop, or reasoning.
_NEEDS_EVIDENCE = (Finish.LENGTH, Finish.UNKNOWN)


class Shortcut:
    def __init__(self, format_name: str) -> None:
        self.format_name = format_name
        self._read = SHAPES[format_name]
        self._verdicts: dict[str, Verdict] = {}
        self._unknown: Any = None

    def answer(self, line: bytes) -> Answer | None:
        """None if the line must be diagnosed in full, after which `learn` takes the result."""
        self._unknown = None
        try:
            reason, text, id, time, model, tokens_in, tokens_out = self._read(line)
        except (ValueError, RecursionError):
            return None
        if not text or text.isspace() or text[0] == "<":
            return None
        if verdict := self._verdicts.get(reason):
            return Answer(verdict, id, time, model, tokens_in, tokens_out, tokens_out)
        self._unknown = reason
        return None

    def learn(self, answer: Answer) -> None:
        if self._unknown is not None and answer.verdict.finish not in _NEEDS_EVIDENCE:
            self._verdicts[self._unknown] = answer.verdict
