import base64
import gzip
import json
from collections import Counter

import pytest

import lastword
from lastword import AttemptRecord, Cause, Finish
from tests.audit import logs
from tests.audit.logs import DOCUMENTS, RECORDS, chat, lines, natural
from tests.support import shared


def whole(name):
    return DOCUMENTS.get(name, list)(RECORDS[name])


def in_parts(name):
    return [DOCUMENTS[name]([one]) for one in RECORDS[name]] if name in DOCUMENTS else RECORDS[name]


LAYOUTS = {
    "natural": natural,
    "one line": lambda name: json.dumps(whole(name)).encode(),
    "indented": lambda name: json.dumps(whole(name), indent="\t", sort_keys=True).encode(),
    "as jq prints": lambda name: "\n".join(json.dumps(r, indent=2) for r in RECORDS[name]).encode(),
    "an array of documents": lambda name: json.dumps(in_parts(name)).encode(),
    "glued": lambda name: "".join(map(json.dumps, RECORDS[name])).encode(),
    "one element a line": lambda name: b"[" + b",\n".join(lines(RECORDS[name]).splitlines()) + b"]",
    "gzip": lambda name: gzip.compress(natural(name)),
    "BOM, CRLF and blank lines": lambda name: (
        b"\xef\xbb\xbf" + natural(name).replace(b"\n", b"\r\n \r\n")
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", RECORDS)
def test_every_format_in_every_layout(audit, name, layout):
    report = audit(LAYOUTS[layout](name))
    assert report.formats == {name.split()[0]: 3}
    assert (report.total, report.unreadable, report.incomplete) == (3, 0, 2)
    assert report.finish == {"stop": 1, "length": 1, "error": 1}
    assert report.cause["rate_limit"] == 1
    assert (report.tokens.output, report.tokens.wasted) == (32, 26)
    assert report.redo == ["b", "c"]
    assert list(report.days) in ([], ["2026-12-28"])
    assert "zebra" not in json.dumps(report.as_dict()) + repr(report.summary)


def test_formats_may_share_a_file(audit):
    report = audit([record for records in RECORDS.values() for record in records])
    assert report.finish == dict.fromkeys(("error", "length", "stop"), len(RECORDS))


@pytest.mark.parametrize("pattern", ["recordings/*.jsonl", "local-servers.jsonl", "cases.jsonl"])
def test_an_archive_gets_the_librarys_verdicts(audit, pattern):
    entries, expected = [], Counter()
    for record in shared.records(pattern):
        body, status = shared.body_of(record), record.get("status", 200)
        if not (body and record["request"]):
            continue
        text = json.dumps(record["request"])
        entry = logs.entry(None, status, record["path"].partition("?")[0])
        entry["request"]["postData"]["text"] = text
        entry["response"]["content"] = {
            "text": base64.b64encode(body).decode(),
            "encoding": "base64",
        }
        try:
            ending = lastword.diagnose(body, text, status=status)
        except lastword.UnrecognizedResponse:
            continue
        entries.append(entry)
        expected[ending.finish] += 1
    report = audit([logs.har(entries)])
    assert (report.finish, report.unreadable) == (expected, 0)


def test_a_journals_odd_lines(audit):
    odd = [{"time": 5}, {"time": logs.ISO}, {"lastword": 99}, {"outcome": "new"}, {"attempts": []}]
    report = audit([RECORDS["journal"][1] | one for one in odd])
    assert (report.total, report.unclear_times, report.unreadable) == (3, 1, 2)


@pytest.mark.parametrize("escaped", [True, False])
def test_a_blank_answer_lends_its_verdict_to_no_other(audit, escaped):
    for blank in filter(str.isspace, map(chr, range(0x10000))):
        records = [chat("length"), chat(text=blank), chat(), chat(), chat(text=blank)]
        text = "\n".join(json.dumps(record, ensure_ascii=escaped) for record in records)
        assert audit(text.encode()).finish == {"length": 1, "error": 2, "stop": 2}, ascii(blank)


def test_what_the_caller_wanted_or_left_is_no_fault(audit):
    cut = Finish.LENGTH, Cause.OUTPUT_BUDGET
    records = [logs.call("a", *cut, "accepted"), logs.call("b", Finish.INTERRUPTED, None, "left")]
    report = audit(records * 50 + [logs.call("c", *cut, "observed")])
    assert report.outcomes == {"accepted": 50, "left": 50, "incomplete": 1}
    assert (report.incomplete, report.redo, report.findings) == (1, ["c"], [])
    assert report.tokens.wasted == 26


def test_a_repair_shows_both_endings(audit):
    def attempt(action, finish, tokens):
        return AttemptRecord(action=action, finish=finish, input_tokens=10, output_tokens=tokens)

    attempts = (
        attempt("first", Finish.LENGTH, 16),
        attempt("probe", Finish.LENGTH, 5),
        attempt("prefill", Finish.STOP, 24),
    )
    first = {"first_finish": Finish.LENGTH, "first_cause": Cause.OUTPUT_BUDGET}
    record = logs.call("a", Finish.STOP, None, "repaired", attempts)
    report = audit([record | first] * 100)
    assert (report.first_finish, report.finish) == ({"length": 100}, {"stop": 100})
    assert (report.incomplete, report.tokens.wasted, report.tokens.repair) == (0, 0, 4900)
    [finding] = report.findings
    assert (finding.kind, finding.facts["repaired"]) == ("cap_too_small", 100)
    assert "A cap of 40 tokens" in finding.fix


def test_a_later_journal_is_named(audit):
    with pytest.raises(lastword.audit.AuditError, match="Upgrade lastword"):
        audit([RECORDS["journal"][0] | {"lastword": 99}])


def chunk(text, reason=None):
    return {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": reason}]}


def test_streams_are_judged_whole_and_never_by_the_chunk(audit):
    ended = [chunk("Hi"), chunk(".", "stop")]
    wire = "".join(f"data: {json.dumps(event)}\n\n" for event in ended)
    report = audit([ended, ended[:1], {"response": wire}, ended[0]])
    assert report.finish == {"stop": 2, "interrupted": 1}
    assert [place["line"] for place in report.unreadable_places] == [4]


@pytest.mark.parametrize(("chunks", "indent"), [(3, 2), (15_000, None)])
def test_a_stream_is_one_answer_however_long_or_indented(audit, chunks, indent):
    begun = {"candidates": [{"content": {"parts": [{"text": "And so on and so on. "}]}}]}
    streams = [
        [chunk("Hi ")] * chunks + [chunk(".", "stop")],
        [begun] * chunks + [logs.gemini("STOP")],
    ]
    report = audit("\n".join(json.dumps(stream, indent=indent) for stream in streams).encode())
    assert (report.finish, report.unreadable) == ({"stop": 2}, 0)


def test_a_torn_stream_is_one_unreadable_record(audit):
    torn = json.dumps([chunk("Hi ")] * 9)[:-20].encode()
    report = audit(lines([chat()]) + torn + b"\n" + lines([chat()]))
    assert (report.total, report.unreadable) == (2, 1)


def test_a_request_beside_a_response_sharpens_the_verdict(audit):
    request = {"messages": logs.MESSAGES, "max_tokens": 16}
    report = audit([{"request": request, "response": chat("stop", "half of a"), "label": "x"}])
    assert (report.cause, report.groups[0].label) == ({"output_budget": 1}, "x")
    failed = {"request": {"model": "m"}, "error": "Too many requests", "status": "failed"}
    assert audit([failed]).cause == {"rate_limit": 1}


@pytest.mark.parametrize(
    ("body", "finish"),
    [
        ({"results": [{"outputText": "a", "completionReason": "FINISH"}]}, "stop"),
        ({"results": [{"outputText": "a", "completionReason": "LENGTH"}]}, "length"),
        ({"generation": "a", "stop_reason": "length"}, "length"),
        ({"outputs": [{"text": "a", "stop_reason": "stop"}]}, "stop"),
        ([{"generation": "a", "stop_reason": None}], "interrupted"),
        ([{"generation": "a", "stop_reason": None}, {"stop_reason": "stop"}], "stop"),
        ([{"type": "message_start", "message": logs.message(None)}], "interrupted"),
    ],
)
def test_bedrock_models_with_bodies_of_their_own(audit, body, finish):
    assert audit([logs.invocation("a", body)]).finish == {finish: 1}


def test_cloudwatch_envelopes(audit):
    text = json.dumps(RECORDS["bedrock-log"][1])
    events = {"events": [{"timestamp": 1, "message": text}]}
    report = audit(lines([events]) + f"2026-12-28T12:00:00.000Z {text}\n".encode())
    assert (report.finish, report.unreadable) == ({"length": 2}, 0)


def test_redacted_text_is_no_evidence(audit):
    hidden = "redacted-by-litellm"
    tool = chat("tool_calls", None)
    function = {"name": "f", "arguments": hidden}
    tool["choices"][0]["message"]["tool_calls"] = [{"id": "1", "function": function}]
    report = audit([logs.litellm("a", chat("stop", hidden)), logs.litellm("b", tool)])
    assert report.finish == {"stop": 1, "tool_use": 1}


@pytest.mark.parametrize(
    ("reason", "finish"),
    [("tool_call", "tool_use"), ("MAX_TOKENS", "length"), ("end_turn", "stop"), ("new", "unknown")],
)
def test_a_span_has_only_its_reason(audit, reason, finish):
    at_cap = {"gen_ai.request.max_tokens": 16}
    assert audit([logs.span("a", reason, **at_cap)]).finish == {finish: 1}


def test_other_traffic_is_ignored_and_hidden_answers_are_unreadable(audit):
    others = [
        logs.span("a", "stop", **{"gen_ai.operation.name": "invoke_agent"}),
        {"spanId": "b", "attributes": []},
        logs.entry({}, path="/v1/embeddings"),
        logs.openai_result("c", {"object": "list", "data": [{"embedding": [0.5]}]}),
        logs.invocation("d", {"embedding": [0.5]}),
        logs.litellm("e", {}, call_type="aembedding"),
    ]
    hidden = [logs.span("f"), logs.entry(None), logs.invocation("g"), logs.litellm("h", {})]
    report = audit([*others, *hidden, chat()])
    assert (report.total, report.ignored, report.unreadable, report.unjudged) == (1, 6, 3, 4)


def test_a_servers_own_reason(audit):
    assert audit([chat("done")] * 3).findings[0].facts["reasons"] == {"done": 3}
    assert audit([chat("done")] * 3, reasons={"done": "stop"}).finish == {"stop": 3}
