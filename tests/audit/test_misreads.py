"""No false comfort and no false blame."""

import bz2
import gzip
import io
import json
import lzma
import os
import random
import subprocess
import sys
import tarfile
import zipfile
from collections import Counter
from contextlib import suppress

import pytest

import lastword
from lastword import AttemptRecord, Cause, Finish
from lastword.audit import AuditError, Report, summarize
from tests.audit import logs
from tests.audit.logs import chat, command, lines
from tests.support import needs, shared

ASK = {"model": "m", "messages": logs.MESSAGES}


def inference_span(id, reason=None, **more):
    facts = {"openinference.span.kind": "LLM", "llm.system": "openai", "llm.model_name": "m"}
    facts |= {"llm.finish_reason": reason} if reason else {}
    attributes = [{"key": k, "value": {"stringValue": v}} for k, v in (facts | more).items()]
    return {"spanId": id, "name": "ChatCompletion", "attributes": attributes}


def without_reason(id):
    body = chat(id=id)
    del body["choices"][0]["finish_reason"]
    return body


PRODUCERS = {
    "OpenInference": (inference_span("a", "stop"), inference_span("b")),
    "OpenTelemetry": (logs.span("a", "stop"), logs.span("b")),
    "a logger": (chat(), without_reason("b")),
    "a table": ({"id": "a", "finish_reason": "stop"}, {"id": "b", "finish_reason": None}),
}


@pytest.mark.parametrize("producer", PRODUCERS)
def test_no_ending_is_a_drop_only_where_endings_are_recorded(audit, tmp_path, producer):
    ended, unended = PRODUCERS[producer]
    report = audit([unended, ended] * 3)
    assert (report.total, report.cause["connection_lost"], report.unjudged) == (6, 3, 0)
    assert report.redo == ["b"]
    report = audit([unended] * 3)
    assert (report.total, report.incomplete, report.unrecorded, report.unjudged) == (0, 0, 3, 3)
    assert (report.findings, report.redo) == ([], [])
    # The evidence may be in another machine's log.
    (other := tmp_path / "other").write_bytes(lines([ended]))
    assert Report.of(summarize(tmp_path / "log") + summarize(other)).incomplete == 3


def test_one_producer_is_no_evidence_for_another(audit):
    others = [
        inference_span("b") | {"name": "Messages"},
        inference_span("c", **{"llm.system": "x"}),
    ]
    report = audit([inference_span("a", "stop"), *others])
    assert (report.total, report.incomplete, report.unrecorded) == (1, 0, 2)


def test_a_log_without_endings_gives_no_comfort(tmp_path):
    (log := tmp_path / "log").write_bytes(lines([inference_span("a")] * 3))
    done = command(log, "--fail-over", "50%", "--html", tmp_path / "page", text=True)
    assert done.returncode == 1 and "not recorded for 3 answers" in done.stderr
    for shown in (done.stdout, (tmp_path / "page").read_text()):
        assert "not recorded for 3 answers" in shown and "None was left" not in shown


@pytest.mark.parametrize(
    ("line", "could_hide"),
    [
        (lines([chat("length")])[:150] + b"\n", True),
        (lines([chat("length")])[150:], True),
        (b'and then it"}]}}\n', True),
        (lines([{"result": {"text": "Half", "finishReason": "length"}}]), True),
        (lines([{"llm": chat("length"), "events": [{"name": "start"}]}]), True),
        (lines([{"request": ASK, "response": None}]), True),
        (b"ChatCompletion(choices=[Choice(finish_reason='length')])\n", True),
        (b"INFO started\n", False),
        (lines([{"level": "info", "message": "started"}]), False),
        (lines([{"custom_id": "a", "method": "POST", "url": "/v1", "body": ASK}]), False),
    ],
)
def test_what_could_hide_a_cut(audit, line, could_hide):
    report = audit(lines([chat()]) + line)
    assert (report.unreadable, report.unjudged) == (1, could_hide)


