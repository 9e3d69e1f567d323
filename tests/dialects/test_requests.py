"""What a request says about itself, and the copies that repairs are made from."""

import json

import httpx2
import pytest

import lastword
from lastword.dialects import is_unread_generation, request_for
from lastword.dialects.request import Route
from lastword.profiles import Target, profile_for

CHAT, MESSAGES, RESPONSES = "/v1/chat/completions", "/v1/messages", "/v1/responses"
CLAUDE = "claude-sonnet-4-5"
CONVERSE = f"/model/anthropic.{CLAUDE}-v1:0/converse"
GEMINI = "/v1beta/models/m:generateContent"
TURNS = {"model": "m", "messages": [{"role": "user", "content": "Dose?"}]}
CONTENTS = {"contents": [{"parts": [{"text": "Dose?"}]}]}
BLOCKS = {"messages": [{"role": "user", "content": [{"text": "Dose?"}]}]}
JSON_MODE = {"response_format": {"type": "json_object"}}
LONG = "A long contract. " * 400


def read(path, fields, upstream="http://127.0.0.1", headers=(), query=""):
    route = Route(upstream, path, dict(headers), query)
    return request_for(route, json.dumps(fields).encode())[1]


def sent(request):
    return json.loads(request.encode())


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/v1/completions", {"prompt": "x", "logprobs": 0}),
        ("/v1/completions", {"prompt": "x", "guided_choice": ["a", "b"]}),
        ("/v1/completions", {"prompt": ["x", "y"]}),
        (RESPONSES, {"input": "x", "include": ["message.output_text.logprobs"]}),
        (CHAT, TURNS | {"logprobs": False, "audio": {"voice": "alloy"}}),
        (CHAT, TURNS | {"return_token_ids": True}),
        (CHAT, TURNS | {"grammar": 'root ::= "a"'}),
        (CHAT, TURNS | {"structured_outputs": {"regex": "a+"}}),
        (CHAT, TURNS | {"response_format": {"type": "grammar", "grammar": 'root ::= "a"'}}),
        (CHAT, TURNS | JSON_MODE | {"logprobs": True}),
        (GEMINI, CONTENTS | {"generationConfig": {"responseMimeType": "text/x.enum"}}),
    ],
)
def test_output_under_a_grammar_or_with_token_data_is_never_joined(path, fields):
    request = read(path, fields)
    assert not request.can_continue and not request.can_join_json


@pytest.mark.parametrize(
    ("more", "is_json"),
    [
        ({"logprobs": False, "grammar": "", "n_probs": 0}, False),
        ({"response_format": {"type": "text"}}, False),
        (JSON_MODE, True),
        ({"json_schema": {"type": "array"}}, True),
        ({"messages": [*TURNS["messages"], {"role": "assistant", "content": " ["}]}, True),
    ],
)
def test_other_output_is_joined_either_as_text_or_as_json(more, is_json):
    request = read(CHAT, TURNS | more)
    assert (request.can_continue, request.can_join_json) == (not is_json, is_json)


@pytest.mark.parametrize(
    ("more", "text", "is_delivered"),
    [
        ({"max_tokens": 7}, " Negative\n", True),
        ({"max_tokens": 7}, "", False),
        ({"max_tokens": 8}, "Take two", False),
        ({"max_tokens": 99, "ignore_eos": True}, "Take two", True),
        ({"max_tokens": 99, "ignore_eos": True, "stop": ["END"]}, "Take two", False),
        ({"max_tokens": 99, "min_tokens": 99}, "Take two", True),
        ({"max_tokens": 99, "logit_bias": {"9891": 100}}, "yes no", True),
        ({"max_tokens": 99, "logit_bias": [[9891, 100]]}, "yes no", True),
        ({"max_tokens": 99, "logit_bias": {"9891": -100, "7": 5}}, "Take two", False),
    ],
)
def test_a_deliberate_cap_is_delivered_with_its_reason(more, text, is_delivered):
    choice = {"index": 0, "finish_reason": "length", "message": {"content": text}}
    usage = {"prompt_tokens": 9, "completion_tokens": more["max_tokens"]}
    body = {"id": "c", "object": "chat.completion", "choices": [choice], "usage": usage}
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json=body))
    client = lastword.guard(httpx2.Client(transport=transport), on_length="fail")
    if is_delivered:
        assert client.post(f"http://127.0.0.1{CHAT}", json=TURNS | more).json() == body
    else:
        with pytest.raises(lastword.Truncated):
            client.post(f"http://127.0.0.1{CHAT}", json=TURNS | more)


