"""What is wrong with a payload, and where, without quoting it."""

import json
from collections.abc import Container, Sequence
from typing import Literal

Code = Literal[
    "no_output",
    "text_beside_call",
    "several_calls",
    "media",
    "too_large",
    "too_deep",
    "invalid_json",
    "trailing_data",
    "duplicate_key",
    "number_out_of_range",
    "validation_failed",
]

# An index, a key, or None for a key that is not known.
Step = int | str | None

OWN_CHECK = "one of the schema's own validators rejected it"


class Fault(ValueError):
    """`problem` is lastword's or the schema's words. `steps` may hold the answer's keys."""

    def __init__(self, code: Code, problem: str, steps: Sequence[Step] = ()) -> None:
        super().__init__(problem)
        self.code = code
        self.problem = problem
        self.steps = tuple(steps)


def crash(error: Exception) -> Fault:
    """A validator may fail on a value with any exception, as a lookup does with a KeyError."""
    return Fault("validation_failed", f"{OWN_CHECK}, with {type(error).__name__}")


def render(steps: Sequence[Step], declared: Container[str]) -> str:
    """A path such as `$.items[2].price`. A key that the schema does not name is data: `*`."""
    return "$" + "".join(_render_step(step, declared) for step in steps)


def _render_step(step: Step, declared: Container[str]) -> str:
    if isinstance(step, int):
        return f"[{step}]"
    if step is None or step not in declared:
        return ".*"
    return f".{step}" if step.isidentifier() else f"[{json.dumps(step)}]"
