"""Each target takes any bytes, and fails on a crash or on a verdict that cannot be right.

`run.py` drives them with atheris, and `test_fuzz.py` with seeded mutations.
"""

import json
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import httpx2

import lastword
from lastword import audit
from lastword.dialects import request_for
from lastword.dialects.request import Route
from lastword.framing import AwsEventStream, JsonArray, JsonLines, ServerSentEvents
from lastword.gateway.failures import GatewayError
from lastword.gateway.headers import Headers
from lastword.gateway.overrides import overridden, take_overrides
from lastword.repair import memory
from lastword.repair.call import Call
from lastword.repair.steps import Done
from lastword.testing import FakeProvider

TURNS = {"model": "m", "messages": [{"role": "user", "content": "Go."}], "max_tokens": 40}
STREAM = {"stream": True}
REQUESTS = [
    ("/v1/chat/completions", TURNS),
    ("/v1/chat/completions", TURNS | STREAM),
    ("/v1/completions", {"model": "m", "prompt": "Go.", "max_tokens": 40} | STREAM),
    ("/v1/responses", {"model": "m", "input": "Go."}),
    ("/v1/responses", {"model": "m", "input": "Go."} | STREAM),
    ("/v1/messages", TURNS),
    ("/v1/messages", TURNS | STREAM),
    ("/v1beta/models/m:generateContent", {"contents": [{"parts": [{"text": "Go."}]}]}),
    ("/v1beta/models/m:streamGenerateContent", {"contents": [{"parts": [{"text": "Go."}]}]}),
    ("/v1beta/interactions", {"model": "m", "input": "Go."}),
    ("/v1beta/interactions", {"model": "m", "input": "Go."} | STREAM),
    ("/model/m/converse", {"messages": [{"role": "user", "content": [{"text": "Go."}]}]}),
    ("/model/m/converse-stream", {"messages": [{"role": "user", "content": [{"text": "Go."}]}]}),
    ("/v2/chat", TURNS),
    ("/v2/chat", TURNS | STREAM),
    ("/v1/chat", {"message": "Go."} | STREAM),
    ("/api/chat", TURNS),
]
POLICIES = [
    lastword.Policy(),
    lastword.Policy(on_incomplete="mark", on_length="continue"),
    lastword.Policy(on_incomplete="pass", delivery="buffered"),
    lastword.Policy(delivery="live", abort_loops=True),
]
NEXT_ATTEMPT = b"\n<next>\n"


def framing(data):
    """A body gives the same events in one piece and in several, and no byte is lost."""
    for kind in (ServerSentEvents, JsonLines, JsonArray, AwsEventStream):
        with suppress(lastword.LimitExceeded):
            whole, split, step = kind(), kind(), 1 + len(data) % 7
            frames = whole.feed(data) + whole.close()
            pieces = [
                f for at in range(0, len(data), step) for f in split.feed(data[at : at + step])
            ]
            pieces += split.close()
            assert b"".join(raw for raw, _ in pieces) == data
            if kind is not AwsEventStream:  # It cannot find its place again after a bad length.
                assert _payloads(frames) == _payloads(pieces)


def _payloads(frames):
    return [payload.strip() for _, payload in frames if payload.strip()]


def bodies(data):
    with suppress(lastword.LastwordError):
        ending = lastword.diagnose(data, TURNS)
        _check(ending)
        lastword.extract(data, dict)


def _check(ending):
    for choice in ending.choices or (ending,):
        assert not choice.complete or choice.raw is not None
        assert not choice.complete or all(call.arguments is not None for call in choice.tool_calls)
    f"{ending!r} {ending.advice}".encode()


