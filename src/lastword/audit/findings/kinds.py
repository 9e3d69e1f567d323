"""The faults that are found by their share: how each is counted, shown and fixed."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from lastword.audit.answer import Verdict
from lastword.audit.caps import cap_for
from lastword.audit.chance import quantile
from lastword.audit.findings.finding import by_day, listed
from lastword.audit.groups import Group
from lastword.ending import Cause, Finish

_LEAST_AT_WINDOW = 5
_MOST_LISTED = 5
_OF_REQUESTS = ("cap_too_small", "reasoning_budget", "stop_sequence", "whitespace_stop", "paused")


class Details(NamedTuple):
    """What one kind of finding adds to its count."""

    fix: str
    evidence: str = ""
    facts: Mapping[str, Any] = {}


class Kind(NamedTuple):
    """One fault: which verdicts show it, how common it may be, and its words."""

    name: str
    title: str
    happened: str
    """Ends the sentence "N of M answers ..."."""
    normal: float
    """The share that healthy traffic may have."""
    counts: Callable[[Verdict], bool]
    details: Callable[[Group], Details]

    @property
    def may_be_upstreams(self) -> bool:
        """False of a fault that comes of what the caller asks for."""
        return self.name not in _OF_REQUESTS

    def days(self, group: Group) -> Counter[int | None]:
        if self.name == "whitespace_stop":
            return group.whitespace_stops
        return by_day(group, self.test(group))

    def test(self, group: Group) -> Callable[[Verdict], bool]:
        """Which of this group's verdicts are of this kind."""
        if self.name in ("cap_too_small", "context_window") and shared_window(group):
            is_window = self.name == "context_window"
            return lambda verdict: is_window if _undecided(verdict) else self.counts(verdict)
        return self.counts


def first_ended(
    finishes: Collection[Finish], causes: Collection[Cause | None] = ()
) -> Callable[[Verdict], bool]:
    return lambda verdict: (
        verdict.went_wrong
        and verdict.first_finish in finishes
        and (not causes or verdict.first_cause in causes)
    )


_undecided = first_ended([Finish.LENGTH], [None])


def shared_window(group: Group) -> int | None:
    """A total at which most cuts of unknown cause came, whatever their output.

    One response cannot show this without its request, but many can.
    """
    answers: Counter[int] = Counter()
    outputs: Counter[int] = Counter()
    for (total, _), count in group.round_totals.items():
        answers[total] += count
        outputs[total] += 1
    for total, count in answers.most_common(1):
        if outputs[total] >= _LEAST_AT_WINDOW and 2 * count > by_day(group, _undecided).total():
            return total
    return None


def cap_fix(group: Group) -> str:
    advice = cap_for(group)
    if advice is None:
        return "Raise the cap. The log has no token counts to say by how much."
    if advice.lower_bound:
        return (
            f"Raise the cap past {advice.tokens:,} tokens. That is only a lower bound, as the cut "
            f"answers do not show how long they would have been: try {4 * advice.tokens:,} and "
            "audit again. An unused budget costs nothing."
        )
    fix = f"A cap of {advice.tokens:,} tokens fits 99% of these answers."
    if group.usual_cap and group.usual_cap >= advice.tokens:
        fix += f" The usual cap is {group.usual_cap:,} already: find the calls that set less."
    return fix


def _cap(group: Group) -> Details:
    facts, evidence = {}, ""
    for tokens, count in group.cut_at.most_common(1):
        if 2 * count > group.cut_at.total():
            facts = {"cut_at": tokens}
            evidence = (
                f"{'All' if len(group.cut_at) == 1 else 'Most'} stopped at {tokens:,} tokens."
            )
    fix = cap_fix(group)
    if not evidence and not group.caps and by_day(group, _undecided):
        fix += " The log does not give the cap, so a full context window is possible too."
    return Details(fix, evidence, facts)


def _reasoning(group: Group) -> Details:
    fix = f"{cap_fix(group)} Or ask for less reasoning."
    if not group.reasoning:
        return Details(fix)
    median = quantile(group.reasoning, 0.5)
    return Details(fix, f"Their reasoning took about {median:,} tokens each.", {"tokens": median})


def _window(group: Group) -> Details:
    fix = "Send less input, or use a model with a larger window. Raising the cap will not help."
    window = shared_window(group) or next((n for n, _ in group.window_totals.most_common(1)), None)
    if window is None:
        return Details(fix)
    return Details(
        fix, f"Input and output most often came to {window:,} tokens.", {"window": window}
    )


def _names(group: Group, finish: Finish) -> list[tuple[str, int]]:
    names = [(name, count) for (of, name), count in group.names.items() if of is finish]
    return sorted(names, key=lambda pair: (-pair[1], pair[0]))


def _causes(group: Group, counts: Callable[[Verdict], bool]) -> list[tuple[str, int]]:
    causes: Counter[str] = Counter()
    for (_, verdict), count in group.endings.items():
        if counts(verdict) and verdict.first_cause:
            causes[verdict.first_cause.value] += count
    return sorted(causes.items(), key=lambda pair: (-pair[1], pair[0]))


def _broken_down(
    counts: Callable[[Verdict], bool], fix: str, named: tuple[Finish, str] | None = None
) -> Callable[[Group], Details]:
    def details(group: Group) -> Details:
        tables = {"causes": _causes(group, counts)}
        if named:
            tables[named[1]] = _names(group, named[0])
        tables = {name: table for name, table in tables.items() if table}
        evidence = " ".join(
            f"{name.capitalize()}: {listed(table[:_MOST_LISTED])}."
            for name, table in tables.items()
        )
        return Details(fix, evidence, {name: dict(table) for name, table in tables.items()})

    return details


