"""Prometheus metrics. One process counts what all the workers report, so they come summed."""

from collections import defaultdict
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics

from lastword.gateway.calllog import Entry
from lastword.gateway.worker import Report
from lastword.record import CallRecord
from lastword.telemetry.seen import Seen

OTHER = "(other)"
MOST_MODELS = MOST_LABELS = 100
MOST_PAIRS = 300
_LONGEST_VALUE = 100
_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30, 60, 120, 300, 600)
_SITE = ("upstream", "model", "label")

_Sums = defaultdict[tuple[Any, ...], int]
"""By counter and labels."""


class Names:
    """Clients choose models and labels, so only the first of them get series of their own."""

    def __init__(self) -> None:
        self._models, self._labels, self._pairs = map(Seen, (MOST_MODELS, MOST_LABELS, MOST_PAIRS))

    def of(self, record: CallRecord) -> tuple[str, str]:
        model, label = (record.model or "")[:_LONGEST_VALUE], (record.label or "")[:_LONGEST_VALUE]
        # Without a key that the upstream takes and a model that it has, nobody uses up a place.
        answered = any(200 <= (attempt.status or 0) < 300 for attempt in record.attempts)
        has_place = Seen.admits if answered else Seen.has
        if not has_place(self._models, model):
            model = OTHER
        if label and not (has_place(self._labels, label) and self._pairs.admits((model, label))):
            label = OTHER
        return model, label


class Metrics:
    """Owns the series."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self._names = Names()
        self._series = cache(lambda histogram, *labels: histogram.labels(*labels))

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"lastword_{name}", text, labels, registry=self.registry)

        def histogram(name: str, text: str) -> Histogram:
            name, labels = f"lastword_{name}_seconds", ("upstream", "model")
            return Histogram(name, text, labels, registry=self.registry, buckets=_SECONDS)

        self._calls = counter(
            "calls", "Generations, by their final ending.", *_SITE, "outcome", "finish", "cause"
        )
        self._first = counter(
            "first_endings", "Answers as the upstream first gave them.", *_SITE, "finish", "cause"
        )
        self._repairs = counter("repair_requests", "Requests after the first.", *_SITE, "action")
        self._tokens = counter("tokens", "As the upstream reported them.", *_SITE, "kind", "spent")
        self._responses = counter("responses", "Requests on any route.", "upstream", "status")
        self._errors = counter("gateway_errors", "The gateway's own errors.", "upstream", "code")
        self._unguarded = counter("unguarded", "Generations in no known dialect.", "upstream")
        self._duration = histogram("call_duration", "From the request to the final ending.")
        self._first_token = histogram("first_token", "A stream's time to its first token.")
        self._longest_gap = histogram("longest_gap", "A stream's longest silence after that.")
        self._open = Gauge("lastword_open_calls", "Requests under way.", registry=self.registry)
        self._in_flight = Gauge(
            "lastword_in_flight_bytes", "What open calls hold in memory.", registry=self.registry
        )
        self._workers = Gauge("lastword_workers", "Workers that answer.", registry=self.registry)

    def add(self, reports: list[Report]) -> None:
        self._workers.set(len(reports))
        self._open.set(sum(report.open_calls for report in reports))
        self._in_flight.set(sum(report.in_flight for report in reports))
        # Raising a counter costs several times what adding to a sum does.
        sums: _Sums = defaultdict(int)
        for report in reports:
            for entry in report.entries:
                self._count(entry, sums)
        for (counter, *labels), amount in sums.items():
            counter.labels(*labels).inc(amount)

    def _count(self, entry: Entry, sums: _Sums) -> None:
        upstream = entry.upstream
        sums[self._responses, upstream, entry.status] += 1
        if entry.error:
            sums[self._errors, upstream, entry.error] += 1
        if entry.is_unguarded:
            sums[self._unguarded, upstream] += 1
        if not (record := entry.record):
            return
        model, label = self._names.of(record)
        site = (upstream, model, label)
        sums[self._calls, *site, record.outcome, record.finish, record.cause or ""] += 1
        if record.outcome == "passed":
            return
        if record.outcome != "left" or len(record.attempts) > 1:
            sums[self._first, *site, record.first_finish, record.first_cause or ""] += 1
        for attempt in record.attempts:
            spent = "first" if attempt.action == "first" else "repair"
            if spent == "repair":
                sums[self._repairs, *site, attempt.action] += 1
            for kind, count in (
                ("input", attempt.input_tokens),
                ("output", attempt.output_tokens),
                ("reasoning", attempt.reasoning_tokens),
            ):
                if count and 0 < count < 1e15:
                    sums[self._tokens, *site, kind, spent] += count
        for histogram, seconds in (
            (self._duration, record.duration),
            (self._first_token, record.first_token),
            (self._longest_gap, record.longest_gap),
        ):
            if seconds is not None:
                self._series(histogram, upstream, model).observe(seconds)
