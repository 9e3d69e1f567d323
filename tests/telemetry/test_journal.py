import io
import json
import multiprocessing
import os
import re
import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest

from lastword import Cause, Finish
from lastword.telemetry import journal
from tests.telemetry.records import record, repaired

# A journal of every released version. These files are never edited.
RELEASED = Path(__file__).parent / "journals"


def labels(path):
    return [journal.decode(line).label for line in path.read_bytes().splitlines()]


def readable_labels(path):
    found, lost = [], 0
    for line in path.read_bytes().splitlines():
        try:
            found.append(journal.decode(line).label)
        except journal.UnreadableLine:
            lost += 1
    return found, lost


def test_version_1_opens_whole():
    lines = (RELEASED / "v1.jsonl").read_bytes().splitlines()
    records = [journal.decode(line) for line in lines]
    assert Counter(r.outcome for r in records) == {
        "whole": 3,
        "repaired": 10,
        "accepted": 2,
        "observed": 1,
        "marked": 1,
        "raised": 6,
        "passed": 1,
        "left": 1,
    }
    assert (records[4].first_finish, records[4].cause) == (Finish.LENGTH, Cause.END_TURN)
    for line, decoded in zip(lines, records, strict=True):
        written, read = json.loads(line), json.loads(msgspec.json.encode(decoded))
        assert written.pop("lastword") == 1
        for before, after in zip(written.pop("attempts"), read["attempts"], strict=True):
            assert before.items() <= after.items()
        assert written.items() <= read.items()


def test_version_2_opens_whole():
    lines = (RELEASED / "v2.jsonl").read_bytes().splitlines()
    records = [journal.decode(line) for line in lines]
    assert [[a.action for a in r.attempts][1:] for r in records] == [["parts"], ["reattach"], []]
    assert [a.upstream for a in records[0].attempts] == ["http://a.test", "http://b.test"]
    assert records[2].ids.call == "0f3a"


def test_the_current_version_has_a_fixture():
    assert (RELEASED / f"v{journal.VERSION}.jsonl").exists()


def test_a_line_is_the_record_and_the_version():
    line = journal.encode(repaired(label="a\nb"))
    assert line.count(b"\n") == 1
    fields = json.loads(msgspec.json.encode(repaired(label="a\nb")))
    assert json.loads(line) == {"lastword": 2, **fields}
    assert journal.decode(line) == journal.decode(line.decode()) == repaired(label="a\nb")


def test_half_a_surrogate_pair_costs_one_character():
    assert journal.decode(journal.encode(record(label="é\ud83d"))).label == "é?"


def test_a_field_from_a_later_release_is_ignored():
    assert journal.decode(journal.encode(record()).replace(b"{", b'{"cost":2,')) == record()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"lastword":3,"time":"SECRET"}', "version 3.*Upgrade lastword"),
        (b'{"lastword":0}', "no journal version 0"),
        (b'{"lastword":"SECRET"}', "no journal record"),
        (b'["SECRET"]', "no journal record"),
        (b'{"lastword":1,"label":"SECRET', "not whole JSON"),
        (b'{"a":' + b"[" * 100_000, "not whole JSON"),
        (b'{"lastword":1}', "lacks a field"),
        (journal.encode(record(outcome="SECRET")), r"\$\.outcome"),
        (journal.encode(record(finish="SECRET - at SECRET")), r"\$\.finish"),
    ],
    ids=range(9),
)
def test_an_unreadable_line_names_the_cause(line, cause):
    with pytest.raises(journal.UnreadableLine, match=cause) as caught:
        journal.decode(line)
    assert "SECRET" not in str(caught.value)
    assert isinstance(caught.value, journal.NewerJournal) == ("Upgrade" in cause)


def test_a_line_torn_at_any_byte_costs_only_itself(tmp_path):
    path = tmp_path / "journal.jsonl"
    before, torn = journal.encode(record(label="before")), journal.encode(record(label="törn"))
    for cut in range(1, len(torn)):
        path.write_bytes(before + torn[:cut])
        journal.append(path, record(label="after"))
        journal.append(path, record(label="later"))
        if cut == len(torn) - 1:
            assert labels(path) == ["before", "törn", "after", "later"]
        else:
            assert readable_labels(path) == (["before", "after", "later"], 1)