def test_only_ollamas_repairs_forbid_dropping_the_prompt():
    assert sent(read("/api/chat", TURNS).for_repair()) == TURNS | {
        "truncate": False,
        "shift": False,
    }
    assert sent(read(CHAT, TURNS).for_repair()) == TURNS


@pytest.mark.parametrize(
    ("path", "fields", "place"),
    [
        (CHAT, TURNS | {"seed": 4}, ["seed"]),
        (CHAT, TURNS | {"random_seed": 4}, ["random_seed"]),
        ("/api/chat", TURNS | {"options": {"seed": 4}}, ["options", "seed"]),
        (GEMINI, CONTENTS | {"generationConfig": {"seed": 4}}, ["generationConfig", "seed"]),
    ],
)
def test_a_seed_is_moved_where_it_stands(path, fields, place):
    assert read(path, fields).reseeded(3).get(*place) == 7


@pytest.mark.parametrize("fields", [TURNS, TURNS | {"seed": -1}])
def test_a_random_seed_stays_random(fields):
    assert sent(read(CHAT, fields).reseeded(3)) == fields


def test_a_credential_follows_the_key_and_not_the_signature():
    def credential(query="", **headers):
        return read(CHAT, TURNS, headers=headers, query=query).credential

    signed = "AWS4-HMAC-SHA256 Credential={}/20270102/r/bedrock/aws4_request, Signature={}".format
    keys = ["Bearer a", "Bearer b", signed("A", 1), signed("B", 1)]
    digests = [credential(authorization=key) for key in keys]
    assert len({*digests, credential(), credential("key=a"), credential("key=b")}) == 7
    assert credential(authorization=signed("A", 2)) == digests[2]
    assert credential("alt=sse&key=a") == credential("key=a")


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (CHAT, {"messages": [*TURNS["messages"], {"role": "tool", "content": "4"}]}),
        (
            MESSAGES,
            {
                "messages": [
                    *TURNS["messages"],
                    {"role": "user", "content": [{"type": "tool_result", "content": "4"}]},
                ]
            },
        ),
        (GEMINI, CONTENTS),
        (CONVERSE, BLOCKS),
        (RESPONSES, {"input": "Dose?"}),
        ("/v1beta/interactions", {"model": "m", "input": "Dose?"}),
        ("/v1/completions", {"prompt": "Dose?"}),
        ("/v1/chat", {"message": "Dose?"}),
    ],
)
def test_the_users_last_words_are_found(path, fields):
    assert read(path, fields).last_user_text == "Dose?"


def asking(model, content=LONG, **more):
    return {"model": model, "messages": [{"role": "user", "content": content}], **more}


def test_a_long_prompt_is_marked_for_the_cache_before_the_turns_that_follow():
    marked = [{"type": "text", "text": LONG, "cache_control": {"type": "ephemeral"}}]
    request = read(MESSAGES, asking(CLAUDE)).with_cached_prefix().instructed("So far", "Go on")
    assert [turn["content"] for turn in request.turns] == [marked, "So far", "Go on"]
    assert sent(request.with_cached_prefix()) == sent(request)
    routed = read("/api" + CHAT, asking(f"anthropic/{CLAUDE}"), "https://openrouter.ai")
    assert routed.with_cached_prefix().turns[0]["content"] == marked
    converse = read(CONVERSE, {"messages": [{"role": "user", "content": [{"text": LONG}]}]})
    assert converse.with_cached_prefix().turns[0]["content"][1:] == [
        {"cachePoint": {"type": "default"}}
    ]


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (MESSAGES, asking(CLAUDE, "Short.")),
        (MESSAGES, asking("smollm")),
        (MESSAGES, asking(CLAUDE, cache_control={"type": "ephemeral", "ttl": "1h"})),
        (CHAT, asking(CLAUDE)),
        ("/model/meta.llama3/converse", asking(None, [{"text": LONG}])),
    ],
)
def test_no_mark_goes_where_it_is_useless_or_could_be_rejected(path, fields):
    assert sent(read(path, fields).with_cached_prefix()) == fields


def test_llama_cpps_own_cap_is_the_one_that_is_read_and_raised():
    request = read(CHAT, TURNS | {"n_predict": 8})
    assert (request.cap, request.cap_name) == (8, "n_predict")
    assert sent(request.with_cap(99)) == TURNS | {"n_predict": 99}
    assert sent(read(CHAT, TURNS).with_cap(99)) == TURNS | {"max_tokens": 99}
    assert sent(read("/v1/completions", {"prompt": ""}).with_cap(99))["max_tokens"] == 99


