"""The rules by which evidence overrules a provider's label.

Each is tried in order, on the verdict so far, if that verdict's finish is one that it applies to.
"""

from collections.abc import Callable, Collection

from msgspec import Struct
from msgspec.structs import force_setattr

from lastword.diagnosis.evidence import Evidence
from lastword.diagnosis.rules import calls, counts, signals, text
from lastword.dialects.reasons import Meaning
from lastword.ending import WHOLE, Finish


class Rule(Struct, frozen=True):
    """One row: a function that gives a new verdict or None, and a clause for the advice."""

    overrule: Callable[[Evidence, Meaning], Meaning | None]
    applies_to: Collection[Finish]
    saying: str
    name: str = ""

    def __post_init__(self) -> None:
        force_setattr(self, "name", self.overrule.__name__)


_ANY = frozenset(Finish)
_STOP = frozenset({Finish.STOP})
_TOOL_USE = frozenset({Finish.TOOL_USE})
_LENGTH = frozenset({Finish.LENGTH})
_FILTER = frozenset({Finish.CONTENT_FILTER})

RULES = (
    Rule(signals.error_in_body, _ANY, "an error beats any reason before or after it"),
    Rule(signals.blocked_prompt, _ANY, "the prompt was blocked"),
    Rule(signals.native_reason, _ANY, "the upstream's own reason is not a whole one"),
    Rule(signals.masking_guardrail, _FILTER, "the guardrail masked words and blocked nothing"),
    Rule(signals.final_answer, _LENGTH, "the final answer is marked complete"),
    Rule(text.padded_json, _LENGTH, "the JSON is closed, and only white space follows it"),
    Rule(counts.dropped_prompt, WHOLE | _LENGTH, "the server read only part of the prompt"),
    Rule(text.doubled_text, WHOLE | _LENGTH | {Finish.INTERRUPTED}, "the deltas repeat each other"),
    Rule(signals.content_after_reason, WHOLE, "the stream went on after it, and then just stopped"),
    Rule(signals.broken_connection, WHOLE, "the connection broke before the closing event"),
    Rule(signals.refusal_field, WHOLE, "the refusal field is set"),
    Rule(calls.broken_arguments, WHOLE, "a call's arguments are not whole"),
    Rule(calls.lost_arguments, WHOLE, "a call has no arguments, and its tool requires some"),
    Rule(calls.whole_calls, _STOP, "the turn has whole tool calls"),
    Rule(calls.missing_calls, _TOOL_USE, "there is no tool call"),
    Rule(calls.leaked_call, _STOP, "the call is written in the text, where nothing will run it"),
    Rule(text.no_output, _STOP, "there is no output"),
    Rule(counts.text_at_cap, _STOP, "the text fills the cap and is unfinished"),
    Rule(text.only_thinking, _STOP, "the text is reasoning, and no answer follows it"),
    Rule(counts.text_at_window, _STOP, "the unfinished text fills a context window exactly"),
    Rule(counts.hidden_cap, _STOP, "the text breaks off at a round number of tokens"),
    Rule(counts.abandoned_run, _STOP, "the server gave up on a run of one token"),
    Rule(text.unclosed_json, _STOP, "the JSON is not closed"),
    Rule(counts.invented_ending, _STOP, "the text breaks off, and no output was counted"),
)

COUNT_ONLY_RULES = frozenset({"text_at_cap", "text_at_window", "hidden_cap", "invented_ending"})
"""Under these the label was whole and only a count suggests a cut, so the text may be whole."""
UNUSABLE_TEXT_RULES = frozenset({"dropped_prompt", "doubled_text", "only_thinking"})
"""Under these the text is no beginning of the answer, so nothing may be joined to it."""
