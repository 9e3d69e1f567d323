"""Each rule, with the nearest case on either side of it."""

import pytest

import lastword
from lastword.diagnosis import judge, read_body
from lastword.diagnosis.loops import period_of
from lastword.diagnosis.rules import RULES
from lastword.dialects.reasons import WORDS
from tests.support.wire import (
    ask,
    chat,
    chat_usage,
    chunk,
    function,
    gemini,
    message,
    response,
    sse,
)

CUT = "The valve opens when the pressure inside the"
JSON_MODE = {"response_format": {"type": "json_object"}}
AFTER_TOOL = {"messages": [{"role": "tool", "content": "ok"}]}
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
LONG = "Here is a first line that is long enough.\n"
TOOLS = [
    {"function": {"name": "other", "parameters": {"required": ["more"]}}},
    {"function": {"name": "write_file", "parameters": {"required": ["path", "text"]}}},
]
LOOP = "Check the key again. " * 20
ESSAY = "".join(f"This is sentence number {n}.\n" for n in range(150))
STEPS = {"usage_breakdown": {"models": [{}, {}]}}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search"}
LEAK = '<tool_call>{"name": "write_file", "arguments": {}}</tool_call>'
WORDS_600 = "tide " * 600
LONG_CHAT = [
    *[{"role": "user", "content": WORDS_600}, {"role": "assistant", "content": "Yes."}] * 8,
    {"role": "user", "content": "And now?"},
]
WITH_USAGE = {"stream": True, "stream_options": {"include_usage": True}}
FINAL = response("Yes.")["output"][0] | {"phase": "final_answer", "status": "completed"}


def saying(text, **fields):
    return ask(messages=[{"role": "user", "content": text}], **fields)


def ollama(prompt, reason="stop"):
    counts = {"prompt_eval_count": prompt, "eval_count": 3}
    return {"message": {"content": "Yes."}, "done": True, "done_reason": reason, **counts}


def streamed(*pieces):
    return sse(*map(chunk, pieces), chunk(None, "stop"), "[DONE]")


def converse(action, side="outputAssessments"):
    findings = {"g": [{"policy": {"found": [{"type": "EMAIL", "action": action}]}}]}
    output = {"message": {"role": "assistant", "content": [{"text": "Write to {EMAIL}."}]}}
    trace = {"guardrail": {side: findings}}
    return {"output": output, "stopReason": "guardrail_intervened", "trace": trace}


def calling(arguments, reason="tool_calls", tokens=20, **more):
    return chat(None, reason, chat_usage(tokens), tool_calls=[function(arguments)], **more)


def capped(text, tokens=20, reason="stop", **usage):
    return chat(text, reason, chat_usage(tokens, **usage))


def native(label, reason):
    return chat("Hi.", label, choice={"native_finish_reason": reason})


def unlabelling(text, tokens):
    return {k: v for k, v in response(text, tokens=tokens).items() if k != "incomplete_details"}


def choices(*reasons, tokens):
    body = chat(CUT, usage=chat_usage(tokens))
    entry = body["choices"][0]
    body["choices"] = [{**entry, "index": i, "finish_reason": r} for i, r in enumerate(reasons)]
    return body


