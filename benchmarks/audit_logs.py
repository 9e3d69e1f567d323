"""The same seeded traffic in every format that the audit reads, and where each has its reason."""

import csv
import io
import itertools
import json
import random
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

REASONS = {"stop": 88, "length": 7, "tool_calls": 4, "content_filter": 1}
MODELS = ["gpt-4o-mini", "gpt-4o", "gpt-4.1", "o4-mini"]
SENTENCE = "the quick brown fox, jumps over a lazy dog. Then it naps near café walls"
COPY = "<<copy>>"
"""Stands for the number of a sample's copy, since the audit counts a copied session once."""
PROMPT = {"role": "user", "content": f"Summarize this. {SENTENCE * 4}"}


class Call(NamedTuple):
    """One synthetic call, from which each format's record is made."""

    number: int
    time: int
    model: str
    reason: str
    text: str
    tokens: int
    has_call: bool
    expired: bool


def calls():
    rng = random.Random(1)
    corpus = " ".join(rng.choices([*SENTENCE.split() * 5, '"quoted"', "end.\n\n"], k=50_000))
    for number in itertools.count(1):
        tokens = 1 + min(4000, int(rng.lognormvariate(5.4, 0.8)))
        at = rng.randrange(200_000)
        text = corpus[at : at + 4 * tokens].strip() or "Yes."
        [reason] = rng.choices(list(REASONS), list(REASONS.values()))
        has_call, began = reason == "tool_calls", 1_798_416_000 + number
        yield Call(
            number, began, rng.choice(MODELS), reason, text, tokens, has_call, rng.random() < 0.005
        )


def chat(call):
    message = {"role": "assistant", "content": call.text, "refusal": None, "annotations": []}
    if call.has_call:
        function = {"name": "save", "arguments": json.dumps({"text": call.text})}
        made = {"id": f"call_{call.number}", "type": "function", "function": function}
        message |= {"content": None, "tool_calls": [made]}
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": call.reason}
    return {
        "id": f"chatcmpl-{call.number:029x}",
        "object": "chat.completion",
        "created": call.time,
        "model": call.model,
        "choices": [choice],
        "usage": {
            "prompt_tokens": 84,
            "completion_tokens": call.tokens,
            "total_tokens": 84 + call.tokens,
            "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 0},
            "completion_tokens_details": {"reasoning_tokens": 0, "audio_tokens": 0},
        },
        "service_tier": "default",
        "system_fingerprint": "fp_560af6e559",
    }


def message(call):
    block = {"type": "text", "text": call.text}
    if call.has_call:
        block = {"type": "tool_use", "id": "toolu_1", "name": "save", "input": {"text": call.text}}
    reasons = dict(zip(REASONS, ("end_turn", "max_tokens", "tool_use", "refusal"), strict=True))
    return {
        "id": f"msg_{call.number:024x}",
        "type": "message",
        "role": "assistant",
        "model": call.model,
        "content": [block],
        "stop_reason": reasons[call.reason],
        "stop_sequence": None,
        "usage": {"input_tokens": 84, "output_tokens": call.tokens, "cache_read_input_tokens": 0},
    }


def gemini(call):
    part = {"text": call.text}
    if call.has_call:
        part = {"functionCall": {"name": "save", "args": part}}
    reason = {"length": "MAX_TOKENS", "content_filter": "SAFETY"}.get(call.reason, "STOP")
    return {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": reason}],
        "usageMetadata": {"promptTokenCount": 84, "candidatesTokenCount": call.tokens},
        "modelVersion": call.model,
        "responseId": f"{call.number:022x}",
    }


def request(call):
    cap = call.tokens if call.reason == "length" else 4096
    return {"model": call.model, "messages": [PROMPT], "max_tokens": cap}


def iso(call):
    return datetime.fromtimestamp(call.time, UTC).isoformat().replace("+00:00", "Z")


def openai_result(call):
    response = {"status_code": 200, "request_id": f"{call.number:032x}", "body": chat(call)}
    return {
        "id": f"batch_req_{call.number:032x}",
        "custom_id": f"request-{call.number}",
        "response": None if call.expired else response,
        "error": {"code": "batch_expired", "message": "Expired."} if call.expired else None,
    }


