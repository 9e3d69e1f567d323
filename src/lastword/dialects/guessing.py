"""Tells a generation by its body, where the path is not one that a dialect knows."""

import re

from msgspec import Raw, defstruct
from msgspec.json import Decoder

from lastword.dialects import (
    anthropic,
    gemini,
    ollama,
    openai_chat,
    openai_completions,
    openai_responses,
)
from lastword.dialects.base import Dialect
from lastword.dialects.bedrock import invoke
from lastword.dialects.request import Request, fields_named
from lastword.jsontext import dig

# These take a generation's body, or one like it, and do something else with it.
_OTHER_WORK = re.compile(
    r"(tokens|tokenize|tokenization|template|compact|embeddings?|embed|moderations?|rerank|batch"
    r"|batches|cachedContents|render)$|/threads\b|/assistants\b|/images/|/audio/|/videos\b",
    re.IGNORECASE,
)
PROMPT_NAMES = ("messages", "contents", "prompt", "input", "inputs", "inputText")
_PROMPTS = tuple((name,) for name in PROMPT_NAMES)
_PromptFields = defstruct("_PromptFields", [(name, Raw, Raw()) for name in PROMPT_NAMES], gc=False)
_prompt_fields, _NO_PROMPT = Decoder(_PromptFields).decode, _PromptFields()
_CAPS = fields_named(
    "max_tokens max_completion_tokens max_output_tokens max_new_tokens max_gen_len n_predict "
    "max_tokens_to_sample maxTokens parameters.max_new_tokens parameters.max_tokens "
    "parameters.maxOutputTokens sampling_params.max_new_tokens input.max_tokens "
    "input.max_new_tokens textGenerationConfig.maxTokenCount inferenceConfig.maxTokens"
)
_SETTINGS = fields_named("model model_id stream temperature tools")
# A body that holds an answer is on its way to a log or a store, which may well echo it.
_ANSWERS = fields_named("choices candidates response output usage")
# Applications give these names to routes of their own, and send them a conversation too.
_COMMON_PATHS = re.compile(r"/(chat|generate|responses|messages|completion|interactions|invoke)/?$")


def may_be_applications_own(request: Request) -> bool:
    """Whether a request to a known path, from no known SDK, could be for something else."""
    route = request.route
    return "anthropic-version" not in route.headers and bool(_COMMON_PATHS.search(route.path))


def has_prompt_field(body: bytes) -> bool:
    """A quick look, which decodes no value. It is all that most other traffic pays for."""
    try:
        return body[:16].lstrip()[:1] == b"{" and _prompt_fields(body) != _NO_PROMPT
    except (ValueError, RecursionError):
        return False


def looks_like_generation(request: Request) -> bool:
    if request.find(_ANSWERS) is not None or _OTHER_WORK.search(request.route.path.rstrip("/")):
        return False
    if _has_turns(request, "contents", "parts"):
        return True
    if any(_has_turns(request, *place, "role") for place in (["messages"], ["input", "messages"])):
        return request.find(_SETTINGS + _CAPS) is not None
    return request.find(_CAPS) is not None and request.find(_PROMPTS) is not None


def guess_dialect(request: Request) -> Dialect | None:
    """The dialect whose requests look like this one. The response has yet to agree."""
    route, fields = request.route, request.fields
    if not looks_like_generation(request):
        return None
    if _has_turns(request, "messages", "role") and invoke.ANY_MODEL.search(route.path):
        return invoke.CHAT
    if route.path.endswith("-response-stream"):
        return None  # SageMaker wraps the model's own stream in another.
    if _has_turns(request, "contents", "parts"):
        return gemini.DIALECT
    if _has_turns(request, "messages", "role"):
        if "anthropic_version" in fields or "anthropic-version" in route.headers:
            return anthropic.DIALECT
        return ollama.DIALECT if request.get("options", "num_predict") else openai_chat.DIALECT
    if "input" in fields and "max_output_tokens" in fields:
        return openai_responses.DIALECT
    if isinstance(request.get("prompt"), str) and "max_tokens" in fields:
        return openai_completions.DIALECT
    return None


def _has_turns(request: Request, field: str, *inside: str) -> bool:
    """Whether the field leads to a list whose first item has the last of these keys."""
    return dig(request.get(field, *inside[:-1]), 0, inside[-1]) is not None
