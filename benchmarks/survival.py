"""The gateway while its servers are killed, fail, or are sent too much. Linux only.

    python -m benchmarks.survival [PART...]

`kills` and `restart` need llama-server and the small model, which .ci/run installs. The exit status
is 1 if a target is missed.
"""

import asyncio
import json
import multiprocessing
import random
import re
import resource
import statistics
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import aiohttp
import openai
import uvloop

import lastword
from benchmarks.gateway.load import MB, payload
from benchmarks.gateway.rivals import CHAT, Rival
from benchmarks.gateway.upstream import WORDS, Upstream
from benchmarks.timing import table
from lastword.gateway.process import raise_file_limit
from lastword.telemetry import journal
from lastword.testing import ALWAYS, TEXT, FakeProvider
from tests.gateway.running import running, wait_for
from tests.support.model_servers import SMALL_MODEL, serve_llama_cpp

_FRUITS = {
    "type": "array",
    "items": {"type": "string", "maxLength": 12},
    "minItems": 5,
    "maxItems": 5,
}
_SCHEMA = {"type": "object", "properties": {"fruits": _FRUITS}, "required": ["fruits"]}
TASKS = {
    "text": ("Count from 1 to 12, separated by commas.", {}),
    "json": (
        "List five fruits as JSON.",
        {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "f", "schema": _SCHEMA},
            }
        },
    ),
}


def sdk(url):
    return openai.OpenAI(base_url=url + "/v1", api_key="dummy", max_retries=0, timeout=240)


def streamed(client, prompt, **fields):
    messages = [{"role": "user", "content": prompt}]
    chunks = client.chat.completions.create(model="smol", messages=messages, stream=True, **fields)
    for chunk in chunks:
        if text := chunk.choices and chunk.choices[0].delta.content:
            yield text


class Replica:
    """A llama-server that can be killed, and started again on its port."""

    def __init__(self, folder, stack):
        self._folder, self._stack, self._port = folder, stack, None
        folder.mkdir()
        self.start()

    def start(self):
        # It reads a prompt a token at a time: in batches, greedy output varies with the cache.
        serving = serve_llama_cpp(self._folder, SMALL_MODEL, "-ub", "1", port=self._port)
        self.url, _, _, self.process = self._stack.enter_context(serving)
        self._port = int(self.url.rpartition(":")[2])

    @property
    def is_answering(self):
        with sdk(self.url) as client:
            return any(
                slot["is_processing"] for slot in client.get(self.url + "/slots", cast_to=object)
            )


