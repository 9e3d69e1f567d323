"""What the guard and `diagnose` cost beside the openai and anthropic SDKs' own work.

The transport is in memory and gives one event a read, so no socket's cost flatters the ratios.
"""

import subprocess
import sys
import tempfile
import time
from functools import partial

import anthropic
import httpx2
import openai

import lastword
from benchmarks import streams
from benchmarks.timing import added, allowed_to_add, best_of, table


def sdk_over(name, reads, *, stream):
    headers = {"content-type": "text/event-stream" if stream else "application/json"}
    transport = httpx2.MockTransport(
        lambda request: httpx2.Response(200, headers=headers, content=iter(reads))
    )
    kind = openai.OpenAI if name == "openai" else anthropic.Anthropic
    http = httpx2.Client(transport=transport)
    return kind(base_url="http://127.0.0.1", api_key="none", http_client=http)


def api_of(client):
    return client.chat.completions if isinstance(client, openai.OpenAI) else client.messages


def ask(prompt="Go on."):
    return {"model": "m", "max_tokens": 8000, "messages": [{"role": "user", "content": prompt}]}


def loop(client):
    for _ in api_of(client).create(**ask(), stream=True):
        pass


def helper(client):
    with api_of(client).stream(**ask()) as stream:
        for _ in stream:
            pass


def stream_row(name, label, reads, text):
    client = sdk_over(name, reads, stream=True)
    guarded, body = lastword.guard(client), b"".join(reads)
    assert lastword.diagnose(body).text == text
    jobs = {
        "loop": lambda: loop(client),
        "guard": lambda: loop(guarded),
        "read": lambda: lastword.diagnose(body),
        "watch": lambda: sum(
            1 for _ in lastword.watch(api_of(client).create(**ask(), stream=True))
        ),
    }
    if text:  # With a long tool call, the helper parses the arguments again on every chunk.
        jobs["helper"] = lambda: helper(client)
    cpu = best_of(jobs, rounds=9)
    each = {job: f"{seconds / len(reads) * 1e6:.2f}" for job, seconds in cpu.items()}
    shares = {job: f"{cpu[job] / cpu['loop'] - 1:+.0%}" for job in ("guard", "watch")}
    share = f"1/{cpu['helper'] / cpu['read']:.0f}" if text else ""
    return [
        name,
        label,
        each["loop"],
        *shares.values(),
        each.get("helper", ""),
        each["read"],
        share,
    ]


def stream_rows():
    for name, write in (("openai", streams.openai_stream), ("anthropic", streams.anthropic_stream)):
        for count, cjk in ((20, False), (20_000, False), (20_000, True)):
            pieces = streams.tokens(count, cjk=cjk)
            yield stream_row(name, f"{count:,}" + ", CJK" * cjk, write(pieces), "".join(pieces))
    call = streams.openai_stream(streams.tokens(20_000), as_call=True)
    yield stream_row("openai", "20,000, a tool call", call, "")


def buffered_rows():
    for name, write in (("openai", streams.openai_body), ("anthropic", streams.anthropic_body)):
        for count, size in ((1, 100), (500, 1000), (500, 5_000_000)):
            client = sdk_over(name, write(streams.tokens(count)), stream=False)
            request = ask(streams.prompt(size))
            jobs = (partial(api_of(c).create, **request) for c in (client, lastword.guard(client)))
            bare, share = added(*jobs, rounds=41, least=0.015)
            allowed = allowed_to_add(bare, size)
            times = (f"{seconds * 1e6:,.0f}" for seconds in (bare, bare * share, allowed))
            yield [name, count, f"{size:,}", *times]


def start_rows():
    with tempfile.NamedTemporaryFile(suffix=".json") as saved:
        saved.write(streams.openai_body(["Hi."])[0])
        saved.flush()
        commands = {
            "python alone": ["-c", "pass"],
            "import lastword": ["-c", "import lastword"],
            "from lastword import guard": ["-c", "from lastword import guard"],
            "lastword diagnose": ["-m", "lastword", "diagnose", saved.name],
            "import openai": ["-c", "import openai"],
        }
        for name, arguments in commands.items():
            times = []
            for _ in range(7):
                start = time.perf_counter()
                subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
                times.append(time.perf_counter() - start)
            yield [name, f"{min(times) * 1000:.0f}"]


def main():
    print(f"openai {openai.__version__}, anthropic {anthropic.__version__}")
    header = ["SDK", "Chunks", "SDK loop, µs", "With guard", "With watch", ".stream(), µs"]
    table("CPU per streamed chunk", [*header, "diagnose, µs", "Share"], stream_rows())
    header = ["SDK", "Tokens", "Request bytes", "SDK, µs", "Guard adds, µs", "Target, µs"]
    table("CPU per buffered call", header, buffered_rows())
    table("Start-up", ["Process", "Wall time, ms"], start_rows())


if __name__ == "__main__":
    main()
