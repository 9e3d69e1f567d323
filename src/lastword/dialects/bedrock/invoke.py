"""InvokeModel for the models whose own bodies have Converse's or OpenAI's chat shape."""

import re

from lastword.dialects import bedrock, openai_chat
from lastword.dialects.bedrock.read import ConverseReader
from lastword.dialects.bedrock.request import ConverseRequest
from lastword.dialects.guardrails import ACTION, note_guardrail
from lastword.dialects.openai_chat.read import ChatReader
from lastword.dialects.openai_chat.request import ChatRequest
from lastword.dialects.reader import Reader
from lastword.framing.aws import AwsChunkStream
from lastword.jsontext import Json, dig

_INVOKE = r"/invoke(-with-response-stream)?$"
ANY_MODEL = re.compile(f"/model/.+{_INVOKE}")
# Only these are known to answer as they are asked. Jamba and Mistral's older models take the same
# request, and a guard that misread their answers would refuse whole ones.
_CHAT_MODELS = (
    r"\b(openai\.|qwen\.|moonshot(ai)?\.|deepseek\.v"
    r"|mistral\.(mistral-large-3|ministral|magistral|devstral|voxtral))"
)
_ACTION = ACTION.encode()


class _WithGuardrail(Reader):
    """A guardrail's action can be in any event, and the fast paths would miss it."""

    def read_delta(self, payload: bytes) -> int | None:
        return None if _ACTION in payload else super().read_delta(payload)

    def take(self, event: Json) -> int:
        note_guardrail(self, event)
        return super().take(event)


class NovaReader(_WithGuardrail, ConverseReader):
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


class InvokedChatReader(_WithGuardrail, ChatReader):
    pass


class InvokedChatRequest(ChatRequest):
    ENDPOINT = ConverseRequest.ENDPOINT

    @property
    def is_generation(self) -> bool:
        return self.TURNS in self.fields

    @property
    def stream(self) -> bool:
        return self.route.path.endswith("-stream")

    def honours_prefill(self) -> bool:
        return False


NOVA = bedrock.DIALECT._replace(
    paths=ANY_MODEL,
    request=NovaRequest,
    reader=NovaReader,
    framer=AwsChunkStream,
)

CHAT = openai_chat.DIALECT._replace(
    paths=re.compile(f"/model/.*{_CHAT_MODELS}.*{_INVOKE}"),
    request=InvokedChatRequest,
    reader=InvokedChatReader,
    framer=AwsChunkStream,
    keep_alive=b"",
)
