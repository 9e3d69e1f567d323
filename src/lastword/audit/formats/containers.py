"""JSON values that hold many records: archives, exports, and the pages of an API's reply."""

import re
from typing import Any

from lastword.audit.formats.exchange import is_chunk
from lastword.jsontext import dig

# Where the records are. A list stands for an array, and None for a record.
_SPANS = [{"spans": [None]}]
CONTAINERS: dict[str, Any] = {
    "log": {"entries": [None]},  # HAR
    "resourceSpans": [{"scopeSpans": _SPANS, "instrumentationLibrarySpans": _SPANS}],  # OTLP
    "hits": {"hits": [None]},  # Elasticsearch
    "data": [None],  # Langfuse, Phoenix, LiteLLM
    "runs": [None],  # LangSmith
    "traces": [None],  # MLflow
    "observations": [None],  # A trace of Langfuse's
    "logEvents": [None],  # CloudWatch
    "events": [None],
}
OPENS_CONTAINER = re.compile(
    rb'\{\s*"(?:log"\s*:\s*\{\s*"(?:version|creator|browser|pages|entries|comment)"|resourceSpans"'
    rb'|took"\s*:\s*\d+\s*,\s*"timed_out"|_scroll_id"|(?:data|runs|traces)"\s*:\s*\[)'
)
"""The beginning of a container that is walked without holding it, as it may be of any size."""


def records_within(value: Any, shape: Any = CONTAINERS) -> list[Any] | None:
    """The records of a decoded container; None if the value is not one."""
    if shape == [None]:
        return value if isinstance(value, list) else None
    if isinstance(shape, list) and isinstance(value, list):
        parts = [records_within(item, shape[0]) or [] for item in value]
    elif isinstance(shape, dict) and isinstance(value, dict):
        found = (records_within(value[key], shape[key]) for key in shape if key in value)
        if not (parts := [part for part in found if part is not None]):
            return None
    else:
        return None
    return [record for part in parts for record in part]


def is_stream(events: list[Any]) -> bool:
    """Whether a list is one answer's chunks. Its first two elements decide."""
    first = dig(events, 0, "candidates", 0)
    # Gemini's chunks look like its responses, but only the last has a reason.
    return any(map(is_chunk, events[:2])) or (
        isinstance(first, dict) and not first.keys() & {"finishReason", "finish_reason"}
    )
