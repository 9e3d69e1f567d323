"""Files as people save them, and files that are not what they were given as."""

import json
import subprocess
import sys

import pytest

from tests.redo.batches import FORMATS, Job, read, redo, write
from tests.support.wire import chat

OPENAI = FORMATS["openai"]


@pytest.fixture
def job(tmp_path):
    requests = [OPENAI.request(name, "Café?", 50) for name in ("whole", "cut", "lost")]
    job = Job(tmp_path, "openai", requests)
    answers = [chat("Café."), chat("Café and", "length")]
    job.add_results(OPENAI.result(requests[n], 200, answers[n]) for n in range(2))
    return job


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
        bytes.rstrip,
    ],
    ids=["BOM", "CRLF", "blank lines", "no last newline"],
)
def test_another_way_of_saving_changes_nothing(job, saved):
    clean = job.redo(), job.next.read_bytes(), job.merged.read_bytes()
    for path in (job.input, *job.results):
        path.write_bytes(saved(path.read_bytes()))
    assert (job.redo(), job.next.read_bytes(), job.merged.read_bytes()) == clean


@pytest.mark.parametrize(
    ("which", "damaged", "words"),
    [
        ("input", lambda data: data[:-20], "line 3 is not a JSON object"),
        ("input", lambda data: data.decode().encode("cp1252"), "UTF-8"),
        ("input", lambda data: data + data, "line 4 repeats the id 'whole'"),
        ("input", lambda data: data.replace(b"custom_id", b"name"), "line 1 has no id"),
        ("input", lambda data: data.replace(b'"body"', b'"data"'), "line 1 has no request"),
        ("input", lambda data: b"", "has no requests"),
        ("input", lambda data: b"[" * 100_000, "line 1 is not a JSON object"),
        ("results", lambda data: data.decode().encode("utf-16"), "UTF-8"),
        ("results", lambda data: b"[%b]" % b",".join(data.splitlines()), "one object on each"),
        ("results", lambda data: data.replace(b'_id": "', b'_id": "x'), "another batch"),
    ],
)
def test_a_bad_file_is_named_and_earlier_output_is_kept(job, which, damaged, words):
    job.redo()
    before = {path: path.read_bytes() for path in (job.next, job.merged)}
    path = job.input if which == "input" else job.results[0]
    path.write_bytes(damaged(path.read_bytes()))
    result = redo(job.input, *job.results, "--next", job.next, "--merged", job.merged)
    assert result.exit_code == 2 and words in result.stderr
    assert {path: path.read_bytes() for path in before} == before
    assert len(list(job.folder.iterdir())) == 4


def test_mistakes_in_the_command(job):
    results = job.results[0]
    for arguments, words in [
        ((results, results), "line 1 is a result"),
        ((job.input, job.input), "no line is a batch's result"),
        ((job.input, job.folder / "none"), "none: No such file"),
        ((job.input, results, "--merged", results), "would be overwritten"),
        ((job.input, results, "--merged", job.next, "--next", job.next), "would be overwritten"),
        ((job.input, results, "--next", job.folder / "no" / "next"), "no/next: No such file"),
        ((job.input, results, "--on-length", "more"), "on_length must be"),
    ]:
        result = redo(*arguments)
        assert result.exit_code == 2 and words in result.stderr, result.output
    assert len(read(results)) == 2


def test_results_from_a_pipe_and_output_that_nobody_reads(job):
    command = [sys.executable, "-m", "lastword", "redo", job.input, "-", "--next", job.next]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.close()
        process.stdin.write(job.results[0].read_bytes())
    assert process.returncode != 0
    assert [line["custom_id"] for line in read(job.next)] == ["cut", "lost"]


def test_an_id_cannot_steer_the_terminal(tmp_path):
    request = OPENAI.request("\x1b[2J\nx", "Hi", 50)
    results = write(tmp_path / "results", [OPENAI.result(request, 200, chat("", "content_filter"))])
    printed = redo(write(tmp_path / "input", [request]), results).stdout
    assert "\x1b" not in printed and r"  \x1b[2J\nx  content_filter" in printed


def test_a_servers_own_reason(job):
    job.results[0].write_bytes(job.results[0].read_bytes().replace(b'"stop"', b'"eos_reached"'))
    assert job.redo()["whole"] == 0
    assert job.redo("--reason", "eos_reached=stop")["whole"] == 1


def test_no_shape_of_a_line_crashes_it(job):
    def mutations(value):
        yield from (None, 70, "x", [], {})
        for key in value if isinstance(value, dict) else ():
            yield from (value | {key: other} for other in mutations(value[key]))

    request, result = read(job.input)[1], read(job.results[0])[1]
    others = [
        {"custom_id": "cut", "result": {"type": "errored", "error": {}, "message": {}}},
        {"key": "cut", "response": {}, "status": "", "error": {"code": 3}},
    ]
    pairs = [(bad, result) for bad in mutations(request)]
    pairs += [(request, bad) for line in (result, *others) for bad in mutations(line)]
    for pair in pairs:
        files = [write(job.folder / name, [line]) for name, line in zip("ab", pair, strict=True)]
        assert redo(*files).exit_code in (1, 2), json.dumps(pair)
