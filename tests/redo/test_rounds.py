"""Batches are run on the fake provider, round by round, until redo has nothing left to ask."""

import json
import random
import re

import pytest

import lastword
from lastword.testing import TEXT, FakeProvider
from tests.redo.batches import FORMATS, Job, read, redo, write
from tests.support.wire import chat, chat_usage

each_format = pytest.mark.parametrize("format", FORMATS)
OPENAI = FORMATS["openai"]


def started(folder, format, fake, *caps, **fields):
    ask = FORMATS[format].request
    requests = [ask(f"r{n}", f"Story {n}: é?", cap, **fields) for n, cap in enumerate(caps)]
    job = Job(folder, format, requests, fake.url)
    job.upload(job.input)
    return job


def causes(report):
    groups = report["unrepaired"]
    return {name: (group["finish"], group["cause"]) for group in groups for name in group["ids"]}


@each_format
def test_cut_missing_and_torn_results_are_whole_after_a_second_round(tmp_path, fake, format):
    job = started(tmp_path, format, fake, *[500, 500, 40] * 4)
    job.damage(missing=2)
    first = job.redo()
    assert first["next_because"]["missing"] == 3
    assert first["unreadable"] == {str(job.results[0]): [10]}
    asked = {job.format.sent(line)[0] for line in read(job.next)}
    assert asked == {f"r{n}" for n in range(12)} - job.texts.keys() >= {"r2", "r5", "r8", "r11"}
    assert set(job.merged.read_bytes().splitlines()) < set(job.results[0].read_bytes().splitlines())
    assert job.finish()["complete"]
    assert list(job.texts.items()) == [(f"r{n}", TEXT) for n in range(12)]
    assert job.next.read_bytes() == b""


def test_the_next_request_is_the_guards_own(tmp_path, fake):
    job = started(tmp_path, "openai", fake, 40, seed=1)
    job.redo()
    [line], [original] = read(job.next), read(job.input)
    with lastword.http_client() as client:
        client.post(fake.url + line["url"], json=original["body"])
    assert line == original | {"body": fake.requests[-1].json} != original


@each_format
def test_an_answer_above_the_models_limit_is_joined(tmp_path, fake, format):
    fake.output_limit = 100
    job = started(tmp_path, format, fake, 100)
    report = job.finish()
    assert (report["repaired"], job.texts) == (1, {"r0": TEXT})
    assert {request.kind for request in fake.requests if request.status == 200} == {
        "answer",
        "quote",
    }
    if format == "vertex":
        assert read(job.merged)[0]["request"] == read(job.input)[0]["request"]


def test_a_continuation_has_an_id_of_its_own_and_never_passes_alone(tmp_path, fake):
    job = Job(tmp_path, "anthropic", [FORMATS["anthropic"].request("x" * 64, "Hi", 200)], fake.url)
    job.upload(job.input)
    job.redo("--on-length", "continue")
    assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", read(job.next)[0]["custom_id"])
    job.upload(job.next)
    assert "written by --next" in redo(job.next, job.results[1]).stderr
    assert "no result has the id" in redo(job.input, job.results[1]).stderr
    job.results.reverse()
    assert job.redo("--on-length", "continue")["complete"]
    assert job.texts == {"x" * 64: TEXT}


@each_format
def test_a_reply_that_does_not_join_is_never_merged(tmp_path, fake, format):
    fake.output_limit = 100
    fake.answer().on_quote(lambda tail, rest: "Certainly. Let me think of something else.")
    job = started(tmp_path, format, fake, 100)
    assert causes(job.finish())["r0"][0] == "length"
    assert job.texts == {}


@each_format
def test_failures_are_sent_again_or_listed(tmp_path, fake, format):
    fake.answer().http_error(503, "Overloaded")
    fake.answer().http_error(400, "SECRET is invalid", times=9)
    fake.answer().filter()
    job = started(tmp_path, format, fake, 500, 500, 500)
    report = job.redo()
    assert (report["next_because"], read(job.next)) == ({"failed": 1}, read(job.input)[:1])
    assert causes(report)["r1"] == ("error", "provider_error")
    assert causes(report)["r2"][0] in ("content_filter", "refusal")
    printed = redo(job.input, *job.results).output
    assert "  r1  error (provider_error)" in printed
    assert "SECRET" not in printed and "lighthouse" not in printed
    assert (job.finish()["repaired"], job.texts) == (1, {"r0": TEXT})


