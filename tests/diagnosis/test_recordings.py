"""Real providers' traffic, from public test suites and from local servers."""

import json
import random
import re
import sys

import pytest

import lastword
from lastword.diagnosis.loops import CUT_SPAN, LIVE_SPAN, period_of
from lastword.diagnosis.rules import RULES
from lastword.dialects import DIALECTS
from lastword.errors import UnrecognizedResponse
from lastword.repair.call import Call
from tests.support.shared import body_of, records

WHOLE_LABELS = {1, "COMPLETE", "STOP", "completed", "end_turn", "eos", "stop", "stop_sequence"}
WHOLE_LABELS |= {"STOP_SEQUENCE", "TOOL_CALL", "function_call", "tool_calls", "tool_use"}

NATIVE_CUT = re.compile(rb'native_finish_reason": ?"(max_|length)', re.IGNORECASE)
CUT_UNDER_A_WHOLE_LABEL = {
    "groq-5ea7e3a0",
    "huggingface-2111dbad",  # The server lost the call's arguments.
    "huggingface-35f79550",
    "openrouter-cabfec95",
    "perplexity-43450afd",
    "perplexity-58a05210",
    "perplexity-82273a99",
    "perplexity-a3581881",
    "together-85188c81",
    "together-dd89dfab",
    "vllm-0b25c507",
}

# All of the text arrived and only the end token was cut, which these servers label `completed`.
BYTES_CANNOT_TELL = {
    "llama.cpp/openai-responses/only_end_token_missing/whole",
    "ollama/openai-responses/only_end_token_missing/whole",
}


def diagnose(record, body=None, **keywords):
    body = body_of(record) if body is None else body
    return lastword.diagnose(body, record["request"], status=record["status"], **keywords)


def streams():
    return [r for r in records("recordings/*.jsonl") if r["stream"] and r["status"] == 200]


def test_cases():
    for case in records("cases.jsonl") + records("wire-cases.jsonl"):
        ending, expected = diagnose(case), case["expect"]
        assert (ending.finish, ending.complete) == (expected["finish"], expected["complete"]), case[
            "id"
        ]
        assert expected["cause"] in (None, ending.cause), case["id"]


def test_the_rules_that_are_skipped_would_not_have_fired(monkeypatch):
    known = records("recordings/*.jsonl") + records("cases.jsonl") + records("wire-cases.jsonl")
    known += [record | {"request": None} for record in known]
    endings = list(map(diagnose, known))
    monkeypatch.setattr(sys.modules["lastword.diagnosis.judge"], "rules_for", lambda *_: RULES)
    assert list(map(diagnose, known)) == endings


def test_text_calls_and_reasons_agree_with_the_record():
    for record in records("recordings/*.jsonl"):
        ending, expected = diagnose(record), record["expect"]
        choices = ending.choices or (ending,)
        assert choices[0].text == expected["text"], record["id"]
        assert [call.name for call in choices[0].tool_calls] == expected["tool_calls"], record["id"]
        assert [choice.raw for choice in choices] == (expected["raw_reason"] or [None]), record[
            "id"
        ]
        assert ending.dialect == record["dialect"] or record["status"] != 200, record["id"]


def test_whole_answers_are_whole_and_no_others():
    for record in records("recordings/*.jsonl"):
        ending, expected, body = diagnose(record), record["expect"], body_of(record)
        reasons = expected["raw_reason"]
        masked = b"ANONYMIZED" in body and b'"BLOCKED"' not in body
        labelled_whole = bool(reasons) and (masked or all(r in WHOLE_LABELS for r in reasons))
        is_cut = record["id"] in CUT_UNDER_A_WHOLE_LABEL or bool(NATIVE_CUT.search(body))
        if is_cut or not labelled_whole or "error" in expected or "refusal" in expected:
            assert not ending.complete, record["id"]
        elif expected["text"].strip() or expected["tool_calls"]:
            assert ending.complete, record["id"]


def test_local_servers():
    for record in records("local-servers.jsonl"):
        whole = record["truth"] in ("natural_end", "stop_sequence")
        ending = diagnose(record)
        # Its stream of messages counts no input, so nothing shows there what Ollama dropped.
        if re.match("ollama/.*/prompt_too_long", record["id"]) and ending.usage.input_tokens:
            assert (ending.complete, ending.cause) == (False, "context_window"), record["id"]
        else:
            assert ending.complete == (whole or record["id"] in BYTES_CANNOT_TELL), record["id"]


def test_a_stream_reads_the_same_however_it_is_split():
    rng = random.Random(1)
    for record in streams():
        body = body_of(record)
        ending = read_in_pieces(record, body, rng, 10**9)
        assert (ending.finish, ending.text) == (diagnose(record).finish, diagnose(record).text)
        for most in (1, 7, 300) if len(body) < 5000 else (300,):
            assert read_in_pieces(record, body, rng, most) == ending, record["id"]


def read_in_pieces(record, body, rng, most):
    """Through the guard's own incremental path, since `diagnose` joins its chunks."""
    dialect = DIALECTS[record["dialect"]]
    request = dialect.request(json.dumps(record["request"] or {}).encode())
    call = Call(dialect, request, lastword.Policy.observe(), now=0, clock_time=0)
    call.start()
    call.begin(200, {"content-type": "text/event-stream"}, 0)
    at = 0
    while at < len(body) and not call.reply.stop:
        size = rng.randint(1, most)
        call.feed(body[at : at + size], 0)
        at += size
    return call.end(0).ending.attempts[0]


def test_a_stream_cut_before_its_reason_is_never_complete():
    rng = random.Random(2)
    for record in streams():
        if (terminal := record["expect"].get("terminal_offset")) is None:
            continue
        body = body_of(record)
        boundaries = [at + 1 for at in range(8, terminal - 1) if body[at] == 10][-6:]
        for at in {terminal - 1, *boundaries, *(rng.randrange(8, terminal) for _ in range(8))}:
            assert not diagnose(record, body[:at], dialect=record["dialect"]).complete, (
                record["id"],
                at,
            )
            try:
                assert not diagnose(record, body[:at]).complete, (record["id"], at)
            except UnrecognizedResponse:
                assert at < 200, (record["id"], at)


@pytest.mark.parametrize("save", [lambda b: b"\xef\xbb\xbf" + b, lambda b: b"\n\n" + b + b"\n\n"])
def test_a_saved_response_reads_as_the_clean_one(save):
    for record in records("recordings/*.jsonl"):
        if "body_b64" not in record and (body := body_of(record)).strip():
            clean = diagnose(record)
            assert diagnose(record, save(body)) == clean, record["id"]
            windows = body.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
            assert diagnose(record, save(windows)) == clean, record["id"]


def test_no_real_answer_is_taken_for_a_loop():
    texts = records("loops.jsonl")
    for text in texts:
        if not text["loop"]:
            assert period_of(text["text"], LIVE_SPAN) is None, text["id"]
            if text["id"].startswith("real"):
                assert period_of(text["text"], CUT_SPAN) is None, text["id"]
    loops = [text["text"] + (text["continuation"] or "") for text in texts if text["loop"]]
    assert sum(period_of(text, CUT_SPAN) is not None for text in loops) >= 0.8 * len(loops)
