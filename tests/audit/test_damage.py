import copy
import gzip
import json
import random
import tracemalloc

import pytest

import lastword
from lastword.audit import AuditError
from lastword.audit.documents import LARGEST_RECORD
from lastword.audit.times import UnclearTime, seconds_of
from tests.audit import logs
from tests.audit.logs import NOON, RECORDS, chat, lines

GOOD = lines([chat()])


def lines_of(report):
    return [place["line"] for place in report.unreadable_places]


@pytest.mark.parametrize("at", [0, 1, 3])
@pytest.mark.parametrize(
    "bad",
    [
        GOOD[:70],
        GOOD[70:-1],
        b"{",
        b'{"a":',
        b"[",
        b"[INFO] started",
        b"\xff\x00\x01",
        b'{"level": "error", "error": "disk full"}',
        b'{"status": 500, "body": "oops"}',
        b'{"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": {}}',
        b"42",
        b"[1, 2, 3]",
        b"[" * 5000,
        b'{"a":' * 5000,
    ],
    ids=lambda bad: repr(bad[:12]),
)
def test_a_bad_line_costs_only_itself(audit, bad, at):
    report = audit(GOOD * at + bad + b"\n" + GOOD * (3 - at))
    assert (report.finish, lines_of(report)) == ({"stop": 3}, [at + 1])


def test_any_tear_costs_one_line(audit):
    for end in range(1, len(GOOD) - 1, 3):
        report = audit(GOOD + GOOD[:end] + b"\n" + GOOD)
        assert (report.total, lines_of(report)) == (2, [2]), end


