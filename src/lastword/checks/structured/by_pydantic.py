"""Validation by pydantic, under the model's own configuration."""

import math
from collections.abc import Sequence
from typing import Any

import msgspec

from lastword.jsontext import loads
from lastword.validation.faults import OWN_CHECK, Fault, Step, crash
from lastword.validation.trees import nodes

# The parts of pydantic's messages that come from the schema, or are only a count.
_SAFE_CONTEXT = {
    *("gt", "ge", "lt", "le", "multiple_of", "max_digits", "decimal_places", "whole_digits"),
    *("min_length", "max_length", "actual_length", "field_type", "pattern"),
    *("expected", "class_name", "discriminator"),
}
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_PAST_A_FLOAT = b"0" * 309


class PydanticValidator:
    def __init__(self, schema: Any) -> None:
        try:
            import pydantic
        except ImportError:
            raise TypeError(f"{schema!r} needs pydantic, which is not installed.") from None
        if not hasattr(pydantic, "TypeAdapter") or hasattr(schema, "__post_root_validators__"):
            raise TypeError("Models of pydantic 1 are not supported. Pass the JSON Schema instead.")
        self._rejection = pydantic.ValidationError
        try:
            self._adapter = pydantic.TypeAdapter(schema)
            if not getattr(self._adapter, "pydantic_complete", True):
                self._adapter.rebuild(_types_namespace={})
        except (pydantic.PydanticUserError, NameError) as error:
            raise TypeError(str(error).partition("\n")[0]) from None

    def validate(self, document: bytes) -> Any:
        try:
            result = self._adapter.validate_json(document)
        except self._rejection as error:
            first = _first_of(error)
            others = error.error_count() - 1
            problem = _problem(first["type"], first.get("ctx"))
            raise Fault(
                "validation_failed",
                f"{problem} (and {others:,} more)" if others else problem,
                _steps(first["loc"], loads(document), missing=first["type"].startswith("missing")),
            ) from None
        except Exception as error:
            raise crash(error) from None
        # pydantic turns an integer that no float can hold into infinity.
        if _PAST_A_FLOAT in document.translate(_DIGITS_AS_ZEROS):
            values = nodes(self._adapter.dump_python(result, warnings=False))
            if any(isinstance(value, float) and math.isinf(value) for value in values):
                raise Fault("number_out_of_range", "a number is too large for a float")
        return result

    def names(self) -> set[str]:
        names: list[Any] = []
        for node in nodes(self._adapter.core_schema):
            if isinstance(node, dict):
                fields = node.get("fields")
                names += fields if isinstance(fields, dict) else ()
                names += nodes([node.get(key) for key in ("name", "alias", "validation_alias")])
        return {name for name in names if isinstance(name, str)}


def _first_of(error: Any) -> Any:
    """There may be a million errors, and `errors()` builds a dict for each."""
    try:
        listed = error.json(include_url=False, include_input=False)
    except ValueError:  # A validator's context is not JSON.
        return error.errors(include_url=False, include_input=False)[0]
    return loads(msgspec.json.decode(listed, type=list[msgspec.Raw])[0])


def _problem(kind: Any, context: dict[str, Any] | None) -> str:
    """Worded afresh from the error's type: its own message may be a validator's."""
    from pydantic_core import PydanticKnownError

    try:
        known = PydanticKnownError(kind, context)
    except (KeyError, TypeError):
        return OWN_CHECK
    if kind in ("value_error", "assertion_error"):
        return OWN_CHECK
    if not _SAFE_CONTEXT.issuperset(context or ()):
        return f"pydantic rejected it as {kind}"
    message = known.message()
    return message[0].lower() + message[1:]


def _steps(location: Sequence[int | str], holder: Any, *, missing: bool) -> list[Step]:
    """The steps that are in the document. A location also names the members of unions."""
    steps: list[Step] = []
    for step, following in zip(location, [*location[1:], None], strict=False):
        if _has(holder, step):
            # A union's tag is often also the name of one of its fields.
            if not _has(holder, following) or _has(holder[step], following):
                steps.append(step)
                holder = holder[step]
        elif missing and following is None:
            steps.append(step)
    return steps


def _has(holder: Any, step: Step) -> bool:
    if isinstance(holder, list):
        return isinstance(step, int) and 0 <= step < len(holder)
    return isinstance(holder, dict) and step in holder
