"""The files in deploy/, under a real nginx and a real Prometheus. The others are only read."""

import json
import math
import re
import shlex
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from typer.testing import CliRunner

from lastword.cli.main import app
from lastword.testing import TEXT, FakeProvider
from tests.gateway.raw_upstream import END, HANG, STOP, events, says, stream_head
from tests.gateway.running import free_port, is_listening, running, wait_for
from tests.support import needs, sdks, wire

DEPLOY = Path(__file__).parents[2] / "deploy"
CHAT = "/v1/chat/completions"


@contextmanager
def serving(command, port, folder):
    with (folder / "program.log").open("wb") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        wait_for(lambda: is_listening(port) or process.poll() is not None)
        assert process.poll() is None, (folder / "program.log").read_text()
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


@contextmanager
def nginx_over_two(folder, upstream_url):
    program, port = needs.program("nginx"), free_port()
    with (
        running(folder / "a", "--upstream", upstream_url) as first,
        running(folder / "b", "--upstream", upstream_url) as second,
    ):
        ports = {":8787": first.port, ":8788": second.port, ":8080": port}
        shipped = (DEPLOY / "nginx.conf").read_text().replace("/var/log/nginx", str(folder))
        shipped = re.sub("|".join(ports), lambda found: f":{ports[found[0]]}", shipped)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temporary = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
        (folder / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {folder}/pid; events {{}}"
            f"http {{ {temporary}\n{shipped} }}"
        )
        command = [program, "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"]
        with serving(command, port, folder) as url:
            yield url, first, second


def test_nginx_over_two_gateways_loses_no_call_when_one_drains(tmp_path):
    with FakeProvider(delay=0.001) as fake, nginx_over_two(tmp_path, fake.url) as (url, one, other):
        stop = threading.Event()

        def keep_calling(model):
            client = sdks.make_client("openai-chat", url, guard=False, max_retries=0)
            seen = []
            while not stop.is_set():
                seen.append(sdks.call("openai-chat", client=client, model=model, stream=True))
            return seen

        with ThreadPoolExecutor() as pool:
            callers = [pool.submit(keep_calling, model) for model in ["m", "reset", "close"] * 2]
            try:
                wait_for(lambda: one.lines(outcome="repaired") and other.lines(outcome="repaired"))
                one.process.terminate()
                assert one.process.wait(30) == 0
                so_far = len(other.log())
                wait_for(lambda: len(other.log()) > so_far + 12)
            finally:
                stop.set()
    calls = [seen for caller in callers for seen in caller.result()]
    assert {(seen.error, seen.text) for seen in calls} == {(None, TEXT)}


def test_nginx_keeps_streams_live_and_failures_loud(tmp_path, upstream, http):
    with nginx_over_two(tmp_path, upstream.url) as (url, *_):
        go_on = threading.Event()
        upstream.play(stream_head(), says("Hi."), go_on, STOP)
        large = wire.ask(stream=True, padding="x" * 3_000_000)
        with http.stream("POST", f"{url}{CHAT}?key=SECRET", json=large) as reply:
            lines = reply.iter_lines()
            assert "Hi." in next(lines)
            go_on.set()
            assert "data: [DONE]" in list(lines)

        upstream.play(stream_head(), says("Hi."), HANG)
        with http.stream("POST", url + CHAT, json=wire.ask(stream=True)):
            pass
        assert upstream.seen[1].hung_up.wait(10)

        text = {"type": "content-delta", "delta": {"message": {"content": {"text": "A"}}}}
        upstream.play(stream_head(), events(text), END)
        once = {"Lastword-Max-Requests": "1"}
        with pytest.raises(httpx.RemoteProtocolError):
            http.post(url + "/v2/chat", json=wire.ask(stream=True), headers=once)
    log = (tmp_path / "lastword.log").read_text()
    assert CHAT in log and "SECRET" not in log


