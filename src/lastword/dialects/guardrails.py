"""What the trace of a Bedrock guardrail shows, on Converse and on InvokeModel."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from lastword.dialects.reader import Reader
from lastword.jsontext import Json, dig

ACTION = "amazon-bedrock-guardrailAction"
_INTERVENED = "guardrail_intervened"


class Trace(NamedTuple):
    """What a guardrail did, and in which categories it blocked."""

    only_masked: bool
    prompt_blocked: bool
    categories: list[Any]


def read_trace(trace: Any) -> Trace:
    guardrail = dig(trace, "guardrail")
    on_input = list(_findings(guardrail, "inputAssessment", "input"))
    findings = on_input + list(_findings(guardrail, "outputAssessments", "outputs"))
    blocks = [found for found in findings if found["action"] == "BLOCKED"]
    return Trace(
        only_masked=not blocks and any(found["action"] == "ANONYMIZED" for found in findings),
        prompt_blocked=any(found["action"] == "BLOCKED" for found in on_input),
        categories=[found.get("name") or found.get("type") for found in blocks],
    )


def note_guardrail(reader: Reader, event: Json) -> None:
    """On InvokeModel, a guardrail's notice comes in place of the answer, under a whole reason."""
    if event.get(ACTION) != "INTERVENED":
        return
    trace, choice = read_trace(event.get("amazon-bedrock-trace")), reader.first
    reader.prompt_blocked |= trace.prompt_blocked
    choice.categorize(*trace.categories)
    if trace.only_masked and not choice.categories:
        # In a stream each delta says INTERVENED, and only the last event has the trace.
        choice.other_reasons = tuple(r for r in choice.other_reasons if r != _INTERVENED)
    else:
        choice.hint(_INTERVENED)


def _findings(guardrail: Any, *assessments: str) -> Iterator[Json]:
    """Everything in these assessments that has an action."""
    left = [dig(guardrail, name) for name in assessments]
    while left:
        node = left.pop()
        if isinstance(node, list):
            left += node
        elif isinstance(node, dict) and "action" in node:
            yield node
        elif isinstance(node, dict):
            left += node.values()