def test_a_failure_in_every_round_is_given_up_on(tmp_path, fake):
    fake.answer().http_error(500, times=5)
    job = started(tmp_path, "openai", fake, 500)
    report = job.finish()
    assert (len(fake.requests), causes(report)) == (4, {"r0": ("error", "provider_error")})
    assert "--max-requests" in report["unrepaired"][0]["advice"]
    assert job.finish("--max-requests", 6)["complete"]


@pytest.mark.parametrize(
    ("format", "result", "why"),
    [
        ("openai", {"response": None, "error": {"code": "batch_expired"}}, "not run"),
        ("openai", {"response": None, "error": {"code": "insufficient_quota"}}, "failed"),
        ("openai", {"response": {"status_code": 200, "body": None}, "error": None}, "failed"),
        ("openai", {"response": None, "error": {"code": "invalid_request"}}, None),
        ("anthropic", {"result": {"type": "expired"}}, "not run"),
        ("anthropic", {"result": {"type": "canceled"}}, "not run"),
        ("gemini", {"error": {"code": 13, "message": "Oops."}}, "failed"),
        ("gemini", {"error": {"code": 3, "message": "Oops."}}, None),
    ],
)
def test_errors_without_an_http_status(tmp_path, format, result, why):
    job = Job(tmp_path, format, [FORMATS[format].request("a", "Hi", 50)])
    job.add_results([{"key" if format == "gemini" else "custom_id": "a", **result}])
    assert job.redo()["next_because"] == ({why: 1} if why else {})


def mislabelled(job, tokens):
    """A cut under the label `stop`, which only the count of tokens shows."""
    body = chat(f"After {tokens} tokens it went on and", usage=chat_usage(tokens))
    job.add_results([OPENAI.result(read(job.input)[0], 200, body)])


def test_a_result_is_not_judged_against_another_rounds_cap(tmp_path):
    # No round number, which would be a sign of a cut under any cap.
    job = Job(tmp_path, "openai", [OPENAI.request("a", "Hi", 1111)])
    mislabelled(job, 1111)
    job.add_results(read(job.results[0]))
    assert job.redo()["next"] == 1, "a copy of the first round is no second round"
    mislabelled(job, read(job.next)[0]["body"]["max_tokens"])
    assert "--max-repair-tokens" in job.redo()["unrepaired"][0]["advice"]
    assert job.redo("--max-repair-tokens", 20_000)["next"] == 1
    assert read(job.next)[0]["body"]["max_tokens"] == 20_000
    job.results.reverse()
    assert "oldest first" in job.redo()["unrepaired"][0]["advice"]


def test_a_second_cut_of_the_original_is_not_taken_for_the_repair(tmp_path):
    job = Job(tmp_path, "openai", [OPENAI.request("a", "Hi", 50)])
    mislabelled(job, 50)
    mislabelled(job, 50)
    assert job.redo()["next"] == 1
    # Under an id of its own, an answer of just that length is known to have ended by itself.
    body = chat("It ended here.", usage=chat_usage(50))
    job.add_results([OPENAI.result(read(job.next)[0], 200, body)])
    assert (job.redo()["complete"], job.texts) == (True, {"a": "It ended here."})


@pytest.mark.parametrize("format", ["openai", "gemini"])
def test_copies_of_a_failure_are_no_further_rounds(tmp_path, format):
    job = Job(tmp_path, format, [request := FORMATS[format].request("a", "Hi", 50)])
    failure = job.format.result(request, 503, {"error": {"code": 503, "message": "Busy."}})
    job.add_results([failure] * 4)
    assert job.redo()["next"] == 1
    for _ in range(3):
        job.add_results([failure])
    # Only a line that has an id of its own is known for a copy in another file.
    assert job.redo()["next"] == (format == "openai")