def assert_valid(command):
    """Gives the shipped command line, with the shipped config, to --check."""
    program, *options = (word.replace("/etc/lastword", str(DEPLOY)) for word in command)
    environment = {"LASTWORD_UPSTREAM": "http://127.0.0.1:1"}
    result = CliRunner().invoke(app, [*options, "--check"], env=environment)
    assert (program, result.exit_code) == ("/opt/lastword/bin/lastword", 0), result.output


def test_the_systemd_unit(tmp_path):
    unit = (DEPLOY / "lastword.service").read_text()
    commands = re.findall(r"^Exec\w+=(/opt.*)", unit, re.MULTILINE)
    assert len(commands) == 2
    for command in commands:
        assert_valid(shlex.split(command))
    for program in ("/opt/lastword/bin/lastword", "/bin/kill"):
        unit = unit.replace(program, sys.executable)
    (copy := tmp_path / "lastword.service").write_text(unit)
    done = subprocess.run([needs.program("systemd-analyze"), "verify", copy], capture_output=True)
    assert done.returncode == 0 and b"lastword" not in done.stderr, done.stderr


def test_the_container_file():
    lines = (DEPLOY / "Containerfile").read_text().splitlines()
    steps = [line.split(" ", 1) for line in lines if line[:1].isalpha()]
    copied = [rest.split()[:-1] for name, rest in steps if name == "COPY" and "--from" not in rest]
    assert all((DEPLOY.parent / source).exists() for sources in copied for source in sources)
    assert_valid(json.loads(dict(steps)["ENTRYPOINT"]) + json.loads(dict(steps)["CMD"]))


def promtool(*arguments, **options):
    done = subprocess.run([needs.program("promtool"), *arguments], capture_output=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def test_alert_rules():
    promtool("check", "rules", DEPLOY / "alerts.yml")
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yml"))


def test_prometheus_scrapes_and_every_panel_has_data(tmp_path, http):
    program, port = needs.program("prometheus"), free_port()
    dashboard = json.loads((DEPLOY / "grafana-dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    queries = [re.sub(r"\$\w+", ".*", re.sub(r"\$__\w+", "1m", query)) for query in queries]
    with FakeProvider() as fake, running(tmp_path, "--upstream", fake.url) as gateway:
        target = {"targets": [gateway.admin.removeprefix("http://")]}
        config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": [str(DEPLOY / "alerts.yml")],
            "scrape_configs": [{"job_name": "lastword", "static_configs": [target]}],
        }
        (tmp_path / "prometheus.yml").write_text(json.dumps(config))
        command = [program, f"--config.file={tmp_path}/prometheus.yml"]
        command += [
            f"--storage.tsdb.path={tmp_path}/data",
            f"--web.listen-address=127.0.0.1:{port}",
        ]
        with serving(command, port, tmp_path) as url:

            def has_data(query):
                reply = http.get(f"{url}/api/v1/query", params={"query": query})
                assert reply.status_code in (200, 503), reply.text
                rows = reply.json()["data"]["result"] if reply.is_success else []
                return any(0 < float(row["value"][1]) < math.inf for row in rows)

            def traffic_shows():
                for fields in (
                    {},
                    {"stream": True},
                    {"max_tokens": 20},
                    {"model": "unknown_reason"},
                ):
                    http.post(gateway.url + CHAT, json=wire.ask(**fields))
                http.post(gateway.url + CHAT, json=wire.ask(), headers={"Lastword-Wrong": "1"})
                queries[:] = [query for query in queries if not has_data(query)]
                return not queries

            queries.append('ALERTS{alertname="LastwordUnknownReason", alertstate="firing"}')
            with gateway.connect() as open_call:
                open_call.sendall(f"POST {CHAT} HTTP/1.0\r\nContent-Length: 1\r\n\r\n".encode())
                try:
                    wait_for(traffic_shows, 40)
                finally:
                    assert queries == []
        exposed = http.get(gateway.admin + "/metrics").text
    promtool("check", "metrics", input=exposed.encode())
    used = set(re.findall(r"lastword_\w+", (DEPLOY / "alerts.yml").read_text()))
    assert used <= set(re.findall(r"^\w+", exposed, re.MULTILINE))
