"""What the caller of each official SDK gets in fault scenarios, bare and guarded on defaults.

    python benchmarks/scorecard.py [--all-clients] [--async] [--json] [CLIENT...]

A verdict comes from what the caller saw and from the requests that the fake provider got, never
from lastword's own account. The exit status is 1 if a guarded cell is not as promised.
"""

import argparse
import asyncio
import json
import logging
import os
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from uuid import uuid4

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

from lastword import Policy
from lastword.testing import FakeProvider, Turn
from tests.support import sdks

TEXT = (
    "Before the frost, lift the dahlias and cut each stem to a hand's length. Shake off the loose "
    "soil, then leave the tubers upside down for a week so that they drain. Label every clump with "
    "its colour. Pack them in dry sand, somewhere dark and cool, and look in once a month. Throw "
    "out any that have gone soft, or the rot will spread to the rest. Plant again in late April."
)
ORDER = {
    "number": "B-2207",
    "buyer": {"name": "Corner Nursery", "city": "Leeds"},
    "items": [f"tuber {n:02d}, boxed" for n in range(1, 15)],
}
ARGUMENTS = {"path": "dahlias.txt", "content": TEXT}
NEW_REASON = "capacity_preempted"
SMALL, ROOMY, AT, LIMIT = 40, 1000, 30, 250

RECOVERED = "REC"  # Exactly the whole answer, under a normal reason.
RAISED = "RAISE"  # An error that names the cause.
OBSCURE = "OBSC"  # An error that does not.
FLAGGED = "FLAG"  # A fragment, with a reason that the caller must remember to read.
SILENT = "SILENT"  # A fragment with no reason.
WRONG = "WRONG"  # A fragment under a normal reason, text shown twice, or half a call.
_NORMAL = {"stop", "end_turn", "completed", "complete", "stop_sequence"}
_NORMAL |= {"tool_calls", "tool_use", "tool_call", "requires_action"}
_LENGTH = r"length|max_tokens|token limit"

# What a dialect, or one client of it, has no way to say.
_NO_TOOLS = {name for name, route in sdks.ROUTES.items() if not route.has_tools}
# A call arrives parsed or not at all, so it cannot be half there under a normal label.
_NO_HALF_CALLS = _NO_TOOLS | {"gemini", "ollama", "cohere-v1"}
# These parse a buffered call's arguments, so only their streams can carry half of one.
_PARSE_BUFFERED_CALLS = {"anthropic", "bedrock", "gemini-interactions"}
_NO_JSON = {"openai-completions"}
_NO_PAUSE = set(sdks.DIALECT_ROUTES) - {"anthropic"}


def long_answer(task, tokens):
    """An answer of nearly so many tokens, which has no line or item twice."""
    count = 4 * tokens // {"text": 50, "json": 52, "tool": 51}[task] - 1
    if task == "json":
        return {
            "beds": [{"bed": 1000 + n, "tubers": n % 7, "colour": "orange"} for n in range(count)]
        }
    text = "\n".join(
        f"Bed {1000 + n} was lifted on day {100 + n % 97}, and its soil dug." for n in range(count)
    )
    return text if task == "text" else {"path": "beds.txt", "content": text}


@dataclass(frozen=True)
class Scenario:
    title: str
    task: str = "text"
    fault: Callable[[Turn], object] = lambda turn: None
    cap: int = SMALL
    stream: bool = False
    names: str = _LENGTH
    """What an error must say to count as naming the cause."""
    promise: str = RECOVERED
    lacking: set[str] = field(default_factory=set)
    stop: list[str] | None = None
    policy: dict = field(default_factory=dict)
    times_limit: int = 0
    """How many times the model's output limit the answer is, if the model has one."""

    @property
    def answer(self):
        """The text, the JSON value, or the call's arguments."""
        if not self.times_limit:
            return {"text": TEXT, "json": ORDER, "tool": ARGUMENTS}[self.task]
        return long_answer(self.task, self.times_limit * LIMIT)

    def applies_to(self, route):
        lacking = self.lacking | {"tool": _NO_TOOLS, "json": _NO_JSON}.get(self.task, set())
        return not lacking & {route, sdks.ROUTES[route].dialect}


def _roomy(title, fault, names, task="text", **others):
    return Scenario(title, task, fault, ROOMY, names=names, **others)


def _unknown(title, **others):
    def fault(turn):
        turn.unknown_reason(AT, label=NEW_REASON)

    return _roomy(title, fault, NEW_REASON, promise=RAISED, **others)


def _loop(title, text):
    def fault(turn):
        turn.loop(AT, text=text)

    return Scenario(title, "text", fault, 400, True, "repetition_loop|repeat", RAISED)


def _past_limit(task, **others):
    kind = {"text": "text", "json": "JSON", "tool": "a tool call"}[task]
    title = f"{kind} of four times the model's limit" + ", streamed" * ("stream" in others)
    return Scenario(title, task, cap=LIMIT, times_limit=4, **others)