def _unknown(group: Group) -> Details:
    reasons = _names(group, Finish.UNKNOWN)
    example = json.dumps({reasons[0][0] if reasons else "reason": "stop"}, ensure_ascii=False)
    return Details(
        "Look it up in the server's manual. If it means a whole answer, pass "
        f"reasons={example} to the guard, and --reason to the audit.",
        f"Reasons: {listed(reasons[:_MOST_LISTED])}.",
        {"reasons": dict(reasons)},
    )


def _fix(fix: str) -> Callable[[Group], Details]:
    return lambda group: Details(fix)


_LENGTH, _ERROR = [Finish.LENGTH], [Finish.ERROR]
_filtered = first_ended([Finish.CONTENT_FILTER])
_refused = first_ended([Finish.REFUSAL])
_dropped = first_ended([Finish.INTERRUPTED], [Cause.CONNECTION_LOST, Cause.STALLED, None])
_failed = first_ended(_ERROR, [Cause.OVERLOADED, Cause.RATE_LIMIT, Cause.PROVIDER_ERROR, None])
_paused = first_ended([Finish.PAUSE])

KINDS = (
    Kind(
        "cap_too_small",
        "The cap cuts answers",
        "were cut by a token limit",
        0.01,
        first_ended(_LENGTH, [Cause.OUTPUT_BUDGET, None]),
        _cap,
    ),
    Kind(
        "reasoning_budget",
        "Reasoning eats the budget",
        "spent their budget on reasoning",
        0.005,
        first_ended(_LENGTH, [Cause.REASONING_BUDGET]),
        _reasoning,
    ),
    Kind(
        "context_window",
        "The context window is full",
        "ran out of context window",
        0.005,
        first_ended(_LENGTH + _ERROR, [Cause.CONTEXT_WINDOW]),
        _window,
    ),
    Kind(
        "repetition_loop",
        "The model loops",
        "repeated themselves until they were cut",
        0.002,
        first_ended(_LENGTH, [Cause.REPETITION_LOOP]),
        _fix(
            "Change the prompt, the temperature or the repetition penalty: more budget buys more "
            "loop. Policy(abort_loops=True) ends a looping stream early."
        ),
    ),
    Kind(
        "stop_sequence",
        "A stop string cuts answers",
        "were broken or emptied by the request's own stop string",
        0.002,
        first_ended(_ERROR, [Cause.STOP_SEQUENCE]),
        _fix("Remove the stop string, or choose one that cannot occur inside an answer."),
    ),
    Kind(
        "whitespace_stop",
        "A whitespace stop string may cut answers",
        "ended on a stop string made of whitespace, or may have",
        0.01,
        lambda verdict: False,
        _fix("They count as whole. Unless one line or paragraph is all you want, remove it."),
    ),
    Kind(
        "content_filter",
        "A content filter blocks answers",
        "were blocked",
        0.005,
        _filtered,
        _broken_down(
            _filtered,
            "Review the filter's settings and the prompts it stops. A retry will not help.",
            (Finish.CONTENT_FILTER, "categories"),
        ),
    ),
    Kind(
        "refusal",
        "The model refuses",
        "were refusals",
        0.005,
        _refused,
        _broken_down(
            _refused,
            "Change the prompt or the model. Where refusals are expected, accept them with "
            'Policy(accept={"refusal"}).',
            (Finish.REFUSAL, "categories"),
        ),
    ),
    Kind(
        "unknown_reason",
        "Unknown finish reasons",
        "ended with a reason that lastword does not know",
        0.0,
        first_ended([Finish.UNKNOWN]),
        _unknown,
    ),
    Kind(
        "dropped",
        "Responses break off",
        "stopped before their ending",
        0.01,
        _dropped,
        _broken_down(
            _dropped, "Check the proxies on the route. A guard resends or continues these answers."
        ),
    ),
    Kind(
        "no_reason",
        "The server gives no finish reason",
        "ended without a reason",
        0.005,
        first_ended([Finish.INTERRUPTED], [Cause.NO_REASON]),
        _fix('If this server never sends one, pass reasons={"": "stop"}, or --reason =stop.'),
    ),
    Kind(
        "provider_error",
        "Requests fail",
        "were errors",
        0.02,
        _failed,
        _broken_down(
            _failed,
            "Send them again, more slowly if they were rate limited. A status in the 400s other "
            "than 408 or 429 needs a changed request.",
            (Finish.ERROR, "statuses"),
        ),
    ),
    Kind(
        "malformed_tool_call",
        "Tool calls are unusable",
        "had a missing or malformed tool call",
        0.005,
        first_ended(_ERROR, [Cause.MALFORMED_TOOL_CALL]),
        _fix("Run none of these calls. Use strict tool schemas, or simpler ones, and send again."),
    ),
    Kind(
        "empty_output",
        "Answers are empty",
        "ended normally with no output",
        0.005,
        first_ended(_ERROR, [Cause.EMPTY_OUTPUT]),
        _fix("Send them again, and check the stop strings. After a tool result, it can be proper."),
    ),
    Kind(
        "paused",
        "Paused turns are left unfinished",
        "were paused by the provider and never taken up",
        0.005,
        lambda verdict: _paused(verdict) and verdict.finish is Finish.PAUSE,
        _fix("Send a paused turn's content back unchanged, as a guard does."),
    ),
)
