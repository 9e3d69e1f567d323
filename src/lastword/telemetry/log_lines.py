"""The logger "lastword": a line a call, and the few warnings that every program should see."""

import logging
import os
from contextlib import suppress

import msgspec

from lastword.ending import Finish, summary_of
from lastword.record import CallRecord, Outcome
from lastword.telemetry.seen import Seen

log = logging.getLogger("lastword")

LEVELS: dict[Outcome, int] = {
    "whole": logging.DEBUG,
    "repaired": logging.INFO,
    "accepted": logging.INFO,
    "passed": logging.INFO,
    "left": logging.INFO,
    "observed": logging.WARNING,
    "marked": logging.WARNING,
    "raised": logging.WARNING,
}

_LONGEST_VALUE = 200
_repaired_labels = Seen(1000)
_failures = Seen(100)


def write(record: CallRecord) -> None:
    level = LEVELS[record.outcome]
    # With no handler at all, logging would print warnings to standard error by itself.
    if log.isEnabledFor(level) and log.hasHandlers():
        _log(level, record, "%s: %s", record.outcome, _story(record))
    was_cut = record.first_finish is Finish.LENGTH
    if len(record.attempts) > 1 and _repaired_labels.is_new((record.label, was_cut)):
        _log(
            logging.WARNING,
            record,
            "An answer%s ended in %s, so lastword sent %s.%s This warning is given once for each"
            " label.",
            "" if record.label is None else f" under the label {_quoted(record.label)}",
            summary_of(record.first_finish, record.first_cause),
            _more_requests(len(record.attempts) - 1),
            " If that ending is expected there, add 'length' to Policy.accept." if was_cut else "",
        )


def sink_failed(sink: str, error: BaseException) -> None:
    """Says so once. An exception's message and traceback may quote the answer, so neither shows."""
    kind = type(error).__name__
    if isinstance(error, OSError) and type(error.errno) is int:
        kind += f" ({os.strerror(error.errno)})"
    if _failures.is_new((sink, kind)):
        # The sink that failed may be logging itself.
        with suppress(Exception):
            log.warning("%s failed with %s. Calls go on; this is said only once.", sink, kind)


def _log(level: int, record: CallRecord, message: str, *values: object) -> None:
    # Plain values, which JSON formatters and log exporters all accept.
    log.log(level, message, *values, extra={"lastword": msgspec.to_builtins(record)})


def _story(record: CallRecord) -> str:
    story = summary_of(record.finish, record.cause)
    if len(record.attempts) > 1:
        story += f" after {summary_of(record.first_finish, record.first_cause)}"
    facts = {
        "label": record.label,
        "model": record.model,
        "upstream": record.upstream or None,
        "raw": record.raw,
        "status": record.attempts[0].status if record.outcome == "passed" else None,
        "requests": len(record.attempts),
    }
    pairs = (f"{name}={_quoted(value)}" for name, value in facts.items() if value is not None)
    return f"{story} {' '.join(pairs)} duration={record.duration:.3f}"


def _more_requests(count: int) -> str:
    return "one more request" if count == 1 else f"{count} more requests"


def _quoted(value: str | int) -> str:
    """`repr` escapes line breaks, terminal controls and whatever else is not printable."""
    return repr(value[:_LONGEST_VALUE] if isinstance(value, str) else value)
