"""How time and memory grow with ten times the input."""

import json
import logging
import re
import tracemalloc
from functools import partial
from itertools import count

import httpx2

import lastword
from benchmarks import streams
from benchmarks.timing import best_of, table
from lastword.repair import memory
from lastword.testing import FakeProvider
from tests.support import sdks

_PART = 256_000


def _guarded_post(responses, *, stream=True, prompt="Go."):
    """A job that makes one guarded call, whose attempts get these lists of reads."""
    request = {"messages": [{"role": "user", "content": prompt}], "stream": stream}
    return _replayed("/v1/chat/completions", request, lambda _, number: responses[number])


def _replayed(path, request, reads_for, policy=None):
    """`reads_for` is asked once for each attempt, with its request and its number."""
    recorded = []

    def job():
        numbers = count()

        def respond(sent):
            if (number := next(numbers)) == len(recorded):
                recorded.append(reads_for(sent, number))
            return httpx2.Response(200, content=iter(recorded[number]))

        memory.forget()  # So that each run sends the same probes.
        client = lastword.http_client(policy, transport=httpx2.MockTransport(respond))
        with client.stream("POST", f"http://127.0.0.1{path}", json=request) as response:
            assert sum(map(len, response.iter_bytes()))

    return job


def _repaired(route, tokens):
    """A stream of text and then a call. It is dropped in the text, and continued."""
    text = "".join(f"Line {number}. " for number in range(tokens))[: 2 * tokens]
    with FakeProvider() as fake:
        sdks.call(route, fake.url, guard=False, stream=True, tools=True, cap=4 * tokens)
        [asked] = fake.requests
        fake.clear()
    fake.answer(text).tool_call(sdks.TOOL, path="a", content=text).close(tokens // 4)
    upstream = httpx2.Client(transport=fake.transport())

    def reads_for(sent, _):
        return list(upstream.send(sent, stream=True).iter_raw())

    return _replayed(f"{asked.path}?{asked.query}", asked.json, reads_for)


def _in_parts(size, kind):
    """A list, or one string, of `size` bytes from a model that writes 64,000 tokens at most."""
    line = (
        '{{"id": {:7}, "name": "a tuber, boxed"}}, ' if kind == "list" else "Bed {:7} was dug.\\n"
    )
    opening, ending = ('{"a": [', "0]}") if kind == "list" else ('{"a": "', '"}')
    width = len(line.format(0))

    def reads_for(sent, number):
        asked = json.loads(sent.content)["messages"][-1]["content"]
        start = int(re.search(r"\d+", asked.partition("\n")[2])[0]) if number else 0
        end = min(start + _PART // width + 1, size // width)
        text = opening + "".join(map(line.format, range(start, end))) + ending
        body = json.loads(streams.openai_body([text[:_PART]])[0])
        body["choices"][0]["finish_reason"] = "length" if len(text) > _PART else "stop"
        body["usage"] = {"completion_tokens": len(text[:_PART]) // 4}
        return [json.dumps(body).encode()]

    request = {"messages": [{"role": "user", "content": "Go."}], "max_tokens": _PART // 4}
    request["response_format"] = {"type": "json_object"}
    policy = lastword.Policy(seams={"parts"}, on_length="continue", max_repair_tokens=size)
    return _replayed("/v1/chat/completions", request, reads_for, policy)


def _growing_jobs(size):
    """The jobs at one size: a tenth of what their names say, or all of it."""
    text = streams.openai_stream(streams.tokens(100_000 // size))
    call = streams.openai_stream(streams.tokens(250_000 // size), as_call=True)
    hanzi = streams.openai_stream(streams.tokens(100_000 // size, cjk=True))
    bytewise = [bytes([b]) for b in b"".join(streams.openai_stream(["x" * (1_000_000 // size)]))]
    short = streams.openai_body(["Hi."])
    body = streams.openai_body(['{"a": [' + '{"b": "some text"}, ' * (50_000 // size) + "1]}"])[0]
    long_field = streams.openai_body(['{"a": "', *streams.tokens(250_000 // size), '"}'])[0]
    cut = [*text[:2], *text[2 : len(text) // 2]]
    return {
        "guard, 100,000 chunks": _guarded_post([text]),
        "guard, 100,000 CJK chunks": _guarded_post([hanzi]),
        "guard, 1 MB of tool arguments": _guarded_post([call]),
        "guard, 1 MB event a byte at a time": _guarded_post([bytewise]),
        "guard, 5 MB prompt": _guarded_post(
            [short], stream=False, prompt="word " * (1_000_000 // size)
        ),
        "guard, a cut call of 1 MB resent": _guarded_post([call[:-3], call]),
        "guard, a list of 10 MB in parts": _in_parts(10_000_000 // size, "list"),
        "guard, a string of 10 MB in parts": _in_parts(10_000_000 // size, "string"),
        "diagnose, 100,000 chunks": partial(lastword.diagnose, b"".join(text)),
        "diagnose, 50,000 chunks, cut": partial(lastword.diagnose, b"".join(cut)),
        "tool_calls, 1 MB": partial(lastword.tool_calls, b"".join(call)),
        "extract, 1 MB of text": partial(lastword.extract, long_field, dict),
        "extract, 50,000 objects": partial(lastword.extract, body, dict),
        "json.loads of those alone": partial(json.loads, lastword.unwrap(body)),
        "diagnose, 1 MB of Gemini's partial arguments": partial(
            lastword.diagnose, streams.gemini_call(streams.tokens(250_000 // size))
        ),
        **{
            f"guard, 50,000 tokens continued, {route}": _repaired(route, 50_000 // size)
            for route, way in sdks.DIALECT_ROUTES.items()
            if way.has_tools
        },
    }


def _peak(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth_rows():
    small, large = _growing_jobs(10), _growing_jobs(1)
    for name, job in large.items():
        cpu = best_of({"small": small[name], "large": job}, rounds=3)
        peak = _peak(job)
        growth = (cpu["large"] / cpu["small"], peak / _peak(small[name]))
        yield [
            name,
            f"{cpu['large'] * 1000:.1f}",
            f"{peak / 1e6:.1f}",
            *(f"{g:.1f}" for g in growth),
        ]


def main():
    logging.getLogger("lastword").setLevel(logging.ERROR)
    header = ["Job", "CPU, ms", "Peak, MB", "Time over a tenth's", "Memory over a tenth's"]
    table("Growth", header, growth_rows())


if __name__ == "__main__":
    main()
