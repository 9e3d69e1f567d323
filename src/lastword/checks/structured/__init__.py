"""The steps of `extract`: the ending, the payload, strict JSON, and then the caller's schema."""

from typing import Any

from lastword.checks.structured.answer import Answer
from lastword.checks.structured.schemas import validator_for
from lastword.checks.whole import require_whole
from lastword.errors import InvalidOutput
from lastword.validation.faults import Fault, render
from lastword.validation.strict_json import checked

__all__ = ["Answer", "validated"]


def validated(answer: Answer, response: object, schema: object) -> Any:
    validator = validator_for(schema)
    ending = answer.of(response)
    require_whole(ending)
    try:
        return validator.validate(checked(answer.payload(ending)))
    except Fault as fault:
        path = render(fault.steps, validator.names() if fault.steps else ())
        error = InvalidOutput(fault.code, path, fault.problem, ending)
    # Raised out here so that it has no context: parsers and validators quote the payload.
    raise error
