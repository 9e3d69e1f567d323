"""Seeded weeks of traffic, healthy or with planted faults, as a journal would record them."""

import random

from lastword import AttemptRecord, CallRecord, Cause, Finish
from lastword.telemetry import journal

MONDAY = 1_798_416_000  # 2026-12-28
DAY = 86_400
# Model, label, share of the traffic, the median answer's log, and the cap.
SITES = [
    ("gpt-5-mini", "chat", 5, 5.6, 2048),
    ("claude-sonnet-5", "summaries", 3, 5.4, 2048),
    ("gemini-3-flash", "extraction", 2, 4.8, 1024),
]
# What goes wrong now and then in any traffic.
BACKGROUND = [
    (0.004, Finish.INTERRUPTED, Cause.CONNECTION_LOST),
    (0.002, Finish.CONTENT_FILTER, Cause.OUTPUT),
    (0.002, Finish.REFUSAL, None),
    (0.008, Finish.ERROR, Cause.OVERLOADED),
    (0.002, Finish.ERROR, Cause.MALFORMED_TOOL_CALL),
    (0.001, Finish.LENGTH, Cause.CONTEXT_WINDOW),
    (0.001, Finish.LENGTH, Cause.REASONING_BUDGET),
    (0.0005, Finish.LENGTH, Cause.REPETITION_LOOP),
]


class Call:
    """A call that is whole until something ends it."""

    finish, cause, raw = Finish.STOP, Cause.END_TURN, "stop"
    categories, whitespace_stop, reasoning, last_gap = (), False, None, 0.01

    def __init__(self, rng):
        self.rng = rng
        site = rng.choices(SITES, [site[2] for site in SITES])[0]
        self.model, self.label, _, typical, self.cap = site
        self.day = rng.choices(range(7), [5, 5, 5, 5, 4, 2, 2])[0]
        self.time = MONDAY + (self.day + rng.random()) * DAY
        self.input = int(rng.lognormvariate(6.5, 0.6))
        self.needed = self.tokens = 1 + int(rng.lognormvariate(typical, 0.75))
        self.speed = rng.uniform(25, 60)
        self.first_token = rng.lognormvariate(-0.5, 0.5)
        self.gap = rng.lognormvariate(-1, 0.9)

    @property
    def duration(self):
        return self.first_token + self.tokens / self.speed + self.last_gap

    def sometimes(self, rate, label=None):
        is_open = self.finish is Finish.STOP and label in (None, self.label)
        return is_open and self.rng.random() < rate

    def end(self, finish, cause=None, **facts):
        self.finish, self.cause, self.raw = finish, cause, str(finish)
        vars(self).update(facts)

    def drop(self, **facts):
        self.end(Finish.INTERRUPTED, Cause.CONNECTION_LOST, **{"raw": None, **facts})

    def record(self, number, guarded):
        dropped = self.finish is Finish.INTERRUPTED
        attempts = [
            AttemptRecord(
                action="first",
                finish=self.finish,
                cause=self.cause,
                raw=self.raw,
                status=200,
                cap=self.cap,
                input_tokens=None if dropped else self.input,
                output_tokens=None if dropped else self.tokens,
                reasoning_tokens=self.reasoning,
                characters=4 * self.tokens,
                duration=self.duration,
                longest_gap=max(self.gap, self.last_gap),
                last_gap=self.last_gap,
            )
        ]
        outcome = "whole" if self.finish is Finish.STOP else "raised"
        if guarded and self.cause is Cause.OUTPUT_BUDGET:
            again = {"input_tokens": self.input, "output_tokens": self.needed, "cap": 8192}
            attempts.append(AttemptRecord(action="raise_budget", finish=Finish.STOP, **again))
            outcome = "repaired"
        return CallRecord(
            time=self.time,
            id=f"call-{number}",
            label=self.label,
            upstream="https://llm.example.com",
            model=self.model,
            dialect="openai-chat",
            stream=True,
            outcome=outcome,
            first_finish=self.finish,
            first_cause=self.cause,
            finish=attempts[-1].finish,
            cause=attempts[-1].cause,
            raw=self.raw,
            categories=self.categories,
            whitespace_stop=self.whitespace_stop,
            duration=self.duration,
            attempts=tuple(attempts),
        )


def week(seed, *faults, calls=3000, guarded=False):
    rng = random.Random(seed)
    # Some days are worse than others, with no fault behind it.
    weather = [rng.uniform(0.6, 1.4) for _ in range(7)]
    for number in range(calls):
        call = Call(rng)
        for fault in faults:
            fault(call)
        luck = rng.random() / weather[call.day]
        for rate, finish, cause in BACKGROUND:
            if finish is Finish.INTERRUPTED:
                rate *= call.duration / 8  # A long stream has more time to break.
            luck -= rate
            if luck < 0 and call.finish is Finish.STOP:
                tokens = 1 + int(min(call.tokens, call.cap) * rng.random())
                call.end(finish, cause, tokens=tokens)
        if call.finish is Finish.STOP and call.tokens > call.cap:
            call.end(Finish.LENGTH, Cause.OUTPUT_BUDGET, tokens=call.cap)
        yield call.record(number, guarded)


def write(path, records):
    path.write_bytes(b"".join(map(journal.encode, records)))
    return path


def small_cap(call):
    if call.label == "summaries":
        call.cap = 500


def growing_answers(call):
    if call.label == "chat" and call.day >= 4:
        call.needed = call.tokens = int(2.6 * call.tokens)


def reasoning(call):
    if call.sometimes(0.05, "extraction"):
        call.end(Finish.LENGTH, Cause.REASONING_BUDGET, tokens=call.cap, reasoning=call.cap)


def full_window(call):
    if call.sometimes(0.04, "summaries"):
        call.end(Finish.LENGTH, Cause.CONTEXT_WINDOW, input=32_768 - call.tokens)


def loops(call):
    if call.sometimes(0.02, "chat"):
        call.end(Finish.LENGTH, Cause.REPETITION_LOOP, tokens=call.cap)


def stop_string(call):
    if call.sometimes(0.04, "extraction"):
        call.end(Finish.ERROR, Cause.STOP_SEQUENCE)


def whitespace_stop(call):
    call.whitespace_stop = call.sometimes(0.3, "summaries")


def filter_on_wednesday(call):
    if call.day == 2 and call.sometimes(0.1, "chat"):
        call.end(Finish.CONTENT_FILTER, Cause.OUTPUT, categories=("violence",))


def refusals(call):
    if call.sometimes(0.04, "summaries"):
        call.end(Finish.REFUSAL, categories=("cyber",))


def new_reason(call):
    if call.sometimes(0.01, "chat"):
        call.end(Finish.UNKNOWN, raw="eos_reached")


def total_timeout(call):
    if call.finish is Finish.STOP and call.duration > 30:
        seconds = 30 + call.rng.uniform(0, 0.2) - call.first_token
        call.drop(tokens=int(seconds * call.speed))


def idle_timeout(call):
    if call.sometimes(0.006):
        call.drop(tokens=int(call.tokens * call.rng.random()), last_gap=call.rng.gauss(60.05, 0.03))


def long_answer_drops(call):
    if call.tokens > 700 and call.sometimes(0.3, "chat"):
        call.drop(tokens=int(call.tokens * call.rng.uniform(0.85, 1)))


def random_drops(call):
    if call.sometimes(0.06 * call.duration / 8):
        call.drop(tokens=int(call.tokens * call.rng.random()))
