"""`lastword run`: which processes it guards, and that the command does not notice it otherwise."""

import json
import os
import pty
import signal
import subprocess
import sys
from collections import Counter

import psutil
import pytest

from lastword.launch.interpreter import guards_itself
from lastword.launch.redirects import Redirect, Skipped, redirects
from lastword.launch.tally import Kind, summary
from lastword.testing import TEXT
from tests.support import needs
from tests.support.launching import PATIENCE, RUN, environment, finished

APP = """
import os
import httpx

def ask(cap=20):
    messages = [{"role": "user", "content": str(os.getpid())}]
    body = {"model": "m", "max_tokens": cap, "messages": messages}
    reply = httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
    print(reply.json()["choices"][0]["finish_reason"], flush=True)

def title():
    ask(21)
"""


@pytest.fixture
def env(fake, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    return environment(fake, tmp_path)


def python(code):
    return [sys.executable, "-c", code]


def test_a_python_command_and_its_children_are_guarded_and_counted(env):
    code = """
import app, multiprocessing, subprocess, sys
app.ask()
child = multiprocessing.get_context("fork").Process(target=app.ask)
child.start(), child.join()
subprocess.run([sys.executable, "-c", "import app, os; app.ask(999); os._exit(0)"])
sys.exit(3)
"""
    result = finished([*RUN, "--", *python(code)], env)
    assert (result.returncode, result.stdout.split()) == (3, ["stop"] * 3)
    assert result.stderr.splitlines()[-2:] == [
        "lastword: 3 calls, 1 whole, 2 repaired",
        "  app:ask: 3 calls, 1 whole, 2 repaired (length)",
    ]


def test_observing_changes_nothing_and_the_journal_stays_where_it_was_named(env, tmp_path):
    (tmp_path / "l.toml").write_text('[[rules]]\npolicy = { on_length = "fail", label = "all" }')
    options = ["--observe", "--journal", "llm.jsonl", "--config", "l.toml"]
    result = finished([*RUN, *options, *python("import app, os; os.chdir('/'); app.ask()")], env)
    assert result.stdout == "length\n" and "all: 1 call, 1 not whole (length)" in result.stderr
    assert (
        json.loads((tmp_path / "llm.jsonl").read_text().splitlines()[-1])["outcome"] == "observed"
    )


def test_other_programs_go_through_a_gateway_and_python_is_still_guarded_once(env, fake, tmp_path):
    (tmp_path / "l.toml").write_text('[[rules]]\ncap = 21\npolicy.accept = ["length"]')
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi"}]})[:-1]
    curl = f'{needs.program("curl")} -s $OPENAI_BASE_URL/chat/completions -d \'{body}, "max_tokens"'
    unread = """{"inputs": "Hi", "parameters": {"max_new_tokens": 9}}"""
    script = f"""curl -so /dev/null $OPENAI_BASE_URL/generate --json '{unread}'
        {curl}: 20}}'; echo; {curl}: 21}}'; echo; echo $OPENAI_BASE_URL
        {sys.executable} -c 'import app, os; app.title(); print(os.environ["OPENAI_BASE_URL"])'"""
    result = finished([*RUN, "--config", "l.toml", "--", "sh", "-c", script], env)
    repaired, accepted, gateway_url, in_python, pythons_url = result.stdout.splitlines()
    assert json.loads(repaired)["choices"][0]["message"]["content"] == TEXT
    assert json.loads(accepted)["choices"][0]["finish_reason"] == in_python == "length"
    assert pythons_url == fake.url + "/v1" and not gateway_url.startswith(fake.url + "/")
    assert "lastword: 4 calls, 1 repaired, 2 accepted, 1 not checked" in result.stderr
    assert f"POST {fake.url}/.../generate: 1 call, 1 not checked" in result.stderr


def test_an_existing_sitecustomize_and_the_commands_own_input_and_files_work(env, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("MARK = 'theirs'")
    env["PYTHONPATH"] = os.pathsep.join(
        filter(None, [str(tmp_path / "site"), env.get("PYTHONPATH")])
    )
    with open(tmp_path / "app.py") as file:
        code = f"import os, sys, sitecustomize as s; print(s.MARK, input(), sys.argv[1:], os.read({file.fileno()}, 7))"  # noqa: E501
        command = [*RUN, *python(code), "--observe", "--help"]
        result = finished(command, env, input="typed", pass_fds=[file.fileno()])
    assert result.stdout == "theirs typed ['--observe', '--help'] b'\\nimport'\n"
    assert result.stderr == "lastword: saw no calls to a model.\n"


COUNTS_SIGNALS = """
import os, signal
got = []
wanted = {signal.SIGINT, signal.SIGHUP, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(os.getpid(), os.isatty(0), flush=True)
while True:
    print(signal.Signals(signal.sigwait(wanted)).name, flush=True)
"""


def started(env, command, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=env, text=True, **pipes | options)


def test_each_signal_reaches_the_command_once_and_its_death_is_ours(env):
    keyboard, terminal = pty.openpty()
    command = [*RUN, *python(COUNTS_SIGNALS)]
    with started(env, command, preexec_fn=lambda: _take_terminal(terminal)) as run:
        assert run.stdout.readline().split()[1] == "True"
        for send, expected in [
            (lambda: run.send_signal(signal.SIGHUP), "SIGHUP"),
            (lambda: os.write(keyboard, b"\x03"), "SIGINT"),
            (lambda: run.send_signal(signal.SIGUSR1), "SIGUSR1"),
            (lambda: os.killpg(run.pid, signal.SIGHUP), "SIGHUP"),
            (lambda: run.send_signal(signal.SIGUSR1), "SIGUSR1"),
        ]:
            send()
            assert run.stdout.readline().strip() == expected
        run.terminate()
        assert run.communicate(timeout=PATIENCE) == ("", "lastword: saw no calls to a model.\n")
    assert run.returncode == -signal.SIGTERM
    os.close(keyboard), os.close(terminal)


def _take_terminal(terminal):
    os.setsid()
    os.dup2(os.open(os.ttyname(terminal), os.O_RDWR), 0)


def test_killing_it_leaves_nothing_behind(env, tmp_path):
    env["TMPDIR"] = str(tmp_path)
    script = 'trap "echo told" USR1; echo up; while :; do sleep 0.1; done'
    with started(env, [*RUN, "sh", "-c", script]) as run:
        assert run.stdout.readline() == "up\n"
        run.send_signal(signal.SIGUSR1)
        assert run.stdout.readline() == "told\n"
        children = psutil.Process(run.pid).children()
        run.kill()
        run.communicate(timeout=PATIENCE)
    _, left = psutil.wait_procs(children, timeout=2)
    assert len(children) == 3 and all(each.status() == psutil.STATUS_ZOMBIE for each in left)
    assert not list(tmp_path.glob("lastword-*"))


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--", "no-such-program"], 127, "cannot run no-such-program: No such file"),
        (["--", "app.py"], 127, "Try: lastword run -- python app.py"),
        (["--config", "none.toml", "true"], 2, "none.toml: cannot read it"),
        (["--journal", ".", "true"], 2, "cannot write the journal"),
    ],
)
def test_a_start_that_fails_is_one_line(env, words, status, message):
    result = finished([*RUN, *words], env)
    assert result.returncode == status and message in result.stderr
    assert result.stderr.count("\n") == 1