def journal_line(call):
    from lastword import AttemptRecord, CallRecord
    from lastword.telemetry import journal

    finish = call.reason.replace("tool_calls", "tool_use")
    cause = {"stop": "end_turn", "length": "output_budget", "content_filter": "output"}.get(finish)
    seconds = 0.4 + call.tokens / 50
    shared = {"finish": finish, "cause": cause, "raw": call.reason, "duration": seconds}
    shared |= {"first_token": 0.4, "longest_gap": 0.1 + call.number % 997 / 1000}
    attempt = AttemptRecord(
        action="first",
        status=200,
        cap=request(call)["max_tokens"],
        input_tokens=84,
        output_tokens=call.tokens,
        characters=len(call.text),
        last_gap=0.001,
        **shared,
    )
    record = CallRecord(
        time=call.time + 0.25,
        id=f"chatcmpl-{call.number:029x}",
        label="summaries",
        upstream="https://api.openai.com",
        model=call.model,
        dialect="openai-chat",
        stream=True,
        outcome="whole" if finish in ("stop", "tool_use") else "observed",
        first_finish=finish,
        first_cause=cause,
        attempts=(attempt,),
        **shared,
    )
    return journal.encode(record).decode()


def bedrock_entry(call):
    return {
        "schemaType": "ModelInvocationLog",
        "timestamp": iso(call),
        "requestId": f"{call.number:032x}",
        "operation": "InvokeModel",
        "modelId": call.model,
        "input": {"inputBodyJson": request(call), "inputTokenCount": 84},
        "output": {"outputBodyJson": message(call), "outputTokenCount": call.tokens},
    }


def litellm_payload(call):
    return {
        "id": f"chatcmpl-{call.number:029x}",
        "call_type": "acompletion",
        "status": "success",
        "api_base": "https://api.openai.com/v1",
        "startTime": call.time + 0.25,
        "endTime": call.time + 0.65 + call.tokens / 50,
        "model": call.model,
        "request_tags": ["summaries"],
        "messages": [PROMPT],
        "response": chat(call),
        "model_parameters": {"max_tokens": request(call)["max_tokens"]},
    }


def span(call):
    values = {
        "operation.name": {"stringValue": "chat"},
        "request.model": {"stringValue": call.model},
        "request.max_tokens": {"intValue": str(request(call)["max_tokens"])},
        "response.finish_reasons": {"arrayValue": {"values": [{"stringValue": call.reason}]}},
        "usage.input_tokens": {"intValue": "84"},
        "usage.output_tokens": {"intValue": str(call.tokens)},
    }
    return {
        "traceId": f"{call.number:032x}",
        "spanId": f"{call.number:016x}",
        "name": f"chat {call.model}",
        "startTimeUnixNano": f"{call.time}000000000",
        "endTimeUnixNano": f"{call.time + 1 + call.tokens // 50}000000000",
        "attributes": [{"key": f"gen_ai.{key}", "value": value} for key, value in values.items()],
    }


def har_entry(call):
    sent = {"method": "POST", "url": "https://api.openai.com/v1/chat/completions"}
    return {
        "startedDateTime": iso(call),
        "time": 400 + 20 * call.tokens,
        "request": sent | {"postData": {"text": json.dumps(request(call))}},
        "response": {"status": 200, "content": {"text": json.dumps(chat(call))}},
    }


def chunks(call):
    """A chunk for about every four tokens."""
    head = {"id": f"chatcmpl-{call.number:029x}", "object": "chat.completion.chunk"}
    head |= {"created": call.time, "model": call.model}
    deltas = [({"content": call.text[at : at + 16]}, None) for at in range(0, len(call.text), 16)]
    deltas.append(({}, call.reason.replace("tool_calls", "stop")))
    return [head | {"choices": [{"index": 0, "delta": d, "finish_reason": r}]} for d, r in deltas]


def stream_text(call):
    events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks(call))
    return {"request": request(call), "response": events + "data: [DONE]\n\n"}


def observation(call):
    return {
        "id": f"{call.number:016x}",
        "traceId": f"{call.number:032x}",
        "type": "GENERATION",
        "name": "summaries",
        "startTime": iso(call),
        "model": call.model,
        "modelParameters": {"max_tokens": request(call)["max_tokens"]},
        "input": [PROMPT],
        "output": call.text,
        "metadata": {"finish_reason": call.reason},
        "usageDetails": {"input": 84, "output": call.tokens},
    }


def run(call):
    facts = {"id": f"{call.number:032x}", "name": "ChatOpenAI", "start_time": iso(call)}
    return facts | {"run_type": "llm", "inputs": request(call), "outputs": chat(call)}


def trace(call):
    values = {"spanType": "CHAT_MODEL", "spanInputs": request(call), "spanOutputs": chat(call)}
    attributes = {f"mlflow.{key}": json.dumps(value) for key, value in values.items()}
    one = {"span_id": str(call.number), "start_time_unix_nano": call.time * 10**9}
    spans = [one | {"name": "Completions", "attributes": attributes}]
    return {"info": {"trace_id": f"tr-{call.number:032x}"}, "data": {"spans": spans}}


