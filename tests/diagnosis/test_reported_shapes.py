"""Shapes that the SDKs' types allow, or that users have reported, and that no recording has."""

import json

import pytest

import lastword
from lastword.dialects import request_for
from lastword.dialects.request import Route
from tests.support.wire import ask, chat, chunk, gemini, message, response, sse

NO_ERROR = {"message": "", "type": "", "param": "", "code": None}
CALL = {"type": "function_call", "call_id": "c", "name": "open", "arguments": ""}
ARGUMENTS = '{"path": "a"}'
TEXT = {"type": "response.output_text.delta", "output_index": 0, "delta": "Hello."}
ADDED = {"type": "response.output_item.added", "output_index": 0, "item": CALL}
FAILED_IMAGE = {
    "type": "image_generation_call",
    "status": "failed",
    "error": {"code": "moderation_blocked", "type": "image_generation_user_error", "message": "No"},
}
REASONING = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]}
INTERVENED = {"amazon-bedrock-guardrailAction": "INTERVENED"}


def last(kind="completed", output=(), status="completed"):
    return {"type": f"response.{kind}", "response": response(list(output), status)}


def traced(side, action):
    findings = {"g": {"topicPolicy": {"topics": [{"name": "Law", "action": action}]}}}
    return INTERVENED | {"amazon-bedrock-trace": {"guardrail": {side: findings}}}


def message_events(**on_stop):
    return sse(
        {"type": "message_start", "message": message([], None)},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"text": "Sorry."}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop", **on_stop},
    )


WHOLE = {
    "an error of empty fields": chat() | {"error": NO_ERROR},
    "the same in a choice": chat(choice={"error": NO_ERROR}),
    "the same in chunks": sse(chunk("Hello.") | {"error": NO_ERROR}, chunk(reason="stop")),
    "the same in a response": response("Hello.", error={"code": "", "message": ""}),
    "the reason end": chat(reason="end"),
    "text after reasoning": chat([REASONING, {"type": "text", "text": "Hello."}]),
    "response.done": sse(TEXT, last("done")),
    "response.completed with no status": sse(TEXT, {"type": "response.completed", "response": {}}),
    "a default block reason": gemini("Hello.")
    | {"promptFeedback": {"blockReason": "BLOCKED_REASON_UNSPECIFIED"}},
    "a part with its nulls": gemini([{"text": "Hello.", "inlineData": None, "toolCall": None}]),
    "a guardrail that let it by": message("Hello.", **{"amazon-bedrock-guardrailAction": "NONE"}),
    "a guardrail that masked": message("Hello.", **traced("outputs", "ANONYMIZED")),
    "text about a failed image": response([FAILED_IMAGE, *response("Hello.")["output"]]),
}

NOT_WHOLE = {
    "SGLang's NaN": (chat("The", choice={"matched_stop": "NaN happened"}), "error (provider_error)"),
    "reasoning parts alone": (chat([REASONING]), "error (empty_output)"),
    "reasoning parts, cut": (chat([REASONING], "length"), "length (reasoning_budget)"),
    "an error with a code alone": (chat() | {"error": NO_ERROR | {"code": 502}}, "error (provider_error)"),
    "response.done, cut": (sse(TEXT, last("done", status="incomplete")), "length"),
    "response.completed with a null status": (sse(TEXT, last(status=None)), "interrupted (no_reason)"),
    "response.done with no status": (sse(TEXT, last("done", status=None)), "interrupted (no_reason)"),
    "response.incomplete, completed": (sse(TEXT, last("incomplete")), "length"),
    "a call marked at the end": (sse(ADDED, last(output=[CALL | {"status": "incomplete"}])), "error (malformed_tool_call)"),
    "a cancelled message": (response([{"type": "message", "status": "incomplete"}], "cancelled"), "error (provider_error)"),
    "a cut shell call": (response([{"type": "shell_call", "status": "incomplete"}]), "length"),
    "a list of tools alone": (response([{"type": "mcp_list_tools", "tools": []}]), "error (empty_output)"),
    "a deadline alone": (response([{"type": "reasoning_deadline"}]), "error (empty_output)"),
    "a blocked image alone": (response([FAILED_IMAGE]), "content_filter (prompt)"),
    "a fallback block alone": (message([{"type": "fallback"}]), "error (empty_output)"),
    "a guardrail's notice": (message("Sorry.", **INTERVENED), "content_filter (output)"),
    "the same in a stream": (message_events(**traced("input", "BLOCKED")), "content_filter (prompt)"),
    "masked and cut": (message("The", "max_tokens", **traced("outputs", "ANONYMIZED")), "length (output_budget)"),
    "Vertex's 11": (gemini([], 11), "content_filter (output)"),
}  # fmt: skip


