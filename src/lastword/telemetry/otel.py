"""OpenTelemetry, once the program has set a provider. Until then nothing of it is imported."""

import sys
from contextvars import Context
from typing import Any

from lastword.ending import Ending
from lastword.record import CallRecord

_TRACE, _METRICS = "opentelemetry.trace", "opentelemetry.metrics"


def export(ending: Ending, record: CallRecord, began_in: Context | None) -> None:
    if "opentelemetry" not in sys.modules:
        return
    tracing = _provider(_TRACE, "get_tracer_provider")
    metering = _provider(_METRICS, "get_meter_provider")
    if tracing is not None or metering is not None:
        from lastword.telemetry.otel_signals import emit

        if began_in is None:
            emit(ending, record, tracing, metering)
        else:
            began_in.copy().run(emit, ending, record, tracing, metering)


def _provider(module: str, getter: str) -> Any:
    get = getattr(sys.modules.get(module), getter, None)
    if get is None:
        return None
    provider = get()
    # The API's own providers are stand-ins that record nothing.
    return None if type(provider).__module__.startswith(module) else provider
