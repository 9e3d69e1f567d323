"""How often a cut answer comes out right when a real model goes on without prefill.

    python -m benchmarks.models
    python -m benchmarks.seams [--model NAME] [--part default|quote|open] [--tuning] [--show]

The first run takes about an hour of one core. It stores the replies, so the next takes seconds.
"""

import argparse
import logging
import math
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import mean

import lastword
from benchmarks.models import MODELS
from benchmarks.seams import tasks
from benchmarks.seams.replies import PARALLEL, Replies
from benchmarks.seams.trial import Trial, first_answer

_LEAST_CAP = 8  # A lower one is taken for deliberate.
_OPEN_CAPS = (37, 58)
_FEWEST_CUTS = 150

POLICIES = {
    "default": lastword.Policy(),
    "quote": lastword.Policy(seams={"quote"}),
    "open": lastword.Policy(),
}
TARGETS = {"SmolLM3-3B": (0.85, 0), "SmolLM2-1.7B-Instruct": (0.70, 0.02)}
"""The least share of right answers and the greatest of wrong ones, on the default policy."""


def spread(size, count):
    """So many caps, evenly spaced, that cut an answer of `size` tokens."""
    room = size - _LEAST_CAP
    return sorted({_LEAST_CAP + room * (2 * n + 1) // (2 * count) for n in range(count)})


def cuts_of(replies, part, tuning, pool):
    """Each task with its caps. A task that the model gets wrong uncut says nothing about seams."""
    if part == "open":
        return dict.fromkeys(tasks.OPEN_TUNING if tuning else tasks.OPEN_HELD_OUT, _OPEN_CAPS)
    chosen = tasks.TUNING if tuning else tasks.HELD_OUT
    answers = zip(chosen, pool.map(lambda task: first_answer(replies, task), chosen), strict=True)
    sizes = {task: len(pieces) for task, pieces in answers if task.is_answered_by("".join(pieces))}
    print(f"{replies.model} answers {len(sizes)} of {len(chosen)} tasks rightly when it is not cut")
    if part == "quote":  # Every cut needs replies of its own, so there are few.
        return {task: spread(size, 1) for task, size in sizes.items()}
    count = 3 if tuning else math.ceil(_FEWEST_CUTS / len(sizes))
    return {task: spread(size, count) for task, size in sizes.items()}


def measure(replies, part, tuning):
    def run(task):  # A task's cuts run in turn, so that the server's prompt cache hits.
        return [Trial(replies, task, cap).run(POLICIES[part]) for cap in cuts[task]]

    with ThreadPoolExecutor(PARALLEL) as pool:
        cuts = cuts_of(replies, part, tuning, pool)
        # The route's one probe is sent first, so that it takes no cut's try.
        Trial(replies, tasks.HELD_OUT[0], _LEAST_CAP).run(lastword.Policy(seams={"prefill"}))
        return [outcome for some in pool.map(run, cuts) for outcome in some if outcome.ways]


def report(title, outcomes, show):
    verdicts = Counter(outcome.verdict for outcome in outcomes)
    print(f"{title}: {len(outcomes)} cuts, {dict(verdicts)}")
    print(
        f"  for each cut: {mean(len(o.ways) for o in outcomes):.2f} requests, "
        f"{mean(o.tokens for o in outcomes):.0f} tokens, silent for "
        f"{mean(o.silence for o in outcomes):.0f} (at most {max(o.silence for o in outcomes)})"
    )
    print("  ended by:", dict(Counter(o.ways[-1] for o in outcomes if o.whole)))
    print("  by kind:", dict(Counter(f"{o.task.kind} {o.verdict}" for o in outcomes)))
    for o in outcomes:
        if o.verdict == "wrong" or (show and o.verdict != "right"):
            print(f"  {o.verdict} after {o.ways}: {o.before[-70:]!r} + {o.after!r}")
    return verdicts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", choices=MODELS, action="append")
    parser.add_argument("--part", choices=POLICIES, action="append")
    parser.add_argument("--tuning", action="store_true", help="use the prompts meant for tuning")
    parser.add_argument("--show", action="store_true", help="print what was joined or raised")
    args = parser.parse_args()
    logging.getLogger("lastword").setLevel(logging.ERROR)
    missed = False
    for model in args.model or MODELS:
        with closing(Replies(model)) as replies:
            for part in args.part or POLICIES:
                outcomes = measure(replies, part, args.tuning)
                verdicts = report(f"{model}, {part}", outcomes, args.show)
                right, wrong = (share * len(outcomes) for share in TARGETS[model])
                on_target = verdicts["right"] >= right and verdicts["wrong"] <= wrong
                missed |= part == "default" and not on_target
    sys.exit("A target is missed." if missed else 0)


if __name__ == "__main__":
    main()
