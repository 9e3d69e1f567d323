"""Gemini's Interactions API."""

import re

from lastword.dialects.base import Dialect
from lastword.dialects.gemini_interactions.read import InteractionsReader
from lastword.dialects.gemini_interactions.request import InteractionsRequest
from lastword.dialects.gemini_interactions.write import (
    InteractionsEditor,
    InteractionsWriter,
    error_body,
)

DIALECT = Dialect(
    paths=re.compile(r"/v\d\w*/(.+/)?interactions$"),
    marks=re.compile(rb'interaction\.created|"object": ?"interaction"|"interaction": ?\{'),
    request=InteractionsRequest,
    reader=InteractionsReader,
    writer=InteractionsWriter,
    editor=InteractionsEditor(),
    error_body=error_body,
    sdk_ignores_errors=True,
)