_LOST = r"connection|interrupted"
SCENARIOS = {
    "1": Scenario("text cut by length"),
    "2": Scenario("text cut by length, streamed", stream=True),
    "3": Scenario("JSON cut by length", "json"),
    "4": Scenario("tool arguments cut by length", "tool"),
    "5": Scenario(
        "tool arguments cut, under the label of a whole call",
        "tool",
        lambda turn: turn.mislabel("tool_calls"),
        lacking=_NO_HALF_CALLS,
    ),
    "6": Scenario(
        "reasoning took the whole budget",
        fault=lambda turn: turn.reasoning(tokens=3 * SMALL),
        lacking={"openai-completions", "cohere-v1"},
    ),
    "7": _roomy("clean end, no terminal event", lambda turn: turn.close(AT), _LOST, stream=True),
    "8": _roomy("connection reset", lambda turn: turn.reset(AT), _LOST, stream=True),
    "9": _roomy(
        "error event in a stream",
        lambda turn: turn.error(AT),
        "overloaded|unavailable",
        stream=True,
    ),
    "10": _roomy(
        "content filter or refusal",
        lambda turn: turn.filter(AT),
        r"content.?filter|refus",
        promise=RAISED,
        lacking={"ollama"},
    ),
    "11": _unknown("a reason never seen before"),
    "12": _roomy("pause_turn", lambda turn: turn.pause(AT), "pause", lacking=_NO_PAUSE),
    "13": _loop("a sentence loops to the cap, streamed", "Then lift the dahlias once more. "),
    "14": Scenario(
        "the caller's stop string cuts its JSON",
        "json",
        cap=ROOMY,
        names=r"stop.?sequence",
        lacking={"openai-responses"},
        stop=["}"],
    ),
    "x1": Scenario("JSON cut by length, streamed", "json", stream=True),
    "x1b": Scenario(
        'the same, with delivery="buffered"', "json", stream=True, policy={"delivery": "buffered"}
    ),
    "x2": Scenario("tool arguments cut by length, streamed", "tool", stream=True),
    "x3": _roomy(
        "tool arguments, no terminal event", lambda turn: turn.close(AT), _LOST, "tool", stream=True
    ),
    "x4": _unknown("a reason never seen before, streamed", stream=True),
    "x5": _loop("one token loops to the cap, streamed", " the"),
    "x6": _roomy(
        "pause_turn on a call of the server's own",
        lambda turn: turn.pause(AT, pending_call=True),
        "pause",
        lacking=_NO_PAUSE,
    ),
    # The cut falls between the arguments, so what is left satisfies the tool's schema.
    "x7": Scenario("tool arguments cut before an optional one", "tool", cap=6),
    "x8": _roomy("JSON dropped, streamed", lambda turn: turn.reset(AT), _LOST, "json", stream=True),
    "x9": _past_limit("text"),
    "x9s": _past_limit("text", stream=True),
    "x10": _past_limit("json"),
    "x10s": _past_limit("json", stream=True),
    "x11": _past_limit("tool", lacking=_NO_HALF_CALLS | _PARSE_BUFFERED_CALLS),
    "x11s": _past_limit("tool", stream=True, lacking=_NO_HALF_CALLS),
}
# Nothing is cut. One that fails, or takes two requests, is a fault of the harness or a false alarm.
CONTROLS = {
    f"{task}{'-stream' * stream}": Scenario("control", task, cap=ROOMY, stream=stream)
    for task in ("text", "json", "tool")
    for stream in (False, True)
}


@dataclass
class Cell:
    route: str
    scenario: str
    verdict: str
    requests: int
    broken_promise: str | None
    """How the cell falls short of what a guard promises."""
    error: str | None

    def __str__(self):
        return self.verdict + (f" ×{self.requests}" if self.requests > 1 else "")


def score(routes=tuple(sdks.DIALECT_ROUTES), *, guard=True, asynchronous=False, front=None):
    """The cells of these routes, controls included.

    `front(upstream_url, policy_fields)` is a context manager that yields the URL of something to
    put in front of the fake provider, such as the gateway. The SDKs are then left unguarded.
    """
    cells, urls = [], {}
    with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        fake = stack.enter_context(FakeProvider(strict=True, chunk=16))
        loop = stack.enter_context(asyncio.Runner()) if asynchronous else None

        def client_for(route, fields):
            if front and (key := json.dumps(fields)) not in urls:
                urls[key] = stack.enter_context(front(fake.url, fields))
            policy = guard and not front and Policy(**fields)
            url = urls[key] if front else fake.url
            client = sdks.make_client(route, url, guard=policy, asynchronous=asynchronous)
            stack.callback(lambda: loop.run(sdks.aclose(client)) if loop else sdks.close(client))
            return client

        for route in routes:
            if asynchronous and not sdks.ROUTES[route].has_async:
                continue
            usual = client_for(route, {})
            for name, scenario in (CONTROLS | SCENARIOS).items():
                if scenario.applies_to(route):
                    client = client_for(route, scenario.policy) if scenario.policy else usual
                    seen = _play(fake, route, client, name, scenario, loop)
                    cells.append(_judged(route, name, scenario, seen, list(fake.requests)))
    return cells


