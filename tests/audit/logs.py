"""The same three calls (whole, cut, rate limited) in each format of log."""

import json
import subprocess
import sys

from lastword import AttemptRecord, CallRecord, Cause, Finish
from lastword.telemetry import journal

NOON = 1_798_459_200
ISO = "2026-12-28T12:00:00Z"
SECRET = "the zebra crosses at midnight"
MESSAGES = [{"role": "user", "content": SECRET}]
LIMITED = f"Rate limit reached while reading {SECRET}"


def chat(reason="stop", text=f"Yes, {SECRET}.", tokens=16, model="m", prompt=10, **fields):
    message = {"role": "assistant", "content": text, "refusal": None}
    return {
        "id": f"chatcmpl-{reason}",
        "object": "chat.completion",
        "created": NOON,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {"prompt_tokens": prompt, "completion_tokens": tokens},
        **fields,
    }


def message(reason="end_turn", text=SECRET, tokens=16):
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [{"type": "text", "text": text}],
        "stop_reason": reason,
        "stop_sequence": None,
        "usage": {"input_tokens": 10, "output_tokens": tokens},
    }


def gemini(reason):
    content = {"role": "model", "parts": [{"text": SECRET}]}
    return {
        "candidates": [{"content": content, "finishReason": reason}],
        "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 16},
        "modelVersion": "m",
    }


def converse(reason):
    return {
        "output": {"message": {"role": "assistant", "content": [{"text": SECRET}]}},
        "stopReason": reason,
        "usage": {"inputTokens": 10, "outputTokens": 16},
    }


def openai_result(id, body, status=200):
    response = {"status_code": status, "request_id": "r", "body": body}
    return {"id": "batch_req_1", "custom_id": id, "response": response, "error": None}


def anthropic_result(id, body):
    return {"custom_id": id, "result": {"type": "succeeded", "message": body}}


def invocation(id, body=None, request=None, **fields):
    return {
        "schemaType": "ModelInvocationLog",
        "timestamp": ISO,
        "requestId": id,
        "operation": "InvokeModel",
        "modelId": "m",
        "input": {"inputBodyJson": request or {"messages": []}, "inputTokenCount": 10},
        "output": {"outputBodyJson": body, "outputTokenCount": 16},
        **fields,
    }


def litellm(id, body, **fields):
    return {
        "id": id,
        "call_type": "acompletion",
        "status": "success",
        "startTime": NOON + 0.5,
        "endTime": NOON + 2.5,
        "model": "m",
        "messages": MESSAGES,
        "response": body,
        "model_parameters": {"max_tokens": 16},
        **fields,
    }


