"""Shapes of tracing tools and agents that running them does not give: servers' exports, and old
or interrupted sessions. `test_real_tools.py` has what the programs themselves write."""

import json

import pytest

from tests.audit import logs
from tests.audit.logs import ISO, chat
from tests.audit.test_tables import as_csv


def from_api(id, reason, tokens=9, **more):
    return {
        "id": id,
        "traceId": "t",
        "type": "GENERATION",
        "name": "titles",
        "startTime": ISO,
        "completionStartTime": ISO,
        "model": "m",
        "modelParameters": {"max_tokens": "16"},
        "output": logs.SECRET,
        "metadata": {"finish_reason": reason} if reason else {},
        "usageDetails": {"input": 10, "output": tokens},
        "level": "DEFAULT",
        **more,
    }


OBSERVATIONS = [
    from_api("a", "stop"),
    from_api("b", "length", 16),
    from_api("c", None),
    from_api("d", None, completionStartTime=None),
    from_api("e", None, 16, completionStartTime=None),
    from_api("f", None, level="ERROR", statusMessage="Error code: 429"),
    from_api("g", None, type="SPAN"),
]
IN_BUCKETS = {
    "traceId": "trace_id",
    "startTime": "start_time",
    "completionStartTime": "completion_start_time",
    "model": "provided_model_name",
    "modelParameters": "model_parameters",
    "usageDetails": "usage_details",
    "statusMessage": "status_message",
}
EXPORTED = [{IN_BUCKETS.get(key, key): v for key, v in one.items()} for one in OBSERVATIONS]
LANGFUSE = {
    "a page of the API": json.dumps({"data": OBSERVATIONS, "meta": {}}, indent=2).encode(),
    "a trace": json.dumps({"trace": {"id": "t"}, "observations": OBSERVATIONS}).encode(),
    "the UI's CSV": as_csv(OBSERVATIONS),
    "a bucket": logs.lines(EXPORTED),
}


@pytest.mark.parametrize("export", LANGFUSE)
def test_langfuse(audit, export):
    report = audit(LANGFUSE[export])
    assert report.finish == {"stop": 1, "length": 2, "interrupted": 1, "error": 1}
    assert (report.unrecorded, report.ignored, sorted(report.redo)) == (1, 1, list("bcef"))
    assert [(group.name, group.cap) for group in report.groups] == [("m / titles", 16)]


def test_langsmiths_bulk_export_and_callers_who_left(audit):
    def run(id, outputs, **more):
        facts = {"id": id, "run_type": "llm", "name": "ChatAnthropic", "start_time": ISO}
        return facts | {"inputs": "{}", "outputs": json.dumps(outputs), "error": None} | more

    def result(**metadata):
        return {"generations": [[{"message": {"kwargs": {"response_metadata": metadata}}}]]}

    runs = [
        run("a", result(stop_reason="end_turn")),
        run("b", result(status="incomplete", incomplete_details={"reason": "max_output_tokens"})),
        run("c", result(), error="GeneratorExit()\nTraceback (most recent call last): code 500"),
        run("d", result(), error="RemoteProtocolError('peer closed connection')"),
        run("e", chat("length"), run_type="chain"),
    ]
    report = audit(runs)
    assert (report.outcomes, report.redo) == ({"whole": 1, "left": 1, "incomplete": 2}, ["b", "d"])


def test_a_call_that_mlflow_traces_twice_counts_once(audit):
    def span(id, parent):
        attributes = {"mlflow.spanType": '"LLM"', "mlflow.spanOutputs": json.dumps(chat("length"))}
        return {"span_id": id, "parent_span_id": parent, "attributes": attributes}

    assert audit([{"info": {}, "data": {"spans": [span("a", None), span("b", "a")]}}]).redo == ["b"]


def test_claude_codes_lines_without_a_reason(audit):
    def said(id, reason):
        message = logs.message(reason) | {"id": id}
        return {"type": "assistant", "sessionId": "s", "timestamp": ISO, "message": message}

    def user(text):
        return {"type": "user", "sessionId": "s", "message": {"role": "user", "content": text}}

    session = [
        {"type": "summary", "leafUuid": "u", "summary": logs.SECRET},
        *(said("a", None), user("A tool's result"), said("a", "end_turn")),
        *(said("b", None), user("[Request interrupted by user]")),
        said("c", None),
        said("d", "max_tokens"),
        said("e", "stop_sequence") | {"isApiErrorMessage": True},
    ]
    report = audit(session)
    assert report.outcomes == {"whole": 1, "left": 1, "incomplete": 1}
    assert (report.unrecorded, report.unreadable, report.redo) == (1, 0, ["d"])


def test_codex_repeats_its_counts_and_its_errors(audit):
    def event(kind, **payload):
        return {"timestamp": ISO, "type": "event_msg", "payload": {"type": kind, **payload}}

    usage = {"input_tokens": 10, "output_tokens": 16}
    count = event("token_count", info={"total_token_usage": usage, "last_token_usage": usage})
    error = "Incomplete response returned, reason: content_filter"
    ending = [event("error", message=error), event("task_complete", error={"message": error})]
    report = audit([count, count, *ending])
    assert (report.finish, report.tokens.output) == ({"stop": 1, "content_filter": 1}, 16)


def test_another_programs_sessions_are_not_claude_codes(audit):
    own = {"sessionId": "s", "uuid": "u"}
    records = [logs.message("max_tokens") | own, own | {"type": "llm", "finish_reason": "length"}]
    assert audit(records).finish == {"length": 2}