# The response, the request, the summary, and the rule that decides.
CASES = [
    (chat(), ask(), "stop (end_turn)", None),
    (chat(), None, "stop", None),
    (chat(), ask(stop=["END"]), "stop", None),
    (chat(choice={"stop_reason": "END"}), ask(stop="END"), "stop (stop_sequence)", None),
    (chat(choice={"stop_reason": "other"}), ask(stop="END"), "stop", None),
    (chat(choice={"matched_stop": 7}), ask(stop="END"), "stop (end_turn)", None),
    (native("stop", "end_turn"), ask(stop="END"), "stop (end_turn)", None),
    (message("Hi.", "end_turn", stop_sequence="END"), None, "stop (stop_sequence)", None),
    (chat(reason="lane_closed"), None, "unknown", None),
    (chat(reason=""), None, "interrupted (no_reason)", None),
    (chat(reason="null"), None, "interrupted (no_reason)", None),
    (sse(chunk("Hi."), "[DONE]"), None, "interrupted (no_reason)", None),
    (sse(chunk("Hi.")), None, "interrupted (connection_lost)", None),
    (sse(chunk("Hi.", "stop")), None, "stop", None),
    (sse(chunk("Hi.", "stop")), ask(n=2), "interrupted (connection_lost)", None),
    (sse(chunk("Hi.", "stop"), "[DONE]"), ask(n=2), "stop (end_turn)", None),
    (sse(chunk("Hi.", "stop", index=1), "[DONE]"), None, "stop", None),
    (gemini("Hi.", 1), None, "stop", None),
    (response([], "queued"), None, "pause (pending)", None),
    (message("Wait.", "pause_turn"), None, "pause", None),
    (chat("", "content_filter"), None, "content_filter (output)", None),
    (capped("Blocked.", 0, "content_filter"), None, "content_filter", None),
    # error_in_body
    (sse(chunk("Hi.", "stop"), {"error": {"message": "x"}}), None, "error (provider_error)", "error_in_body"),
    (sse({"error": {"code": 503}}, chunk("Hi.", "stop")), None, "error (overloaded)", "error_in_body"),
    (chat(choice={"error": {"code": 429}}), None, "error (rate_limit)", "error_in_body"),
    (sse(chunk("a"), '{"choices":', chunk("b", "stop")), None, "error (provider_error)", "error_in_body"),
    (sse('{"choices":', chunk("b", "stop")), None, "error (provider_error)", "error_in_body"),
    (sse(chunk("a"), "still here", chunk("b", "stop")), None, "stop", None),
    ({"error": {"message": "Token limit reached"}}, None, "length (output_budget)", "error_in_body"),
    # blocked_prompt, masking_guardrail
    ({"promptFeedback": {"blockReason": "SAFETY"}}, None, "content_filter (prompt)", "blocked_prompt"),
    (converse("BLOCKED", "inputAssessment"), None, "content_filter (prompt)", None),
    (converse("BLOCKED"), None, "content_filter (output)", None),
    (converse("NONE"), None, "content_filter (output)", None),
    (converse("ANONYMIZED"), None, "stop", "masking_guardrail"),
    # native_reason
    (native("stop", "MAX_TOKENS"), None, "length (output_budget)", "native_reason"),
    (native("length", "pause_turn"), None, "pause", "native_reason"),
    (native("length", "model_length"), None, "length (context_window)", None),
    (native("content_filter", "refusal"), None, "refusal", "native_reason"),
    (native("content_filter", "length"), None, "content_filter (output)", None),
    (native("stop", "never_seen"), None, "stop", None),
    (native("length", "stop"), None, "length", None),
    (sse(chunk("a", "length"), chunk("", "stop")), None, "length", "native_reason"),
    (sse(chunk("a", "stop"), chunk(None, "content_filter")), None, "content_filter (output)", None),
    # content_after_reason
    (sse(chunk("", "stop"), chunk("Hi.")), None, "interrupted (connection_lost)", "content_after_reason"),
    (sse(chunk("", "stop"), chunk("Hi."), "[DONE]"), None, "stop", None),
    (sse(gemini("a"), gemini("b", None)), None, "interrupted (connection_lost)", "content_after_reason"),
    (sse(gemini("a")) + b'data: {"cand', None, "interrupted (connection_lost)", "content_after_reason"),
    (sse(gemini("a"), gemini("", None)), None, "stop", None),
    # refusal_field
    (chat(None, refusal="No."), None, "refusal", "refusal_field"),
    (chat("I cannot help with that.", refusal=""), None, "stop", None),
    # broken_arguments, whole_calls, missing_calls
    (calling('{"a": "b'), ask(max_tokens=20), "length (output_budget)", "broken_arguments"),
    (calling('{"a": "b'), ask(max_tokens=21), "error (malformed_tool_call)", "broken_arguments"),
    (calling('{"a": 1', "stop", choice={"stop_reason": "}"}), None, "error (stop_sequence)", "broken_arguments"),
    (calling(""), ask(max_tokens=20), "length (output_budget)", "broken_arguments"),
    (calling(""), ask(max_tokens=21), "tool_use", None),
    (response([{"type": "function_call", "name": "f", "arguments": "{}"}], tokens=20, max_output_tokens=20), None, "tool_use", "whole_calls"),
    (calling("null"), None, "tool_use", None),
    (calling("{}"), ask(max_tokens=20), "tool_use", None),
    (calling("{}", "stop"), None, "tool_use", "whole_calls"),
    (calling("{}", "length"), None, "length", None),
    (chat(None, function_call={"name": "f", "arguments": "{}"}, reason="function_call"), None, "tool_use", None),
    (chat(None, "tool_calls", tool_calls=[{"custom": {"name": "f", "input": "{x"}}]), None, "tool_use", None),
    (response([{"type": "apply_patch_call"}]), None, "tool_use", "whole_calls"),
    (gemini([{"functionCall": {"name": "f", "willContinue": True}}]), None, "error (malformed_tool_call)", "broken_arguments"),
    (chat("I will.", "tool_calls"), None, "error (malformed_tool_call)", "missing_calls"),
    (capped("I will", 20, "tool_calls"), ask(max_tokens=20), "length (output_budget)", "missing_calls"),
    # no_output
    (chat(""), ask(), "error (empty_output)", "no_output"),
    (chat(""), ask(**AFTER_TOOL), "stop (end_turn)", None),
    (capped("", 30, reasoning=30), ask(max_tokens=20, **AFTER_TOOL), "length (reasoning_budget)", "no_output"),
    (capped("", 20), ask(max_tokens=20), "length (output_budget)", "no_output"),
    (capped("", 30), ask(max_tokens=20), "error (empty_output)", "no_output"),
    (message([THOUGHT], "stop_sequence", 20), ask(max_tokens=20), "error (stop_sequence)", "no_output"),
    (gemini([{"inlineData": {}}]), None, "stop", None),
    (message([{"type": "server_tool_use", "id": "s", "name": "web_search"}]), None, "stop (end_turn)", None),
    ({"object": "text_completion", "choices": [{"text": "", "finish_reason": "stop"}]}, None, "stop", None),
    ({"message": {"content": ""}, "done": True, "done_reason": "load"}, None, "stop (end_turn)", None),
    # text_at_cap
    (capped(CUT), ask(max_tokens=20), "length (output_budget)", "text_at_cap"),
    (capped(CUT), ask(max_tokens=21), "stop (end_turn)", None),
    (capped(CUT, 8), ask(max_tokens=8), "length (output_budget)", "text_at_cap"),
    (capped(CUT, 7), ask(max_tokens=7), "stop (end_turn)", None),
    (capped(CUT, 22), ask(max_tokens=20), "length (output_budget)", "text_at_cap"),
    (capped("four", 90), ask(max_tokens=20), "stop (end_turn)", None),
    (capped(CUT, 90, reasoning=80), ask(max_tokens=20), "stop (end_turn)", None),
    (capped('It said "done."'), ask(max_tokens=20), "stop (end_turn)", None),
    (capped("完成了。"), ask(max_tokens=20), "stop (end_turn)", None),
    (capped("```\nx\n```"), ask(max_tokens=20), "stop (end_turn)", None),
    (capped('{"a": 1}'), ask(max_tokens=20), "stop (end_turn)", None),
    (capped('{"a": "Done.'), ask(max_tokens=20), "length (output_budget)", "text_at_cap"),
    (capped("```\n# Done."), ask(max_tokens=20), "length (output_budget)", "text_at_cap"),
    (capped("1. Boil.\n2."), ask(max_tokens=20), "length (output_budget)", "text_at_cap"),
    (capped("Done.\n\n"), ask(max_tokens=20), "length (output_budget)", "text_at_cap"),
    (message(CUT, "stop_sequence", 20), ask(max_tokens=20), "stop (stop_sequence)", None),
    (response(CUT, tokens=20, max_output_tokens=20), None, "length (output_budget)", "text_at_cap"),
    (choices("stop", "stop", tokens=38), ask(max_tokens=20, n=2), "stop (end_turn)", None),
    (choices("stop", "length", tokens=38), ask(max_tokens=20, n=2), "length (output_budget)", None),
    # text_at_window, abandoned_run
    (unlabelling(CUT, 246), None, "length (context_window)", "text_at_window"),
    (unlabelling(CUT, 245), None, "stop", None),
    (unlabelling(CUT, 118), None, "stop", None),
    (unlabelling("Done.", 246), None, "stop", None),
    (response(CUT, tokens=246), None, "stop", None),
    (capped("0" * 31, 0, prompt=0), None, "interrupted (no_reason)", "abandoned_run"),
    (capped("0" * 29, 0, prompt=0), None, "stop", None),
    (capped("0" * 31, 31), None, "stop", None),
    # unclosed_json
    (chat('{"a": {"b": 1'), ask(stop=["}"]), "error (stop_sequence)", "unclosed_json"),
    (chat('{"a": 1'), ask(stop=["}"], **JSON_MODE), "stop", None),
    (chat('{"a": 1'), ask(stop=[","], **JSON_MODE), "error (stop_sequence)", "unclosed_json"),
    (chat('{"a": 1'), ask(stop=[","]), "stop", None),
    (chat('{"a": 1'), ask(**JSON_MODE), "error", "unclosed_json"),
    (chat('{"a": 1'), ask(response_format={"type": "text"}), "stop (end_turn)", None),
    (chat("Sure! ```json\n{}\n```"), ask(**JSON_MODE), "stop (end_turn)", None),
    (chat('```json\n{"a": {"b": 1'), ask(stop=["}"]), "error (stop_sequence)", "unclosed_json"),
    (chat('```json\n{"a": 1'), ask(stop=["}"]), "stop", None),
    (chat('{"a": [1'), ask(stop=[" ],"]), "error (stop_sequence)", "unclosed_json"),
    (chat('{"a": [1', choice={"matched_stop": 7}), ask(stop=["]"]), "stop (end_turn)", None),
    (message('{"a": [1', "stop_sequence"), ask(output_format={"a": 1}), "error (stop_sequence)", "unclosed_json"),
    # Far past the cap, and other near misses
    (capped(LONG + CUT, 29), ask(max_tokens=20), "length (output_budget)", "text_at_cap"),
    (capped(LONG + CUT, 30), ask(max_tokens=20), "stop (end_turn)", None),
    (capped(LONG + "| a | b", 200), ask(max_tokens=20), "stop (end_turn)", None),
    (capped(LONG + "| a | b", 200) | STEPS, ask(max_tokens=20), "length (output_budget)", "text_at_cap"),
    (capped(LONG + "- salt (or", 200) | STEPS, ask(max_tokens=20), "length (output_budget)", "text_at_cap"),
    (capped(LONG + CUT, 200) | STEPS, ask(max_tokens=20), "stop (end_turn)", None),
    (message([SEARCH, {"type": "text", "text": LONG + "- a"}], output=21), ask(max_tokens=20), "stop (end_turn)", None),
    (capped(LONG + CUT, 200, "length"), ask(max_tokens=20), "length", None),
    (capped(LONG + "- " + CUT, 24), ask(max_tokens=20), "length (output_budget)", "text_at_cap"),
    (capped(LONG + "- " + CUT + " tank", 25), ask(max_tokens=20), "stop (end_turn)", None),
    (capped(LONG + "| a | b |", 200), ask(max_tokens=20), "stop (end_turn)", None),
    (capped(LONG + CUT + " https://example.com/a", 200), ask(max_tokens=20), "stop (end_turn)", None),
    (capped(LONG + CUT + " 🌻", 200), ask(max_tokens=20), "stop (end_turn)", None),
    (capped("<think>Let me see."), ask(max_tokens=20), "length (reasoning_budget)", "text_at_cap"),
    (chat("\n"), ask(), "error (empty_output)", "no_output"),
    (calling('{"path": "a"}'), ask(max_tokens=20, tools=TOOLS), "length (output_budget)", "broken_arguments"),
    (calling('{"path": "a"}'), ask(max_tokens=21, tools=TOOLS), "tool_use", None),
    (calling('{"path": "a", "text": ""}'), ask(max_tokens=20, tools=TOOLS), "tool_use", None),
    (chat(None, "tool_calls", tool_calls=[function("{}", None)]), None, "error (malformed_tool_call)", "broken_arguments"),
    (sse(chunk("a", "eos"), chunk("", "length"), chunk("", "stop")), None, "length", "native_reason"),
    (sse(chunk("a", "length"), chunk("", "refusal"), chunk("", "content_filter")), None, "refusal", "native_reason"),
    (capped("0" * 31, 0), None, "stop", None),
    (unlabelling(CUT, 8) | {"usage": {"input_tokens": 248, "output_tokens": 8}}, None, "length (context_window)", "text_at_window"),
    # An empty answer that is the model's own
    (capped("", 5), ask(), "stop (end_turn)", None),
    (capped("", 0), ask(tools=[]), "stop (end_turn)", None),
    (capped("", 6), ask(), "error (empty_output)", "no_output"),
    (capped("", 1, prompt=0), ask(), "error (empty_output)", "no_output"),
    (capped("", 1), None, "error (empty_output)", "no_output"),
    (capped("", 1), ask(tools=TOOLS), "error (empty_output)", "no_output"),
    (capped("", 1), ask(**JSON_MODE), "error (empty_output)", "no_output"),
    (capped("", 1), ask(reasoning_effort="low"), "error (empty_output)", "no_output"),
    (capped("", 1, reasoning=1), ask(), "error (empty_output)", "no_output"),
    # Nothing after a tool result
    (capped("", 15), ask(**AFTER_TOOL), "stop (end_turn)", None),
    (capped("", 16), ask(**AFTER_TOOL), "error (empty_output)", "no_output"),
    (capped("", 70, reasoning=64), ask(**AFTER_TOOL), "stop (end_turn)", None),
    (chat("", reasoning_content=CUT), ask(**AFTER_TOOL), "error (empty_output)", "no_output"),
    (chat("", usage=chat_usage(40), reasoning_content="All done."), ask(**AFTER_TOOL), "stop (end_turn)", None),
    # only_thinking
    (chat("<think>"), None, "error (empty_output)", "only_thinking"),
    (chat("<think>" + CUT), None, "error (empty_output)", "only_thinking"),
    (chat("<think>Hm.</think>\n"), ask(), "error (empty_output)", "only_thinking"),
    (chat("<think>Hm.</think>"), ask(**AFTER_TOOL), "stop (end_turn)", None),
    (chat("Hm.\n</think>\n\n"), ask(), "error (empty_output)", "only_thinking"),
    (chat("The closing tag is </think>"), ask(), "stop (end_turn)", None),
    (chat("[THINK]Hm.[/THINK]"), ask(), "error (empty_output)", "only_thinking"),
    (chat("[THINK]Hm.[/THINK]Yes"), ask(), "stop (end_turn)", None),
    (chat("<think>Hm.</think>Yes"), ask(), "stop (end_turn)", None),
    (chat("<think>Hm. It is Lima."), ask(), "stop (end_turn)", None),
    (chat("<think>Hm"), ask(stop="</think>"), "stop", None),
    (chat("<reasoning>Hm.</reasoning>"), saying("Answer in <reasoning> tags."), "stop (end_turn)", None),
    (chat("<|channel|>analysis<|message|>Hm.<|end|>"), None, "error (empty_output)", "only_thinking"),
    (chat("<|channel|>analysis<|message|>Hm.<|channel|>final<|message|>Yes"), None, "stop", None),
    (chat(CUT, reasoning_content=CUT), None, "error (empty_output)", "only_thinking"),
    (chat("Paris", reasoning_content="Paris"), None, "stop", None),
    # leaked_call has more cases in test_leaks.py; lost_arguments
    (chat(LEAK), ask(tools=TOOLS), "error (malformed_tool_call)", "leaked_call"),
    (capped(LEAK[:30]), ask(tools=TOOLS, max_tokens=20), "length (output_budget)", "leaked_call"),
    (chat("", reasoning_content=LEAK), ask(tools=TOOLS, **AFTER_TOOL), "error (malformed_tool_call)", "leaked_call"),
    (chat("Done.", reasoning_content=LEAK), ask(tools=TOOLS), "stop (end_turn)", None),
    (calling('""'), ask(tools=TOOLS), "error (malformed_tool_call)", "lost_arguments"),
    (calling("{}"), ask(tools=TOOLS), "error (malformed_tool_call)", "lost_arguments"),
    (calling("{}"), ask(tools=[{"name": "write_file", "parameters": {"$defs": {"a": {"required": ["b"]}}}, "response": {"required": ["c"]}}]), "tool_use", None),
    (sse(chunk(None, "tool_calls", tool_calls=[function('{"a": "b')])), ask(stream=True), "length", "broken_arguments"),
    (sse(chunk(None, "tool_calls", tool_calls=[function("{a}")])), ask(stream=True), "error (malformed_tool_call)", "broken_arguments"),
    # dropped_prompt
    (ollama(512), saying(WORDS_600), "error (context_window)", "dropped_prompt"),
    (ollama(512, "length"), saying(WORDS_600), "length (context_window)", "dropped_prompt"),
    (ollama(514), saying(WORDS_600, options={"num_ctx": 1024}), "error (context_window)", "dropped_prompt"),
    (ollama(300), saying(WORDS_600, options={"num_ctx": 512}), "error (context_window)", "dropped_prompt"),
    (ollama(512), saying("Go.", options={"num_ctx": 512}), "error (context_window)", "dropped_prompt"),
    (ollama(512), saying("字" * 3000), "error (context_window)", "dropped_prompt"),
    (ollama(512), saying('{"a":1},' * 400), "error (context_window)", "dropped_prompt"),
    (ollama(768), saying(WORDS_600), "stop (end_turn)", None),
    (ollama(30), saying(WORDS_600, options={"num_ctx": 1024}), "stop (end_turn)", None),
    (ollama(700), saying(WORDS_600, options={"num_ctx": 512}), "stop (end_turn)", None),
    (capped("Yes.", prompt=512), saying(WORDS_600), "error (context_window)", "dropped_prompt"),
    (message("Yes.", usage={"input_tokens": 512, "cache_read_input_tokens": 99}), saying(WORDS_600), "stop (end_turn)", None),
    (ollama(1900), ask(messages=LONG_CHAT), "error (context_window)", "dropped_prompt"),
    (ollama(40), ask(messages=LONG_CHAT), "stop (end_turn)", None),
    (ollama(1900), ask(messages=[*LONG_CHAT, {"role": "user", "content": WORDS_600 * 3}]), "stop (end_turn)", None),
    (ollama(4900), ask(messages=LONG_CHAT), "stop (end_turn)", None),
    (capped("Yes.", prompt=1900), ask(messages=LONG_CHAT), "stop (end_turn)", None),
    (chat("Yes.", usage=chat_usage(2, 512) | {"cache_read_input_tokens": 99}), saying(WORDS_600), "stop (end_turn)", None),
    (chat("Yes.", usage=chat_usage(2, 512) | {"prompt_tokens_details": {"cached_tokens": 99}}), saying(WORDS_600), "stop (end_turn)", None),
    (chat("Yes.", usage=chat_usage(2, 512) | {"prompt_cache_miss_tokens": 512}), saying(WORDS_600), "error (context_window)", "dropped_prompt"),
    (capped("Yes.", prompt=512), saying(WORDS_600, truncate_prompt_tokens=512), "stop (end_turn)", None),
    # hidden_cap, invented_ending
    (capped("[\n" + "".join(f'{{\n"port": {n}\n}},\n' for n in range(99)) + '{\n"port": "Br', 1000), ask(), "length", "hidden_cap"),
    (capped(ESSAY + "- Ropes and the", 1000), ask(), "length", "hidden_cap"),
    (capped(ESSAY + "- Coil the ropes.\n- Oil the winch.\n- Paint the hu", 1000), ask(), "length", "hidden_cap"),
    (capped(ESSAY + "- Coil the ropes\n- Oil the winch\n- Paint the hull", 1000), ask(), "stop (end_turn)", None),
    (capped(ESSAY + "The survey team rep", 1000), ask(), "length", "hidden_cap"),
    (capped(ESSAY + "Ada Lovelace", 1000), ask(), "stop (end_turn)", None),
    (capped("The report is written, and all of the tests pass. TERMINATE", 0), ask(), "stop (end_turn)", None),
    (capped(ESSAY + CUT, 1000), ask(), "length", "hidden_cap"),
    (capped(LONG + CUT, 1000), ask(), "stop (end_turn)", None),
    (capped("".join(f" fox{n}" for n in range(1000)), 1000), ask(), "stop (end_turn)", None),
    (capped(ESSAY + CUT, 1024), ask(max_tokens=4096), "length", "hidden_cap"),
    (capped(ESSAY + CUT, 1001), ask(), "stop (end_turn)", None),
    (capped(ESSAY + "- one fender", 1024), ask(), "stop (end_turn)", None),
    (capped(ESSAY + CUT, 1024), ask(stop="\n"), "stop", None),
    (capped(CUT, 0), None, "interrupted (connection_lost)", "invented_ending"),
    (sse(chunk(CUT, "stop"), "[DONE]"), ask(**WITH_USAGE), "interrupted (connection_lost)", "invented_ending"),
    (sse(chunk(CUT, "stop"), "[DONE]"), ask(stream=True), "stop (end_turn)", None),
    (capped("Tides and Locks on the Lower River Scheldt", 0), None, "stop", None),
    (capped("พรุ่งนี้กรุงเทพมีฝนตกในช่วงบ่าย ควรพกร่มติดตัวไปด้วยนะครบ", 0), None, "stop", None),
    (capped("Type ``` to begin a block.", 0), None, "stop", None),
    (capped("That went badly :(", 0), None, "stop", None),
    # doubled_text
    (streamed("High", "High water", "High water is near."), None, "error (provider_error)", "doubled_text"),
    (streamed("High", " water.", "High water."), None, "error (provider_error)", "doubled_text"),
    (streamed(*[word for word in ("a", "b", "c", "d.") for _ in range(2)]), None, "error (provider_error)", "doubled_text"),
    (streamed("==", "====", "========"), None, "stop", None),
    (streamed("ha", "ha", "ha", "ha", "ha", "ha", "ha", "ha"), None, "stop", None),
    (streamed("\n", "\n", "High water."), None, "stop", None),
    (streamed("\n", "\n" + CUT + " tank."), None, "stop", None),
    (streamed("#", "#", "# High water"), None, "stop", None),
    (streamed(CUT + " tank.", CUT + " tank."), None, "error (provider_error)", "doubled_text"),
    (streamed(CUT + " tank.\n", CUT + " tank.\n"), None, "stop", None),
    (sse(chunk(CUT), chunk("", role="assistant"), chunk(CUT[:9]), chunk(CUT[9:] + " tank.", "stop")), None, "error (provider_error)", "doubled_text"),
    (sse(chunk(CUT), chunk("", role="assistant"), chunk(" tank.", "stop")), None, "stop", None),
    # padded_json, final_answer, and JSON that is open after something else
    (chat('{"a": 1}' + " \n" * 200, "length"), ask(**JSON_MODE), "stop (end_turn)", "padded_json"),
    (chat('{"a": 1}', "length"), ask(**JSON_MODE), "length", None),
    (chat('{"a": 1}' + " " * 9, "length"), ask(), "length", None),
    (chat('{"a": ' + "".join(" \n\t"[n * n % 7 % 3] * (n % 5) for n in range(200)), "length"), ask(**JSON_MODE), "length (repetition_loop)", None),
    (chat("mask = [" + "0, " * 120, "length"), None, "length", None),
    (chat("mask = [" + "0, " * 700, "length"), None, "length (repetition_loop)", None),
    (response([FINAL], "incomplete"), None, "stop", "final_answer"),
    (response([FINAL], "incomplete", incomplete_details={"reason": "max_output_tokens"}), None, "length (output_budget)", None),
    (response([FINAL], "incomplete", max_output_tokens=5), None, "length (output_budget)", None),
    (response([FINAL | {"phase": None}], "incomplete"), None, "length", None),
    (chat('Here it is: {"a": [1,'), ask(**JSON_MODE), "error", "unclosed_json"),
    (chat('{"a": 1}\n{"a":'), ask(**JSON_MODE), "error", "unclosed_json"),
    (chat('```json\n{"a": [1, 2\n```\n'), ask(**JSON_MODE), "error", "unclosed_json"),
    (chat('```json\n{"a": [1, 2]}\n```\n'), ask(**JSON_MODE), "stop (end_turn)", None),
    (chat('Here [sic] it is: {"a": "{\\""}. Done.'), ask(**JSON_MODE), "stop (end_turn)", None),
    (chat('Here it is: {"a": 1'), ask(stop="}", **JSON_MODE), "stop", None),
    (chat("<thought>The user wants the"), ask(), "error (empty_output)", "only_thinking"),
    (chat("<mm:think>The user wants tides.</mm:think>"), ask(), "error (empty_output)", "only_thinking"),
    # Other spellings of a reason, and an error in a plain envelope
    (chat(reason="content-filter"), None, "content_filter (output)", None),
    (chat(reason="FinishReason.MAX_TOKENS"), None, "length (output_budget)", None),
    (sse(chunk("High"), {"statusCode": 429, "message": "Wait."}, chunk(None, "stop")), None, "error (rate_limit)", "error_in_body"),
    (chat() | {"code": 0, "message": "Success"}, None, "stop", None),
    # The causes of length
    (message(CUT, "max_tokens", usage={"input_tokens": 5, "cache_read_input_tokens": 500, "output_tokens": 7}), ask(max_tokens=99), "length (context_window)", None),
    ({"choices": [{"text": CUT, "finish_reason": "length"}], "usage": chat_usage(16)}, None, "length (output_budget)", None),
    (sse(*[chunk(reasoning="a")] * 5, *[chunk("a")] * 5, chunk(None, "length")), ask(max_tokens=10), "length (output_budget)", None),
    (capped("So", 20, "length", reasoning=20), None, "length (reasoning_budget)", None),
    (chat(" <think>Hm", "length"), None, "length (reasoning_budget)", None),
    (capped(CUT, 20, "length"), ask(max_tokens=20), "length (output_budget)", None),
    (capped(CUT, 18, "length"), ask(max_tokens=20), "length (output_budget)", None),
    (capped(CUT, 17, "length"), ask(max_tokens=20), "length", None),
    (capped(CUT, 20, "length"), None, "length", None),
    (capped(CUT, 12, "length", prompt=500), ask(max_tokens=99), "length (context_window)", None),
    (capped(CUT, 12, "length", prompt=199_988), ask(), "length (context_window)", None),
    (capped(CUT, 12, "length", prompt=500), ask(max_tokens=12), "length (output_budget)", None),
    (capped(CUT, 12, "length", prompt=500), None, "length", None),
    (capped(CUT, 256, "length", prompt=0), ask(max_tokens=999), "length", None),
    (capped("", 0, "length", prompt=512), ask(max_tokens=99), "length", None),
    (capped("", 20, "length", reasoning=20), None, "length (reasoning_budget)", None),
    (capped("So", 20, "length", reasoning=18), ask(max_tokens=20), "length (reasoning_budget)", None),
    (capped("So", 20, "length", reasoning=17), ask(max_tokens=20), "length (output_budget)", None),
    (chat("<think>Hm", "length"), None, "length (reasoning_budget)", None),
    (chat("<think>Hm</think>So", "length"), None, "length", None),
    (message([THOUGHT], "max_tokens"), None, "length (reasoning_budget)", None),
    (message(CUT, "max_tokens"), None, "length (output_budget)", None),
    (message(CUT, "model_context_window_exceeded"), None, "length (context_window)", None),
    (sse(*[chunk("a")] * 10, chunk(None, "length")), ask(max_tokens=10), "length (output_budget)", None),
    (sse(*[chunk("a")] * 5, chunk(None, "length")), ask(max_tokens=10), "length", None),
    (chat(LOOP, "length"), None, "length (repetition_loop)", None),
    (chat("", "length", reasoning_content=LOOP), None, "length (repetition_loop)", None),
    (calling('{"a": "' + LOOP, "length"), None, "length (repetition_loop)", None),
    (chat(LOOP), None, "stop", None),
]  # fmt: skip


