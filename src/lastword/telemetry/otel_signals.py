"""A call's span and metrics."""

import os
from functools import lru_cache

from opentelemetry.metrics import Histogram, MeterProvider
from opentelemetry.trace import SpanKind, StatusCode, Tracer, TracerProvider

from lastword.ending import Ending
from lastword.record import CallRecord
from lastword.telemetry import otel_conventions as conventions
from lastword.telemetry.otel_conventions import Attributes
from lastword.telemetry.seen import Seen

# The conventions' buckets. The SDK's own are for milliseconds.
_SECONDS = [0.01 * 2**power for power in range(14)]
_TOKENS = [4.0**power for power in range(14)]

_CHOSEN_BY_OUTSIDERS = (
    "gen_ai.request.model",
    "gen_ai.response.model",
    "lastword.label",
    "server.address",
)
MOST_VALUES = 200
"""Of each attribute that outsiders choose, in metrics. Later values count as `other`."""


def emit(
    ending: Ending,
    record: CallRecord,
    tracing: TracerProvider | None,
    metering: MeterProvider | None,
) -> None:
    disabled = os.environ.get("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "").split(",")
    if "lastword" in map(str.strip, disabled):
        return
    site, verdict = conventions.call_site(record), conventions.verdict(record)
    failure = {"error.type": kind} if (kind := conventions.error_type(record)) else {}
    if tracing is not None:
        attributes = site | verdict | failure | conventions.details(ending, record)
        _write_span(_tracer(tracing), record, attributes)
    if metering is not None:
        _instruments(metering).count(ending, record, site, verdict, failure)


def _write_span(tracer: Tracer, record: CallRecord, attributes: Attributes) -> None:
    name = f"{attributes['gen_ai.operation.name']} {attributes.get('gen_ai.request.model', '')}"
    start = round(record.time * 1e9)
    span = tracer.start_span(
        name.rstrip(), kind=SpanKind.CLIENT, attributes=attributes, start_time=start
    )
    if "error.type" in attributes:
        span.set_status(StatusCode.ERROR, str(record.cause or record.finish))
    span.end(start + round(record.duration * 1e9))


@lru_cache(maxsize=1)
def _tracer(provider: TracerProvider) -> Tracer:
    return provider.get_tracer("lastword")


class _Instruments:
    def __init__(self, provider: MeterProvider) -> None:
        meter = provider.get_meter("lastword")

        def histogram(name: str, unit: str, description: str, buckets: list[float]) -> Histogram:
            return meter.create_histogram(
                f"gen_ai.client.{name}",
                unit,
                description,
                explicit_bucket_boundaries_advisory=buckets,
            )

        self._tokens = histogram("token.usage", "{token}", "Tokens, repairs included.", _TOKENS)
        self._duration = histogram("operation.duration", "s", "Time to the ending.", _SECONDS)
        self._first_chunk = histogram(
            "operation.time_to_first_chunk", "s", "Time to a stream's first token.", _SECONDS
        )
        self._endings = meter.create_counter("lastword.endings", "{call}", "Calls, by ending.")
        self._repairs = meter.create_counter(
            "lastword.repairs", "{request}", "Requests after a call's first, by action."
        )
        self._seen = {name: Seen(MOST_VALUES) for name in _CHOSEN_BY_OUTSIDERS}

    def count(
        self,
        ending: Ending,
        record: CallRecord,
        site: Attributes,
        verdict: Attributes,
        failure: Attributes,
    ) -> None:
        site = site | {
            name: "other"
            for name, seen in self._seen.items()
            if name in site and not seen.admits(site[name])
        }
        self._endings.add(1, site | verdict)
        self._duration.record(record.duration, site | failure)
        if (first_chunk := conventions.first_chunk(record)) is not None:
            self._first_chunk.record(first_chunk, site)
        usage = ending.usage
        for kind, tokens in (("input", usage.prompt_tokens), ("output", usage.output_tokens)):
            if tokens is not None:
                self._tokens.record(tokens, site | {"gen_ai.token.type": kind})
        for attempt in record.attempts[1:]:
            repair = {"lastword.action": attempt.action, "lastword.outcome": record.outcome}
            self._repairs.add(1, site | repair)


_instruments = lru_cache(maxsize=1)(_Instruments)
