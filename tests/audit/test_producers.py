"""Logs as the real programs write them, of calls to the fake provider."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import anthropic.types.messages
import openai
import pytest

import lastword
from lastword.testing import FakeProvider
from tests.audit import logs
from tests.support import needs

ASK = {"model": "m", "messages": logs.MESSAGES}


@pytest.fixture
def fake():
    with FakeProvider() as provider:
        yield provider


def test_a_guards_journal(fake, tmp_path):
    path = tmp_path / "journal.jsonl"
    plain = openai.OpenAI(base_url=fake.url, api_key="fake")
    lastword.guard(plain, journal=path, label="titles").chat.completions.create(
        **ASK, max_tokens=99
    )
    observer = lastword.guard(plain, lastword.Policy.observe(journal=path))
    observer.chat.completions.create(**ASK, max_tokens=99)
    with observer.chat.completions.create(**ASK, stream=True) as stream:
        next(stream)
    report = lastword.audit.run(path)
    assert report.first_cause["output_budget"] == 2
    assert (report.outcomes["repaired"], report.incomplete, report.total) == (1, 1, 3)
    assert {group.label for group in report.groups} == {"titles", None}


def test_the_first_releases_journal():
    path = Path(__file__).parents[1] / "telemetry" / "journals" / "v1.jsonl"
    report = lastword.audit.run(path)
    assert (report.total, report.unreadable) == (len(path.read_bytes().splitlines()), 0)


FETCH = """async ([model, stream]) => {
    const body = JSON.stringify({model, stream, max_tokens: model == "small" ? 20 : 999,
                                 messages: [{role: "user", content: "Hi"}]});
    const headers = {"content-type": "application/json"};
    try { await (await fetch("/v1/chat/completions", {method: "POST", headers, body})).text() }
    catch {}
}"""


def test_chromiums_archive(browser, fake, tmp_path):
    context = browser.new_context(record_har_path=tmp_path / "a.har", record_har_content="embed")
    page = context.new_page()
    page.goto(f"{fake.url}/v1/models")
    for call in (["m", False], ["m", True], ["small", True], ["close", True], ["reset", True]):
        page.evaluate(FETCH, call)
    context.close()
    report = lastword.audit.run(tmp_path / "a.har")
    assert {group.model: group.finish for group in report.groups} == {
        "m": {"stop": 2},
        "small": {"length": 1},
        "close": {"interrupted": 1},
        "reset": {"interrupted": 1},
    }
    assert (report.incomplete, report.unreadable, report.ignored >= 1) == (3, 0, True)


LITELLM = """
import json, sys, threading
import litellm
from litellm.integrations.custom_logger import CustomLogger

logged = threading.Semaphore(0)

class Lines(CustomLogger):
    def log_success_event(self, kwargs, *_, **__):
        with open(sys.argv[2], "a") as file:
            print(json.dumps(kwargs["standard_logging_object"], default=str), file=file)
        logged.release()
    log_failure_event = log_success_event

litellm.callbacks = [Lines()]
for cap, stream in [(999, False), (20, True), (20, False), (5000, False)]:
    try:
        list(litellm.completion(
            "openai/m", [{"role": "user", "content": "Hi"}], api_base=sys.argv[1], api_key="fake",
            max_tokens=cap, stream=stream, metadata={"tags": ["titles"]},
        ))
    except litellm.BadRequestError:
        pass
    assert logged.acquire(timeout=20)
    litellm.turn_off_message_logging = stream
"""


def test_litellms_payload(fake, tmp_path):
    if not find_spec("litellm"):
        needs.missing("litellm")
    fake.output_limit = 1000
    subprocess.run([sys.executable, "-c", LITELLM, fake.url, tmp_path / "log"], check=True)
    [group] = lastword.audit.run(tmp_path / "log").groups
    assert (group.model, group.label) == ("m", "titles")
    assert group.finish == {"stop": 1, "length": 2, "error": 1}
    assert group.cause["output_budget"] == 2


EXPORTER = """
import json, sys
from opentelemetry.exporter.otlp.json.file.trace_exporter import FileSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(FileSpanExporter(sys.argv[1])))
for attributes in json.load(sys.stdin):
    provider.get_tracer("app").start_span("chat", attributes=attributes).end()
provider.shutdown()
"""


def test_opentelemetrys_exporter(fake, tmp_path):
    from lastword.telemetry import otel_conventions as conventions

    with lastword.capture() as endings:
        client = lastword.guard(openai.OpenAI(base_url=fake.url, api_key="fake"), label="titles")
        client.chat.completions.create(**ASK, max_tokens=99)
    [ending] = endings
    record = ending.record
    ours = conventions.call_site(record) | conventions.verdict(record)
    theirs = {
        "gen_ai.request.model": "other",
        "gen_ai.request.max_tokens": 64,
        "gen_ai.response.finish_reasons": ["stop", "length"],
        "gen_ai.usage.output_tokens": 128,
    }
    spans = [ours | conventions.details(ending, record), theirs, {"http.route": "/"}]
    python = needs.tool_path("otlp-json/bin/python")
    subprocess.run(
        [python, "-c", EXPORTER, tmp_path / "log"], input=json.dumps(spans).encode(), check=True
    )
    report = lastword.audit.run(tmp_path / "log")
    assert (report.first_cause, report.ignored) == ({"output_budget": 2}, 1)
    assert {group.name: group.outcomes for group in report.groups} == {
        "m / titles": {"repaired": 1},
        "other": {"incomplete": 1},
    }


def test_anthropics_sdk_reads_and_writes_the_sample(audit):
    model = anthropic.types.messages.MessageBatchIndividualResponse
    records = [*logs.RECORDS["anthropic-batch"], {"custom_id": "d", "result": {"type": "expired"}}]
    dumped = [model.model_validate(record).model_dump(mode="json") for record in records]
    assert audit(dumped).redo == ["b", "c", "d"]
