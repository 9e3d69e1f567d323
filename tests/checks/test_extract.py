"""The ending, the choice of payload, and strict JSON."""

import json
import pickle
import random
import subprocess
import sys
import traceback
from typing import Any

import httpx2
import pytest
from anthropic.types import Message
from openai.types.chat import ChatCompletion

import lastword
from lastword import InvalidOutput, extract
from tests.support.wire import ask, chat, chunk, function, gemini, message, response, sse

DOC, VALUE = '{"a": [1, "x"]}', {"a": [1, "x"]}
NAMED = {"properties": {"a": {}, "b": {}}}
MIB = 1 << 20


def use(arguments, id="t1"):
    return {"type": "tool_use", "id": id, "name": "out", "input": arguments}


def calling(*arguments, text=None):
    return chat(text, "tool_calls", tool_calls=[function(given) for given in arguments])


def fault(body, schema=NAMED, request=None):
    with pytest.raises(InvalidOutput) as caught:
        extract(body, schema, request)
    error = caught.value
    assert error.__cause__ is error.__context__ is None
    assert "SECRET" not in repr(error) + "".join(traceback.format_exception_only(error))
    return error.code, error.path


@pytest.mark.parametrize(
    "body",
    [
        chat(DOC),
        json.dumps(chat(DOC)),
        ChatCompletion(**chat(DOC)),
        Message(**message([use(VALUE)], "tool_use")),
        httpx2.Response(200, json=message([use(VALUE)], "tool_use")),
        [chunk(DOC[:5]), chunk(DOC[5:]), chunk(reason="stop")],
        sse(chunk(DOC, "stop"), "[DONE]"),
        calling(DOC),
        calling(DOC, text="\n\n"),
        chat(DOC, reasoning_content='Perhaps {"a": 2}'),
        chat(f'<think>Perhaps {{"a": 2}}</think>\n\n```json\n{DOC}\n```'),
        message([{"type": "thinking", "thinking": "Hm."}, use(VALUE)], "tool_use"),
        gemini([{"text": "Hm.", "thought": True}, {"text": DOC[:4]}, {"text": DOC[4:]}]),
        gemini([{"functionCall": {"name": "out", "args": VALUE}}]),
        response([{"type": "web_search_call"}, *response(DOC)["output"]]),
        response([{"type": "custom_tool_call", "name": "out", "call_id": "c", "input": DOC}]),
    ],
)
def test_text_or_a_single_call_in_any_form(body):
    assert extract(body, NAMED) == VALUE


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (chat(DOC, "length"), lastword.Truncated),
        (chat(DOC, "content_filter"), lastword.Filtered),
        (chat(DOC, None), lastword.Interrupted),
        (chat(DOC, "eos_perhaps"), lastword.UnknownFinish),
        (chat(DOC, refusal="No."), lastword.Refused),
        ([chunk(DOC)], lastword.Interrupted),
        (message([use(VALUE)], "max_tokens"), lastword.Truncated),
        (calling(DOC[:-1]), lastword.ProviderFailed),
        ([chunk(DOC, "stop"), chunk(DOC, "length", index=1)], lastword.Truncated),
    ],
)
def test_the_ending_comes_first(body, error):
    with pytest.raises(error):
        extract(body, NAMED)


def test_the_keywords_of_diagnose_apply():
    assert extract(chat(DOC, "odd"), NAMED, dialect="openai-chat", reasons={"odd": "stop"}) == VALUE
    with pytest.raises(lastword.ProviderFailed):
        extract(b"Bad gateway", NAMED, status=502)


@pytest.mark.parametrize("first", [0, 1])
def test_of_several_whole_choices_the_first_is_read(first):
    call = chunk(None, "tool_calls", first, tool_calls=[function(DOC, index=0)])
    assert extract(sse(call, chunk("{}", "stop", first + 1), "[DONE]"), NAMED) == VALUE


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (calling(DOC, text="SECRET"), "text_beside_call"),
        (calling(DOC, DOC), "several_calls"),
        (gemini([{"text": DOC}, {"inlineData": {"mimeType": "image/png", "data": ""}}]), "media"),
        (response([{"type": "computer_call"}]), "no_output"),
        (response([{"type": "computer_call"}, *response(DOC)["output"]]), "text_beside_call"),
    ],
)
def test_an_answer_without_exactly_one_payload(body, code):
    assert fault(body) == (code, "$")