def phoenix_span(call):
    attributes = {
        "llm.model_name": call.model,
        "llm.finish_reason": call.reason,
        "llm.invocation_parameters": json.dumps({"max_tokens": request(call)["max_tokens"]}),
        "input.value": json.dumps(request(call)),
        "output.value": json.dumps(chat(call)),
    }
    facts = {"name": "ChatCompletion", "span_kind": "LLM", "start_time": iso(call)}
    return facts | {"context": {"span_id": f"{call.number:016x}"}, "attributes": attributes}


def llm_row(call):
    return {
        "id": f"{call.number:026x}",
        "model": call.model,
        "conversation_id": "1",
        "datetime_utc": iso(call),
        "prompt": PROMPT["content"],
        "response": call.text,
        "options_json": {"max_tokens": request(call)["max_tokens"]},
        "response_json": {"content": call.text, "finish_reason": call.reason},
        "input_tokens": 84,
        "output_tokens": call.tokens,
    }


def transcript_line(call):
    facts = {"parentUuid": None, "sessionId": "1", "uuid": str(call.number), "type": "assistant"}
    said = message(call) | {"id": f"msg_{call.number:016x}{COPY}"}
    return facts | {"timestamp": iso(call), "message": said}


def rollout_lines(call):
    status = "incomplete" if call.reason == "length" else "completed"
    item = {"type": "message", "status": status, "content": [{"text": call.text}]}
    last = {"input_tokens": 84, "output_tokens": call.tokens}
    info = {"last_token_usage": last, "total_token_usage": {"input_tokens": 84 * call.number}}
    payloads = {"session_meta": {"id": COPY}} if call.number == 1 else {}
    payloads |= {"response_item": item, "event_msg": {"type": "token_count", "info": info}}
    return "".join(
        json.dumps({"timestamp": iso(call), "ordinal": 1, "type": kind, "payload": payload}) + "\n"
        for kind, payload in payloads.items()
    )


def table_row(call):
    return [iso(call), json.dumps(request(call)), json.dumps(chat(call))]


def repeat(path, size, block, opening="", between="", closing=""):
    """Writes the block until the file has this size, and returns how many times that was."""
    copies = max(1, round(size / len(block)))
    with path.open("w") as file:
        for copy in range(copies):
            file.write((between if copy else opening) + block.replace(COPY, f"{copy:08}"))
        file.write(closing)
    return copies


def as_lines(path, size, records):
    lines = (one if isinstance(one, str) else json.dumps(one) + "\n" for one in records)
    return repeat(path, size, "".join(lines))


def as_exports(path, size, spans):
    """As a collector's file exporter writes them: a batch a line."""
    batches = (spans[at : at + 500] for at in range(0, len(spans), 500))
    exports = [{"resourceSpans": [{"scopeSpans": [{"spans": batch}]}]} for batch in batches]
    return as_lines(path, size, exports)


def as_array(path, size, records, opening="[", closing="]"):
    return repeat(path, size, json.dumps(records, indent=2)[1:-2], opening, ",", closing)


def as_archive(path, size, entries):
    return as_array(path, size, entries, '{"log": {"entries": [', "]}}")


def as_csv(path, size, rows):
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return repeat(path, size, text.getvalue(), "timestamp,request,response\n")


def as_parquet(path, size, rows):
    """The size is that of the values, before compression."""
    import pyarrow
    import pyarrow.parquet

    table = pyarrow.table(list(zip(*rows, strict=True)), ["timestamp", "request", "response"])
    copies = max(1, round(size / table.nbytes))
    with pyarrow.parquet.ParquetWriter(path, table.schema, compression="zstd") as writer:
        for _ in range(copies):
            writer.write_table(table)
    return copies


def from_json(reason, layout="newline_delimited", **columns):
    """DuckDB is told the few fields that it needs, which is its fastest way."""
    types = ", ".join(f"{name}: '{kind}'" for name, kind in columns.items())
    options = (
        f"format='{layout}', maximum_object_size={2**30 if layout == 'unstructured' else 2**24}"
    )
    return f"select {reason} reason from read_json($path, {options}, columns={{{types}}})"


class Format(NamedTuple):
    """A call's record, DuckDB's query for each record's reason, and the writer of a file."""

    record_of: Callable
    query: str
    write: Callable = as_lines


CHOICES = "STRUCT(finish_reason VARCHAR)[]"
CHAT, STOP = f"STRUCT(choices {CHOICES})", "STRUCT(stop_reason VARCHAR)"
FIRST, IN_TEXT = "choices[1].finish_reason", "->>'$.choices[0].finish_reason'"
OF_RESPONSE = from_json(f"response.{FIRST}", response=CHAT)
VALUE = 'STRUCT(arrayValue STRUCT("values" STRUCT(stringValue VARCHAR)[]))'
SPANS = f"STRUCT(spans STRUCT(attributes STRUCT(key VARCHAR, value {VALUE})[])[])[]"