@pytest.mark.parametrize(("body", "request_", "summary", "rule"), CASES, ids=range(len(CASES)))
def test_verdict(body, request_, summary, rule):
    ending = lastword.diagnose(body, request_)
    assert (ending.summary, ending.rule) == (summary, rule)
    assert ending.complete == (ending.finish in ("stop", "tool_use"))
    assert ending.complete or ending.advice


def test_a_stop_string_that_the_server_names_needs_no_request():
    body = {"type": "message", "stop_reason": "stop_sequence", "stop_sequence": "]"}
    ending = lastword.diagnose(body | {"content": [{"type": "text", "text": '{"a": [1, 2'}]})
    assert (ending.summary, ending.rule) == ("error (stop_sequence)", "unclosed_json")


def test_every_rule_has_a_case():
    tested_below = {"broken_connection"}
    assert {rule.name for rule in RULES} == {rule for *_, rule in CASES if rule} | tested_below


@pytest.mark.parametrize(
    ("after", "summary"),
    [
        ((), "interrupted (connection_lost)"),
        (("[DONE]",), "stop"),
        (({"choices": [], "usage": chat_usage(2)},), "stop"),
        ((chunk("", "stop") | {"usage": chat_usage(2)},), "interrupted (connection_lost)"),
    ],
)
def test_a_connection_that_breaks_after_a_reason(after, summary):
    reader = read_body(sse(chunk("Hi.", "stop"), *after))
    assert judge(reader, broke=lastword.Cause.CONNECTION_LOST).summary == summary


