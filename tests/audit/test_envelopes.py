"""Records inside what container runtimes and log collectors write."""

import json

import pytest

import lastword
from lastword.audit import runner
from tests.audit import logs
from tests.audit.logs import ISO, NOON, RECORDS, chat, lines


def docker(text, stream="stdout"):
    return {"log": text, "stream": stream, "time": ISO}


def pieces(text, size=50):
    return [text[at : at + size] for at in range(0, len(text), size)]


def cri(text, stream="stdout"):
    *first, last = pieces(text)
    return [f"{ISO} {stream} P {piece}" for piece in first] + [f"{ISO} {stream} F {last}"]


def journald(text):
    *first, last = pieces(text)
    fields = {"__CURSOR": "s=1", "__REALTIME_TIMESTAMP": f"{NOON}000000"}
    partial = [fields | {"MESSAGE": p, "CONTAINER_PARTIAL_MESSAGE": "true"} for p in first]
    return [*partial, fields | {"MESSAGE": list(last.encode())}]


def hit(text):
    return {"_index": "logs", "_id": "1", "_source": {"@timestamp": ISO, "message": text}}


ENVELOPES = {
    "Docker": lambda text: [docker(text + "\n")],
    "Docker, split": lambda text: [docker(piece) for piece in pieces(text + "\n")],
    "CRI": lambda text: [f"{ISO} stdout F {text}"],
    "CRI, split": cri,
    "journald": lambda text: [{"MESSAGE": text, "__REALTIME_TIMESTAMP": f"{NOON}000000"}],
    "journald, split": journald,
    "Fluent Bit": lambda text: [{"date": NOON + 0.5, "log": text, "stream": "stdout"}],
    "Fluent Bit, parsed": lambda text: [{"date": NOON, "log_processed": json.loads(text)}],
    "Fluent Bit, merged": lambda text: [json.loads(text) | {"stream": "stdout", "time": ISO}],
    "Fluent Bit's file": lambda text: [f"app.log: [{NOON}.5, {json.dumps(docker(text))}]"],
    "Elasticsearch": lambda text: [hit(text)],
    "a search": lambda text: [{"took": 3, "timed_out": False, "hits": {"hits": [hit(text)]}}],
    "Docker in Elasticsearch": lambda text: [hit(json.dumps(docker(text + "\n")))],
    "Cloud Logging": lambda text: [{"jsonPayload": json.loads(text), "timestamp": ISO}],
    "kubectl": lambda text: [f"[pod/api-7d9f/app] {ISO} {text}"],
    "Compose": lambda text: [f"api-1  | {ISO} INFO {text}"],
    "a logger in Docker": lambda text: [docker(f"INFO:app:{text}\n")],
}


def as_log(entries):
    return "".join(f"{e if isinstance(e, str) else json.dumps(e)}\n" for e in entries).encode()


@pytest.mark.parametrize("envelope", ENVELOPES)
@pytest.mark.parametrize("name", ["journal", "responses", "anthropic-batch", "litellm"])
def test_every_envelope(audit, name, envelope):
    report = audit(as_log(e for one in RECORDS[name] for e in ENVELOPES[envelope](json.dumps(one))))
    assert (report.formats, report.unreadable, report.redo) == ({name: 3}, 0, ["b", "c"])
    if envelope != "Fluent Bit, merged":
        assert report.days["2026-12-28"].total == 3


def test_pieces_are_joined_by_stream_and_across_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "PART_SIZE", 100)
    out, err = cri(json.dumps(chat("stop"))), cri(json.dumps(chat("nope")), "stderr")
    mixed = [line for pair in zip(out, err, strict=True) for line in pair]
    (log := tmp_path / "log").write_bytes(as_log(mixed))
    assert lastword.audit.run(log, jobs=2).finish == {"stop": 1, "unknown": 1}


def test_a_piece_that_never_ends_costs_one_record(audit):
    text = json.dumps(chat())
    report = audit([docker(text[:90]), docker(text + "\n"), docker("started\n"), docker(text[:90])])
    assert (report.total, report.unreadable, report.unjudged) == (1, 3, 2)


def test_plain_lines_without_newlines_swallow_nothing(audit):
    texts = ["started", f"INFO {json.dumps(chat())}", "ready", json.dumps(chat("length"))]
    report = audit(list(map(docker, texts)))
    assert (report.finish, report.unjudged) == ({"stop": 1, "length": 1}, 0)


def test_envelopes_without_end(audit):
    record = logs.message()
    for _ in range(200):
        record = {"_source": record}
    assert audit(lines([chat(), record])).unjudged == 1


def test_an_envelopes_field_can_be_the_label(audit):
    record = docker(json.dumps(chat()) + "\n") | {"kubernetes": {"pod_name": "api"}}
    assert audit([record], fields={"label": "kubernetes.pod_name"}).groups[0].label == "api"
