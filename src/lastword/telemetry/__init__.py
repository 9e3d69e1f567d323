"""One record a call, sent to every sink. A sink that fails never fails the call."""

from collections.abc import Callable
from contextvars import Context

from lastword.ending import Ending
from lastword.policy import Policy
from lastword.record import CallRecord

# Not on first use: a stream that is left open ends at exit, when nothing can be imported.
from lastword.telemetry import callback, journal_writer, log_lines, otel

record_sinks: list[Callable[[CallRecord], None]] = []
"""Further sinks for every call of the process, whatever its policy."""


def report(ending: Ending, policy: Policy, began_in: Context | None = None) -> None:
    """Called once a call. `ending.record` is what the sinks write.

    `began_in` is the caller's context when the call began. A stream may end under another span.
    """
    if (record := ending.record) is not None:
        if policy.journal is not None:
            try:
                journal_writer.write(policy.journal, record)
            except Exception as error:
                log_lines.sink_failed(f"Writing the journal {str(policy.journal)!r}", error)
        try:
            log_lines.write(record)
        except Exception as error:
            log_lines.sink_failed("A log handler", error)
        try:
            otel.export(ending, record, began_in)
        except Exception as error:
            log_lines.sink_failed("OpenTelemetry", error)
        for sink in record_sinks:
            try:
                sink(record)
            except Exception as error:
                log_lines.sink_failed("A record sink", error)
    if policy.on_ending is not None:
        callback.call(policy.on_ending, ending)
