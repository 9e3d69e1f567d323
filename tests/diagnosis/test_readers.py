"""What every reader promises: one verdict on either path, and no exception for any JSON."""

import json
import random
from copy import deepcopy

import pytest

import lastword
from lastword.diagnosis import judge, read_body
from lastword.dialects import DIALECTS
from lastword.dialects.openai_chat.read import ChatReader
from lastword.dialects.request import Route
from tests.fuzz.mutations import ODD_VALUES
from tests.support.wire import chat, chat_usage, chunk, function, gemini, message, response, sse


def block(kind, index, **fields):
    return {"type": f"content_block_{kind}", "index": index, **fields}


def item(kind, index, **fields):
    return {"type": f"response.{kind}", "output_index": index, "sequence_number": index, **fields}


def step(kind, index, **fields):
    return {"event_type": f"step.{kind}", "index": index, "event_id": f"e{index}", **fields}


def converse(delta, index=0):
    return {"contentBlockDelta": {"delta": delta, "contentBlockIndex": index}}


def cohere(kind, **fields):
    return {"type": kind, "index": 0, "delta": {"message": fields}}


CALL = {"type": "function_call", "call_id": "c", "id": "c", "name": "f", "arguments": ""}
PIECE = {"jsonPath": "$.a[0].b", "stringValue": "x"}
EVENTS = {
    "openai-chat": [
        chunk("", role="assistant"), chunk(reasoning="Hm."), chunk("High"), chunk(" water."),
        chunk(tool_calls=[function("", index=0)]), chunk(tool_calls=[{"index": 0, "function": {"arguments": "{}"}}]),
        chunk(None, "tool_calls"), {"choices": [], "usage": chat_usage(9), "x_groq": {"id": "a"}},
        chat(None, tool_calls=[function("{}")], function_call={"name": "f"}),
    ],
    "openai-completions": [
        {"id": "c", "choices": [{"text": text, "index": 0, "finish_reason": reason}]}
        for text, reason in (("High", None), (" water", None), (".", "stop"))
    ],
    "openai-responses": [
        {"type": "response.created", "response": response([], "in_progress")},
        item("reasoning_text.delta", 0, delta="Hm."), item("output_text.delta", 1, delta="High"),
        item("output_text.done", 1, text="High"), item("output_item.added", 2, item=CALL),
        item("function_call_arguments.delta", 2, delta="{}"), item("output_item.done", 2, item=CALL),
        {"type": "response.completed", "response": response("High")},
    ],
    "anthropic": [
        {"type": "message_start", "message": message([], None)},
        block("start", 0, content_block={"type": "thinking"}), block("delta", 0, delta={"thinking": "Hm."}),
        block("start", 1, content_block={"type": "text", "citations": []}), block("delta", 1, delta={"text": "High"}),
        block("delta", 1, delta={"citation": {}}), block("stop", 1),
        block("start", 2, content_block={"type": "server_tool_use", "id": "s", "tool_use_id": "s"}), block("stop", 2),
        block("start", 3, content_block={"type": "tool_use", "name": "f"}), block("delta", 3, delta={"partial_json": "{}"}),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use", "stop_details": {"category": "a"}}, "usage": {"output_tokens": 9}},
        {"type": "message_stop"},
    ],
    "gemini": [
        gemini([{"text": "Hm.", "thought": True}], None), gemini("High", None), gemini(" water.", None, candidatesTokenCount=2),
        gemini([{"functionCall": {"name": "f", "args": {"a": []}, "partialArgs": [PIECE, PIECE]}}]),
    ],
    "gemini-interactions": [
        {"event_type": "interaction.created", "interaction": {"id": "i"}},
        step("start", 0, step={"type": "model_output"}), step("delta", 0, delta={"type": "text", "text": "High"}),
        step("start", 1, step=CALL), step("delta", 1, delta={"arguments": "{}"}), step("stop", 1),
        {"event_type": "interaction.completed", "interaction": {"status": "failed", "errors": [{"code": 1}], "steps": [CALL]}},
    ],
    "bedrock": [
        {"messageStart": {}}, converse({"reasoningContent": {"text": "Hm."}}), converse({"text": "High"}),
        {"contentBlockStart": {"start": {"toolUse": {"name": "f"}}, "contentBlockIndex": 1}},
        converse({"toolUse": {"input": "{}"}}, 1), {"contentBlockStop": {"contentBlockIndex": 1}},
        {"messageStop": {"stopReason": "tool_use"}}, {"metadata": {"usage": {"outputTokens": 9}, "trace": {"guardrail": {"input": [{"action": "NONE"}]}}}},
    ],
    "cohere": [
        {"type": "message-start"}, cohere("tool-plan-delta", tool_plan="Hm."), cohere("content-delta", content={"text": "High"}),
        cohere("tool-call-start", tool_calls=function("{}")), {"type": "message-end", "delta": {"finish_reason": "TOOL_CALL"}},
        {"event_type": "stream-end", "response": {"text": "a", "tool_calls": [{"name": "f"}]}},
        {"message": {"role": "assistant", "content": [{"text": "a"}]}, "finish_reason": "COMPLETE"},
    ],
    "ollama": [
        *({"message": fields, "done": False} for fields in ({"thinking": "Hm."}, {"thinking": "Hm."}, {"content": "High"}, {"tool_calls": [function({})]})),
        {"response": " water.", "done": False}, {"message": {}, "done": True, "done_reason": "stop", "eval_count": 9},
    ],
    "llamacpp": [{"content": "High", "stop": False, "id_slot": 0}, {"content": ".", "stop": True, "stop_type": "eos", "tokens_predicted": 2}],
}  # fmt: skip