def killed_in_mid_answer(folder, replicas, times, away=0.0):
    """Counts (task, result). The server that is answering is killed, and back after `away` s."""
    results, rng = Counter(), random.Random(1)
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        servers = [Replica(folder / str(number), stack) for number in range(replicas)]
        options = [word for server in servers for word in ("--upstream", server.url)]
        gateway = stack.enter_context(running(folder / "gateway", *options))
        client, direct = (stack.enter_context(sdk(each.url)) for each in (gateway, servers[0]))

        def ask(client, task):
            return streamed(client, TASKS[task][0], temperature=0, max_tokens=200, **TASKS[task][1])

        uncut = {task: list(ask(direct, task)) for task in TASKS}
        for task in ([*TASKS] * times)[:times]:
            at, pieces, restart = rng.randint(2, len(uncut[task]) // 2), [], None
            calls = len(gateway.lines(path=CHAT))
            try:
                for piece in ask(client, task):
                    pieces.append(piece)
                    if len(pieces) == at:
                        for victim in [server for server in servers if server.is_answering]:
                            victim.process.kill()
                            victim.process.wait()
                            restart = pool.submit(lambda v=victim: (time.sleep(away), v.start()))
                result = "uncut" if "".join(pieces) == "".join(uncut[task]) else "other text"
            except openai.APIError as error:
                result = str(error)
            line = wait_for(lambda calls=calls: gateway.lines(path=CHAT)[calls:])[0]
            results[task, "ended before the kill" if line["outcome"] == "whole" else result] += 1
            if restart:
                restart.result()
    return results


def kills(folder):
    results = killed_in_mid_answer(folder, replicas=2, times=20)
    yield "One of two llama-servers killed, 20 times", dict(results), _all_uncut(results)


def restart(folder):
    results = killed_in_mid_answer(folder, replicas=1, times=20, away=5)
    yield "The only llama-server away for 5 s, 20 times", dict(results), _all_uncut(results)


def _all_uncut(results):
    return {result for _, result in results} == {"uncut"}


@contextmanager
def fake_replica(delay):
    command = [sys.executable, "-m", "lastword", "mock", "--port", "0", "--delay", str(delay)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0], process
        finally:
            process.kill()


class TimedStream:
    """Notes when its request was sent, and the time and the text's length at each piece."""

    def __init__(self):
        self.call, self.text, self.marks = None, "", []

    async def read(self, session, url):
        ask = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Go."}]}
        self.marks.append((time.monotonic(), 0))
        async with session.post(url + CHAT, json=ask) as reply:
            self.call = reply.headers.get("lastword-call-id")
            async for line in reply.content:
                event = json.loads(line[6:]) if line[:7] == b"data: {" else {}
                for choice in event.get("choices", ()):
                    if piece := choice["delta"].get("content"):
                        self.text += piece
                        self.marks.append((time.monotonic(), len(self.text)))

    def silence_after(self, characters):
        """Until the piece that takes the text past that length."""
        return next(b[0] - a[0] for a, b in pairwise(self.marks) if b[1] > characters)


class Moved(NamedTuple):
    """The streams after a kill. Times are medians, in seconds."""

    whole: int
    moved: int
    silence: float
    """From the last piece of the dead replica to the first of the other."""
    until_first_token: float
    """From the break until the other replica's first token. Then the join is checked."""
    round_trip: float
    """To the first token, for as many calls at once on the surviving replica."""


def streams_on_a_killed_replica(folder, count, delay):
    async def started(session, url, count, pieces):
        streams = [TimedStream() for _ in range(count)]
        reading = asyncio.gather(*(each.read(session, url) for each in streams))
        while not (reading.done() or all(len(each.marks) > pieces for each in streams)):
            await asyncio.sleep(0.01)
        return streams, reading

    async def run(gateway, victim, survivor):
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            streams, reading = await started(session, gateway.url, count, pieces=8)
            victim.kill()
            await reading
            direct, reading = await started(session, survivor, count // 2, pieces=1)
            reading.cancel()
            await asyncio.gather(reading, return_exceptions=True)
        return streams, direct

    with fake_replica(delay) as (first, victim), fake_replica(delay) as (second, _):
        options = ("--upstream", first, "--upstream", second, "--journal", "calls.jsonl")
        with running(folder, *options) as gateway:
            streams, direct = uvloop.run(run(gateway, victim, second))
    records = map(journal.decode, (folder / "calls.jsonl").read_text().splitlines())
    moved = {record.ids.call: record for record in records if record.outcome == "repaired"}
    return Moved(
        sum(each.text == TEXT for each in streams),
        len(moved),
        statistics.median(
            each.silence_after(moved[each.call].attempts[0].characters)
            for each in streams
            if each.call in moved
        ),
        statistics.median(map(_until_first_token, moved.values())),
        statistics.median(each.silence_after(0) for each in direct),
    )


def _until_first_token(record):
    first, *_, last = record.attempts
    return record.duration - first.duration - last.duration + last.first_token


def streams(folder):
    """A token takes 0.2 s, so that two cores can carry 500 streams."""
    got = streams_on_a_killed_replica(folder, 500, delay=0.2)
    measured = f"{got.whole} whole, {got.moved} moved"
    yield "500 streams, one of two replicas killed", measured, got.whole == 500
    measured = (
        f"{got.silence * 1000:.0f} ms, of which {got.until_first_token * 1000:.0f} until the next "
        f"first token; a round trip takes {got.round_trip * 1000:.0f} ms"
    )
    yield "Median silence at the seam", measured, got.silence <= got.round_trip + 0.05


def retry_storm(folder, calls, guarded):
    """Every stream drops. Returns the upstream's requests, and the seconds until repair is back."""
    with (
        FakeProvider() as fake,
        running(folder, "--upstream", fake.url) as gateway,
        sdk(gateway.url) as bare,
        ThreadPoolExecutor(10) as pool,
    ):
        client = lastword.guard(bare) if guarded else bare

        def is_whole(number):
            try:
                return "".join(streamed(client, f"Call {number}.")) == TEXT
            except openai.APIError:
                return False

        def is_repaired():
            fake.clear()
            fake.answer().reset(at=20)
            time.sleep(0.1)
            return is_whole(0)

        fake.answer().reset(at=0, times=ALWAYS)
        assert not any(pool.map(is_whole, range(calls)))
        requests, began = len(fake.requests), time.monotonic()
        wait_for(is_repaired)
        return requests, time.monotonic() - began


def storm(folder):
    for guarded, title in ((False, "the gateway"), (True, "a guard and the gateway")):
        requests, seconds = retry_storm(folder / str(guarded), 500, guarded)
        measured = f"{requests} upstream requests; repair is back after {seconds:.1f} s"
        yield f"500 calls that all drop, through {title}", measured, requests <= 600


def _watch_small_streams(url, pid, longest):
    """Keeps the most CPU that the gateway has taken between two pieces, once one has come."""
    gateway, before = Rival("lastword", 0, pid), None
    with sdk(url) as client:
        while True:
            for _ in streamed(client, "Go."):
                now = gateway.cpu()
                longest.value, before = max(longest.value, now - (before or now)), now


@contextmanager
def small_streams_through(gateway):
    """In a process of their own, so that the large prompts' client and server delay nothing."""
    context = multiprocessing.get_context("spawn")
    longest = context.Value("d", -1.0, lock=False)
    arguments = (gateway.url + "/small", gateway.process.pid, longest)
    watcher = context.Process(target=_watch_small_streams, args=arguments)
    watcher.start()
    try:
        wait_for(lambda: longest.value >= 0)
        yield longest
        assert watcher.is_alive(), "a small stream failed"
    finally:
        watcher.kill()
        watcher.join()


def memory(folder):
    """The large prompts' streams all break at once, so each is also decoded and sent again."""
    body = payload("hold", 20, 200, size=20 * MB)

    async def pieces():
        for at in range(0, len(body), MB):
            yield body[at : at + MB]

    async def large(session):
        length = {"content-length": str(len(body))}
        async with session.post(CHAT, data=pieces(), headers=length) as reply:
            if reply.status != 200:
                return (await reply.json())["error"]["code"]
            text = await reply.text()
        return "whole" if WORDS[19] in text and "[DONE]" in text else "cut"

    async def run():
        upstream = Upstream()
        await upstream.start()
        own = ("--upstream", f"http://127.0.0.1:{upstream.port}")
        config = '[[upstreams]]\nprefix = "/small"\nurl = "{}"'
        with (
            fake_replica(0.01) as (small, _),
            running(folder, *own, config=config.format(small)) as gateway,
            small_streams_through(gateway) as stall,
        ):
            pid = gateway.process.pid
            resource.prlimit(pid, resource.RLIMIT_AS, (10**9, 10**9))
            async with aiohttp.ClientSession(gateway.url) as session:
                calls = [asyncio.create_task(large(session)) for _ in range(50)]
                while len(upstream.open) + sum(call.done() for call in calls) < len(calls):
                    await asyncio.sleep(0.1)
                await asyncio.sleep(1)
                upstream.hang_up()
                results = await asyncio.gather(*calls)
            wait_for(lambda: gateway.lines(outcome="repaired"))
            peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
            return Counter(results), int(peak) // 1000, stall.value

    results, peak, stall = uvloop.run(run())
    is_met = "whole" in results and results.keys() <= {"whole", "too_many_bytes"}
    yield "50 prompts of 20 MB under a cap of 1 GB", f"{dict(results)}; peak {peak} MB", is_met
    yield (
        "A small stream's longest stall beside them",
        f"{stall * 1000:.0f} ms of CPU",
        stall <= 0.25,
    )


PARTS = {part.__name__: part for part in (kills, restart, streams, storm, memory)}


def main(names):
    if unknown := set(names) - set(PARTS):
        sys.exit(f"No such part: {', '.join(unknown)}. There are: {', '.join(PARTS)}.")
    raise_file_limit()
    rows = []
    for name in names or PARTS:
        with TemporaryDirectory() as folder:
            for row in PARTS[name](Path(folder)):
                print(*row[:2], sep=": ", file=sys.stderr)
                rows.append(row)
    marked = [[*row, "met" if is_met else "MISSED"] for *row, is_met in rows]
    table("Survival", ["What", "Measured", ""], marked)
    return not all(is_met for *_, is_met in rows)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
