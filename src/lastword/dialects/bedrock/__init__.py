"""Amazon Bedrock's Converse API."""

import re

from lastword.dialects.base import Dialect
from lastword.dialects.bedrock.read import ConverseReader
from lastword.dialects.bedrock.request import ConverseRequest
from lastword.dialects.bedrock.write import ConverseEditor, ConverseWriter, error_body
from lastword.framing import AwsEventStream

DIALECT = Dialect(
    paths=re.compile(r"/model/.+/converse(-stream)?$"),
    marks=re.compile(rb':event-type|"latencyMs"|"output": ?\{\s*"message"'),
    request=ConverseRequest,
    reader=ConverseReader,
    writer=ConverseWriter,
    editor=ConverseEditor(),
    error_body=error_body,
    framer=AwsEventStream,
)
