"""InvokeModel for the models whose own bodies have Converse's or a chat API's shape."""

import re

from lastword.dialects import bedrock, cohere, openai_chat
from lastword.dialects.bedrock.read import ConverseReader
from lastword.dialects.bedrock.request import ConverseRequest
from lastword.dialects.cohere.read import CohereReader
from lastword.dialects.cohere.request import V1Request
from lastword.dialects.guardrails import note_guardrail
from lastword.dialects.openai_chat.read import ChatReader
from lastword.dialects.openai_chat.request import ChatRequest
from lastword.dialects.openai_chat.write import ChatEditor, ChatWriter
from lastword.dialects.reader import Reader
from lastword.dialects.request import Request
from lastword.framing.aws import AwsChunkStream
from lastword.jsontext import Json, dig, objects

# These are known to answer in OpenAI's chat shape. Others are recognised by their bodies.
_CHAT_MODELS = (
    r"\b(openai\.|qwen\.|moonshot(ai)?\.|deepseek\.v|ai21\.jamba"
    r"|mistral\.(mistral-large-3|ministral|magistral|devstral|voxtral))"
)


def paths_of(models: str) -> re.Pattern[str]:
    return re.compile(f"/model/.*{models}.*/invoke(-with-response-stream)?$")


ANY_MODEL = paths_of("")


class Invoked(Request):
    """On InvokeModel, the path names the model and asks for a stream."""

    ENDPOINT = ConverseRequest.ENDPOINT

    @property
    def stream(self) -> bool:
        return self.route.path.endswith("-stream")


class WithGuardrail(Reader):
    """Looks for a guardrail's action, which can be in any event."""

    def take(self, event: Json) -> int:
        note_guardrail(self, event)
        return super().take(event)


class NovaReader(WithGuardrail, ConverseReader):
    CACHED_TOKENS = ("cacheReadInputTokenCount",)
    CACHE_WRITE_TOKENS = ("cacheWriteInputTokenCount",)
    cache_is_extra = True


class NovaRequest(ConverseRequest):
    CAP = (*ConverseRequest.CAP, ("inferenceConfig", "max_new_tokens"))
    MODEL_FIELDS = "inferenceConfig"
    KEPT_IN_PROBE = ("schemaVersion",)

    @property
    def is_generation(self) -> bool:
        # An ARN does not say whose model it is, but only Nova's blocks have no type.
        block = dig(self.turns, -1, "content", 0)
        return isinstance(block, dict) and "type" not in block


class InvokedChatReader(WithGuardrail, ChatReader):
    @staticmethod
    def is_from_model(event: Json) -> bool:
        return True  # Only models answer on this route, and some name neither model nor usage.


class InvokedChatRequest(Invoked, ChatRequest):
    @property
    def is_generation(self) -> bool:
        return self.TURNS in self.fields

    def honours_prefill(self) -> bool:
        return False


class MistralChatRequest(InvokedChatRequest):
    @property
    def is_unmistakable(self) -> bool:
        return False  # The shape of the answer differs between this vendor's models.


class MistralChatReader(InvokedChatReader):
    """Mistral's older models stream a `message` for a delta, and may end with a `stop_reason`."""

    def _take_choice(self, entry: Json) -> int:
        reason = entry.get("finish_reason") or entry.get("stop_reason")
        said = entry.get("delta") or entry.get("message")
        part = "message" if len(objects(dig(said, "tool_calls"))) > 1 else "delta"
        return super()._take_choice(
            {"index": entry.get("index"), part: said, "finish_reason": reason}
        )


class MistralChatWriter(ChatWriter):
    def drop_text(self, choice: Json) -> None:
        super().drop_text(choice)
        if dig(choice, "message", "content"):
            choice["message"]["content"] = ""

    def choice(self, text: str | None, reason: str | None = None) -> Json:
        message = {"role": "assistant", "content": text or ""}
        return {"index": 0, "message": message, "stop_reason": reason, "finish_reason": reason}

    def start(self) -> None:
        """The first chunk already has text."""


class MistralChatEditor(ChatEditor):
    def set_reason(self, body: Json, reason: str) -> None:
        super().set_reason(body, reason)
        body["choices"][0]["stop_reason"] = reason


class CommandRequest(Invoked, V1Request):
    @property
    def is_unmistakable(self) -> bool:
        return False  # The shape of the answer differs between this vendor's models.


class CommandReader(WithGuardrail, CohereReader):
    pass


NOVA = bedrock.DIALECT._replace(
    paths=ANY_MODEL,
    request=NovaRequest,
    reader=NovaReader,
    framer=AwsChunkStream,
)

CHAT = openai_chat.DIALECT._replace(
    paths=paths_of(_CHAT_MODELS),
    request=InvokedChatRequest,
    reader=InvokedChatReader,
    framer=AwsChunkStream,
    keep_alive=b"",
)

MISTRAL_CHAT = CHAT._replace(
    paths=paths_of(r"\bmistral\."),
    request=MistralChatRequest,
    reader=MistralChatReader,
    writer=MistralChatWriter,
    editor=MistralChatEditor(),
)

COMMAND_R = cohere.V1._replace(
    paths=paths_of(r"\bcohere\.command"),
    request=CommandRequest,
    reader=CommandReader,
    framer=AwsChunkStream,
)