def test_no_word_has_two_meanings():
    words = [word.lower() for listed in WORDS.values() for word in listed]
    assert len(words) == len(set(words))


@pytest.mark.parametrize(
    ("text", "period"),
    [
        ("ab" * 150, 2),
        ("ab" * 149, None),
        ("".join(f"{n:03} and the same long ending\n" for n in range(4)) * 3, 116),
        ("".join(map(str, range(700)))[:1990] * 3, 1990),
        ("".join(map(str, range(900)))[:2001] * 3, None),
        ("Intro. " + "0" * 300 + "\ufffd", 1),
        ("".join(map(str, range(200))) * 3, 490),
        ("".join(map(str, range(200))) * 2, None),
        ("ab" * 200 + " and then it ended differently", None),
        ("".join(f"| row {n} | same ending of each row |\n" for n in range(50)), None),
    ],
)
def test_loop_period(text, period):
    assert period_of(text, 300) == period


def test_a_servers_own_reasons():
    assert lastword.diagnose(chat(reason="eos_reached"), reasons={"eos_reached": "stop"}).complete
    assert lastword.diagnose(sse(chunk("Hi."), "[DONE]"), reasons={"": "stop"}).complete
    assert not lastword.diagnose(sse(chunk("Hi.")), reasons={"": "stop"}).complete
    with pytest.raises(ValueError, match="reasons takes the finishes"):
        lastword.diagnose(chat(), reasons={"x": "fine"})