@pytest.mark.parametrize("wrap", [list, logs.har])
def test_a_cut_document_keeps_what_came_before(audit, wrap):
    record = logs.entry(chat())
    for indent in (None, 2):
        text = json.dumps(wrap([record] * 4), indent=indent).encode()
        for end in range(len(text) * 4 // 5, len(text), 7):
            report = audit(text[:end])
            assert report.total in (3, 4) and report.unreadable == 1, (indent, end)


def test_a_damaged_element_of_an_indented_array_costs_only_itself(audit):
    text = json.dumps([chat(), chat("length"), chat(), {"a": 1}], indent=2)
    report = audit(text.replace('"length"', '"len').encode())
    starts = [n for n, line in enumerate(text.split("\n"), 1) if line == "  {"]
    assert (report.finish, lines_of(report)) == ({"stop": 2}, [starts[1], starts[3]])


def test_damage_in_an_array_on_one_line_says_what_it_cost(audit):
    report = audit(json.dumps([chat(), chat("length"), chat()]).replace('"length"', "?").encode())
    assert (report.total, report.unreadable) == (1, 1)
    assert "the rest of the document is lost" in report.unreadable_places[0]["why"]


def test_what_python_writes_and_json_forbids(audit):
    odd = chat(text="half an emoji \ud83d", model="m\udc00", score=float("-inf"))
    for content in (lines([odd]), json.dumps([odd], indent=1).encode()):
        assert audit(content).groups[0].model == "m?"


def test_half_an_emoji_in_a_category(audit):
    report = audit([logs.message("refusal") | {"stop_details": {"category": "x\ud83d"}}] * 50)
    assert b"x? (50)" in report.html().encode()


def test_cut_gzip_keeps_what_it_can(audit):
    packed = gzip.compress(lines(chat(id=str(n)) for n in range(5000)))
    report = audit(packed[: len(packed) // 2])
    assert 2000 < report.total < 3000
    assert "gzip" in report.unreadable_places[-1]["why"]


@pytest.mark.parametrize("opening", [b"x", b'{"text": "', b'{"rows": ['])
def test_an_endless_line_takes_bounded_memory(tmp_path, opening):
    path = tmp_path / "log.gz"
    filler = gzip.compress(b"{ }," * (LARGEST_RECORD // 4), 1)
    path.write_bytes(gzip.compress(GOOD + opening) + filler * 8 + gzip.compress(b"\n" + GOOD))
    tracemalloc.start()
    report = lastword.audit.run(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (report.total, lines_of(report)) == (2, [2])
    assert peak < 1.5 * LARGEST_RECORD


def test_long_lines_and_large_documents_are_read(audit):
    assert audit([chat(text="a " * 1_500_000), chat(), {}]).unreadable_places[0]["line"] == 3
    spans = [logs.span("a", "stop")] * 4000
    assert audit([logs.otlp(spans)] * 2).total == 8000
    assert audit(json.dumps([chat()] * 6000).encode()).total == 6000


def test_any_value_in_any_field_is_survived(audit):
    rng = random.Random(5)
    values = [
        None,
        True,
        -1,
        1e308,
        10**30,
        float("nan"),
        "",
        "x",
        "\ud800",
        [],
        [[]],
        {},
        {"a": 1},
    ]

    def mangled(record):
        record = node = copy.deepcopy(record)
        while True:
            key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not (isinstance(node[key], dict | list) and node[key] and rng.random() < 0.7):
                node[key] = rng.choice(values)
                return record
            node = node[key]

    records = [mangled(r) for records in RECORDS.values() for r in records for _ in range(150)]
    report = audit(records)
    assert report.total + report.unreadable + report.ignored == len(records)
    assert "zebra" not in json.dumps(report.as_dict(), allow_nan=False) + report.html()


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (b"", "empty"),
        (b"\n \n", "empty"),
        (b"a,b\n1,2\n", "the keys a, b; try --field"),
        (b"some words\n", "not JSON"),
        (lines([{"messages": []}]), "a request without its response"),
        (lines([logs.har([logs.entry({}, path="/app.js")])]), "none of its 1 records"),
        (GOOD.decode().encode("utf-16"), "UTF-16"),
        (b"\x1f\x8b\x08garbage", "gzip"),
        (b"PK\3\4", "archive"),
    ],
)
def test_nothing_readable_is_an_error(audit, content, why):
    with pytest.raises(AuditError, match=why):
        audit(content)


def test_a_folder_may_hold_other_files(tmp_path):
    (tmp_path / "day" / ".git").mkdir(parents=True)
    (tmp_path / "day" / ".git" / "hidden.jsonl").write_bytes(GOOD)
    (tmp_path / "README.md").write_text("# Logs\n")
    (tmp_path / "dangling").symlink_to(tmp_path / "gone")
    with pytest.raises(AuditError, match="README"):
        lastword.audit.run(tmp_path)
    log = tmp_path / "day" / "a.jsonl"
    log.write_bytes(GOOD)
    report = lastword.audit.run(tmp_path, log)
    assert (report.total, report.files, report.unreadable) == (1, 1, 0)
    assert [file["file"] for file in report.skipped_files] == [str(tmp_path / "README.md")]
    with pytest.raises(AuditError, match="README"):
        lastword.audit.run([log, tmp_path / "README.md"])


@pytest.mark.parametrize(
    "time",
    [
        NOON,
        float(NOON),
        NOON * 1000,
        NOON * 10**6,
        f"{NOON}000000000",
        "2026-12-28T12:00:00.000000000Z",
        "2026-12-28 12:00",
        "2026-12-28T07:00:00-05:00",
        "2026-12-28 13:00:00 +0100",
        "2026-12-28 12:00:00 UTC",
        "20261228T120000Z",
        "Mon, 28 Dec 2026 12:00:00 GMT",
        "28/Dec/2026:12:00:00 +0000",
        "December 28th, 2026, 12:00 PM",
        "2026/12/28 12:00:00",
        "28.12.2026 12:00",
        "12/28/2026 12:00:00 pm",
    ],
)
def test_spellings_of_time(audit, time):
    assert seconds_of(time) == NOON
    for record, key in ((RECORDS["journal"][0], "time"), (chat(), "created")):
        assert list(audit([record | {key: time}]).days) == ["2026-12-28"]


@pytest.mark.parametrize("time", ["01/02/2027 10:00", "soon", 5, [1], "2026-13-45"])
def test_an_unclear_time_is_not_guessed(audit, time):
    with pytest.raises(UnclearTime):
        seconds_of(time)
    report = audit([chat(created=time)])
    assert (report.total, report.days, report.unclear_time_places[0]["line"]) == (1, {}, 1)
