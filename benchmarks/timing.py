"""Process CPU time of rivals that take turns, so that a busy machine slows them alike."""

import gc
import time


def best_of(jobs, *, rounds=7, least=0.05):
    """The least CPU seconds that one run of each job took."""
    runs = {}
    for name, job in jobs.items():
        job()
        runs[name] = max(1, int(least / max(_cpu(job, 1), 1e-6)))
    best = dict.fromkeys(jobs, float("inf"))
    for _ in range(rounds):
        for name, job in jobs.items():
            best[name] = min(best[name], _cpu(job, runs[name]))
    return best


def _cpu(job, runs):
    gc.collect()
    start = time.process_time()
    for _ in range(runs):
        job()
    return (time.process_time() - start) / runs


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