@pytest.mark.parametrize(
    ("body", "request_", "phrases"),
    [
        (capped(CUT, 20, "length"), ask(max_tokens=20), ["max_tokens=20"]),
        (capped("", 256, "length", reasoning=256), ask(max_completion_tokens=256), ["256 tokens", "max_completion_tokens"]),
        (capped(CUT, 12, "length", prompt=500), ask(max_tokens=99), ["512 tokens", "less input"]),
        (ollama(512), saying(WORDS_600), ["read 512 tokens", "at least 600", "num_ctx"]),
        (capped(CUT, 200, "length"), ask(max_completion_tokens=20), ["ignores max_completion_tokens=20"]),
        (capped(ESSAY + CUT, 1024), ask(max_tokens=4096), ["1,024 tokens, below max_tokens=4,096"]),
        (chat(LOOP, "length"), None, ["period of 21 characters"]),
        (capped(CUT), ask(max_tokens=20), ['label was "stop"', "text_at_cap"]),
        (chat(reason=None), None, ['reasons={"": "stop"}']),
        (chat(reason="novel"), None, ['reasons={"novel": "stop"}']),
        (chat(), ask(stop="\n\n"), ["whitespace"]),
        ({"error": {"code": 429, "message": "Try again in 1m30s."}}, None, ["429", "90 s"]),
    ],
)  # fmt: skip
def test_advice_gives_the_numbers_and_the_fix(body, request_, phrases):
    advice = lastword.diagnose(body, request_).advice
    assert all(phrase in advice for phrase in phrases), advice


