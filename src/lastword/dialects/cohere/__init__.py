"""Cohere's Chat API, versions 2 and 1."""

import re

from lastword.dialects.base import Dialect
from lastword.dialects.cohere.read import CohereReader
from lastword.dialects.cohere.request import CohereRequest, V1Request
from lastword.dialects.cohere.write import (
    CohereEditor,
    CohereWriter,
    V1Editor,
    V1Writer,
    error_body,
)
from lastword.dialects.openai_chat.write import KEEP_ALIVE
from lastword.framing import JsonLines

DIALECT = Dialect(
    paths=re.compile(r"/v2/chat$"),
    marks=re.compile(
        rb'message-start|content-delta|"is_finished"|"generation_id"'
        rb'|"message": ?\{\s*"role": ?"assistant",\s*"(content": ?\[|tool_plan)'
    ),
    request=CohereRequest,
    reader=CohereReader,
    writer=CohereWriter,
    editor=CohereEditor(),
    error_body=error_body,
    keep_alive=KEEP_ALIVE,
    sdk_ignores_errors=True,
)

V1 = DIALECT._replace(
    paths=re.compile(r"/v1/chat$"),
    request=V1Request,
    writer=V1Writer,
    editor=V1Editor(),
    framer=JsonLines,
    keep_alive=b"",
)
