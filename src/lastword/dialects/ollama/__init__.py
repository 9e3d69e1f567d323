"""Ollama's own API: /api/chat and /api/generate."""

import re

from lastword.dialects.base import Dialect
from lastword.dialects.ollama.read import OllamaReader
from lastword.dialects.ollama.request import GenerateRequest, OllamaRequest
from lastword.dialects.ollama.write import (
    GenerateEditor,
    GenerateWriter,
    OllamaEditor,
    OllamaWriter,
    error_body,
)
from lastword.framing import JsonLines

DIALECT = Dialect(
    paths=re.compile(r"/api/chat$"),
    marks=re.compile(rb'"model": ?"[^"]*",\s*"created_at"'),
    request=OllamaRequest,
    reader=OllamaReader,
    writer=OllamaWriter,
    editor=OllamaEditor(),
    error_body=error_body,
    framer=JsonLines,
)

GENERATE = DIALECT._replace(
    paths=re.compile(r"/api/generate$"),
    request=GenerateRequest,
    writer=GenerateWriter,
    editor=GenerateEditor(),
)