def test_an_endings_other_fields():
    blocked = {"hate": {"filtered": True}, "violence": {"filtered": False}}
    error = {
        "message": "No.",
        "code": "content_filter",
        "innererror": {"content_filter_result": blocked},
    }
    ending = lastword.diagnose({"error": error})
    assert (ending.categories, ending.detail, ending.dialect) == (("hate",), "No.", "openai-chat")
    filtered = chat("", "content_filter", choice={"content_filter_results": blocked})
    assert lastword.diagnose(filtered).categories == ("hate",)
    assert lastword.diagnose(chat(None, refusal="No.")).refusal == "No."
    assert lastword.diagnose(chat(choice={"stop_reason": "x"}), ask(stop="y")).stop_sequence is None
    assert lastword.diagnose(chat()).advice == ""


def test_arguments_that_come_as_a_value():
    calls = [{"functionCall": {"name": "f", "args": args}} for args in ({"a": 1}, {})]
    assert lastword.tool_calls(gemini(calls)) == [
        lastword.ToolCall(None, "f", {"a": 1}, '{"a":1}'),
        lastword.ToolCall(None, "f", {}, "{}"),
    ]
    assert lastword.diagnose(calling("", "length")).tool_calls[0].arguments is None


def test_each_choice_is_judged_alike():
    body = sse(chunk("a", "eos_reached"), chunk("b", "eos_reached", 1))
    assert lastword.diagnose(body, reasons={"eos_reached": "stop"}).text == "a"
    assert lastword.diagnose(body, reasons={"eos_reached": "stop"}).complete