def test_a_torn_result_fails_the_gate(tmp_path):
    results = lines([logs.openai_result("a", chat())] * 500)
    (log := tmp_path / "log").write_bytes(results + results[:150])
    done = command(log, "--fail-over", "5%", "--redo", tmp_path / "ids", text=True)
    assert done.returncode == 1 and "leaves out 1 " in done.stderr


def with_call(arguments, tokens):
    body = chat("tool_calls", None, tokens)
    function = {"name": "f", "arguments": arguments}
    body["choices"][0]["message"]["tool_calls"] = [{"id": "1", "function": function}]
    return body


def bare(reason):
    return chat(tokens=200) | {"choices": [{"finish_reason": reason, "message": {"role": "a"}}]}


DOCUMENT = json.dumps({"rows": ["some words"] * 100})
JSON_MODE = ASK | {"response_format": {"type": "json_object"}}


@pytest.mark.parametrize(
    "record",
    [
        chat(text=None, tokens=200),
        chat(text=None, tokens=12),
        chat(text="", tokens=200),
        bare("stop"),
        bare("tool_calls"),
        logs.message() | {"content": [], "usage": {"input_tokens": 9, "output_tokens": 200}},
        with_call("[REDACTED]", 20),
        with_call("***", 20),
        with_call(DOCUMENT[:77] + "...[truncated]", 20),
        with_call(DOCUMENT[:77], 400),
        with_call(DOCUMENT[:1000], 400),
        {"request": JSON_MODE, "response": chat(text=DOCUMENT[:500], tokens=390)},
        chat(text="The road was long. " * 30 + "And then the man who had", tokens=512),
    ],
)
def test_text_that_a_logger_changed_is_no_broken_answer(audit, record):
    report = audit([record] * 3)
    assert (report.incomplete, report.altered, report.unjudged) == (0, 3, 0)


EMPTY = chat(text=None, tokens=200)


@pytest.mark.parametrize("records", [[EMPTY], [EMPTY, chat()], [EMPTY, chat(), chat()] * 20])
def test_an_empty_answer_gives_no_comfort_where_the_logger_may_keep_text(audit, records):
    report, empty = audit(records), records.count(EMPTY)
    assert (report.total, report.incomplete, report.altered) == (len(records) - empty, 0, 0)
    assert (report.unexplained, report.unjudged) == (empty, empty)


CLIPPED = [with_call(DOCUMENT[:777], tokens) for tokens in (210, 230, 250)]


@pytest.mark.parametrize(
    ("records", "altered"),
    [
        ([with_call(DOCUMENT[:333], 90), *CLIPPED, chat()], 3),
        (CLIPPED[:2], 0),
        (CLIPPED[:1] * 3, 0),
        ([*CLIPPED, with_call(DOCUMENT, 400)], 0),
    ],
)
def test_clipping_without_a_mark_shows_in_the_sizes(audit, tmp_path, records, altered):
    broken = sum(record not in (chat(), with_call(DOCUMENT, 400)) for record in records)
    reports = [audit(records), audit(records[::-1])]
    for number, record in enumerate(records):
        (tmp_path / f"{number}.part").write_bytes(lines([record]))
    reports.append(lastword.audit.run(tmp_path.glob("*.part")))
    for report in reports:
        assert (report.total, report.unjudged) == (len(records), 0)
        assert (report.altered, report.incomplete) == (altered, broken - altered)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (chat(text="", tokens=1), "empty_output"),
        (chat(text=None, tokens=0), "empty_output"),
        (logs.openai_result("a", chat(text=None, tokens=200)), "empty_output"),
        (chat("tool_calls", None, 200), "malformed_tool_call"),
        (with_call(DOCUMENT[:777], 210), "malformed_tool_call"),
        ({"request": ASK | {"max_tokens": 99}, "response": with_call("{", 99)}, "output_budget"),
        (
            {"request": ASK | {"max_tokens": 9}, "response": chat("length", None, 9)},
            "output_budget",
        ),
    ],
)
def test_a_broken_answer_is_not_put_on_the_logger(audit, record, cause):
    report = audit([record])
    assert (report.incomplete, report.cause, report.altered) == (1, {cause: 1}, 0)


