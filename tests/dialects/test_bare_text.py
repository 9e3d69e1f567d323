"""InvokeModel's other bodies, and llama.cpp's own route."""

import json

import httpx2
import pytest

import lastword
from lastword.framing.aws import AwsChunkStream
from lastword.testing import TEXT

PROMPT = "Tell me.\n"
TURNS = [{"role": "user", "content": PROMPT}]


def listed(key, reason_key):
    return lambda text, reason: {key: [{"text": text, reason_key: reason}]}


def llama(text, reason):
    return {"generation": text, "prompt_token_count": 3, "stop_reason": reason}


def titan_event(text, reason):
    return {"outputText": text, "index": 0, "completionReason": reason}


def command_event(text, reason):
    return {"text": text, "is_finished": bool(reason), "finish_reason": reason}


def command_r(text, reason):
    return {"generation_id": "g", "text": text, "finish_reason": reason}


def command_r_event(text, reason):
    kind = "stream-end" if reason else "text-generation"
    ending = {"finish_reason": reason, "response": {}} if reason else {"text": text}
    return {"is_finished": bool(reason), "event_type": kind, **ending}


def chat(part, reason_key):
    return lambda text, reason: {
        "choices": [{"index": 0, part: {"content": text}, reason_key: reason}]
    }


def native(text, reason):
    return {"content": text, "stop": bool(reason)} | ({"stop_type": reason} if reason else {})


PLAIN = {"prompt": PROMPT, "max_tokens": 40}
CHAT = {"messages": TURNS, "max_tokens": 40}
# A model's request, the writers of its body and of its events, and its words for whole and cut.
MODELS = {
    "meta.llama3-70b-instruct-v1:0": (
        {"prompt": PROMPT, "max_gen_len": 40}, llama, llama, "stop", "length"
    ),
    "amazon.titan-text-express-v1": (
        {"inputText": PROMPT, "textGenerationConfig": {"maxTokenCount": 40}},
        lambda text, reason: {"results": [titan_event(text, reason)]}, titan_event,
        "FINISH", "LENGTH",
    ),
    "mistral.mistral-7b-instruct-v0:2": (
        PLAIN, *[listed("outputs", "stop_reason")] * 2, "stop", "length"
    ),
    "us.deepseek.r1-v1:0": (PLAIN, *[listed("choices", "stop_reason")] * 2, "stop", "length"),
    "cohere.command-text-v14": (
        PLAIN, listed("generations", "finish_reason"), command_event, "COMPLETE", "MAX_TOKENS"
    ),
    "cohere.command-r-v1:0": (
        {"message": PROMPT, "max_tokens": 40}, command_r, command_r_event, "COMPLETE", "MAX_TOKENS"
    ),
    "mistral.mistral-large-2407-v1:0": (
        CHAT, *[chat("message", "stop_reason")] * 2, "stop", "length"
    ),
    "ai21.jamba-1-5-mini-v1:0": (
        CHAT, chat("message", "finish_reason"), chat("delta", "finish_reason"), "stop", "length"
    ),
    "llama.cpp": ({"prompt": PROMPT, "n_predict": 40}, native, native, "eos", "limit"),
}  # fmt: skip


def strings(value, *keys):
    """The strings under these keys, at any depth."""
    if isinstance(value, list):
        return [found for item in value for found in strings(item, *keys)]
    if not isinstance(value, dict):
        return []
    own = [value[key] for key in keys if isinstance(value.get(key), str)]
    return own + strings([item for key, item in value.items() if key != "response"], *keys)


def ask(model, stream, fault, **policy):
    """The text and the reasons that the caller gets, and the number of requests."""
    fields, body, event, whole, cut = MODELS[model]
    is_native, requests = model == "llama.cpp", []

    def framed(value):
        return f"data: {json.dumps(value)}\n\n".encode() if is_native else framer.encode(value)

    def serve(request):
        requests.append(sent := json.loads(request.content))
        prefill = "".join(strings(sent, "prompt", "inputText")).removeprefix(PROMPT)
        breaks = fault and len(requests) == 1
        text, reason = (TEXT[:160], cut) if breaks else (TEXT.removeprefix(prefill), whole)
        if not stream:
            return httpx2.Response(200, json=body(text, reason))
        events = [event(text[at : at + 20], None) for at in range(0, len(text), 20)]
        events += [] if breaks and fault == "drop" else [event("", reason)]
        kind = "text/event-stream" if is_native else framer.content_type
        return httpx2.Response(200, headers={"content-type": kind}, content=map(framed, events))

    framer = AwsChunkStream()
    path = f"/model/{model}/invoke" + "-with-response-stream" * stream
    if is_native:
        path, fields = "/completions", fields | {"stream": stream}
    client = lastword.guard(httpx2.Client(transport=httpx2.MockTransport(serve)), **policy)
    reply = client.post("http://127.0.0.1" + path, json=fields)
    if not stream:
        got = [reply.json()]
    elif is_native:
        got = [json.loads(line[6:]) for line in reply.iter_lines() if line]
    else:
        got = [json.loads(payload) for _, payload in framer.feed(reply.content)]
    text = "".join(strings(got, "generation", "outputText", "text", "content"))
    reasons = strings(got, "stop_reason", "finish_reason", "completionReason", "stop_type")
    return text, set(reasons), len(requests)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("stream", "fault"),
    [(False, None), (False, "cap"), (True, None), (True, "cap"), (True, "drop")],
)
def test_the_answer_is_whole(model, stream, fault):
    text, reasons, requests = ask(model, stream, fault, seams={"prefill", "replay"})
    assert (text, reasons, requests) == (TEXT, {MODELS[model][3]}, 2 if fault else 1)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("stream", [False, True])
def test_an_unrepaired_cut_is_raised_or_marked_in_the_models_own_words(model, stream):
    with pytest.raises(lastword.Truncated):
        ask(model, stream, "cap", on_length="fail")
    text, reasons, _ = ask(model, stream, "cap", on_length="fail", on_incomplete="mark", marker="…")
    assert (text, reasons) == (TEXT[:160] + "…", {MODELS[model][4]})


@pytest.mark.parametrize("model", MODELS)
def test_diagnose_knows_the_body(model):
    _, body, _, whole, cut = MODELS[model]
    if "mistral-large" not in model:
        assert lastword.diagnose(body("Yes.", whole)).complete
    assert not lastword.diagnose(body("Yes, if", cut)).complete
