"""The gateway beside nginx, vllm-router, TensorZero, Portkey and LiteLLM, in one run on Linux.

    bash benchmarks/gateway/setup.sh
    python -m benchmarks.gateway [--quick] [--only PART,...] [GATEWAY...]

All run at once and take turns, so that a busy machine slows them alike. CPU is process time, and
the median of the rounds. The exit status is 1 if a target is missed. A name such as aiohttp+httpunk
is a proxy on that server and client library which judges nothing.
"""

import argparse
import os
import statistics
import sys
from contextlib import ExitStack

import aiohttp
import uvloop

from benchmarks.gateway.load import KB, MB, Load
from benchmarks.gateway.rivals import BARE, MESSAGES, ON_MESSAGES, RIVALS, Rival, started
from benchmarks.gateway.upstream import Upstream
from benchmarks.timing import table
from lastword.gateway.process import raise_file_limit

PARTS = ("cpu", "messages", "latency", "leave", "crowd", "soak")
# How many times our CPU each should take.
PER_CHUNK = {"portkey": 2, "litellm": 10, "tensorzero": 1, "litellm-rust": 1}
PER_REQUEST = {"portkey": 3, "litellm": 20, "tensorzero": 1, "litellm-rust": 1}


class Run:
    def __init__(self, upstream, session, loads, quick):
        self.upstream, self.session, self.loads, self.quick = upstream, session, loads, quick
        self.targets = []

    def target(self, what, measured, is_met):
        self.targets.append([what, measured, "met" if is_met else "MISSED"])

    async def warm_up(self):
        for load in self.loads.values():
            await load.warm_up(3 if self.quick else 10)
        warm = {name: load.rival.megabytes() for name, load in self.loads.items()}
        rows = [[name, self.loads[name].rival.version, f"{mb:.0f}"] for name, mb in warm.items()]
        table("Warm memory, one worker", ["Gateway", "Version", "MB"], rows)
        self.target("at most 80 MB warm", f"{warm['lastword']:.0f} MB", warm["lastword"] <= 80)

    async def messages(self):
        with ExitStack() as stack:
            port = self.upstream.port
            rivals = [stack.enter_context(started(name, port, MESSAGES)) for name in ON_MESSAGES]
            loads = {rival.name: Load(rival, self.upstream, self.session) for rival in rivals}
            for load in loads.values():
                await load.warm_up(1)
            await self.cpu(loads, f"CPU on {MESSAGES}, beside LiteLLM {rivals[1].version}")

    async def cpu(self, loads=None, heading="CPU"):
        loads = loads or self.loads
        seconds = 0.7 if self.quick else 1.5
        jobs = {
            "request, 1 KB": (lambda load: load.cpu_per_request(seconds, KB), PER_REQUEST),
            "request, 1 MB": (lambda load: load.cpu_per_request(seconds, MB), {}),
            "chunk, 20 streams": (lambda load: load.cpu_per_chunk(20, 120, 25), PER_CHUNK),
            "chunk, 200 streams": (lambda load: load.cpu_per_chunk(200, 75, 40), PER_CHUNK),
        }
        rows = []
        for title, (job, factors) in jobs.items():
            rounds = [
                {name: await job(load) for name, load in loads.items()}
                for _ in range(1 if self.quick else 3)
            ]
            costs = {name: statistics.median(each[name] for each in rounds) for name in loads}
            ours = costs["lastword"]
            rows.append([title, *(f"{cost:,.0f} ({cost / ours:.2f})" for cost in costs.values())])
            for name in sorted(factors.keys() & costs.keys()):
                ratio = costs[name] / ours
                what = f"CPU per {title}: {name} takes at least {factors[name]} times ours"
                self.target(what, f"{ratio:.2f}", ratio >= factors[name])
        table(f"{heading}: µs, and as a multiple of ours", ["For each", *loads], rows)

    async def latency(self):
        direct = Load(Rival("direct", self.upstream.port), self.upstream, self.session)
        loads, rows = {"direct": direct, **self.loads}, []
        for title, size, turns in (("1 KB", KB, 100), ("1 MB", MB, 20)):
            times = {name: [] for name in loads}
            for _ in range(turns // 5 if self.quick else turns):
                for name, load in loads.items():
                    await load.latency(size)  # So that none is timed with cold caches.
                    times[name] += [await load.latency(size) for _ in range(10)]
            cuts = {
                name: statistics.quantiles(each, n=100, method="inclusive")
                for name, each in times.items()
            }
            for label, at in (("median", 49), ("p99", 98)):
                base = cuts["direct"][at]
                added = (f"{cuts[name][at] - base:+.2f}" for name in self.loads)
                rows.append([f"{title}, {label}", f"{base:.2f}", *added])
        table("Added latency of a buffered call, one at a time, ms", ["Prompt", *loads], rows)

    async def leave(self):
        cases = {
            "a buffered call": ("pending",),
            "a live stream": ("stream", 400, 20),
            "a stalled stream": ("stall", 3, 5),
        }
        rows, ours = [], []
        for title, case in cases.items():
            rows.append([title])
            for name, load in self.loads.items():
                times = [await load.leave(*case)]
                while None not in times and len(times) < (3 if self.quick else 10):
                    times.append(await load.leave(*case))
                worst = float("inf") if None in times else max(times)
                rows[-1].append("open after 1 s" if None in times else f"{worst:.1f}")
                ours += [worst] * (name == "lastword")
        table("Until the upstream is closed, worst, ms", ["The client leaves", *self.loads], rows)
        self.target("closed within 100 ms", f"{max(ours):.1f} ms", max(ours) <= 100)

    async def crowd(self):
        rows = []
        for name in ["lastword"] if self.quick else self.loads:
            # A fresh process: one that has had larger calls would have memory to spare.
            with started(name, self.upstream.port) as rival:
                load = Load(rival, self.upstream, self.session)
                await load.warm_up(1)
                held, kilobytes, got = await load.crowd()
            kinds = ("whole", "error", "silently cut")
            rows.append([name, held, f"{kilobytes:.0f}", *(got[kind] for kind in kinds)])
            if name == "lastword":
                is_met = held == 2000 and kilobytes <= 50
                self.target("2,000 streams at 50 KB each", f"{held} at {kilobytes:.0f} KB", is_met)
                self.target("all 2,000 whole", got["whole"], got["whole"] == 2000)
        header = ["Gateway", "Open at once", "KB each", "Whole", "Error", "Silently cut"]
        table("2,000 streams, of which the upstream resets 400", header, rows)

    async def soak(self):
        seconds = 20 if self.quick else 600
        with started("lastword", self.upstream.port) as rival:
            load = Load(rival, self.upstream, self.session)
            await load.warm_up(1)
            calls, readings = await load.soak(seconds)
        times = [f"{seconds * n // 10} s" for n in range(1, 11)]
        table(f"MB over a soak of {calls:,} calls", times, [[f"{mb:.1f}" for mb in readings]])
        if not self.quick:
            growth = readings[-1] - readings[1]
            self.target("under 1 MB of growth in minutes 2 to 10", f"{growth:+.1f} MB", growth < 1)


async def measure(names, parts, quick):
    upstream = Upstream()
    await upstream.start()
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)
    timeout = aiohttp.ClientTimeout(total=240)
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
        with ExitStack() as stack:
            rivals = [stack.enter_context(started(name, upstream.port)) for name in names]
            loads = {rival.name: Load(rival, upstream, session) for rival in rivals}
            run = Run(upstream, session, loads, quick)
            await run.warm_up()
            for part in parts:
                await getattr(run, part)()
    table("Targets", ["Target", "Measured", ""], run.targets)
    print(f"\n{os.cpu_count()} cores, load average {os.getloadavg()[1]:.1f}")
    return any(result == "MISSED" for *_, result in run.targets)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("gateways", nargs="*", help=f"of: {', '.join(RIVALS)}")
    parser.add_argument("--quick", action="store_true", help="about 5 minutes in place of 25")
    parser.add_argument("--only", default=",".join(PARTS), help=f"of: {','.join(PARTS)}")
    options = parser.parse_args()
    parts = options.only.split(",")
    if unknown := (set(options.gateways) - set(RIVALS | BARE)) | (set(parts) - set(PARTS)):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    raise_file_limit()
    names = dict.fromkeys(["lastword", *(options.gateways or RIVALS)])
    return uvloop.run(measure(names, parts, options.quick))


sys.exit(main())
