"""A background response is judged when it is fetched, and its stream is taken up where it broke."""

import json

import httpx2
import openai
import pytest

import lastword

JOB = {"id": "resp_1", "object": "response", "model": "m", "background": True, "output": []}
CUT = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
WORDS = ["Take ", "two ", "daily."]


def job(**fields):
    text = {"type": "output_text", "annotations": [], "text": "".join(WORDS)}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "content": [text]}
    return JOB | {"output": [item], "status": "completed"} | fields


def events(last):
    place = {"output_index": 0, "content_index": 0, "item_id": "msg_1"}
    sent = [{"type": "response.created", "response": JOB | {"status": "queued"}}]
    sent += [{"type": "response.output_text.delta", "delta": word, **place} for word in WORDS]
    sent += [{"type": f"response.{last['status']}", "response": last}]
    return [event | {"sequence_number": number} for number, event in enumerate(sent)]


def client_of(last, requests, *, drops_after=None):
    def serve(request):
        requests.append(f"{request.method} {request.url.raw_path.decode()}")
        query = request.url.params
        if request.method == "GET" and "stream" not in query:
            return httpx2.Response(200, json=last)
        end = drops_after if request.method == "POST" else None
        part = events(last)[int(query.get("starting_after", -1)) + 1 : end]
        text = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in part)
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, text=text)

    http = httpx2.Client(transport=httpx2.MockTransport(serve))
    return lastword.guard(openai.OpenAI(base_url="http://127.0.0.1", api_key="k", http_client=http))


def text_of(stream):
    return "".join(getattr(event, "delta", "") for event in stream)


@pytest.mark.parametrize("how", [{}, {"stream": True}, {"stream": True, "starting_after": 1}])
def test_a_cut_job_raises_and_is_not_run_again(how):
    requests = []
    with pytest.raises(lastword.Truncated):
        list(client_of(job(**CUT), requests).responses.retrieve("resp_1", **how))
    assert len(requests) == 1


@pytest.mark.parametrize(
    "body",
    [
        job(),
        job(status="queued", output=[]),
        job(status="in_progress"),
        job(status="cancelled"),
        job(**CUT, background=False),
    ],
)
def test_any_other_stored_response_is_returned(body):
    assert client_of(body, []).responses.retrieve("resp_1").status == body["status"]


@pytest.mark.parametrize(("after", "text"), [(1, "two daily."), (3, "")])
def test_the_rest_of_a_whole_stream_is_whole(after, text):
    stream = client_of(job(), []).responses.retrieve("resp_1", stream=True, starting_after=after)
    assert text_of(stream) == text


def test_a_dropped_stream_is_fetched_from_where_it_broke():
    requests = []
    create = client_of(job(), requests, drops_after=3).responses.create
    assert text_of(create(model="m", input="Dose?", background=True, stream=True)) == "".join(WORDS)
    assert requests == ["POST /responses", "GET /responses/resp_1?stream=true&starting_after=2"]