def calls(data):
    """The first byte picks the route and the policy; the rest is each attempt's response."""
    if not data:
        return
    path, fields = REQUESTS[data[0] % len(REQUESTS)]
    policy = POLICIES[data[0] // len(REQUESTS) % len(POLICIES)]
    dialect, request = request_for(Route("http://127.0.0.1", path), json.dumps(fields).encode())
    memory.forget()
    call = Call(dialect, request, policy, now=0, clock_time=0)
    responses = data[1:].split(NEXT_ATTEMPT)
    call.start()
    for number in range((policy.max_requests or 4) + policy.max_pauses):
        call.begin(200, {}, 0)
        if not call.reply.stop:
            call.feed(responses[number % len(responses)], 0)
        if isinstance(step := call.end(0), Done):
            _check(step.ending)
            assert step.ending.complete == (step.outcome in ("whole", "repaired"))
            if step.failed and call.streaming:
                call.error_event(dialect.error_body(422, "code", "message"))
            return
    raise AssertionError("The call went past its bounds.")


def logs(data):
    with tempfile.NamedTemporaryFile() as file, suppress(audit.AuditError):
        file.write(data)
        file.flush()
        report = audit.run(file.name, redo=True)
        assert report.total + report.unjudged > 0


def headers(data):
    lines = (line.partition(":") for line in data.decode(errors="surrogateescape").splitlines())
    given = Headers((f"Lastword-{name}", value) for name, _, value in lines)
    operator = lastword.Policy(max_requests=4, max_repair_tokens=100)
    _, request = request_for(Route(path="/v1/messages"), json.dumps(TURNS).encode())
    with suppress(GatewayError):
        policy = overridden(operator, take_overrides(given), request)
        for bound in ("max_requests", "max_pauses", "max_repair_tokens", "max_wait"):
            assert getattr(policy, bound) <= getattr(operator, bound)


@cache
def _responses():
    """For each request: a whole text, a whole tool turn, and a cut one of each."""
    found = []
    with FakeProvider(chunk=16) as fake, httpx2.Client(transport=fake.transport()) as client:
        for path, fields in REQUESTS:
            found.append([])
            for with_call, cut in ((False, False), (True, False), (False, True), (True, True)):
                fake.clear()
                turn = fake.answer("The tide comes in twice a day, and goes out twice too.")
                if "prompt" not in fields:
                    turn.reasoning(tokens=4)
                    turn = turn.tool_call("f", path="a.txt") if with_call else turn
                turn = turn.cut(20 if with_call else 12) if cut else turn
                found[-1].append(client.post(f"http://127.0.0.1{path}", json=fields).content)
    return found


def seeds(target):
    responses = _responses()
    if target is calls:
        return [
            bytes([number + len(REQUESTS) * policy])
            + NEXT_ATTEMPT.join([listed[cut], listed[cut - 2]])
            for number, listed in enumerate(responses)
            for policy in range(len(POLICIES))
            for cut in (2, 3)
        ]
    if target is headers:
        return [
            b"accept:length,refusal\nmax-requests:2\nmax-wait:1.5",
            b'marker:"\\n"\nreasons:a=stop',
        ]
    if target is logs:
        return _logs([json.loads(listed[2]) for listed in responses[:1] + responses[5:6]])
    return [body for listed in responses for body in listed]


def _logs(bodies):
    chat, message = bodies
    reasons = {"arrayValue": {"values": [{"stringValue": "length"}]}}
    span = {"attributes": [{"key": "gen_ai.response.finish_reasons", "value": reasons}]}
    entry = {
        "startedDateTime": "2027-01-01T00:00:00Z",
        "request": {"method": "POST", "url": "http://h/v1/messages", "postData": {"text": "{}"}},
        "response": {"status": 200, "content": {"text": json.dumps(message)}},
    }
    records = [
        chat,
        [chat, message],
        {"custom_id": "1", "response": {"status_code": 200, "body": chat}, "error": None},
        {"custom_id": "1", "result": {"type": "succeeded", "message": message}},
        {"recordId": "1", "modelInput": TURNS, "modelOutput": message},
        {
            "requestId": "1",
            "modelId": "m",
            "operation": "InvokeModel",
            "output": {"outputBodyJson": message},
        },
        {"call_type": "completion", "status": "success", "response": chat, "startTime": 1.8e9},
        {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]},
        {"log": {"entries": [entry]}},
    ]
    journal = Path(__file__).parents[1] / "telemetry" / "journals" / "v1.jsonl"
    return [json.dumps(record).encode() for record in records] + journal.read_bytes().splitlines()[
        :4
    ]


TARGETS = {target.__name__: target for target in (framing, bodies, calls, logs, headers)}