def test_a_long_reason_is_bounded_and_kept_out_of_the_advice():
    ending = lastword.diagnose(chat(reason="secret\x1b " * 500))
    assert len(ending.raw) == 64
    assert "secret" not in ending.advice


def test_json_that_sdks_accept_is_read():
    halves = b'data: {"choices":[{"delta":{"content":"\\ud83c"},"logprobs":-Infinity}]}\n\n'
    halves += b'data: {"choices":[{"delta":{"content":"\\udf3b"},"finish_reason":"stop"}]}\n\n'
    assert lastword.unwrap(halves) == "🌻"


@pytest.mark.parametrize(
    "fragments",
    [
        [function('{"a":1}', "f", "1", index=0), function("{}", "g", "2", index=0)],
        [function('{"a"', "f", "1"), function(":1}", None, None), function("{}", "g", "2")],
        [function("", "f", "1", index=3), function("{}", "g", "2", index=9), function('{"a":1}', "f", "1", index=3)],
    ],
)  # fmt: skip
def test_calls_are_told_apart_however_they_are_numbered(fragments):
    body = sse(*(chunk(tool_calls=[entry]) for entry in fragments), chunk(None, "tool_calls"))
    calls = [(call.id, call.name, call.arguments) for call in lastword.tool_calls(body)]
    assert calls == [("1", "f", {"a": 1}), ("2", "g", {})]