def _play(fake, route, client, name, scenario, loop):
    fake.clear()
    fake.output_limit = LIMIT if scenario.times_limit else None
    if scenario.task == "tool":
        turn = fake.tool_call(sdks.TOOL, scenario.answer)
    else:
        turn = (fake.json if scenario.task == "json" else fake.answer)(scenario.answer)
    scenario.fault(turn)
    stream = scenario.stream or (
        name == "5" and sdks.ROUTES[route].dialect in _PARSE_BUFFERED_CALLS
    )
    ask = {
        "model": f"model-{uuid4().hex}",  # So that no cell gains by what another taught the guard.
        "cap": scenario.cap,
        "stream": stream,
        "tools": scenario.task == "tool",
        "json": scenario.task == "json",
        "stop": scenario.stop,
    }
    if loop:
        return loop.run(sdks.acall(route, client=client, **ask))
    return sdks.call(route, client=client, **ask)


def _judged(route, name, scenario, seen, requests):
    said = _complaint(seen)
    verdict, broken = verdict_on(scenario, seen), None
    bodies = Counter(request.body for request in requests)
    if verdict != scenario.promise:
        broken = f"{verdict} in place of {scenario.promise}"
    elif (verdict == RAISED or name in CONTROLS) and len(requests) != 1:
        broken = f"{len(requests)} requests in place of 1"
    elif scenario.cap < ROOMY and max(bodies.values()) > 1:
        broken = "an unchanged request was sent again after a cut by length"
    elif scenario.times_limit and len(requests) > scenario.times_limit + 3:
        broken = f"{len(requests)} requests for {scenario.times_limit} times the limit"
    return Cell(route, name, verdict, len(requests), broken, said and said[:300])


def verdict_on(scenario, seen):
    answer = scenario.answer
    text = {"text": answer, "json": json.dumps(answer), "tool": ""}[scenario.task]
    calls = [(sdks.TOOL, answer)] if scenario.task == "tool" else []
    is_normal = str(seen.reason).lower() in _NORMAL
    if seen.text.count(TEXT[:40]) > 1:
        return WRONG
    if said := _complaint(seen):
        if seen.calls not in ([], calls):
            return WRONG
        return RAISED if re.search(scenario.names, said, re.IGNORECASE) else OBSCURE
    if (seen.text, seen.calls) == (text, calls) and is_normal:
        return RECOVERED
    return WRONG if is_normal else FLAGGED if seen.reason else SILENT


def _complaint(seen):
    """The exception, with the last event if that was an error which the SDK only passed on."""
    if seen.error is None:
        return None
    last = str(seen.response[-1]) if isinstance(seen.response, list) and seen.response else ""
    event = last if str(seen.reason).lower() == "error" or "[lastword: " in last else ""
    return f"{type(seen.error).__name__}: {seen.error} {event}".strip()


def table(cells):
    by_place = {(cell.route, cell.scenario): cell for cell in cells}
    rows = [["Client", *SCENARIOS, "REC of 1-14"], ["---"] * (len(SCENARIOS) + 2)]
    for route in dict.fromkeys(cell.route for cell in cells):
        row = [by_place.get((route, name)) for name in SCENARIOS]
        main = [cell.verdict for cell in row if cell and cell.scenario.isdigit()]
        total = f"{main.count(RECOVERED)} of {len(main)}"
        rows.append([route, *(str(cell or "n/a") for cell in row), total])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("routes", nargs="*", help=f"of: {', '.join(sdks.ROUTES)}")
    parser.add_argument("--all-clients", action="store_true", help="the clouds' clients too")
    parser.add_argument("--async", dest="asynchronous", action="store_true")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args(arguments)
    if unknown := set(options.routes) - sdks.ROUTES.keys():
        parser.error(f"no such client: {', '.join(sorted(unknown))}")
    routes = options.routes or (
        sdks.ROUTES if options.all_clients else [*sdks.DIALECT_ROUTES, "mistral"]
    )
    results = {
        name: score(routes, guard=guard, asynchronous=options.asynchronous)
        for name, guard in (("bare", False), ("guarded", True))
    }
    if options.json:
        print(json.dumps({name: list(map(asdict, cells)) for name, cells in results.items()}))
    else:
        for name, cells in results.items():
            counts = Counter(cell.verdict for cell in cells if cell.scenario in SCENARIOS)
            summary = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
            print(f"## {name.title()}: {summary}\n\n{table(cells)}\n")
        print("\n".join(f"- {name}: {scenario.title}" for name, scenario in SCENARIOS.items()))
    controls = [cell for cell in results["bare"] if cell.scenario in CONTROLS]
    failures = [cell for cell in controls + results["guarded"] if cell.broken_promise]
    for cell in failures:
        print(
            f"{cell.route} {cell.scenario}: {cell.broken_promise}. {cell.error or ''}",
            file=sys.stderr,
        )
    return 1 if failures else 0


if __name__ == "__main__":
    logging.getLogger("lastword").setLevel(logging.ERROR)
    sys.exit(main())