# Fields that change a verdict in some dialect, at some depth.
TELLING = {
    "object": "error",
    "error": {"message": "Overloaded"},
    "base_resp": {"status_code": 1002},
    "content_filter_results": {"hate": {"filtered": True}},
    "safetyRatings": [{"category": "HATE", "blocked": True}],
    "promptFeedback": {"blockReason": "SAFETY"},
    "finish_reason": "length",
    "finishReason": "MAX_TOKENS",
    "usage": {"completion_tokens": 7, "output_tokens": 7},
    "role": "tool",
    "refusal": "No.",
    "audio": {"expires_at": 1},
    "images": ["a"],
    "executed_tools": [{"type": "python"}],
    "text": "More.",
    "content": "More.",
    "thinking": "More.",
    "reasoning": "More.",
    "index": 1,
}


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for child in value.values() if isinstance(value, dict) else value:
            yield from containers(child)


def mutated(events, rng):
    events = deepcopy(events)
    for _ in range(rng.randint(1, 2)):
        holder = rng.choice(list(containers(rng.choice(events))))
        keys = list(holder) if isinstance(holder, dict) else range(len(holder))
        if isinstance(holder, dict) and (not keys or rng.random() < 0.4):
            key = rng.choice(list(TELLING))
            holder[key] = deepcopy(TELLING[key])
        elif keys and rng.random() < 0.1:
            del holder[rng.choice(keys)]
        elif keys:
            holder[rng.choice(keys)] = deepcopy(rng.choice(ODD_VALUES))
    return events[: rng.choice([None, rng.randint(1, len(events))])]


@pytest.mark.parametrize("name", EVENTS)
def test_the_fast_reader_and_the_general_one_agree(name):
    rng, fast_reads = random.Random(name), 0
    from_sdk = DIALECTS[name].request(
        {"stream": True}, Route(headers={"x-stainless-lang": "python"})
    )
    for _ in range(500):
        events = mutated(EVENTS[name], rng)
        fast, general = DIALECTS[name].reader(), DIALECTS[name].reader()
        if rng.random() < 0.5:
            fast.expect(from_sdk)
            general.expect(from_sdk)
        for event in events:
            payload = json.dumps(event).encode()
            fast_reads += DIALECTS[name].reader().read_delta(payload) is not None
            assert fast.read(payload) == general.take(json.loads(payload)), event
            assert fast.mended == general.mended, event
            fast.mended = general.mended = None
        assert judge(fast) == judge(general), events
        assert (fast.cursor, fast.choices) == (general.cursor, general.choices), events
    assert fast_reads > 300 or name == "llamacpp"


def test_a_bug_in_a_reader_is_not_put_down_to_the_provider(monkeypatch):
    def buggy(self, event):
        raise KeyError("ours")

    monkeypatch.setattr(ChatReader, "_take", buggy)
    with pytest.raises(KeyError, match="ours"):
        lastword.diagnose(sse(chunk("Hi.", "stop")))


@pytest.mark.parametrize(
    ("body", "ran"),
    [
        (response([{"type": "mcp_call"}]), True),
        (response([{"type": "openapi_call"}]), True),
        (response([{"type": "web_search_call"}, {"type": "mcp_list_tools"}]), False),
        (message([{"type": "mcp_tool_use", "name": "search"}]), True),
        (message([{"type": "server_tool_use", "name": "bash_code_execution"}]), True),
        (message([{"type": "server_tool_use", "name": "web_fetch"}, {"type": "web_fetch_tool_result"}]), False),
        (gemini([{"executableCode": {}}]), True),
        (gemini([{"toolCall": {"toolType": "GOOGLE_SEARCH_WEB"}}]), False),
        ({"object": "interaction", "status": "completed", "steps": [{"type": "mcp_server_tool_call"}]}, True),
        ({"stopReason": "end_turn", "output": {"message": {"content": [{"toolUse": {"type": "server_tool_use", "name": "nova_code_interpreter"}}]}}}, True),
        (chat(executed_tools=[{"type": "python"}]), True),
        (chat(executed_tools=[{"type": "search"}]), False),
        (chat(tool_calls=[function("{}")]), False),
        (sse(chunk(tool_calls=[function("{}")]), chunk("sent", role="tool", tool_call_id="call_1")), True),
    ],
)  # fmt: skip
def test_a_hosted_tool_with_effects_is_noticed(body, ran):
    assert (
        read_body(body if isinstance(body, bytes) else json.dumps(body).encode()).ran_effects == ran
    )
