"""What OpenTelemetry's conventions for generative AI call each provider and operation."""

import re

_OPERATIONS = {
    "openai-completions": "text_completion",
    "llamacpp": "text_completion",
    "gemini": "generate_content",
    "gemini-interactions": "generate_content",
}
# The host decides first, since most hosts also serve other makers' dialects.
_PROVIDERS_BY_HOST = {
    r"(^|[.-])aiplatform\.(\w+\.rep\.)?googleapis\.com$": "gcp.vertex_ai",
    r"^generativelanguage\.googleapis\.com$": "gcp.gemini",
    r"\.(openai|cognitiveservices)\.azure\.(com|us|cn)$": "azure.ai.openai",
    r"\.api\.cognitive\.microsoft\.com$": "azure.ai.openai",
    r"\.ai\.azure\.com$": "azure.ai.inference",
    r"(^|\.)bedrock-.*\.(amazonaws\.com|api\.aws)$": "aws.bedrock",
    r"\.ml\.cloud\.ibm\.com$": "ibm.watsonx.ai",
    r"^api\.anthropic\.com$": "anthropic",
    r"^api\.cohere\.(com|ai)$": "cohere",
    r"^api\.deepseek\.com$": "deepseek",
    r"^api\.groq\.com$": "groq",
    r"^(api|codestral)\.mistral\.ai$": "mistral_ai",
    r"^api\.perplexity\.ai$": "perplexity",
    r"(^|\.)api\.x\.ai$": "x_ai",
}
# Any other API is named by the first word of its dialect.
_PROVIDERS_BY_API = {"gemini": "gcp.gen_ai", "bedrock": "aws.bedrock"}


def operation_name(dialect: str) -> str:
    return _OPERATIONS.get(dialect, "chat")


def provider_name(host: str, dialect: str) -> str:
    api = dialect.partition("-")[0]
    by_host = (name for pattern, name in _PROVIDERS_BY_HOST.items() if re.search(pattern, host))
    return next(by_host, _PROVIDERS_BY_API.get(api, api))