def test_a_killed_writer_loses_no_finished_record(tmp_path):
    path = tmp_path / "journal.jsonl"
    # The file size limit has the kernel cut a write short, as a kill in mid-write would.
    script = """
import itertools, resource, sys, time
from lastword.telemetry import journal
from tests.telemetry.records import record
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
for n in itertools.count():
    try:
        journal.append(sys.argv[1], record(label=str(n)))
    except OSError:
        print(n, flush=True)
        time.sleep(60)
"""
    command = [sys.executable, "-B", "-c", script, path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=RELEASED.parents[2]) as writer:
        finished = int(writer.stdout.readline())
        writer.kill()
    assert not path.read_bytes().endswith(b"\n")
    journal.append(path, record(label="after"))
    assert readable_labels(path) == ([*map(str, range(finished)), "after"], 1)


def write_many(path, name):
    def write(n):
        journal.append(path, record(label=f"{name}-{n}", model="m" * (n * 37 % 9000)))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(400)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_writers_with_threads_while_the_file_is_rotated(tmp_path):
    path = tmp_path / "journal.jsonl"
    journal.append(path, record(label="parent"))
    fork = multiprocessing.get_context("fork")
    writers = [fork.Process(target=write_many, args=(path, name)) for name in "abc"]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        if path.exists():
            path.rename(tmp_path / f"journal.{time.monotonic_ns()}")
        time.sleep(0.005)
    found = [label for file in tmp_path.iterdir() for label in labels(file)]
    assert sorted(found) == sorted(["parent", *(f"{c}-{n}" for c in "abc" for n in range(400))])


@pytest.mark.parametrize(
    "rotate",
    [lambda path: path.rename(path.with_suffix(".1")), Path.unlink, lambda p: os.truncate(p, 0)],
    ids=["rename", "delete", "copytruncate"],
)
def test_rotation_needs_no_signal(tmp_path, rotate):
    path = tmp_path / "journal.jsonl"
    journal.append(path, record(label="old"))
    rotate(path)
    journal.append(path, record(label="new"))
    assert path.read_bytes() == journal.encode(record(label="new"))


def test_missing_folders_are_made_and_home_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    journal.append("~/logs/llm/calls.jsonl", record(label="first"))
    assert labels(tmp_path / "logs/llm/calls.jsonl") == ["first"]


def test_a_pipe_can_be_the_journal():
    script = (
        "from lastword.telemetry import journal; from tests.telemetry.records import record;"
        "journal.append('/dev/stdout', record())"
    )
    out = subprocess.check_output([sys.executable, "-c", script], cwd=RELEASED.parents[2])
    assert out == journal.encode(record())


WRITE_MANY = """
import sys
from lastword.telemetry import backlog, journal_writer
from tests.telemetry.records import record
backlog.MOST_WAITING = 500
for n in range(3000):
    journal_writer.write(sys.argv[1], record(label=str(n)))
print("done", file=sys.stderr, flush=True)
input()
"""


@pytest.mark.parametrize("kind", ["socket", "fifo"])
def test_a_journal_that_nobody_reads_blocks_nothing_and_counts_its_loss(tmp_path, kind):
    ours, theirs = socket.socketpair()
    os.mkfifo(fifo := tmp_path / "fifo")
    command = [sys.executable, "-c", WRITE_MANY, fifo if kind == "fifo" else "/dev/stdout"]
    pipes = {"stdin": subprocess.PIPE, "stdout": theirs, "stderr": subprocess.PIPE}
    with ours, theirs, subprocess.Popen(command, cwd=RELEASED.parents[2], **pipes) as writer:
        assert writer.stderr.readline() == b"done\n"
        with open(fifo, "r+b", 0) if kind == "fifo" else ours.makefile("rb", 0) as source:
            lines = io.BufferedReader(source)
            found = [journal.decode(lines.readline()).label for _ in range(500)]
            lost = int(re.search(rb"lost (\d+) records", writer.stderr.readline())[1])
            found += [journal.decode(lines.readline()).label for _ in range(2500 - lost)]
        writer.stdin.write(b"\n")
    assert lost and found == [str(n) for n in range(3000 - lost)]


LEFT_OPEN = """
import sys, httpx2, lastword, openai
from lastword.testing import FakeProvider

http = httpx2.Client(transport=FakeProvider().transport())
client = openai.OpenAI(base_url="http://127.0.0.1/v1", api_key="fake", http_client=http)
client = lastword.guard(client, journal=sys.argv[1], on_ending=id)
stream = client.chat.completions.create(
    model="m", messages=[{"role": "user", "content": "Hi"}], stream=True
)
next(stream)
"""


def test_a_stream_left_open_at_exit_is_recorded(tmp_path):
    path = tmp_path / "calls.jsonl"
    done = subprocess.run([sys.executable, "-c", LEFT_OPEN, path], capture_output=True)
    assert (done.stderr, journal.decode(path.read_bytes()).outcome) == (b"", "left")
