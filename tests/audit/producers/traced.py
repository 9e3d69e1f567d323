"""Calls the fake provider under a real tracing library, and saves what that library records.

    python traced.py LIBRARY BASE_URL FOLDER

It runs in an environment of its own, and talks to nothing but BASE_URL and servers that it starts.
"""

import json
import os
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import openai

LIBRARY, URL, FOLDER = sys.argv[1], sys.argv[2], Path(sys.argv[3])
ASK = [{"role": "user", "content": "Hi"}]
# The model's name chooses the fake provider's fault. Each has a cap, and streams or does not.
CALLS = [
    ("whole", 999, False),
    ("whole", 999, True),
    ("small", 20, False),
    ("small", 20, True),
    ("close-always", 999, True),
    ("rate_limit-always", 999, False),
]


def call_each(client):
    for model, cap, stream in CALLS:
        with suppress(openai.APIError):
            more = {"stream_options": {"include_usage": True}} if stream else {}
            ask = {"model": model, "messages": ASK, "max_tokens": cap, "stream": stream}
            list(client.chat.completions.create(**ask, **more))


def new_client():
    return openai.OpenAI(base_url=URL, api_key="fake", max_retries=0)


def save(name, records):
    (FOLDER / name).write_text("".join(json.dumps(one, default=str) + "\n" for one in records))


def collector(bodies):
    """The URL of a server that keeps the body of each request."""

    class Keep(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["content-length"] or 0)))
            self.send_response(200)
            self.send_header("content-length", "2")
            self.end_headers()
            self.wfile.write(b"{}")

        do_PATCH = do_GET = do_POST

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Keep)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def in_memory():
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter


def save_spans(name, exporter):
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    save(name, [MessageToDict(encode_spans(exporter.get_finished_spans()))])


def openinference():
    from openinference.instrumentation.openai import OpenAIInstrumentor

    provider, exporter = in_memory()
    if phoenix := os.environ.get("PHOENIX_COLLECTOR_ENDPOINT"):
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor

        provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{phoenix}/v1/traces")))
    OpenAIInstrumentor().instrument(tracer_provider=provider)
    call_each(new_client())
    save_spans("openinference.jsonl", exporter)
    console = "\n".join(span.to_json() for span in exporter.get_finished_spans())
    (FOLDER / "console.json").write_text(console)
    if phoenix:
        _export_from_phoenix(phoenix)


def _export_from_phoenix(url):
    import time

    from phoenix.client import Client

    spans = Client(base_url=url).spans
    while len(frame := spans.get_spans_dataframe(project_identifier="default")) < len(CALLS):
        time.sleep(0.2)
    frame.to_csv(FOLDER / "phoenix.csv")
    frame.to_parquet(FOLDER / "phoenix.parquet")
    frame.to_json(FOLDER / "phoenix-frame.jsonl", orient="records", lines=True)
    save("phoenix.jsonl", spans.get_spans(project_identifier="default"))


def langfuse():
    from langfuse import Langfuse
    from langfuse.openai import OpenAI

    provider, exporter = in_memory()
    keys = {"public_key": "pk-fake", "secret_key": "sk-fake"}
    Langfuse(**keys, base_url=collector([]), tracer_provider=provider)
    call_each(OpenAI(base_url=URL, api_key="fake", max_retries=0))
    save_spans("langfuse-spans.jsonl", exporter)


def langsmith():
    from langchain_core.tracers import LangChainTracer
    from langchain_openai import ChatOpenAI
    from langsmith import Client, tracing_context
    from langsmith.schemas import Run
    from langsmith.wrappers import wrap_openai

    def save_runs(name):
        runs = {}
        for update in map(json.loads, filter(None, bodies)):
            runs.setdefault(update["id"], {}).update({k: v for k, v in update.items() if v})
        bodies.clear()
        save(name, (Run(**run).model_dump(mode="json") for run in runs.values()))

    bodies = []
    client = Client(api_url=collector(bodies), api_key="fake", auto_batch_tracing=False)
    with tracing_context(enabled=True, client=client):
        call_each(wrap_openai(new_client()))
    save_runs("langsmith.jsonl")
    tracer = LangChainTracer(client=client)
    for model, cap, stream in CALLS:
        chat = ChatOpenAI(model=model, base_url=URL, api_key="fake", max_tokens=cap, max_retries=0)
        with suppress(openai.APIError):
            list((chat.stream if stream else chat.invoke)("Hi", {"callbacks": [tracer]}))
    tracer.wait_for_futures()
    save_runs("langchain.jsonl")


def mlflow():
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.chdir(FOLDER)
    import mlflow

    mlflow.set_tracking_uri("sqlite:///.mlflow.db")
    mlflow.openai.autolog()
    call_each(new_client())
    mlflow.flush_trace_async_logging()
    save("mlflow.jsonl", (t.to_dict() for t in mlflow.search_traces(return_type="list")))
    frame = mlflow.search_traces()
    frame.to_csv("mlflow.csv")
    frame.drop(columns="state").to_json("mlflow-frame.jsonl", orient="records", lines=True)


globals()[LIBRARY]()