def test_a_rare_answer_without_text_is_the_models_doing(audit):
    report = audit([chat(text="", tokens=200, id="a")] + [chat()] * 9)
    assert (report.cause["empty_output"], report.redo, report.altered) == (1, ["a"], 0)
    assert report.days["2026-12-28"].incomplete == 1


def test_real_answers_in_a_log_get_the_librarys_verdicts(audit):
    records, expected = [], Counter()
    for record in shared.records("recordings/*.jsonl"):
        body, request, status = shared.body_of(record), record["request"], record.get("status", 200)
        with suppress(lastword.UnrecognizedResponse, UnicodeDecodeError):
            logged = {"request": request, "response": body.decode(), "status": status}
            expected[lastword.diagnose(body, request or None, status=status).finish] += 1
            records.append(logged)
    report = audit(records)
    assert (report.finish, report.unjudged, report.altered) == (expected, 0, 0)


def test_a_clipped_body_is_unreadable_and_a_dropped_stream_is_not(audit):
    event = f"data: {json.dumps({'choices': [{'delta': {'content': 'Word. '}}]})}\n\n"
    clipped = [json.dumps(chat(text="Word. " * 200))[:333], (event * 40)[:1000]]
    clipped.append((event * 40)[:777] + "... (truncated)")
    report = audit([{"request": ASK, "response": body} for body in (*clipped, event * 9)])
    assert (report.finish, report.unreadable, report.unjudged) == ({"interrupted": 1}, 3, 3)


def test_streams_that_all_end_at_the_greatest_size_are_not_called_dropped(audit):
    event = f"data: {json.dumps({'choices': [{'delta': {'content': 'Word. '}}]})}\n\n"
    sizes = (777, 333, 777, 777)
    report = audit([{"request": ASK, "response": (event * 40)[:size]} for size in sizes])
    assert (report.finish, report.unexplained, report.unjudged) == ({"interrupted": 1}, 3, 3)


def test_a_batch_result_with_the_body_in_place_of_the_http_response(audit):
    assert audit([{"custom_id": "a", "response": chat("length")}]).redo == ["a"]


@pytest.mark.parametrize("cap", [16, "16"])
@pytest.mark.parametrize("name", ["id", "custom_id"])
def test_a_cut_that_only_the_cap_shows(audit, cap, name):
    body = chat(text="The zebra crosses at midnight, and then")
    assert audit([{name: "a", "request": ASK | {"max_tokens": cap}, "response": body}]).redo == [
        "a"
    ]


def test_a_linked_folder_is_read_once(tmp_path):
    for name in ("logs", "elsewhere"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "log").write_bytes(lines([chat("length")]))
    (tmp_path / "logs" / "more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "back").symlink_to(tmp_path / "logs")
    assert lastword.audit.run(tmp_path / "logs").incomplete == 2


def test_the_ai_sdks_reasons(audit):
    report = audit([logs.span("a", "tool-calls"), logs.span("b", "content-filter")])
    assert report.finish == {"tool_use": 1, "content_filter": 1}


LOG = lines([chat("length")] + [chat()] * 4)


def tarred(mode):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode) as archive:
        for name in "ab":
            member = tarfile.TarInfo(name)
            member.size = len(LOG)
            archive.addfile(member, io.BytesIO(LOG))
    return file.getvalue()


def zipped():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a", LOG)
    return file.getvalue()


@pytest.mark.parametrize("packed", [tarred("w"), tarred("w:gz"), tarred("w:xz"), zipped()], ids=len)
def test_an_archive_is_refused(audit, tmp_path, packed):
    with pytest.raises(AuditError, match="archive; unpack it"):
        audit(packed)
    (tmp_path / "plain").write_bytes(LOG)
    (tmp_path / "README").write_text("Our logs\n")
    report = lastword.audit.run(tmp_path)
    assert (report.total, len(report.skipped_files), report.unjudged) == (5, 2, 1)


