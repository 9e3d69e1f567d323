"""A call in the words of OpenTelemetry's conventions for generative AI."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from lastword.ending import Ending, Finish
from lastword.profiles.telemetry_names import operation_name, provider_name
from lastword.record import CallRecord

Attributes = dict[str, Any]

_LONGEST_VALUE = 200


def call_site(record: CallRecord) -> Attributes:
    """What the span and every metric share."""
    return _present(
        {
            **_server(record.upstream, record.dialect),
            "gen_ai.operation.name": operation_name(record.dialect),
            "gen_ai.request.model": record.model,
            "gen_ai.response.model": record.response_model,
            "lastword.label": record.label,
        }
    )


def verdict(record: CallRecord) -> Attributes:
    return _present(
        {
            "lastword.outcome": record.outcome,
            "lastword.first_finish": record.first_finish,
            "lastword.first_cause": record.first_cause,
            "lastword.finish": record.finish,
            "lastword.cause": record.cause,
        }
    )


def details(ending: Ending, record: CallRecord) -> Attributes:
    """What only the span has."""
    # The verdict, not the provider's label: a cut that was labelled `stop` must not count as one.
    reasons = [_finish_reason(choice.finish) for choice in ending.choices or (ending,)]
    usage = ending.usage
    return _present(
        {
            "gen_ai.request.max_tokens": record.attempts[0].cap if record.attempts else None,
            "gen_ai.request.stream": record.stream,
            "gen_ai.request.choice.count": len(ending.choices) or None,
            "gen_ai.response.id": record.id,
            "gen_ai.response.finish_reasons": reasons,
            "gen_ai.response.time_to_first_chunk": first_chunk(record),
            "gen_ai.usage.input_tokens": usage.prompt_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens or None,
            "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens or None,
            # The same, under the name that the conventions' Python package has for it.
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens or None,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
            "lastword.dialect": record.dialect,
            "lastword.raw": None if record.raw is None else str(record.raw),
            "lastword.rule": record.rule,
            "lastword.categories": [_clean(name) for name in record.categories] or None,
            "lastword.actions": [attempt.action for attempt in record.attempts] or None,
            "lastword.longest_gap": record.longest_gap,
        }
    )


def first_chunk(record: CallRecord) -> float | None:
    return record.first_token if record.stream else None


def error_type(record: CallRecord) -> str | None:
    """Set when the caller wanted a whole answer and did not get one."""
    if record.outcome == "passed" and record.attempts and record.attempts[0].status:
        return str(record.attempts[0].status)
    failed = record.outcome in ("observed", "marked", "raised", "passed")
    return str(record.finish) if failed else None


def _finish_reason(finish: Finish) -> str:
    return "tool_call" if finish is Finish.TOOL_USE else str(finish)


@lru_cache(maxsize=256)
def _server(upstream: str, dialect: str) -> Mapping[str, Any]:
    host = port = None
    with suppress(ValueError):
        url = urlsplit(upstream)
        host = url.hostname
        port = url.port or {"http": 80, "https": 443}.get(url.scheme)
    provider = provider_name(host or "", dialect)
    return {"gen_ai.provider.name": provider, "server.address": host, "server.port": port}


def _present(attributes: Attributes) -> Attributes:
    return {
        name: _clean(value) if isinstance(value, str) else value
        for name, value in attributes.items()
        if value is not None
    }


def _clean(text: str) -> str:
    """A plain `str` of valid Unicode: an exporter drops a whole batch for half a surrogate pair."""
    return text[:_LONGEST_VALUE].encode(errors="replace").decode()
