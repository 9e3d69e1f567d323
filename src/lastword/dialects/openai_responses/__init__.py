"""The OpenAI Responses API."""

import re

from lastword.dialects.base import Dialect
from lastword.dialects.openai_chat.write import KEEP_ALIVE, error_body
from lastword.dialects.openai_responses.read import ResponsesReader
from lastword.dialects.openai_responses.request import ResponsesRequest, RetrievalRequest
from lastword.dialects.openai_responses.write import ResponsesEditor, ResponsesWriter

DIALECT = Dialect(
    paths=re.compile(r"/responses$"),
    marks=re.compile(rb'(event: |"type": ?")response\.|"resp_|"object": ?"response"'),
    request=ResponsesRequest,
    reader=ResponsesReader,
    writer=ResponsesWriter,
    editor=ResponsesEditor(),
    error_body=error_body,
    keep_alive=KEEP_ALIVE,
)

RETRIEVAL = DIALECT._replace(paths=re.compile(r"/responses/resp_[^/]+$"), request=RetrievalRequest)
