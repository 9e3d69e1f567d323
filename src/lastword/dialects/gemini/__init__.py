"""Gemini's generateContent, on the Gemini API and on Vertex."""

import re

from lastword.dialects.base import Dialect
from lastword.dialects.gemini.read import GeminiReader
from lastword.dialects.gemini.request import GeminiRequest
from lastword.dialects.gemini.write import GeminiEditor, GeminiWriter, error_body

DIALECT = Dialect(
    paths=re.compile(r":(streamG|g)enerateContent$"),
    marks=re.compile(rb'"candidates":\s*\[\s*\{|"promptFeedback"|"usageMetadata"'),
    request=GeminiRequest,
    reader=GeminiReader,
    writer=GeminiWriter,
    editor=GeminiEditor(),
    error_body=error_body,
    needs_terminator=False,
)
