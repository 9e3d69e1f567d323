"""Guarded calls to the fake provider, as the real OpenTelemetry SDK receives them."""

import time
import uuid
from types import SimpleNamespace

import anthropic
import httpx2
import openai
import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import lastword
from lastword.telemetry import journal, report
from lastword.telemetry.otel_signals import MOST_VALUES
from lastword.testing import TEXT, FakeProvider
from tests.support.wire import chat
from tests.telemetry.records import ending_of, record


def ask(model="m"):
    """A new prompt each time, since the fake provider takes a repeated one for a retry."""
    prompt = {"role": "user", "content": f"SECRET {uuid.uuid4()}"}
    return {"model": model, "messages": [prompt], "max_tokens": 500}


@pytest.fixture
def otel(monkeypatch):
    exporter, reader, tracing = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
    tracing.add_span_processor(SimpleSpanProcessor(exporter))
    # The public setters work only once in a process.
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", tracing)
    monkeypatch.setattr(metrics._internal, "_METER_PROVIDER", MeterProvider([reader]))

    def points(name):
        data = reader.get_metrics_data()
        found = data.resource_metrics[0].scope_metrics[0].metrics if data else ()
        return [p for metric in found if metric.name == name for p in metric.data.data_points]

    return SimpleNamespace(spans=exporter.get_finished_spans, points=points, tracing=tracing)


@pytest.fixture
def fake():
    with FakeProvider() as fake:
        yield fake


def completions(fake, **policy):
    client = openai.OpenAI(base_url=fake.url, api_key="SECRET", max_retries=0)
    return lastword.guard(client, **policy).chat.completions


def test_a_repaired_call_is_one_span_under_the_callers(otel, fake):
    fake.answer().stall(seconds=0.05, at=0)
    fake.answer().reasoning(tokens=8)
    create = completions(fake, label="stories").create
    with trace.get_tracer("app").start_as_current_span("job"):
        create(**ask())
        reply = create(**ask("n") | {"max_tokens": 100})
    slow, span, job = otel.spans()
    assert slow.end_time - slow.start_time >= 50e6
    assert job.start_time <= slow.start_time < slow.end_time <= span.start_time
    assert span.start_time < span.end_time <= job.end_time
    assert (span.name, span.kind, span.parent) == ("chat n", trace.SpanKind.CLIENT, job.context)
    assert span.status.is_unset
    attributes = dict(span.attributes)
    assert attributes.pop("gen_ai.response.id")
    assert attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "n",
        "gen_ai.response.model": "n",
        "gen_ai.request.max_tokens": 100,
        "gen_ai.request.stream": False,
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": reply.usage.prompt_tokens,
        "gen_ai.usage.output_tokens": reply.usage.completion_tokens,
        "gen_ai.usage.reasoning.output_tokens": 16,
        "server.address": "127.0.0.1",
        "server.port": int(fake.url.rpartition(":")[2]),
        "lastword.label": "stories",
        "lastword.dialect": "openai-chat",
        "lastword.outcome": "repaired",
        "lastword.first_finish": "length",
        "lastword.first_cause": "output_budget",
        "lastword.finish": "stop",
        "lastword.cause": "end_turn",
        "lastword.raw": "stop",
        "lastword.actions": ("first", "raise_budget"),
    }


def test_metrics_count_calls_repairs_and_every_token(otel, fake):
    fake.answer()
    fake.answer().cut()
    fake.answer().filter()
    create = completions(fake).create
    create(**ask())
    create(**ask())
    with pytest.raises(lastword.Filtered):
        create(**ask())
    endings = {p.attributes["lastword.outcome"]: p.value for p in otel.points("lastword.endings")}
    assert endings == {"whole": 1, "repaired": 1, "raised": 1}
    (repair,) = otel.points("lastword.repairs")
    assert (repair.value, repair.attributes["lastword.action"]) == (1, "raise_budget")
    usage = {p.attributes["gen_ai.token.type"]: p for p in otel.points("gen_ai.client.token.usage")}
    assert (usage["input"].count, usage["output"].sum) == (3, fake.output_tokens)
    durations = otel.points("gen_ai.client.operation.duration")
    assert {p.attributes.get("error.type"): p.count for p in durations} == {
        None: 2,
        "content_filter": 1,
    }
    assert durations[0].explicit_bounds[:2] == (0.01, 0.02)
    assert otel.spans()[2].status.status_code is trace.StatusCode.ERROR


