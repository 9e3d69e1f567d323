"""InvokeModel for the models that take a bare prompt: Llama, Titan, Mistral, Command, DeepSeek."""

from lastword.dialects import bedrock
from lastword.dialects.bare_text import (
    BareTextEditor,
    BareTextReader,
    BareTextRequest,
    BareTextWriter,
    Shape,
)
from lastword.dialects.base import Dialect
from lastword.dialects.bedrock.invoke import Invoked, WithGuardrail, paths_of
from lastword.dialects.request import fields_named
from lastword.framing.aws import AwsChunkStream

# Bedrock adds these to the last event of every model's stream.
_METRICS = "amazon-bedrock-invocationMetrics"
_INPUT, _OUTPUT = (_METRICS, "inputTokenCount"), (_METRICS, "outputTokenCount")


class _PromptRequest(Invoked, BareTextRequest):
    CAP = fields_named("max_tokens")
    STOPS = fields_named("stop stop_sequences")
    COUNT = fields_named("num_generations n")

    @property
    def forbids_joins(self) -> bool:
        return self.get("return_likelihoods") not in (None, "NONE")


class _LlamaRequest(_PromptRequest):
    CAP = fields_named("max_gen_len")

    @property
    def is_generation(self) -> bool:
        # An ARN does not say whose model it is, but only Llama's cap has this name.
        is_llama = "meta.llama" in self.route.path or "max_gen_len" in self.fields
        return is_llama and super().is_generation


class _TitanRequest(_PromptRequest):
    TURNS = "inputText"
    CAP = fields_named("textGenerationConfig.maxTokenCount")
    STOPS = fields_named("textGenerationConfig.stopSequences")
    TEMPERATURE = fields_named("textGenerationConfig.temperature")

    @property
    def is_generation(self) -> bool:
        # Titan's embeddings take `inputText` too.
        is_text = "titan-t" in self.route.path or "textGenerationConfig" in self.fields
        return is_text and super().is_generation


def _dialect(
    models: str, request: type[_PromptRequest], body: Shape, event: Shape, cut: str, filtered: str
) -> Dialect:
    """`cut` and `filtered` are the model's own words for those endings."""

    class ModelReader(WithGuardrail, BareTextReader):
        dialect = "bedrock"
        SHAPES = (body, event)

    class ModelWriter(BareTextWriter):
        CUT, FILTERED, SHAPE = cut, filtered, event

    class ModelEditor(BareTextEditor):
        SHAPE = body

    return bedrock.DIALECT._replace(
        paths=paths_of(models),
        request=request,
        reader=ModelReader,
        writer=ModelWriter,
        editor=ModelEditor(),
        framer=AwsChunkStream,
    )


def _listed(key: str, reason: str) -> Shape:
    blank = {key: [{"text": "", reason: None}]}
    return Shape((key, 0, "text"), (key, 0, reason), blank, (_INPUT,), (_OUTPUT,))


_LLAMA = Shape(
    text=("generation",),
    reason=("stop_reason",),
    blank=dict.fromkeys(("prompt_token_count", "generation_token_count", "stop_reason"))
    | {"generation": ""},
    input_tokens=(("prompt_token_count",), _INPUT),
    output_tokens=(("generation_token_count",), _OUTPUT),
)
_TITAN = Shape(
    text=("results", 0, "outputText"),
    reason=("results", 0, "completionReason"),
    blank={},
    input_tokens=(("inputTextTokenCount",),),
    output_tokens=(("results", 0, "tokenCount"),),
)
_TITAN_EVENT = Shape(
    text=("outputText",),
    reason=("completionReason",),
    blank={"outputText": "", "index": 0, "completionReason": None},
    input_tokens=(("inputTextTokenCount",), _INPUT),
    output_tokens=(("totalOutputTextTokenCount",), _OUTPUT),
)
_COMMAND = _listed("generations", "finish_reason")
_COMMAND_EVENT = Shape(
    text=("text",),
    reason=("finish_reason",),
    blank={"text": "", "is_finished": False},
    input_tokens=(_INPUT,),
    output_tokens=(_OUTPUT,),
    last="is_finished",
)
_MISTRAL, _DEEPSEEK = _listed("outputs", "stop_reason"), _listed("choices", "stop_reason")

DIALECTS = (
    _dialect("", _LlamaRequest, _LLAMA, _LLAMA, "length", "length"),
    _dialect("", _TitanRequest, _TITAN, _TITAN_EVENT, "LENGTH", "CONTENT_FILTERED"),
    _dialect(r"\bmistral\.", _PromptRequest, _MISTRAL, _MISTRAL, "length", "length"),
    _dialect(r"\bdeepseek\.r1", _PromptRequest, _DEEPSEEK, _DEEPSEEK, "length", "length"),
    _dialect(
        r"\bcohere\.command", _PromptRequest, _COMMAND, _COMMAND_EVENT, "MAX_TOKENS", "ERROR_TOXIC"
    ),
)
