"""Workers, drains, the log and the metrics."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import httpx
import psutil
import pytest

from lastword import Finish
from lastword.gateway import metrics
from lastword.gateway.calllog import Entry
from lastword.gateway.worker import Report
from lastword.record import AttemptRecord, CallIds, CallRecord
from lastword.telemetry import journal
from tests.gateway.raw_upstream import HANG, STOP, says, stream_head, whole
from tests.gateway.running import is_listening, running, wait_for
from tests.support import wire

CHAT = "/v1/chat/completions"
ALONE = {"Connection": "close"}


@pytest.mark.parametrize("workers", [1, 2])
def test_a_drain_loses_no_call(tmp_path, upstream, http, workers):
    go_on = threading.Event()
    options = ("--upstream", upstream.url, "--workers", workers, "--journal", "calls.jsonl")
    with running(tmp_path, *options) as gateway, ThreadPoolExecutor() as pool:
        assert http.get(gateway.admin + "/readyz").status_code == 200
        idle = HTTPConnection("127.0.0.1", gateway.port)
        idle.request("GET", "/v1/models")
        idle.getresponse().read()
        upstream.play(stream_head(), says("Hi."), go_on, STOP)
        streamed = pool.submit(http.post, gateway.url + CHAT, json=wire.ask(stream=True))
        wait_for(lambda: len(upstream.seen) == 2)
        upstream.play(go_on, whole(wire.chat("Cut", "length")))
        repaired = pool.submit(http.post, gateway.url + CHAT, json=wire.ask(max_tokens=9))
        wait_for(lambda: len(upstream.seen) == 3)

        gateway.process.terminate()
        wait_for(lambda: not is_listening(gateway.port))
        assert http.get(gateway.admin + "/readyz").status_code == 503
        assert http.get(gateway.admin + "/healthz").status_code == 200
        assert gateway.metric("lastword_open_calls") == 2
        go_on.set()

        assert streamed.result().text.endswith("[DONE]\n\n")
        assert repaired.result().json() == wire.chat()
        assert repaired.result().headers["connection"] == "close"
        assert gateway.process.wait(30) == 0
        idle.close()
    records = map(journal.decode, (tmp_path / "calls.jsonl").read_bytes().splitlines())
    assert sorted(record.outcome for record in records) == ["repaired", "whole"]
    assert len(gateway.lines(path=CHAT)) == 2


def test_a_drain_waits_for_the_load_balancer_and_a_second_signal_ends_it(tmp_path, upstream, http):
    config = "timeouts.drain_delay = 60"
    with running(tmp_path, "--upstream", upstream.url, config=config) as gateway:
        gateway.process.terminate()
        wait_for(lambda: http.get(gateway.admin + "/readyz").status_code == 503)
        assert http.post(gateway.url + CHAT, json=wire.ask()).json() == wire.chat()
        gateway.process.send_signal(signal.SIGINT)
        assert gateway.process.wait(30) == 0


def test_calls_that_outlast_the_drain_fail_loudly(tmp_path, upstream, http):
    config = "timeouts.drain = 0.1"
    with (
        running(tmp_path, "--upstream", upstream.url, config=config) as gateway,
        ThreadPoolExecutor() as pool,
    ):
        upstream.play(stream_head(), says("So far"), HANG)
        upstream.play(HANG)
        with http.stream("POST", gateway.url + CHAT, json=wire.ask(stream=True)) as streamed:
            buffered = pool.submit(http.post, gateway.url + CHAT, json=wire.ask())
            wait_for(lambda: len(upstream.seen) == 2)
            gateway.process.terminate()
            with pytest.raises(httpx.RemoteProtocolError):
                streamed.read()
        assert buffered.result().json()["error"]["code"] == "shutting_down"
        assert gateway.process.wait(30) == 0


def test_counts_are_summed_over_workers_and_outlive_one(tmp_path, upstream, http):
    def call():
        assert http.post(gateway.url + CHAT, json=wire.ask(), headers=ALONE).status_code == 200

    with running(tmp_path, "--upstream", upstream.url, "--workers", 2) as gateway:
        workers = psutil.Process(gateway.process.pid).children()
        assert len(workers) == gateway.metric("lastword_workers") == 2
        upstream.play(whole(wire.chat(reason="half a character: \ud83d")))
        assert http.post(gateway.url + CHAT, json=wire.ask(), headers=ALONE).status_code == 422
        for resting in workers:
            resting.suspend()
            try:
                call()
            finally:
                resting.resume()
        wait_for(lambda: gateway.metric("lastword_calls_total", outcome="whole") == 2)
        workers[0].kill()
        wait_for(lambda: gateway.lines(level="warning"))
        call()
        wait_for(lambda: gateway.metric("lastword_workers") == 2)
        assert gateway.metric("lastword_calls_total", outcome="whole") == 3

        gateway.process.kill()
        wait_for(lambda: not is_listening(gateway.port))


@pytest.mark.parametrize("workers", [1, 2])
def test_sighup_reloads_the_config_and_cuts_no_stream(tmp_path, upstream, http, workers):
    def reload(text):
        (tmp_path / "gateway.toml").write_text(text)
        for process in (parent := psutil.Process(gateway.process.pid), *parent.children()):
            process.send_signal(signal.SIGHUP)

    def new_path():
        assert http.get(gateway.url + "/x", headers=ALONE).status_code == 200
        return upstream.seen[-1].line.split()[1]

    go_on, config = threading.Event(), f'workers = {workers}\n[[upstreams]]\nurl = "{upstream.url}'
    with running(tmp_path, config=config + '/old"') as gateway:
        upstream.play(stream_head(), says("Hi."), go_on, STOP)
        with http.stream("POST", gateway.url + CHAT, json=wire.ask(stream=True)) as open_stream:
            reload("prot = 1")
            assert "unknown key 'prot'" in gateway.line(level="error")["message"]
            assert new_path() == b"/old/x"
            reload(config.replace(f"= {workers}", "= 3") + '/new"')
            gateway.line(message="Reloaded.")
            gateway.line(message="Only a restart changes workers.")
            assert gateway.metric("lastword_workers") == workers  # Each has had the config by now.
            assert {new_path() for _ in range(10)} == {b"/new/x"}
            go_on.set()
            assert open_stream.read().endswith(b"[DONE]\n\n")


def test_a_call_has_one_id_everywhere(tmp_path, upstream, http):
    trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
    headers = {"X-Request-Id": "mine-1", "traceparent": trace}
    with running(tmp_path, "--upstream", upstream.url, "--journal", "calls.jsonl") as gateway:
        upstream.play(whole(wire.chat("No", "content_filter")))
        failed = http.post(gateway.url + CHAT, json=wire.ask(), headers=headers)
        refused = http.post(gateway.url + CHAT, json=wire.ask(), headers={"Lastword-Wrong": "1"})
        other = http.get(gateway.url + "/v1/models", headers={"X-Request-Id": "a SECRET"})
    ids = [reply.headers["lastword-call-id"] for reply in (failed, refused, other)]
    assert len(set(ids)) == 3 and ids[0] in failed.text and ids[1] in refused.text
    assert [gateway.line(call=each)["status"] for each in ids] == [422, 400, 200]
    assert gateway.line(request_id="mine-1", traceparent=trace)["call"] == ids[0]
    record = journal.decode((tmp_path / "calls.jsonl").read_bytes())
    assert record.ids == CallIds(call=ids[0], request="mine-1", traceparent=trace)
    assert upstream.seen[0].header("traceparent") == [trace]
    assert "SECRET" not in gateway.log_file.read_text()


def test_a_journal_that_nobody_reads_stops_no_call(tmp_path, upstream, http):
    os.mkfifo(tmp_path / "journal")
    with running(tmp_path, "--upstream", upstream.url, "--journal", "journal") as gateway:
        replies = [http.post(gateway.url + CHAT, json=wire.ask()) for _ in range(3)]
        with open(tmp_path / "journal", "r+b", 0) as lines:
            found = [journal.decode(lines.readline()).ids.call for _ in replies]
    assert found == [reply.headers["lastword-call-id"] for reply in replies]


def test_metrics_of_a_repaired_call(gateway, upstream, http):
    upstream.play(whole(wire.chat("Cut", "length", wire.chat_usage(9))))
    upstream.play(whole(wire.chat(usage=wire.chat_usage(30))))
    site = {"upstream": upstream.url, "model": 'm"\\\n} 1', "label": "team"}
    http.post(f"{gateway.url}/team{CHAT}", json=wire.ask(model=site["model"], max_tokens=9))
    wait_for(lambda: gateway.metric("lastword_calls_total", outcome="repaired", **site) == 1)
    assert gateway.metric("lastword_first_endings_total", cause="output_budget", **site) == 1
    assert gateway.metric("lastword_repair_requests_total", action="raise_budget", **site) == 1
    assert gateway.metric("lastword_tokens_total", kind="output", spent="repair", **site) == 30
    assert gateway.metric("lastword_tokens_total", kind="input", **site) == 20
    assert gateway.metric("lastword_call_duration_seconds_count", model=site["model"]) == 1


def test_clients_cannot_make_series_without_end():
    def entry(model, label, status):
        stop = Finish.STOP
        attempts = (AttemptRecord(action="first", finish=stop, status=status),)
        ending = {"outcome": "whole", "first_finish": stop, "finish": stop, "attempts": attempts}
        record = CallRecord(time=0, model=model, label=label, dialect="d", **ending)
        return Entry(method="POST", path="/", upstream="u", status=200, duration=0, record=record)

    counted = metrics.Metrics()
    rejected = [entry(f"junk{n}", f"junk{n}", 404) for n in range(1000)]
    served = [entry(f"m{n % 151}", f"l{n % 149}", 200) for n in range(9000)]
    counted.add([Report(rejected + served, 0)])
    (calls,) = (f.samples for f in counted.registry.collect() if f.name == "lastword_calls")
    assert sum(sample.value for sample in calls) == 10_000
    assert len(calls) <= metrics.MOST_PAIRS + metrics.MOST_MODELS + 1
    models = {sample.labels["model"] for sample in calls}
    assert models == {f"m{n}" for n in range(metrics.MOST_MODELS)} | {metrics.OTHER}


def test_one_log_line_a_call_without_content_or_keys(tmp_path, upstream, http):
    with running(tmp_path, "--upstream", upstream.url, "--journal", "calls.jsonl") as gateway:
        upstream.play(whole(wire.gemini("SECRET answer", "SAFETY")))
        upstream.play(b"SECRET garbage\r\n\r\n")
        ask = {"contents": [{"parts": [{"text": "SECRET prompt"}]}]}
        url = gateway.url + "/v1beta/models/gemini:generateContent?key=SECRET"
        headers = {"x-goog-api-key": "SECRET", "Lastword-Label": "a\u009b2J\u202e".encode()}
        for _ in range(2):
            http.post(url, json=ask, headers=headers)
        gateway.raw(b"GET /?key=SECRET HTTP/1.1\r\nAuthorization SECRET\r\n\r\n")
        gateway.raw(b"GET http://me:SECRET@127.0.0.1/ HTTP/1.0\r\n\r\n")
        wait_for(lambda: gateway.metric("lastword_responses_total") == 3)
        exposed = http.get(gateway.admin + "/metrics").text
    log = gateway.log_file.read_text()
    assert "SECRET" not in log + exposed + (tmp_path / "calls.jsonl").read_text()
    assert log.isascii() and log.count("raised") == 1
    first, second = gateway.lines(model="gemini")
    assert (first["status"], first["finish"], first["attempts"]) == (422, "content_filter", 1)
    assert (second["status"], second["error"]) == (502, "upstream_garbled")


def test_a_log_that_nobody_reads_stops_no_call(upstream, http):
    command = [sys.executable, "-m", "lastword", "serve", "--upstream", upstream.url, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        try:
            url = next(filter(None, (json.loads(line).get("url") for line in process.stderr)))
            # Twice what a pipe holds.
            assert {http.get(f"{url}/{'x' * 200}").status_code for _ in range(400)} == {200}
        finally:
            os.kill(process.pid, signal.SIGTERM)
        assert process.wait(30) == 0


def test_the_journal_goes_where_the_librarys_would(tmp_path, monkeypatch, upstream):
    monkeypatch.setenv("HOME", str(tmp_path))
    with running(tmp_path, "--upstream", upstream.url, "--journal", "~/logs/calls.jsonl"):
        assert (tmp_path / "logs" / "calls.jsonl").exists()
