"""The types of a chunk that adds one piece to the first choice and says nothing else.

A field of type `Raw` is one that the general reader ignores too. A chunk with any field that is not
listed here goes to the general reader.
"""

from typing import Literal

from msgspec import Raw, Struct
from msgspec.json import Decoder

from lastword.dialects.reader import IGNORED, Plain


class _Arguments(Plain):
    """More of a call's arguments."""

    arguments: str
    name: Literal[""] | None = None


class _Fragment(Plain):
    """More of a call that has begun."""

    index: int
    function: _Arguments
    id: Literal[""] | None = None
    type: Raw = IGNORED


class _Delta(Plain):
    """Text, reasoning or arguments."""

    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[_Fragment] | None = None
    role: Literal["assistant", ""] | None = None
    function_call: None = None
    refusal: Literal[""] | None = None
    reasoning_details: Raw = IGNORED
    token_id: Raw = IGNORED
    channel: Raw = IGNORED


class _Passed(Struct, gc=False):
    """A category of Azure's filter that did not block."""

    filtered: Literal[False] = False


class PlainChoice(Plain, kw_only=True):
    """What the first choice has beside its piece, while it has not ended."""

    index: Literal[0] = 0
    finish_reason: Literal[""] | None = None
    native_finish_reason: None = None
    stop_reason: None = None
    matched_stop: None = None
    content_filter_results: dict[str, _Passed] | None = None
    logprobs: Raw = IGNORED
    token_ids: Raw = IGNORED
    obfuscation: Raw = IGNORED
    seed: Raw = IGNORED


class _Choice(PlainChoice):
    """The first choice of a chat chunk. Together repeats the delta as `text`."""

    delta: _Delta
    text: Raw = IGNORED


class PlainEnvelope(Plain, kw_only=True):
    """What a chunk has beside its choices, while there is no usage or error."""

    object: Literal["chat.completion.chunk", "text_completion", ""] = ""
    usage: None = None
    id: Raw = IGNORED
    created: Raw = IGNORED
    model: Raw = IGNORED
    system_fingerprint: Raw = IGNORED
    service_tier: Raw = IGNORED
    obfuscation: Raw = IGNORED
    provider: Raw = IGNORED
    p: Raw = IGNORED


class _Chunk(PlainEnvelope):
    """A chat chunk with one choice."""

    choices: tuple[_Choice]


plain_chunk = Decoder(_Chunk).decode