def test_geminis_streamed_arguments():
    def piece(path, **value):
        call = {"partialArgs": [{"jsonPath": path, **value}], "willContinue": True}
        return gemini([{"functionCall": call}], None)

    body = sse(
        gemini([{"functionCall": {"name": "f", "willContinue": True}}], None),
        piece("$.to[0].name", stringValue="Pa"),
        piece("$.to[0].name", stringValue="ris"),
        piece("$['a.b']", numberValue=2),
        gemini([{"functionCall": {}}]),
    )
    assert lastword.tool_calls(body)[0].arguments == {"to": [{"name": "Paris"}], "a.b": 2}


@pytest.mark.parametrize("broken_at", [0, 1, 2])
def test_one_broken_call_anywhere_breaks_the_turn(broken_at):
    calls = [function('{"a": ' if at == broken_at else "{}", id=f"c{at}") for at in range(3)]
    assert (
        lastword.diagnose(chat(None, "tool_calls", tool_calls=calls)).cause == "malformed_tool_call"
    )


def test_a_call_whose_name_is_no_string_is_broken():
    ending = lastword.diagnose(chat(None, "tool_calls", tool_calls=[function("{}", name=7)]))
    assert (ending.cause, ending.tool_calls[0].name) == ("malformed_tool_call", "")


def test_an_unclosed_array_is_no_whole_json():
    assert lastword.diagnose(chat('["a", "b'), ask(**JSON_MODE)).rule == "unclosed_json"


def test_half_an_emoji_becomes_the_replacement_character():
    assert lastword.unwrap(sse(chunk("a\ud83d"), chunk("b", "stop"))) == "a\ufffdb"


@pytest.mark.parametrize("tag", ["think", "thinking", "reasoning"])
@pytest.mark.parametrize(("text", "cause"), [("<{0}>Hm", "reasoning_budget"), (" <{0}>Hm.</{0}>\n", "reasoning_budget"), ("<{0}>Hm.</{0}> It is", "output_budget"), ("The tag <{0}> is", "output_budget")])  # fmt: skip
def test_inline_reasoning_in_any_tag(tag, text, cause):
    assert (
        lastword.diagnose(capped(text.format(tag), 20, "length"), ask(max_tokens=20)).cause == cause
    )


@pytest.mark.parametrize("count", [1, 2])
def test_only_a_stream_that_went_silent_is_stalled(count):
    reader = read_body(sse(*(chunk("a", index=index) for index in range(count))))
    assert (judge(reader).cause, judge(reader, broke=lastword.Cause.STALLED).cause) == (
        "connection_lost",
        "stalled",
    )


@pytest.mark.parametrize(("asked", "complete"), [(1, True), (2, False)])
def test_one_turn_may_have_its_text_and_its_call_in_two_choices(asked, complete):
    body = chat("I will.", "tool_calls")
    [call] = chat(None, "tool_calls", tool_calls=[function("{}")])["choices"]
    body["choices"].append(call | {"index": 1})
    ending = lastword.diagnose(body, ask(n=asked))
    assert (ending.complete, len(ending.tool_calls)) == (complete, int(complete))
