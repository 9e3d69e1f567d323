"""OpenAI Chat Completions, and the many servers that imitate it."""

import re

from lastword.dialects.base import Dialect
from lastword.dialects.openai_chat.read import ChatReader
from lastword.dialects.openai_chat.request import ChatRequest
from lastword.dialects.openai_chat.write import KEEP_ALIVE, ChatEditor, ChatWriter, error_body

DIALECT = Dialect(
    paths=re.compile(
        r"/(chat|fim|agents)/completions$|/v1/chat$|/mistralai/models/[^/]+:(streamR|r)awPredict$"
    ),
    marks=re.compile(
        rb'"chatcmpl-|"prompt_filter_results"|OPENROUTER|"chat\.completion'
        rb'|"choices": ?\[\s*\{.{0,80}"(delta|message)"'
    ),
    request=ChatRequest,
    reader=ChatReader,
    writer=ChatWriter,
    editor=ChatEditor(),
    error_body=error_body,
    keep_alive=KEEP_ALIVE,
)