FORMATS = {
    "Journal": Format(journal_line, from_json("finish", finish="VARCHAR")),
    "Journal in Docker's log": Format(
        lambda c: {"log": journal_line(c), "stream": "stdout", "time": iso(c)},
        from_json("log->>'finish'", log="VARCHAR"),
    ),
    "OpenAI batch": Format(
        openai_result, from_json(f"response.body.{FIRST}", response=f"STRUCT(body {CHAT})")
    ),
    "Anthropic batch": Format(
        lambda c: {
            "custom_id": str(c.number),
            "result": {"type": "succeeded", "message": message(c)},
        },
        from_json("result.message.stop_reason", result=f"STRUCT(message {STOP})"),
    ),
    "Gemini batch": Format(
        lambda c: {"key": str(c.number), "response": gemini(c)},
        from_json(
            "response.candidates[1].finishReason",
            response="STRUCT(candidates STRUCT(finishReason VARCHAR)[])",
        ),
    ),
    "Bedrock batch": Format(
        lambda c: {"recordId": str(c.number), "modelInput": request(c), "modelOutput": message(c)},
        from_json("modelOutput.stop_reason", modelOutput=STOP),
    ),
    "Bedrock log": Format(
        bedrock_entry,
        from_json("output.outputBodyJson.stop_reason", output=f"STRUCT(outputBodyJson {STOP})"),
    ),
    "Raw responses": Format(chat, from_json(FIRST, choices=CHOICES)),
    "Request and response": Format(
        lambda c: {"request": request(c), "response": chat(c)}, OF_RESPONSE
    ),
    "Streams as text": Format(
        stream_text,
        from_json(
            """regexp_extract(response, '"finish_reason": "(\\w+)"', 1)""", response="VARCHAR"
        ),
    ),
    "Streams as arrays": Format(
        lambda c: {"request": request(c), "response": chunks(c)},
        from_json(f"response[-1].{FIRST}", response=f"{CHAT}[]"),
    ),
    "LiteLLM": Format(litellm_payload, OF_RESPONSE),
    "OTLP": Format(
        span,
        "select list_filter(reason.attributes, lambda a: a.key = 'gen_ai.response.finish_reasons')"
        '[1].value.arrayValue."values"[1].stringValue reason from ({})'.format(
            from_json(
                "unnest(resourceSpans[1].scopeSpans[1].spans)",
                resourceSpans=f"STRUCT(scopeSpans {SPANS})[]",
            )
        ),
        as_exports,
    ),
    "HAR": Format(
        har_entry,
        f"select reason.response.content.text{IN_TEXT} reason from ({{}})".format(
            from_json(
                "unnest(log.entries)",
                "unstructured",
                log="STRUCT(entries STRUCT(response STRUCT(content STRUCT(text VARCHAR)))[])",
            )
        ),
        as_archive,
    ),
    "Langfuse": Format(
        observation, from_json("metadata.finish_reason", metadata="STRUCT(finish_reason VARCHAR)")
    ),
    "LangSmith": Format(run, from_json(f"outputs.{FIRST}", outputs=CHAT)),
    "MLflow": Format(
        trace,
        from_json(
            f'data.spans[1].attributes."mlflow.spanOutputs"{IN_TEXT}',
            data='STRUCT(spans STRUCT(attributes STRUCT("mlflow.spanOutputs" VARCHAR))[])',
        ),
    ),
    "Phoenix": Format(
        phoenix_span,
        from_json(
            'attributes."llm.finish_reason"', attributes='STRUCT("llm.finish_reason" VARCHAR)'
        ),
    ),
    "llm": Format(
        llm_row,
        from_json(
            "response_json.finish_reason", "array", response_json="STRUCT(finish_reason VARCHAR)"
        ),
        as_array,
    ),
    "Claude Code": Format(transcript_line, from_json("message.stop_reason", message=STOP)),
    "Codex": Format(rollout_lines, from_json("payload.status", payload="STRUCT(status VARCHAR)")),
    "CSV": Format(table_row, f"select response{IN_TEXT} reason from read_csv($path)", as_csv),
    "Parquet": Format(
        table_row, f"select response{IN_TEXT} reason from read_parquet($path)", as_parquet
    ),
}


def write(name, path, size, sample=2000):
    """Fills a file with copies of a sample of calls, and returns how many calls it has."""
    record_of, _, writer = FORMATS[name]
    return sample * writer(path, size, list(map(record_of, itertools.islice(calls(), sample))))