def test_a_result_for_another_prompt_is_not_merged(tmp_path, fake):
    job = started(tmp_path, "vertex", fake, 500)
    write(job.input, [job.format.request("r0", "Another question?", 500)])
    assert "another prompt" in job.redo()["unrepaired"][0]["advice"]


def test_results_that_match_no_request_are_counted(tmp_path, fake):
    job = started(tmp_path, "openai", fake, 500, 500, 40)
    assert job.finish()["unmatched"] == 0
    write(job.input, read(job.input)[:1])
    assert job.redo()["unmatched"] == 3
    assert "match no request: 3" in redo(job.input, *job.results).stdout


@pytest.mark.parametrize("answer", [{"error": {"message": "Too long."}}, '{"data": [{"embed'])
@pytest.mark.parametrize("url", ["/v1/embeddings", "/v1/chat/completions"])
def test_a_success_that_holds_no_answer_is_not_merged(tmp_path, answer, url):
    job = Job(tmp_path, "openai", [request := OPENAI.request("a", "Hi", 50) | {"url": url}])
    if "embed" in url:
        write(job.input, [request | {"body": {"model": "m", "input": "Hi"}}])
    job.add_results([OPENAI.result(request, 200, answer)])
    assert job.redo()["whole"] == 0


def test_only_the_choices_that_were_cut_are_asked_for_again(tmp_path, fake):
    fake.answer("Short.", TEXT)
    job = started(tmp_path, "openai", fake, 40, n=2)
    assert job.finish()["complete"]
    choices = read(job.merged)[0]["response"]["body"]["choices"]
    assert [choice["message"]["content"] for choice in choices] == ["Short.", TEXT]


def test_a_paused_turn_is_taken_up(tmp_path, fake):
    fake.answer().pause()
    job = started(tmp_path, "anthropic", fake, 500)
    assert (job.finish()["repaired"], job.texts) == (1, {"r0": TEXT})


def test_a_cut_tool_call_is_written_again(tmp_path, fake):
    fake.tool_call("save", text=TEXT)
    tools = [{"type": "function", "function": {"name": "save"}}]
    job = started(tmp_path, "openai", fake, 40, tools=tools)
    assert job.finish()["repaired"] == 1
    [call] = read(job.merged)[0]["response"]["body"]["choices"][0]["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"text": TEXT}


def test_a_cap_of_one_token_is_meant(tmp_path, fake):
    assert started(tmp_path, "openai", fake, 1).redo()["complete"]


def test_a_lost_request_with_effects_is_not_sent_again(tmp_path):
    body = {"model": "m", "input": "Pay.", "conversation": "c1"}
    job = Job(tmp_path, "openai", [{"custom_id": "a", "url": "/v1/responses", "body": body}])
    job.add_results([])
    assert "effects" in job.redo()["unrepaired"][0]["advice"]
    job.add_results([{"custom_id": "a", "error": {"code": "batch_expired"}}])
    assert job.redo()["next"] == 1


def test_embeddings_are_matched_too(tmp_path):
    body = {"model": "m", "input": "Hi"}
    requests = [{"custom_id": name, "url": "/v1/embeddings", "body": body} for name in "ab"]
    job = Job(tmp_path, "openai", requests)
    job.add_results([OPENAI.result(requests[0], 200, {"data": [{"embedding": [0.5]}]})])
    assert (job.redo()["whole"], read(job.next)) == (1, requests[1:])


@each_format
def test_whatever_happens_a_merged_answer_is_the_whole_one(tmp_path, format):
    rng, merged = random.Random(format), 0
    for run in range(8):
        with FakeProvider(strict=True, output_limit=rng.choice([None, 90, 150])) as fake:
            turn = fake.answer()
            for _ in range(rng.randrange(3)):
                rng.choice([turn.cut, turn.overthink, turn.error, turn.rate_limit])()
            (folder := tmp_path / str(run)).mkdir()
            job = started(folder, format, fake, rng.choice([30, 90]))
            options = rng.choice([(), ("--on-length", "continue"), ("--max-requests", 9)])
            while job.redo(*options)["next"]:
                job.upload(job.next)
                if rng.random() < 0.2:
                    write(job.results[-1], [])
            assert job.texts in ({}, {"r0": TEXT})
            merged += len(job.texts)
    assert merged >= 4
