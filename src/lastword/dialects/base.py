"""One API, as the rest of lastword sees it."""

import re
from collections.abc import Callable
from typing import NamedTuple

from lastword.dialects.body import Editor
from lastword.dialects.reader import Reader
from lastword.dialects.request import Request
from lastword.dialects.writer import Writer
from lastword.framing import Framer, ServerSentEvents
from lastword.jsontext import Json


class Dialect(NamedTuple):
    paths: re.Pattern[str]
    """Matches the end of the paths that generate."""
    marks: re.Pattern[bytes]
    """Tells the dialect from a response that is cut inside its first JSON value."""
    request: type[Request]
    reader: type[Reader]
    writer: type[Writer]
    editor: Editor
    error_body: Callable[[int, str, str], Json]
    """From an HTTP status, a code and a message."""
    framer: type[Framer] = ServerSentEvents
    keep_alive: bytes = b""
    """Bytes that the SDKs ignore between server-sent events; empty if there are none."""
    needs_terminator: bool = True
    """The SDK drops a last event that no blank line follows."""
    needs_event_names: bool = False
    """The SDK skips a server-sent event that has no `event:` line."""
    sdk_ignores_errors: bool = False
    """The official SDK does not raise on an error event."""

    @property
    def name(self) -> str:
        return self.reader.dialect
