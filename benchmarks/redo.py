"""`lastword redo` on a million lines, and on a real model's batch.

python -m benchmarks.redo [scale [LINES...] | model]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.redo.batches import FORMATS
from tests.redo.real_batch import real_batch
from tests.support.model_servers import SMALL_MODEL, serve_llama_cpp
from tests.support.wire import chat, chat_usage

REAL_REQUESTS = 200
REAL_CAP = 30  # It cuts about a third of the answers.
_MARK = "ID"


def write_batch(folder, size):
    """One answer in ten is cut and one in a hundred is missing. Results are in another order."""
    openai = FORMATS["openai"]
    request = openai.request(_MARK, "Describe a harbour in two sentences.", 50)
    text = (
        "A harbour is a sheltered stretch of water. Ships load, unload and wait out storms there."
    )
    whole, cut = (
        json.dumps(openai.result(request, 200, body))
        for body in (chat(text, usage=chat_usage(20)), chat(text[:60], "length", chat_usage(50)))
    )
    with (folder / "input").open("w") as requests, (folder / "results").open("w") as results:
        line = json.dumps(request)
        for number in range(size):
            print(line.replace(_MARK, f"request-{number:028}"), file=requests)
            if (other := number * 7919 % size) % 100 != 1:
                result = whole if other % 10 else cut
                print(result.replace(_MARK, f"request-{other:028}"), file=results)


def scale(folder, *sizes):
    print("| Requests | Files, MB | CPU seconds | µs a request | Peak memory, MB |")
    print("|---|---|---|---|---|")
    for size in map(int, sizes or (100_000, 1_000_000)):
        write_batch(folder, size)
        command = [sys.executable, "-m", "lastword", "redo", "input", "results", "--json"]
        command += ["--next", "next", "--merged", "merged"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
            report = json.load(process.stdout)
            usage = os.wait4(process.pid, 0)[2]
        assert (report["whole"], report["next"]) == (size * 89 // 100, size * 11 // 100), report
        seconds = usage.ru_utime + usage.ru_stime
        files = sum((folder / name).stat().st_size for name in ("input", "results"))
        print(
            f"| {size:,} | {files / 1e6:.0f} | {seconds:.1f} | {seconds / size * 1e6:.0f} "
            f"| {usage.ru_maxrss * 1024 / 1e6:.0f} |",
            flush=True,
        )


def model(folder):
    with serve_llama_cpp(folder, SMALL_MODEL, "-ub", "1") as server:
        job = real_batch(folder, server.url, REAL_REQUESTS, REAL_CAP)
        for round in (1, 2):
            print(f"Round {round} of redo:", job.redo(), flush=True)
            job.upload(job.next)
        print("After them:", report := job.redo())
    # The model is greedy, so each answer must begin with what the first round had of it.
    texts, untorn = job.texts, job.results[0].read_bytes().splitlines()[:-1]
    first = [job.format.read(json.loads(line)) for line in untorn]
    same = sum(texts.get(name, "").startswith(text) for name, text in first)
    print(f"{same} of {len(first)} answers of the first round begin their merged ones.")
    sys.exit(not report["complete"] or same < len(first))


if __name__ == "__main__":
    parts = {"scale": scale, "model": model}
    for name in sys.argv[1:2] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch), *sys.argv[2:])