async def test_a_stream_belongs_to_the_span_that_it_began_in(otel, fake, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_OPEN_TELEMETRY", "false")  # Its own span would come between.
    fake.tool_call("f", text="x")
    client = lastword.guard(anthropic.AsyncAnthropic(base_url=fake.url, api_key="fake"))
    tracer = trace.get_tracer("app")
    with tracer.start_as_current_span("handler") as handler:
        stream = await client.messages.create(**ask(), stream=True)
    with tracer.start_as_current_span("sender"):
        assert [event async for event in stream]
    span = otel.spans()[1]
    assert span.parent == handler.get_span_context()
    assert span.attributes["gen_ai.provider.name"] == "anthropic"
    assert span.attributes["gen_ai.response.finish_reasons"] == ("tool_call",)
    (first,) = otel.points("gen_ai.client.operation.time_to_first_chunk")
    assert 0 < first.sum == span.attributes["gen_ai.response.time_to_first_chunk"]


def claude(**usage):
    content = [{"type": "text", "text": "Yes."}]
    return {"type": "message", "content": content, "stop_reason": "end_turn", "usage": usage}


def converse(**usage):
    message = {"role": "assistant", "content": [{"text": "Yes."}]}
    return {"output": {"message": message}, "stopReason": "end_turn", "usage": usage}


def gemini(**usage):
    candidate = {"content": {"parts": [{"text": "Yes."}]}, "finishReason": "STOP"}
    return {"candidates": [candidate], "usageMetadata": usage}


def chat_with_cache(prompt):
    details = {"cached_tokens": 900, "cache_write_tokens": 90}
    return chat(usage={"prompt_tokens": prompt, "prompt_tokens_details": details})


@pytest.mark.parametrize(
    ("path", "body", "written"),
    [
        (
            "/v1/messages",
            claude(input_tokens=10, cache_read_input_tokens=900, cache_creation_input_tokens=90),
            90,
        ),
        (
            "/model/m/converse",
            converse(inputTokens=10, cacheReadInputTokens=900, cacheWriteInputTokens=90),
            90,
        ),
        (
            "/v1beta/models/m:generateContent",
            gemini(promptTokenCount=1000, cachedContentTokenCount=900),
            None,
        ),
        ("/v1/chat/completions", chat_with_cache(prompt=1000), 90),
        ("/v1/chat/completions", chat_with_cache(prompt=10), 90),
    ],
)
def test_the_input_count_has_cached_tokens_once(otel, path, body, written):
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=body))
    with lastword.http_client(transport=transport) as client:
        client.post(f"http://127.0.0.1{path}", json=ask() | {"contents": []})
    found = otel.spans()[0].attributes
    assert found["gen_ai.usage.input_tokens"] == 1000
    assert found["gen_ai.usage.cache_read.input_tokens"] == 900
    assert found.get("gen_ai.usage.cache_write.input_tokens") == written
    usage = {p.attributes["gen_ai.token.type"]: p for p in otel.points("gen_ai.client.token.usage")}
    assert usage["input"].sum == 1000


def test_a_mislabelled_cut_is_not_reported_as_stop(otel, fake):
    fake.answer().cut(at=10, label="stop")
    completions(fake, accept={"length"}).create(**ask())
    (span,) = otel.spans()
    assert span.attributes["gen_ai.response.finish_reasons"] == ("length",)
    assert (span.attributes["lastword.raw"], span.status.is_unset) == ("stop", True)


def test_no_sink_holds_a_prompt_an_answer_or_a_key(otel, fake, tmp_path, caplog):
    caplog.set_level("DEBUG", "lastword")
    fake.answer("SECRET " + TEXT).cut()
    fake.answer().refusal("SECRET")
    fake.answer().http_error(400, "SECRET")
    create = completions(fake, journal=tmp_path / "journal").create
    create(**ask())
    for error in (lastword.Refused, openai.BadRequestError):
        with pytest.raises(error):
            create(**ask())
    lines = (tmp_path / "journal").read_text().splitlines()
    assert [journal.decode(line).outcome for line in lines] == ["repaired", "raised", "passed"]
    assert abs(journal.decode(lines[0]).time - time.time()) < 60
    assert otel.spans()[2].attributes["error.type"] == "400"
    assert len(caplog.records) == 4
    logged = [vars(line) for line in caplog.records]
    spans = [span.to_json() for span in otel.spans()]
    assert "SECRET" not in str((lines, logged, spans, otel.points("lastword.endings")))


@pytest.mark.parametrize(
    ("upstream", "dialect", "provider", "port"),
    [
        ("https://team.openai.azure.com", "openai-responses", "azure.ai.openai", 443),
        ("https://x.cognitiveservices.azure.com", "openai-chat", "azure.ai.openai", 443),
        ("https://api.anthropic.com", "openai-chat", "anthropic", 443),
        ("https://bedrock-proxy.example.com", "anthropic", "anthropic", 443),
        ("https://bedrock-runtime.eu-west-1.amazonaws.com", "anthropic", "aws.bedrock", 443),
        ("https://europe-west4-aiplatform.googleapis.com", "gemini", "gcp.vertex_ai", 443),
        ("http://[::1]:11434", "ollama", "ollama", 11434),
        ("http://[broken", "gemini", "gcp.gen_ai", None),
    ],
)
def test_the_provider_is_told_by_host_and_else_by_dialect(otel, upstream, dialect, provider, port):
    report(ending_of(record(upstream=upstream, dialect=dialect)), lastword.Policy())
    found = otel.spans()[0].attributes
    assert (found["gen_ai.provider.name"], found.get("server.port")) == (provider, port)


def test_outside_names_are_bounded_in_metrics(otel):
    for n in [*range(MOST_VALUES + 50), 0]:
        report(ending_of(record(model=f"m{n}", label="\ud83d" * 999)), lastword.Policy())
    points = otel.points("lastword.endings")
    counts = {point.attributes["gen_ai.request.model"]: point.value for point in points}
    assert (len(counts), counts["other"], counts["m0"]) == (MOST_VALUES + 1, 50, 2)
    assert points[0].attributes["lastword.label"] == "?" * 200


def test_the_usual_variable_turns_it_off(otel, monkeypatch):
    monkeypatch.setenv("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "redis, lastword")
    report(ending_of(record()), lastword.Policy())
    assert not otel.spans() and not otel.points("lastword.endings")


def test_a_failing_sampler_does_not_fail_the_call(otel, fake, caplog, monkeypatch):
    def fail(*arguments, **keywords):
        raise RuntimeError("SECRET")

    monkeypatch.setattr(otel.tracing.sampler, "should_sample", fail)
    for _ in range(2):
        assert completions(fake).create(**ask()).choices[0].message.content == TEXT
    (message,) = caplog.messages
    assert message.startswith("OpenTelemetry failed with RuntimeError.")
