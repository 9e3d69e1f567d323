"""A marker in prompts, answers, errors and keys reaches nothing that is logged or shown."""

import json
import logging
import subprocess
import sys
import traceback
from pathlib import Path

import httpx
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from rich.pretty import pretty_repr

import lastword
from lastword.testing import ALWAYS, FakeProvider
from tests.fuzz.targets import REQUESTS
from tests.gateway.running import running

MARKER = "zq7marker"
TEXT = f"The word {MARKER} is in each part of this answer, like {MARKER} here. " * 3
SCRIPTS = [
    lambda turn: turn,
    lambda turn: turn.close(20),
    lambda turn: turn.cut(20, times=ALWAYS),
    lambda turn: turn.filter(),
    lambda turn: turn.refusal(MARKER),
    lambda turn: turn.loop(text=MARKER),
    lambda turn: turn.error(message=f"Could not process: {MARKER}", times=ALWAYS),
    lambda turn: turn.http_error(400, f"Bad prompt: {MARKER}"),
    lambda turn: turn.tool_call("f", f'{{"a": "{MARKER}'),
]


def traffic(fake, client, url):
    """Yields each call's response or exception."""
    for path, fields in REQUESTS:
        request = json.loads(json.dumps(fields).replace("Go.", MARKER))
        for script in SCRIPTS[: -1 if "prompt" in fields else None]:
            fake.clear()
            script(fake.answer(TEXT))
            secrets = {"params": {"key": MARKER}, "headers": {"authorization": f"Bearer {MARKER}"}}
            try:
                yield client.post(url + path, json=request, **secrets)
            except (lastword.LastwordError, httpx.TransportError) as error:
                yield error


def in_process(journal):
    """Everything that is shown. It has a process of its own, as OpenTelemetry is set up once."""
    spans, meters, shown = InMemorySpanExporter(), InMemoryMetricReader(), []
    trace.set_tracer_provider(provider := TracerProvider())
    provider.add_span_processor(SimpleSpanProcessor(spans))
    metrics.set_meter_provider(MeterProvider([meters]))
    logger = logging.getLogger("lastword")
    logger.setLevel(logging.DEBUG)
    logger.addFilter(lambda record: shown.append(f"{record.getMessage()} {vars(record)}"))
    policy = lastword.Policy(max_wait=0, journal=journal)
    with FakeProvider() as fake, lastword.capture() as endings:
        client = lastword.guard(httpx.Client(transport=fake.transport()), policy)
        url = f"http://user:{MARKER}@127.0.0.1"
        for error in traffic(fake, client, url):
            if isinstance(error, Exception):
                shown += [repr(error), *traceback.format_exception(error)]
    assert sum(MARKER in ending.text for ending in endings) > 50
    shown += [f"{e!r} {e.advice} {e.tool_calls} {e.record} {pretty_repr(e)}" for e in endings]
    shown += [span.to_json() for span in spans.get_finished_spans()]
    return "\n".join([*shown, meters.get_metrics_data().to_json(), Path(journal).read_text()])


def test_the_library(tmp_path):
    code = "import sys, tests.test_privacy as this; print(this.in_process(sys.argv[1]))"
    command = [sys.executable, "-c", code, tmp_path / "journal.jsonl"]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for sink in ("Traceback", "gen_ai.response.finish_reasons", '"lastword":2', "levelname"):
        assert sink in result.stdout
    assert MARKER not in result.stdout + result.stderr


def test_the_gateway_and_the_audit(tmp_path):
    journal, page = tmp_path / "journal.jsonl", tmp_path / "report.html"
    with (
        FakeProvider() as fake,
        running(tmp_path, "--upstream", fake.url, "--journal", str(journal)) as gateway,
        httpx.Client(headers={"lastword-max-wait": "0"}, trust_env=False) as client,
    ):
        calls = len(list(traffic(fake, client, gateway.url)))
        shown = client.get(f"{gateway.admin}/metrics").text
    assert len(journal.read_text().splitlines()) == calls
    audit = [sys.executable, "-m", "lastword", "audit", journal, "--html", page]
    shown += subprocess.run(audit, capture_output=True, text=True).stdout
    shown += page.read_text() + journal.read_text() + gateway.log_file.read_text()
    assert MARKER not in shown
