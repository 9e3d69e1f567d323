"""llama.cpp's own API: /completion, which it also serves at /completions."""

import re
from typing import Any

from lastword.dialects.bare_text import (
    BareTextEditor,
    BareTextReader,
    BareTextRequest,
    BareTextWriter,
    Shape,
)
from lastword.dialects.base import Dialect
from lastword.dialects.openai_chat import imitators
from lastword.dialects.openai_chat.write import error_body
from lastword.dialects.reader import Reader
from lastword.dialects.request import fields_named
from lastword.ending import Ending, Finish
from lastword.jsontext import Json

_SHAPE = Shape(
    text=("content",),
    reason=("stop_type",),
    blank={"index": 0, "content": "", "tokens": [], "stop": False},
    input_tokens=(("tokens_evaluated",),),
    output_tokens=(("tokens_predicted",),),
    last="stop",
)
_OTHER_LIMITS = ("n_indent", "t_max_predict_ms")


class NativeRequest(BareTextRequest):
    CAP = (imitators.NATIVE_CAP, ("max_tokens",))
    STOPS = (("stop",),)
    COUNT = fields_named("n_cmpl n")
    JSON_FORMAT = (("json_schema",),)
    GRAMMAR = imitators.GRAMMARS
    PER_TOKEN_DATA = imitators.PER_TOKEN_FIELDS
    ENDPOINT = re.compile(r"/completions?/?$")

    @property
    def is_generation(self) -> bool:
        # `response_fields` can leave the reason out of the response.
        return super().is_generation and not self.get("response_fields")

    def asked_for(self, ending: Ending, reader: Reader) -> bool:
        """Code editors end a completion at an indent or a time, which is reported as a limit."""
        limits = (self.get(name) for name in _OTHER_LIMITS)
        has_limit = any(type(limit) is int and limit > 0 for limit in limits)
        return (has_limit and ending.finish is Finish.LENGTH) or super().asked_for(ending, reader)


class NativeReader(BareTextReader):
    dialect = "llamacpp"
    SHAPES = (_SHAPE,)

    def reason_in(self, event: Json, shape: Shape) -> Any:
        if not event.get("stop"):
            return None
        self.model = event.get("model")
        self.first.stop_sequence = event.get("stopping_word") or None
        # Older servers have a flag for each reason.
        flagged = (name for name in ("limit", "word", "eos") if event.get(f"stopped_{name}"))
        return event.get("stop_type") or next(flagged, None)


class NativeWriter(BareTextWriter):
    CUT = FILTERED = "limit"
    SHAPE = _SHAPE


class NativeEditor(BareTextEditor):
    SHAPE = _SHAPE


DIALECT = Dialect(
    paths=re.compile(r"/completion$|^(?!.*/(v\d\w*|deployments|chat)/).*/completions$"),
    marks=re.compile(rb'"id_slot"|\{"index":0,"content":"'),
    request=NativeRequest,
    reader=NativeReader,
    writer=NativeWriter,
    editor=NativeEditor(),
    error_body=error_body,
)