def test_a_fallback_models_own_cap_is_read_and_raised():
    fallbacks = [{"model": "claude-opus-4", "max_tokens": 500}, {"model": "claude-haiku-4"}]
    body = json.dumps(asking("claude-opus-4-8", max_tokens=850, fallbacks=fallbacks)).encode()
    dialect, request = request_for(Route(path=MESSAGES), body)
    served = ["claude-opus-4-8-20270101", "claude-opus-4-20250514", "claude-haiku-4"]
    assert [request.cap_for(dialect.reader(model=model)) for model in served] == [850, 500, 850]
    assert sent(request.with_cap(900))["fallbacks"] == [
        fallbacks[0] | {"max_tokens": 900},
        fallbacks[1],
    ]


@pytest.mark.parametrize(
    ("more", "expected"),
    [({}, "/v1beta/interactions/a%2Fb?stream=true&last_event_id=e%267"), ({"store": False}, None)],
)
def test_a_stored_interactions_stream_is_fetched_after_its_last_event(more, expected):
    body = json.dumps({"model": "m", "input": "x", "stream": True} | more).encode()
    dialect, request = request_for(Route(path="/v1beta/interactions"), body)
    reader = dialect.reader()
    reader.take({"event_type": "interaction.created", "interaction": {"id": "a/b"}})
    assert request.reattachment(reader) is None
    reader.take({"event_type": "step.stop", "index": 0, "event_id": "e&7"})
    assert request.reattachment(reader) == expected


def test_some_requests_take_no_cap():
    prediction = {"prediction": {"type": "content", "content": "x"}}
    assert not read(CHAT, TURNS | prediction).takes_cap
    assert read(CHAT, TURNS | prediction | {"max_tokens": 99}).takes_cap
    assert not read("/backend-api/codex/responses", {"input": "x"}, "https://chatgpt.com").takes_cap


def test_a_profile_is_the_sum_of_the_hosts_and_the_models_quirks():
    profile = profile_for(Target("api.groq.com", CHAT, "Mixtral-8x7B"))
    assert profile.rejects_unknown_fields and profile.takes_text_after_result is False
    assert not profile_for(Target("notgroq.com", CHAT, "m")).rejects_unknown_fields


@pytest.mark.parametrize(
    ("path", "fields", "dialect"),
    [
        ("/serving-endpoints/m/invocations", TURNS, "openai-chat"),
        ("/ml/v1/text/chat", {"model_id": "m", "messages": TURNS["messages"]}, "openai-chat"),
        ("/model/arn:aws:bedrock:r:1:imported-model/a/invoke", TURNS, "openai-chat"),
        ("/claude", TURNS | {"anthropic_version": "v"}, "anthropic"),
        ("/gemini", CONTENTS, "gemini"),
        ("/answer", {"input": "x", "max_output_tokens": 99}, "openai-responses"),
        ("/predict", {"prompt": "x", "max_tokens": 99}, "openai-completions"),
    ],
)
def test_a_generation_on_a_new_path_is_known_by_its_body(path, fields, dialect):
    found, request = request_for(Route(path=path), json.dumps(fields).encode())
    assert found.name == dialect and request.by_body_only and request.with_cap(99).by_body_only
    assert not read(CHAT, TURNS).by_body_only


@pytest.mark.parametrize(
    ("path", "fields", "is_unread"),
    [
        ("/v1/messages/count_tokens", TURNS, False),
        ("/v1beta/models/m:countTokens", CONTENTS, False),
        ("/v1/embeddings", {"model": "m", "input": "x"}, False),
        ("/v1/threads/runs", TURNS, False),
        ("/v1/images/generations", {"model": "m", "prompt": "x"}, False),
        ("/logs", TURNS | {"choices": []}, False),
        ("/inbox", {"messages": [{"to": "a", "text": "b"}], "model": "sms"}, False),
        ("/generate", {"inputs": "x", "parameters": {"max_new_tokens": 9}}, True),
        ("/text-generation/generation", {"model": "m", "input": TURNS}, True),
        ("/endpoints/m/invocations-response-stream", TURNS, True),
    ],
)
def test_other_bodies_are_left_alone_and_counted_if_they_generate(path, fields, is_unread):
    route, body = Route(path=path), json.dumps(fields).encode()
    assert request_for(route, body) is None
    assert is_unread_generation(route, body) == is_unread
