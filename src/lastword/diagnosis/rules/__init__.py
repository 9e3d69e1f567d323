"""The rules by which evidence overrules a provider's label.

Each is tried in order, on the verdict so far, if that verdict's finish is one that it applies to.
Most answers are plain, so a rule may name a sign without which it never fires, and is then skipped.
"""

from collections.abc import Callable, Collection
from functools import cache
from itertools import dropwhile
from math import inf

from msgspec import Struct
from msgspec.structs import force_setattr

from lastword.diagnosis.evidence import Evidence, is_telling_count
from lastword.diagnosis.rules import calls, counts, prompt, signals, text
from lastword.dialects.reasons import Meaning
from lastword.ending import WHOLE, Finish


class Rule(Struct, frozen=True):
    """One row: a function that gives a new verdict or None, and a clause for the advice."""

    overrule: Callable[[Evidence, Meaning], Meaning | None]
    applies_to: Collection[Finish]
    saying: str
    sign: int = 0
    name: str = ""

    def __post_init__(self) -> None:
        force_setattr(self, "name", self.overrule.__name__)


_ANY = frozenset(Finish)
_STOP = frozenset({Finish.STOP})
_TOOL_USE = frozenset({Finish.TOOL_USE})
_LENGTH = frozenset({Finish.LENGTH})
_FILTER = frozenset({Finish.CONTENT_FILTER})

_SIGNAL, _REQUEST, _PIECES, _CALLS, _THIN, _COUNT = (1 << bit for bit in range(6))

RULES = (
    Rule(signals.error_in_body, _ANY, "an error beats any reason before or after it", _SIGNAL),
    Rule(signals.blocked_prompt, _ANY, "the prompt was blocked", _SIGNAL),
    Rule(signals.native_reason, _ANY, "the upstream's own reason is not a whole one", _SIGNAL),
    Rule(signals.masking_guardrail, _FILTER, "the guardrail masked words and blocked nothing"),
    Rule(signals.final_answer, _LENGTH, "the final answer is marked complete"),
    Rule(text.padded_json, _LENGTH, "the JSON is closed, and only white space follows it"),
    Rule(
        prompt.dropped_prompt, WHOLE | _LENGTH, "the server read only part of the prompt", _REQUEST
    ),
    Rule(
        text.doubled_text,
        WHOLE | _LENGTH | {Finish.INTERRUPTED},
        "the deltas repeat each other",
        _PIECES,
    ),
    Rule(
        signals.content_after_reason,
        WHOLE,
        "the stream went on after it, and then just stopped",
        _SIGNAL,
    ),
    Rule(
        signals.broken_connection, WHOLE, "the connection broke before the closing event", _SIGNAL
    ),
    Rule(signals.refusal_field, WHOLE, "the refusal field is set", _SIGNAL),
    Rule(calls.broken_arguments, WHOLE, "a call's arguments are not whole", _CALLS),
    Rule(
        calls.lost_arguments, WHOLE, "a call has no arguments, and its tool requires some", _CALLS
    ),
    Rule(calls.whole_calls, _STOP, "the turn has whole tool calls", _CALLS),
    Rule(calls.missing_calls, _TOOL_USE, "there is no tool call"),
    Rule(
        calls.leaked_call,
        _STOP,
        "the call is written in the text, where nothing will run it",
        _REQUEST,
    ),
    Rule(text.no_output, _STOP, "there is no output", _THIN),
    Rule(counts.text_at_cap, _STOP, "the text fills the cap and is unfinished", _COUNT),
    Rule(text.only_thinking, _STOP, "the text is reasoning, and no answer follows it", _THIN),
    Rule(
        counts.text_at_window, _STOP, "the unfinished text fills a context window exactly", _SIGNAL
    ),
    Rule(counts.hidden_cap, _STOP, "the text breaks off at a round number of tokens", _COUNT),
    Rule(counts.abandoned_run, _STOP, "the server gave up on a run of one token", _COUNT),
    Rule(text.unclosed_json, _STOP, "the JSON is not closed", _REQUEST),
    Rule(counts.invented_ending, _STOP, "the text breaks off, and no output was counted", _COUNT),
)


def rules_for(e: Evidence, finish: Finish) -> tuple[Rule, ...]:
    """The rules that could overrule this label, or a verdict that follows from it."""
    reader, choice, spent = e.reader, e.choice, e.spent
    signs = _REQUEST if e.request or choice.stop_sequence else 0
    has_signal = reader.problem or reader.prompt_blocked or choice.other_reasons or choice.refusal
    if has_signal or not (reader.closed and reader.labels_cuts):
        signs |= _SIGNAL
    if len(choice.text) > 1:
        signs |= _PIECES
    if choice.calls or choice.has_builtin_call:
        signs |= _CALLS
    if choice.reasoning or not e.has_answer:
        signs |= _THIN
    if not (spent and e.usage.output_tokens) or is_telling_count(spent) or spent >= (e.cap or inf):
        signs |= _COUNT
    return _rules_with(signs, finish)


@cache
def _rules_with(signs: int, finish: Finish) -> tuple[Rule, ...]:
    possible = (rule for rule in RULES if rule.sign & signs == rule.sign)
    return tuple(dropwhile(lambda rule: finish not in rule.applies_to, possible))


COUNT_ONLY_RULES = frozenset({"text_at_cap", "text_at_window", "hidden_cap", "invented_ending"})
"""Under these the label was whole and only a count suggests a cut, so the text may be whole."""
UNUSABLE_TEXT_RULES = frozenset({"dropped_prompt", "doubled_text", "only_thinking"})
"""Under these the text is no beginning of the answer, so nothing may be joined to it."""