def test_a_python_that_would_skip_the_hook_needs_the_gateway(tmp_path):
    def script(first_line):
        (file := tmp_path / "script").write_text(f"#!{first_line}\n")
        file.chmod(0o700)
        return [str(file), "-I"]

    assert guards_itself([sys.executable, "-u", "app.py", "-I"])
    assert guards_itself(script(sys.executable))
    assert not guards_itself(script(f"{sys.executable} -E"))
    assert not guards_itself(script("/bin/sh"))
    assert not guards_itself([sys.executable, "-X", "dev", "-uI", "app.py"])


def test_a_variable_is_forwarded_to_its_own_value_and_never_diverted_to_a_default(tmp_path):
    def found(**variables):
        return {each.variable: each for each in redirects(variables, tmp_path)}

    def target(name, **variables):
        return found(**variables)[name].routes[""]

    assert target("OPENAI_BASE_URL") == "https://api.openai.com/v1"
    assert target("OPENAI_BASE_URL", OPENAI_BASE_URL="http://own:1/v1") == "http://own:1/v1"
    assert target("OLLAMA_HOST", OLLAMA_HOST="own") == "http://own:11434"
    assert target("OLLAMA_HOST", OLLAMA_HOST=":9") == "http://127.0.0.1:9"
    assert "OPENAI_API_BASE" not in found()
    assert "OPENAI_BASE_URL" not in found(OPENAI_API_BASE="http://own:1/v1")
    for value in ("http://u:SECRET@own", "http://own?key=SECRET", "own:x"):
        skipped = found(OPENAI_BASE_URL=value)["OPENAI_BASE_URL"]
        assert isinstance(skipped, Skipped) and "SECRET" not in skipped.why
    (tmp_path / ".env").write_text("# GROQ_BASE_URL=\nexport OPENAI_BASE_URL = http://own:1\n")
    assert isinstance(found()["OPENAI_BASE_URL"], Skipped)
    assert isinstance(found()["GROQ_BASE_URL"], Redirect)


@pytest.mark.parametrize(
    ("file", "command", "is_loaded"),
    [
        ("work/.env.production", [], True),
        (".env", [], True),
        ("work/src/.env", ["node", "src/app.js"], True),
        ("work/src/live-env", ["node", "--env-file=src/live-env"], True),
        ("work/src/.env", ["node", "x" * 5000], False),
        ("work/.env.example", [], False),
    ],
)
def test_a_base_url_that_the_program_will_load_is_left_alone(tmp_path, file, command, is_loaded):
    (tmp_path / "work/src").mkdir(parents=True)
    (tmp_path / "work/src/app.js").touch()
    (tmp_path / file).write_bytes(b"\xef\xbb\xbfOPENAI_BASE_URL=http://own:1\r\n")
    first = next(redirects({}, tmp_path / "work", command))
    assert (first.variable, isinstance(first, Skipped)) == ("OPENAI_BASE_URL", is_loaded)


def test_the_summary_leads_with_what_went_wrong_and_stays_short():
    counts = Counter({Kind(f"app:f{number}", "whole", "stop"): 1000 for number in range(6)})
    counts[Kind("app:f5", "repaired", "length")] = 9
    counts[Kind("app:rare", "raised", "content_filter")] = 1
    lines = summary(counts)
    assert lines[:3] == [
        "lastword: 6,010 calls, 6,000 whole, 9 repaired, 1 failed",
        "  app:rare: 1 call, 1 failed (content_filter)",
        "  app:f5: 1,009 calls, 1,000 whole, 9 repaired (length)",
    ]
    assert lines[6:] == ["  and 2 more"]