def test_reasoning_with_no_answer_is_not_whole():
    with pytest.raises(lastword.ProviderFailed, match="empty_output") as caught:
        extract(chat("<think>SECRET</think>"), NAMED)
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize(
    "wrapping",
    ["```json\n%s\n```", "\n```\n%s```\n", "```JSON \r\n%s\r\n```", "```json%s```", "\ufeff%s"],
)
def test_one_fence_around_the_whole_text(wrapping):
    assert extract(chat(wrapping % '{"a": "```"}'), NAMED) == {"a": "```"}


@pytest.mark.parametrize(
    ("text", "code", "path"),
    [
        (DOC + " SECRET", "trailing_data", "$"),
        (DOC + DOC, "trailing_data", "$"),
        (f"```json\n{DOC}\n```\n```json\n{DOC}\n```", "trailing_data", "$"),
        (f"SECRET\n```json\n{DOC}\n```", "invalid_json", "$"),
        (f"```json\n{DOC}\n```\nSECRET", "invalid_json", "$"),
        (f"```json\n{DOC}", "invalid_json", "$"),
        (f"<think>{DOC}", "invalid_json", "$"),
        ("```", "invalid_json", "$"),
        ('{"a": [1, "SECRET', "invalid_json", "$.a[1]"),
        ('{"a": 1,}', "invalid_json", "$"),
        ("{'SECRET': 1}", "invalid_json", "$"),
        ('{"a": "SECRET\n"}', "invalid_json", "$.a"),
        ('{"a": [0, NaN]}', "invalid_json", "$.a[1]"),
        ('{"a": -Infinity}', "invalid_json", "$.a"),
        ('{"a": "\\udc00 SECRET"}', "invalid_json", "$.a"),
        ('{"a": "\ud83d"}', "invalid_json", "$"),
        ('{"a": [1, 1e999]}', "number_out_of_range", "$.a[1]"),
        ('{"a": %s}' % ("9" * 100_000), "number_out_of_range", "$.a"),
        ('{"a": 1, "a": 1}', "duplicate_key", "$.a"),
        ('{"a": 1, "\\u0061": 2}', "duplicate_key", "$.a"),
        ('{"a": "\\u003a", "b": 1, "b": 2}', "duplicate_key", "$.b"),
        ('{"a": [{}, {"SECRET": {"b": 1, "b" : 2}}]}', "duplicate_key", "$.a[1].*.b"),
        ('{"SECRET": 1, "SECRET": 2}', "duplicate_key", "$.*"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_nothing_is_repaired(text, code, path):
    assert fault(chat(text)) == (code, path)


def test_a_syntax_error_gives_line_and_column():
    with pytest.raises(InvalidOutput, match="line 2, column 8") as caught:
        extract(chat('{\n  "é": x}'), NAMED)
    assert pickle.loads(pickle.dumps(caught.value)).ending.text == '{\n  "é": x}'
    with pytest.raises(InvalidOutput, match="line 1, column 4"):
        extract(chat("{} x"), NAMED)


def test_an_emoji_split_between_deltas_is_whole():
    assert extract([chunk('"\ud83d'), chunk('\ude00\ufffd"', "stop")], str) == "😀\ufffd"


OBJECT_CARRIERS = {
    "anthropic": lambda: json.dumps(message([use("ARGS")], "tool_use")),
    "gemini stream": lambda: sse(
        gemini([{"text": "Hm.", "thought": True}], None),
        gemini([{"functionCall": {"name": "out", "args": "ARGS"}}]),
    ).decode(),
    "ollama": lambda: json.dumps(
        {
            "model": "m",
            "message": {"content": "", "tool_calls": [function("ARGS")]},
            "done": True,
            "done_reason": "stop",
        }
    ),
}


@pytest.mark.parametrize("carrier", OBJECT_CARRIERS)
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ('{"a": [{"b": 1, "\\u0062": 2}]}', ("duplicate_key", "$.a[0].b")),
        ('{"a": 1, "a": 1}', ("duplicate_key", "$.a")),
        ('{"a": NaN}', ("invalid_json", "$.a")),
        ('{"a": 1e999}', ("invalid_json", "$.a")),
        ('{"a": "\\ud83d"}', ("invalid_json", "$")),
    ],
)
def test_arguments_are_held_to_the_same_rules(carrier, arguments, expected):
    raw = OBJECT_CARRIERS[carrier]().replace('"ARGS"', arguments)
    assert fault(raw) == fault(httpx2.Response(200, text=raw)) == expected
    assert fault(calling(arguments))[0] in (expected[0], "number_out_of_range")


def test_a_repeated_key_outside_the_arguments_is_not_the_answers_fault():
    raw = json.dumps(message([use(VALUE)], "tool_use")).replace("{", '{"model": "m", ', 1)
    assert extract(raw, NAMED) == VALUE


@pytest.mark.parametrize("arguments", ["", "null", "{}"])
def test_a_call_without_arguments_is_an_empty_object(arguments):
    assert extract(calling(arguments), NAMED) == {}


def test_the_callers_closing_stop_string_is_put_back():
    assert extract(chat(DOC[:-1]), NAMED, ask(stop=["END", "}"])) == VALUE
    assert extract(message(DOC[:-1], "stop_sequence", stop_sequence="}"), NAMED) == VALUE
    assert extract(chat(f"```json\n{DOC}\n"), NAMED, ask(stop=["```"])) == VALUE
    assert extract(chat("12"), int, ask(stop=["3"])) == 12


def test_a_stop_string_is_never_guessed():
    assert fault(chat('{"a": 1'))[0] == "invalid_json"
    assert fault(chat('{"a": 1'), request=ask(stop=["}", "0}"]))[0] == "invalid_json"


def nested(levels):
    return '{"a":' * (levels - 1) + '["[[", "\\"[", "\\\\"]' + "}" * (levels - 1)


def test_the_limit_of_depth():
    assert extract(chat(nested(200)), Any) == json.loads(nested(200))
    assert extract(chat(json.dumps("[" * 500)), str) == "[" * 500
    for body in (chat(nested(201)), chat("[" * MIB), calling(nested(201))):
        assert fault(body) == ("too_deep", "$")
    assert fault(message([use(json.loads(nested(201)))], "tool_use")) == ("too_deep", "$")


def test_the_limit_of_size_is_in_bytes():
    assert len(extract(chat(f'"{"x" * (16 * MIB - 2)}"'), str)) == 16 * MIB - 2
    assert fault(chat(f'"{"x" * (16 * MIB - 1)}"')) == ("too_large", "$")
    assert fault(chat(f'"{"é" * 8 * MIB}"')) == ("too_large", "$")


def random_json(rng, depth=0):
    def string():
        atoms = ["a", "\\u0061", ":", "\\u003a", "\\u003A", "u003a", "\\\\", '\\"', "[", "}", "é"]
        return f'"{"".join(rng.choices(atoms, k=rng.randrange(3)))}"'

    kind, size = rng.randrange(4 if depth < 4 else 2), rng.randrange(4)
    if kind < 2:
        return string() if kind else rng.choice(["1", "-2.5e3", "null", "true"])
    values = [random_json(rng, depth + 1) for _ in range(size)]
    if kind == 2:
        return f"[{','.join(values)}]"
    return "{" + ", ".join(f"{string()} :{value}" for value in values) + "}"


def test_agrees_with_the_standard_library_on_random_and_damaged_documents():
    def without_repeats(pairs):
        if len(dict(pairs)) < len(pairs):
            raise ValueError
        return dict(pairs)

    rng, codes = random.Random(7), set()
    for _ in range(5000):
        text = f"[{random_json(rng)},{random_json(rng)}]"
        if rng.random() < 0.3:
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(["", '"', "\\", "}", ",", ":"]) + text[at + 1 :]
        try:
            expected = json.loads(text, object_pairs_hook=without_repeats)
        except ValueError:
            expected = None
        if expected is None:
            codes.add(fault(chat(text), Any)[0])
        else:
            assert extract(chat(text), Any) == expected
    assert codes == {"duplicate_key", "invalid_json", "trailing_data"}


def test_validators_are_imported_only_when_needed():
    script = f"""
import dataclasses, sys, lastword
lastword.extract({chat(DOC)}, dataclasses.make_dataclass("D", [("a", list)]))
print({{"pydantic", "jsonschema"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
