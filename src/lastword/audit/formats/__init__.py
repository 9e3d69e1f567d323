"""The formats of logs. Each record is told by its own shape, so a file may mix them."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple, Protocol

from lastword.audit.answer import Answer
from lastword.audit.formats import (
    batches,
    bedrock,
    claude_code,
    codex,
    columns,
    har,
    journal,
    langfuse,
    langsmith,
    litellm,
    llm_cli,
    mlflow,
    otlp,
    phoenix,
    responses,
)
from lastword.audit.formats.exchange import Exchange
from lastword.jsontext import Json

Call = Exchange | Answer
"""What a format makes of a record. An `Answer` was judged by a guard; its time is as logged."""


class Session(Protocol):
    """The state of a file in which one call takes several records."""

    def take(self, record: Json) -> Iterator[Exchange]:
        """The calls that this record brings to an end."""

    def close(self) -> Iterator[Exchange]: ...


class Format(NamedTuple):
    """How to tell one format's records, and how to read them."""

    name: str
    keys: str
    """A record that fits has one of these keys, if any are given. They spare calls of `fits`."""
    fits: Callable[[Json], bool]
    read: Callable[[Json], Call | list[Exchange] | None] | None = None
    """Gives None for a record of something else, such as an embedding."""
    session: Callable[[], Session] | None = None
    """In place of `read`."""


# Where shapes overlap, the earlier one wins.
FORMATS = (
    Format("journal", "lastword", journal.fits, journal.read),
    Format("gemini-batch", "key status", batches.is_gemini, batches.read_gemini),
    Format("openai-batch", "custom_id", batches.is_openai, batches.read_openai),
    Format("anthropic-batch", "custom_id", batches.is_anthropic, batches.read_anthropic),
    Format("bedrock-batch", "modelOutput modelInput", bedrock.is_batch, bedrock.read_batch),
    Format("bedrock-log", "schemaType modelId", bedrock.is_invocation, bedrock.read_invocation),
    Format("litellm", "call_type", litellm.fits, litellm.read),
    Format("har", "startedDateTime", har.fits, har.read),
    Format("otlp", "spanId startTimeUnixNano", otlp.fits, otlp.read),
    Format("mlflow", "info trace spans", mlflow.fits, mlflow.read),
    Format("phoenix", "span_kind attributes.openinference.span.kind", phoenix.fits, phoenix.read),
    Format("spans", "context", phoenix.is_printed_span, phoenix.read),
    Format("langsmith", "run_type", langsmith.fits, langsmith.read),
    Format("langfuse", "traceId trace_id", langfuse.fits, langfuse.read),
    Format("llm", "datetime_utc", llm_cli.fits, llm_cli.read),
    Format("claude-code", claude_code.KEYS, claude_code.fits, session=claude_code.Transcript),
    Format("codex", "payload", codex.fits, session=codex.Rollout),
    Format("responses", "", responses.is_bare, responses.read_bare),
    Format("table", " ".join(columns.REASONS), columns.fits, columns.read),
    Format("responses", "response body error", responses.is_wrapped, responses.read_wrapped),
)
TELLING_KEYS = frozenset(key for format in FORMATS for key in format.keys.split())
SESSION_MARKS = re.compile(rb'"(?:parentUuid|leafUuid|parent_tool_use_id|session_meta|event_msg)"')
"""A file with one of these near its start may hold a session, and is read in one piece."""


def format_of(record: Json) -> Format | None:
    for candidate in _candidates(TELLING_KEYS.intersection(record)):
        if candidate.fits(record):
            return candidate
    return None


@lru_cache(maxsize=256)
def _candidates(keys: frozenset[str]) -> tuple[Format, ...]:
    return tuple(one for one in FORMATS if not one.keys or not keys.isdisjoint(one.keys.split()))
