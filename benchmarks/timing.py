"""Process CPU time of rivals that take turns, so that a busy machine slows them alike."""

import gc
import random
import time
from statistics import median


def best_of(jobs, *, rounds=7, least=0.05):
    """The least CPU seconds that one run of each job took."""
    return {name: min(times) for name, times in _in_turns(jobs, rounds, least).items()}


def added(bare, other, *, rounds=7, least=0.05, fewest_runs=1):
    """The median CPU seconds of `bare`, and the median share that `other` took more in a round.

    A small difference between two minima is mostly the luck of two rounds.
    """
    times = _in_turns({"bare": bare, "other": other}, rounds, least, fewest_runs)
    shares = (b / a - 1 for a, b in zip(times["bare"], times["other"], strict=True))
    return median(times["bare"]), median(shares)


def allowed_to_add(bare, size):
    """The aim for a buffered call, in seconds: 30% of its own, and 0.4 ms for each MB of body."""
    return 0.3 * bare + 0.4e-9 * size


def _in_turns(jobs, rounds, least, fewest_runs=1):
    runs = {}
    for name, job in jobs.items():
        job()
        runs[name] = max(fewest_runs, int(least / max(_cpu(job, 1), 1e-6)))
    times, shuffler = {name: [] for name in jobs}, random.Random(0)
    # A full collection walks every SDK's classes, and would fall on one rival by chance.
    gc.collect()
    gc.freeze()
    for _ in range(rounds):
        # In a fixed order, a cost that comes every so many calls can keep falling on one rival.
        for name in shuffler.sample(list(jobs), len(jobs)):
            times[name].append(_cpu(jobs[name], runs[name]))
    gc.unfreeze()
    return times


def _cpu(job, runs):
    start = time.process_time()
    for _ in range(runs):
        job()
    return (time.process_time() - start) / runs


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header)):
        _print(row)
    for row in rows:
        _print(row)


def _print(row):
    print("| " + " | ".join(map(str, row)) + " |", flush=True)
