"""The legacy OpenAI Completions API: chat's envelope around bare text."""

import re
from typing import Self

from msgspec.json import Decoder

from lastword.dialects import llamacpp
from lastword.dialects.base import Dialect
from lastword.dialects.body import Editor
from lastword.dialects.openai_chat import imitators
from lastword.dialects.openai_chat.chunks import PlainChoice, PlainEnvelope
from lastword.dialects.openai_chat.endpoints import OpenAIRequest
from lastword.dialects.openai_chat.read import ChatReader
from lastword.dialects.openai_chat.write import KEEP_ALIVE, ChatWriter, error_body
from lastword.dialects.reader import FLOW, WAIT, Choice, Reader
from lastword.dialects.request import Path, Request
from lastword.ending import Ending, Finish
from lastword.jsontext import Json, dig


class _Choice(PlainChoice):
    """The first choice of a chunk, with more text."""

    text: str


class _Chunk(PlainEnvelope):
    """A chunk with one choice."""

    choices: tuple[_Choice]


_plain_chunk = Decoder(_Chunk).decode


class CompletionsReader(ChatReader):
    """Owns the choices of a text completion."""

    dialect = "openai-completions"
    may_be_empty: bool = True
    default_cap = 16

    @staticmethod
    def recognizes(event: Json) -> bool:
        first = "choices" in event and dig(event, "choices", 0)
        has_text = isinstance(first, dict) and "text" in first and "finish_reason" in first
        return has_text or event.get("object") == "text_completion"

    def note_request(self, request: Request) -> None:
        """A list of prompts gives several choices, whatever the request's count."""

    def read_delta(self, payload: bytes) -> int | None:
        try:
            text = _plain_chunk(payload).choices[0].text
        except (ValueError, RecursionError):
            text = ""
        if text:
            self.text.append(text)
            return FLOW
        return None

    def _take_content(self, choice: Choice, entry: Json) -> int:
        return FLOW if choice.say(entry.get("text")) else WAIT


class CompletionsRequest(OpenAIRequest):
    CAP = (imitators.NATIVE_CAP, ("max_tokens",))
    STOPS = (("stop",),)
    COUNT = (("n",),)
    JSON_FORMAT = imitators.JSON_FORMATS
    GRAMMAR = imitators.GRAMMARS
    PER_TOKEN_DATA = imitators.PER_TOKEN_FIELDS
    TURNS = "prompt"

    @property
    def _may_be_for_llamacpp(self) -> bool:
        """Without a version in the path, llama.cpp answers in a shape of its own."""
        return not self.reads_only_events and bool(llamacpp.DIALECT.paths.search(self.route.path))

    @property
    def is_generation(self) -> bool:
        is_native = "n_predict" in self.fields or "model" not in self.fields
        return super().is_generation and not (is_native and self._may_be_for_llamacpp)

    @property
    def is_unmistakable(self) -> bool:
        return not self._may_be_for_llamacpp and (self.model is not None or self.cap is not None)

    def place_of(self, places: tuple[Path, ...]) -> Path:
        is_uncapped = places is self.CAP and self.find(places) is None
        return places[-1] if is_uncapped else super().place_of(places)

    @property
    def forbids_joins(self) -> bool:
        # Here `logprobs` counts alternatives, so 0 still asks for those of the chosen tokens.
        has_logprobs = type(self.get("logprobs")) is int
        return super().forbids_joins or has_logprobs or not isinstance(self.get("prompt"), str)

    @property
    def can_instruct(self) -> bool:
        return False

    def honours_prefill(self) -> bool:
        return True

    def asked_for(self, ending: Ending, reader: Reader) -> bool:
        fills_in = self.get("suffix") is not None
        return super().asked_for(ending, reader) or (fills_in and ending.finish is Finish.LENGTH)

    def prefilled(self, text: str) -> Self:
        return self.with_value(("prompt",), self.get("prompt") + text)


class CompletionsWriter(ChatWriter):
    OBJECT = "text_completion"

    def drop_text(self, choice: Json) -> None:
        choice["text"] = ""

    def choice(self, text: str | None, reason: str | None = None) -> Json:
        return {"text": text or "", "index": 0, "logprobs": None, "finish_reason": reason}

    def start(self) -> None:
        """The first chunk already has text."""


class CompletionsEditor(Editor):
    TEXT = ("choices", 0, "text")
    REASON = ("choices", 0, "finish_reason")
    CHOICES = "choices"


DIALECT = Dialect(
    paths=re.compile(r"/completions$"),
    marks=re.compile(rb'"cmpl-|"text_completion"'),
    request=CompletionsRequest,
    reader=CompletionsReader,
    writer=CompletionsWriter,
    editor=CompletionsEditor(),
    error_body=error_body,
    keep_alive=KEEP_ALIVE,
)