def span(id, reason=None, **more):
    def any_value(value):
        if isinstance(value, list):
            return {"arrayValue": {"values": list(map(any_value, value))}}
        return {"intValue" if isinstance(value, int) else "stringValue": str(value)}

    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
    if reason:
        attributes["gen_ai.response.finish_reasons"] = [reason]
        attributes |= {"gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 16}
    return {
        "spanId": id,
        "startTimeUnixNano": f"{NOON}000000000",
        "endTimeUnixNano": f"{NOON + 2}000000000",
        "attributes": [{"key": k, "value": any_value(v)} for k, v in (attributes | more).items()],
    }


def otlp(spans):
    scopes = [{"scope": {"name": "app"}, "spans": spans}]
    return {"resourceSpans": [{"resource": {"attributes": []}, "scopeSpans": scopes}]}


def entry(body, status=200, path="/v1/chat/completions", **response):
    sent = json.dumps({"model": "m", "messages": MESSAGES, "max_tokens": 16})
    url = f"https://user:{SECRET[4:9]}@llm.example.com{path}?key={SECRET[4:9]}"
    return {
        "startedDateTime": ISO,
        "time": 2000.5,
        "request": {"method": "POST", "url": url, "postData": {"text": sent}},
        "response": {"status": status, "content": {"text": body and json.dumps(body)}, **response},
    }


def har(entries):
    return {"log": {"version": "1.2", "creator": {"name": "a browser"}, "entries": entries}}


def call(id, finish, cause, outcome, attempts=None, **fields):
    usage = {} if finish is Finish.ERROR else {"input_tokens": 10, "output_tokens": 16}
    first = AttemptRecord(action="first", finish=finish, cause=cause, **usage)
    facts = {"first_finish": finish, "first_cause": cause, "finish": finish, "cause": cause}
    record = CallRecord(
        time=NOON,
        id=id,
        model="m",
        dialect="openai-chat",
        outcome=outcome,
        attempts=attempts or (first,),
        **facts | fields,
    )
    return json.loads(journal.encode(record))


_ERROR = {"error": {"message": LIMITED, "type": "rate_limit_error"}}
_GOOGLE_ERROR = {"code": 429, "message": LIMITED, "status": "RESOURCE_EXHAUSTED"}
_CONTENTS = {"contents": [{"role": "user", "parts": [{"text": SECRET}]}]}

RECORDS = {
    "journal": [
        call("a", Finish.STOP, Cause.END_TURN, "whole"),
        call("b", Finish.LENGTH, Cause.OUTPUT_BUDGET, "raised"),
        call("c", Finish.ERROR, Cause.RATE_LIMIT, "passed"),
    ],
    "responses": [chat(), chat("length", id="b"), {**_ERROR, "id": "c"}],
    "openai-batch": [
        openai_result("a", chat()),
        openai_result("b", chat("length")),
        openai_result("c", _ERROR, 429),
    ],
    "anthropic-batch": [
        anthropic_result("a", message()),
        anthropic_result("b", message("max_tokens")),
        {"custom_id": "c", "result": {"type": "errored", "error": {"type": "error", **_ERROR}}},
    ],
    "gemini-batch": [
        {"key": "a", "response": gemini("STOP")},
        {"key": "b", "response": gemini("MAX_TOKENS")},
        {"key": "c", "error": _GOOGLE_ERROR},
    ],
    "gemini-batch (Vertex)": [
        {"status": status, "processed_time": ISO, "request": request, "response": response}
        for status, response, request in [
            ("", gemini("STOP"), _CONTENTS),
            ("", gemini("MAX_TOKENS"), _CONTENTS | {"labels": {"custom_id": "b"}}),
            (json.dumps(_GOOGLE_ERROR), {}, _CONTENTS | {"labels": {"custom_id": "c"}}),
        ]
    ],
    "bedrock-batch": [
        {"recordId": "a", "modelInput": {"messages": MESSAGES}, "modelOutput": message()},
        {"recordId": "b", "modelInput": {"max_tokens": 16}, "modelOutput": message("max_tokens")},
        {"recordId": "c", "modelInput": {}, "error": {"errorCode": 429, "errorMessage": SECRET}},
    ],
    "bedrock-log": [
        invocation("a", converse("end_turn")),
        invocation("b", converse("max_tokens")),
        invocation("c", errorCode="ThrottlingException"),
    ],
    "litellm": [
        litellm("a", chat()),
        litellm("b", chat("length")),
        litellm("c", {}, status="failure", error_str=LIMITED),
    ],
    "otlp": [span("a", "stop"), span("b", "length"), span("c", **{"error.type": "RateLimitError"})],
    "har": [entry(chat()), entry(chat("length", id="b")), entry({**_ERROR, "id": "c"}, 429)],
}
DOCUMENTS = {"otlp": otlp, "har": har}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def natural(name):
    """The bytes as the format's producer lays them out."""
    if name == "har":
        return json.dumps(har(RECORDS[name]), indent=2).encode()
    return lines([otlp([one]) for one in RECORDS[name]] if name == "otlp" else RECORDS[name])


def command(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "lastword", "audit", *map(str, arguments)],
        capture_output=True,
        timeout=60,
        **options,
    )
