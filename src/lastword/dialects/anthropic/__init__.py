"""Anthropic Messages, also on Vertex and through Bedrock's InvokeModel."""

import re

from lastword.dialects.anthropic.read import MessagesReader
from lastword.dialects.anthropic.request import MessagesRequest
from lastword.dialects.anthropic.write import MessagesEditor, MessagesWriter, error_body
from lastword.dialects.base import Dialect

DIALECT = Dialect(
    paths=re.compile(
        r"/v1/messages$|/anthropic/models/[^/]+(?<!count-tokens):(streamR|r)awPredict$"
        r"|/model/.+/invoke(-with-response-stream)?$"
    ),
    marks=re.compile(rb'message_start|content_block_|"id": ?"msg_|"type": ?"message"'),
    request=MessagesRequest,
    reader=MessagesReader,
    writer=MessagesWriter,
    editor=MessagesEditor(),
    error_body=error_body,
    needs_event_names=True,
    keep_alive=b'event: ping\ndata: {"type": "ping"}\n\n',
)