def forms(body):
    return [body] if isinstance(body, bytes) else [body, json.dumps(body).encode()]


@pytest.mark.parametrize("name", WHOLE)
def test_odd_but_whole(name):
    for body in forms(WHOLE[name]):
        assert lastword.unwrap(body) == "Hello."


@pytest.mark.parametrize("name", NOT_WHOLE)
def test_not_whole(name):
    shape, summary = NOT_WHOLE[name]
    for body in forms(shape):
        assert lastword.diagnose(body).summary == summary


DONE = {"type": "response.function_call_arguments.done", "output_index": 0, "arguments": ARGUMENTS}


@pytest.mark.parametrize(
    "events", [(DONE, last()), (last(output=[CALL | {"arguments": ARGUMENTS}]),)]
)
def test_arguments_that_come_in_no_delta(events):
    [call] = lastword.tool_calls(sse(ADDED, *events))
    assert call.arguments == {"path": "a"}


def test_cut_arguments_that_come_in_no_delta():
    stream = sse(ADDED, DONE | {"arguments": ARGUMENTS[:-3]}, last())
    assert lastword.diagnose(stream).summary == "error (malformed_tool_call)"


@pytest.mark.parametrize("prewarm", [True, False])
def test_warming_the_cache_gives_no_output(prewarm):
    request = {"model": "m", "input": "Go.", "prompt_cache_options": {"prewarm": prewarm}}
    assert lastword.diagnose(response([], tokens=9), request).complete == prewarm


def test_a_transcription_is_output():
    assert lastword.diagnose(gemini([{"audioTranscription": {"text": "Hello."}}])).complete


@pytest.mark.parametrize(
    ("wanted", "is_json"),
    [
        ([{"text": {"mimeType": "APPLICATION_JSON"}}], True),
        ({"text": {"mime_type": "application/json"}}, True),
        ([{"text": {"mimeType": "TEXT_PLAIN"}}, {"image": {}}], False),
    ],
)
def test_geminis_response_format_asks_for_json(wanted, is_json):
    request = {"contents": [], "generationConfig": {"responseFormat": wanted}}
    assert lastword.diagnose(gemini('{"a": [1'), request).complete != is_json


def chat_request(upstream, path="/v1/chat/completions"):
    return request_for(Route(upstream, path), json.dumps(ask()).encode())[1]


@pytest.mark.parametrize(
    ("upstream", "flags"),
    [
        ("https://api.groq.com", set()),
        ("http://localhost:8000", {"continue_final_message", "add_generation_prompt"}),
    ],
)
def test_a_strict_host_gets_no_prefill_flags(upstream, flags):
    sent = json.loads(chat_request(upstream).prefilled("The").encode())
    assert set(sent) - set(ask()) == flags
    assert sent["messages"][-1] == {"role": "assistant", "content": "The"}


def test_deepseek_takes_a_prefill_only_on_its_beta_path():
    host = "https://api.deepseek.com"
    assert chat_request(host).honours_prefill() is False
    assert chat_request(host, "/beta/chat/completions").honours_prefill() is None
