"""Logs as tracing tools and agents really write them, of calls to the fake provider."""

import os
import socket
import subprocess
import time
from pathlib import Path
from urllib.request import urlopen

import pytest

import lastword
from lastword.testing import FakeProvider
from tests.support import needs

pytestmark = pytest.mark.slow

TRACED = Path(__file__).parent / "producers" / "traced.py"
ENDINGS = {"stop": 2, "length": 2, "interrupted": 1, "error": 1}


@pytest.fixture
def fake():
    with FakeProvider() as provider:
        yield provider


@pytest.fixture
def environment(fake, tmp_path):
    """An empty home and no keys. A request for any other host would go to the fake provider."""
    (home := tmp_path / ".home").mkdir()
    proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), fake.url) | {"NO_PROXY": "127.0.0.1"}
    return {"PATH": os.environ["PATH"], "HOME": str(home), "DO_NOT_TRACK": "1", **proxies}


@pytest.fixture
def run(environment):
    def program(*arguments, **variables):
        return subprocess.run(
            arguments,
            env=environment | variables,
            cwd=environment["HOME"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=300,
        )

    return program


@pytest.fixture
def traced(run, fake, tmp_path):
    def logs_of(library, **variables):
        python = needs.tool_path("log-producers/bin/python")
        done = run(python, TRACED, library, fake.url + "/v1", tmp_path, **variables)
        assert done.returncode == 0, done.stderr.decode()
        files = (path for path in tmp_path.glob("[!.]*") if path.is_file())
        return {path.name: lastword.audit.run(path) for path in files}

    return logs_of


def check(reports, count):
    assert len(reports) == count
    for name, report in reports.items():
        assert (report.finish, report.unjudged, report.unreadable) == (ENDINGS, 0, 0), name
        assert (report.cause["connection_lost"], report.cause["rate_limit"]) == (1, 1), name
        assert report.tokens.wasted and len(report.days) >= 1, name


def test_langsmith(traced):
    check(traced("langsmith"), 2)


def test_mlflow_although_it_writes_stop_on_a_dropped_stream(traced):
    check(traced("mlflow"), 3)


def test_langfuse_records_no_ending_for_a_buffered_call(traced):
    [report] = traced("langfuse").values()
    assert (report.finish, report.unrecorded) == (ENDINGS | {"stop": 1}, 1)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def test_openinference_and_phoenix(traced, environment):
    settings = {"HOST": "127.0.0.1", "PORT": free_port(), "GRPC_PORT": free_port()}
    settings |= {"TELEMETRY_ENABLED": "false", "ALLOW_EXTERNAL_RESOURCES": "false"}
    variables = environment | {f"PHOENIX_{name}": value for name, value in settings.items()}
    url = f"http://127.0.0.1:{settings['PORT']}"
    command = [needs.tool_path("phoenix/bin/phoenix"), "serve"]
    with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                try:
                    urlopen(f"{url}/healthz", timeout=30).close()
                    break
                except OSError:
                    time.sleep(1)
            check(traced("openinference", PHOENIX_COLLECTOR_ENDPOINT=url), 6)
        finally:
            server.kill()


def test_llm(run, fake, audit, environment):
    llm, models = needs.tool_path("log-producers/bin/llm"), ("whole", "close-always")
    settings = (
        f"- {{model_id: {m}, model_name: {m}, api_base: '{fake.url}/v1'}}\n" for m in models
    )
    Path(environment["HOME"], "extra-openai-models.yaml").write_text("".join(settings))
    home = {"LLM_USER_PATH": environment["HOME"]}
    for options in ("whole", "whole --no-stream -o max_tokens 20", "close-always"):
        run(llm, "-m", *options.split(), "Hi", **home)
    report = audit(run(llm, "logs", "-n", "0", "--json", **home).stdout)
    assert report.finish == {"stop": 1, "length": 1, "interrupted": 1}
    assert report.cause == {"output_budget": 1, "connection_lost": 1}


LONG = "word " * 50
SCRIPTS = {
    "a call": lambda fake: (
        fake.answer("Let me see.").reasoning("Hm.").tool_call("Missing", a=1),
        fake.answer("Done."),
    ),
    "a cut": lambda fake: fake.answer(LONG).cut(at=10),
    "a cut in reasoning": lambda fake: fake.answer(LONG).reasoning(LONG).cut(at=10),
    "a drop": lambda fake: fake.answer(LONG).close(at=10, times=2),
    "an error": lambda fake: fake.answer(LONG).http_error(402, "No credit.", times=99),
}


@pytest.fixture
def claude_code(run, fake, environment):
    def turn(*options):
        [claude] = needs.tool_path("log-agents/node_modules/@anthropic-ai").glob("*-*-*-*/claude")
        settings = {"ANTHROPIC_BASE_URL": fake.url, "ANTHROPIC_API_KEY": "fake"}
        settings["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        run(claude, "-p", "Hi", *options, "--tools", "", **settings)
        return lastword.audit.run(Path(environment["HOME"], ".claude", "projects"))

    return turn


@pytest.mark.parametrize(
    ("script", "finish"),
    [
        ("a call", {"tool_use": 1, "stop": 1}),
        ("a cut", {"length": 1, "stop": 1}),
        ("a drop", {"interrupted": 1, "stop": 1}),
        ("an error", {"error": 1}),
    ],
)
def test_claude_code(claude_code, fake, script, finish):
    SCRIPTS[script](fake)
    report = claude_code()
    assert (report.finish, report.unreadable, report.unjudged) == (finish, 0, 0)


def test_a_fork_of_claude_codes_session(claude_code):
    claude_code()
    report = claude_code("--continue", "--fork-session")
    assert (report.files, report.total, report.repeated) == (2, 2, 1)


CODEX = """
model = "gpt-5"
model_provider = "fake"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false

[model_providers.fake]
name = "fake"
base_url = "{}/v1"
env_key = "FAKE_KEY"
stream_max_retries = {}
request_max_retries = 0
"""


@pytest.mark.parametrize(
    ("script", "retries", "finish"),
    [
        ("a call", 0, {"tool_use": 1, "stop": 1}),
        ("a cut", 0, {"length": 1}),
        ("a cut in reasoning", 0, {"length": 1}),
        ("a drop", 0, {"interrupted": 1}),
        ("a drop", 2, {"stop": 1}),  # Its log has no trace of an attempt that it retried.
        ("an error", 0, {"error": 1}),
    ],
)
def test_codex(run, fake, environment, script, retries, finish):
    SCRIPTS[script](fake)
    (home := Path(environment["HOME"], ".codex")).mkdir()
    (home / "config.toml").write_text(CODEX.format(fake.url, retries))
    codex = needs.tool_path("log-agents/node_modules/.bin/codex")
    run(codex, "exec", "--skip-git-repo-check", "Hi", FAKE_KEY="fake")
    report = lastword.audit.run(home / "sessions")
    assert (report.finish, report.unreadable, report.unjudged) == (finish, 0, 0)
    assert [group.model for group in report.groups] == ["gpt-5"]


def test_a_fork_of_codexs_session(run, fake, environment):
    (home := Path(environment["HOME"], ".codex")).mkdir()
    (home / "config.toml").write_text(CODEX.format(fake.url, 0))
    codex = needs.tool_path("log-agents/node_modules/.bin/codex"), "exec", "--skip-git-repo-check"
    run(*codex, "Hi", FAKE_KEY="fake")
    [first] = home.glob("sessions/**/*.jsonl")
    run(*codex, "fork", first.stem[-36:], "More", FAKE_KEY="fake")
    run(*codex, "resume", first.stem[-36:], "More", FAKE_KEY="fake")
    report = lastword.audit.run(home / "sessions")
    assert (report.files, report.finish, report.unjudged) == (2, {"tool_use": 3, "stop": 3}, 0)