@pytest.mark.parametrize("codec", [gzip, bz2, lzma, "zstd"])
def test_compressed_data_is_read_to_its_end(audit, codec):
    if codec == "zstd":
        codec = needs.package(
            "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
        )
    packed = codec.compress(LOG)
    assert audit(packed * 2).finish == {"stop": 8, "length": 2}
    assert audit(packed * 2 + packed[:-30]).unjudged >= 1


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_files_and_exit_code_outlast_standard_output(tmp_path, options):
    (log := tmp_path / "log").write_bytes(LOG)
    (ids := tmp_path / "ids").write_text("stale\n")
    reader, writer = os.pipe()
    os.close(reader)
    outputs = "--redo", ids, "--html", tmp_path / "page", "--fail-over", "50%", *options
    program = [sys.executable, "-m", "lastword", "audit", log, *outputs]
    done = subprocess.run(program, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, ids.read_text()) == (0, "chatcmpl-length\n")
    assert (tmp_path / "page").read_text().endswith("</html>") and b"Error" not in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ids", "log", "page"]


WHOLE_CALL = logs.call("a", Finish.STOP, None, "whole")
DROPPED = logs.call("b", Finish.INTERRUPTED, Cause.CONNECTION_LOST, "raised")
CUT = logs.call("c", Finish.LENGTH, Cause.OUTPUT_BUDGET, "raised")


def traffic(share_of, fault=DROPPED, teams=12, calls=300):
    rng = random.Random(1)
    for team in range(teams):
        for number in range(calls):
            upstream = "https://sick" if number % 2 else "https://well"
            record = fault if rng.random() < share_of(team, upstream) else WHOLE_CALL
            yield record | {"label": f"team-{team}", "upstream": upstream}


def findings(report):
    return [finding for finding in report.findings if finding.kind != "wasted_tokens"]


def test_drops_at_one_upstream_are_one_finding_about_it(audit):
    report = audit(traffic(lambda team, at: (0.2 if team == 7 else 0.06) * (at == "https://sick")))
    [finding] = findings(report)
    assert (finding.upstream, finding.label, finding.scope) == (
        "https://sick",
        None,
        "m at https://sick",
    )
    assert (finding.count, finding.of) == (report.incomplete, 1800)
    assert finding.facts["groups"][0]["label"] == "team-7"
    assert "other upstreams had 0 of 1,800" in finding.evidence


def test_one_teams_drops_are_not_put_on_an_upstream(audit):
    [finding] = findings(audit(traffic(lambda team, at: 0.2 if team == 7 else 0.003)))
    assert (finding.upstream, finding.label) == (None, "team-7")


@pytest.mark.parametrize("bad_teams", [5, 12])
def test_a_cause_in_many_labels_is_one_finding_with_the_worst_first(audit, bad_teams):
    report = audit(traffic(lambda team, at: (0.5 if team == 3 else 0.15) * (team < bad_teams), CUT))
    [finding] = findings(report)
    assert (finding.kind, finding.count) == ("cap_too_small", report.incomplete)
    assert len(finding.facts["groups"]) == bad_teams and "worst are m / team-3" in finding.evidence


def test_a_drop_belongs_to_the_upstream_that_was_tried_first(audit):
    attempts = (
        AttemptRecord(action="first", finish=Finish.INTERRUPTED, upstream="https://sick"),
        AttemptRecord(action="resend", finish=Finish.STOP, upstream="https://well"),
    )
    moved = logs.call("a", Finish.STOP, None, "repaired", attempts, upstream="https://well")
    moved["first_finish"] = "interrupted"
    [finding] = findings(audit([moved] * 20 + [WHOLE_CALL | {"upstream": "https://well"}] * 80))
    assert finding.upstream == "https://sick"
