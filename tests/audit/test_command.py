import gzip
import json
import os
import pty
import subprocess
import sys
import time

import pytest

from tests.audit import logs, weeks
from tests.audit.logs import chat, command, lines


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "log.jsonl"
    results = [logs.openai_result("a", chat())] * 98
    results += [logs.openai_result(id, chat("length")) for id in ("cut", "two\nlines")]
    path.write_bytes(lines(results) + b"torn\n")
    return path


def test_json_and_the_ids_to_run_again(log, tmp_path):
    done = command(log, "--json", "--redo", tmp_path / "ids")
    report = json.loads(done.stdout)
    assert (done.returncode, report["total"], report["unreadable"]) == (0, 100, 1)
    assert (report["finish"], report["findings"]) == ({"stop": 98, "length": 2}, [])
    assert report["unreadable_places"] == [{"file": str(log), "line": 101, "why": "not JSON"}]
    assert report["groups"][0]["days"]["2026-12-28"]["incomplete"] == 2
    assert (tmp_path / "ids").read_text() == 'cut\n"two\\nlines"\n'


@pytest.mark.parametrize(("share", "code"), [("1%", 1), ("2%", 0), ("0.019", 1), ("0", 1)])
def test_fail_over(log, share, code):
    assert command(log, "--fail-over", share).returncode == code


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.jsonl"], "missing.jsonl: No such file"),
        (["-"], "standard input: it is empty"),
        (["log.jsonl", "--fail-over", "1"], "such as 1%"),
        (["log.jsonl", "--reason", "a=b"], "reasons takes"),
        (["log.jsonl", "--html", "nowhere/a.html"], "folder does not exist"),
        (["log.jsonl", "--redo", "./log.jsonl"], "one of the logs"),
    ],
)
def test_bad_usage_is_one_line(log, arguments, words):
    done = command(*arguments, cwd=log.parent, input=b"")
    assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (2, b"", 1)
    assert words in done.stderr.decode()


def test_gzip_on_standard_input(log):
    done = command("-", "--json", input=gzip.compress(log.read_bytes()))
    assert json.loads(done.stdout)["total"] == 100


def test_the_summary(tmp_path):
    records = weeks.week(1, weeks.small_cap, weeks.total_timeout, guarded=True)
    text = command(weeks.write(tmp_path / "journal", records)).stdout.decode()
    assert text.startswith("3,000 answers in 1 file (journal), 2026-12-28 to 2027-01-03")
    for words in ("repairs took", "claude-sonnet-5 / summaries", "Responses drop at 30 s", "Fix:"):
        assert words in text


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_a_logs_text_stays_text(tmp_path, encoding):
    name = "[red]é\x1b[2J\n[/x]:smile:"
    (path := tmp_path / "a\x1b[1m[b]").write_bytes(lines([chat(name, model=name), {}]))
    done = command(path, env=os.environ | {"PYTHONIOENCODING": encoding})
    assert done.returncode == 0 and b"\x1b" not in done.stdout and b"zebra" not in done.stdout
    assert done.stdout.count(rb"\x1b[2J\n[/x]:smile:") >= 3


def test_the_base_install_lacks_only_the_page(log):
    program = (
        "import sys; sys.modules.update(pygal=None, jinja2=None);"
        "import lastword; assert lastword.audit.run(sys.argv[2]).total == 100;"
        "from lastword.cli.main import main; main()"
    )
    base = [sys.executable, "-c", program, "audit", log]
    assert b"100 answers" in subprocess.check_output(base)
    done = subprocess.run([*base, "--html", log.with_suffix(".html")], capture_output=True)
    assert done.returncode == 2 and b".[report]" in done.stderr


def test_long_work_on_a_terminal_shows_progress(log):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-m", "lastword", "audit", "-", "--json"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm"},
    )
    process.stdin.write(log.read_bytes() * 20)
    time.sleep(0.6)
    assert json.loads(process.communicate(log.read_bytes())[0])["total"] == 2100
    os.set_blocking(ours, False)
    assert b"Reading" in os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
