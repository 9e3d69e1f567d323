"""The guard's cost under every SDK, over a loopback socket, and how costs grow with the input.

The server is another process, so the CPU time is the client's alone.
"""

import multiprocessing
import tracemalloc
from contextlib import contextmanager
from functools import partial

import httpx2

import lastword
from benchmarks import streams
from benchmarks.timing import best_of, table
from lastword.testing import FakeProvider
from tests.support import sdks

ROUTES = [*sdks.DIALECT_ROUTES, "mistral"]
CHUNKS = 5000


def _serve(pipe, tokens):
    with FakeProvider(keep=1) as fake:
        fake.answer("".join(f"{word:4.4}" for word in streams.tokens(tokens)))
        pipe.send(fake.url)
        pipe.recv()


@contextmanager
def server(tokens):
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=_serve, args=(theirs, tokens))
    process.start()
    try:
        yield ours.recv()
    finally:
        ours.send(None)
        process.join()


def _call(route, client, ask):
    result = sdks.ROUTES[route].send(client, ask, False)
    assert sum(1 for _ in result) >= CHUNKS if ask.stream else result


def _bare_and_guarded(route, url, ask):
    clients = {
        name: sdks.make_client(route, url, guard=name == "guard") for name in ("bare", "guard")
    }
    jobs = {name: partial(_call, route, client, ask) for name, client in clients.items()}
    cpu = best_of(jobs, rounds=5 if ask.stream else 25, least=0.03)
    return cpu["bare"], f"{cpu['guard'] / cpu['bare'] - 1:+.0%}"


def sdk_rows():
    with server(CHUNKS) as long, server(250) as short:
        for route in ROUTES:
            stream, stream_added = _bare_and_guarded(route, long, sdks.Ask(cap=9000, stream=True))
            call, call_added = _bare_and_guarded(route, short, sdks.Ask(prompt="Go on. " * 150))
            yield [
                route,
                f"{stream / CHUNKS * 1e6:.1f}",
                stream_added,
                f"{call * 1e6:,.0f}",
                call_added,
            ]


def _guarded_post(responses, *, stream=True, prompt="Go."):
    """A job that makes one guarded call, whose attempts get these lists of reads."""
    request = {"messages": [{"role": "user", "content": prompt}], "stream": stream}

    def job():
        replies = iter(responses)
        transport = httpx2.MockTransport(
            lambda _: httpx2.Response(200, content=iter(next(replies)))
        )
        policy = lastword.Policy(max_requests=2)
        with lastword.http_client(policy, transport=transport) as client:
            assert client.post("http://127.0.0.1/v1/chat/completions", json=request).content

    return job


def _growing_jobs(size):
    """The jobs at one size: a tenth of what their names say, or all of it."""
    text = streams.openai_stream(streams.tokens(100_000 // size))
    call = streams.openai_stream(streams.tokens(250_000 // size), as_call=True)
    hanzi = streams.openai_stream(streams.tokens(100_000 // size, cjk=True))
    bytewise = [bytes([b]) for b in b"".join(streams.openai_stream(["x" * (1_000_000 // size)]))]
    short = streams.openai_body(["Hi."])
    body = streams.openai_body(['{"a": [' + '{"b": "some text"}, ' * (50_000 // size) + "1]}"])[0]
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
        "diagnose, 100,000 chunks": partial(lastword.diagnose, b"".join(text)),
        "diagnose, 50,000 chunks, cut": partial(lastword.diagnose, b"".join(cut)),
        "tool_calls, 1 MB": partial(lastword.tool_calls, b"".join(call)),
        "extract, 1 MB": partial(lastword.extract, body, dict),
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
    header = ["Route", "Chunk, µs", "With guard", "Buffered call, µs", "With guard"]
    table("Every SDK over a socket", header, sdk_rows())
    header = ["Job", "CPU, ms", "Peak, MB", "Time over a tenth's", "Memory over a tenth's"]
    table("Growth", header, growth_rows())


if __name__ == "__main__":
    main()
