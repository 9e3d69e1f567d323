"""Validation by msgspec, for structs and the standard library's types."""

import re
from typing import Any

import msgspec
from msgspec import inspect

from lastword.checks.structured.by_pydantic import PydanticValidator
from lastword.validation.faults import OWN_CHECK, Fault, Step, crash
from lastword.validation.trees import nodes

_PLACE = re.compile(r"`(key` in `)?\$(.*)`")
_STEP = re.compile(r"\[(\d{1,7})\]|\[\.\.\.\]|\.([^.\[]+)")
_MISSING = re.compile(r"Object missing required field `(.*)`")
# msgspec's messages that hold nothing of the value. The others are reworded.
_SAFE = re.compile(
    r"Expected `[a-z |]+`(, got `[a-z]+`| (of length )?[<>]=? [\d.e+-]+)"
    r"|Invalid (RFC3339 encoded [a-z]+|ISO8601 duration|UUID|decimal string|base64 encoded string)"
    r"|Number out of range"
)
_REWORDED = {
    "Invalid enum value": "the value is not one of those allowed",
    "Invalid value": "the tag is not one of those allowed",
    "Object contains unknown field": "the object has a field that is not allowed",
    "Expected `str` matching": "the string does not match the pattern",
    "Expected `array` of": "the array has the wrong length",
    "Expected `": "the value breaks a constraint",
}


class MsgspecValidator:
    def __init__(self, schema: Any) -> None:
        self._decoder = msgspec.json.Decoder(schema, dec_hook=self._decode_other)
        parts = list(nodes(inspect.type_info(schema)))
        self._names = {part.encode_name for part in parts if isinstance(part, inspect.Field)}
        self._names.update(tag for part in parts if (tag := getattr(part, "tag_field", None)))
        self._others = {
            part.cls: PydanticValidator(part.cls)
            for part in parts
            if isinstance(part, inspect.CustomType)
        }

    def _decode_other(self, kind: Any, value: Any) -> Any:
        validator = self._others.get(kind) or self._others.setdefault(kind, PydanticValidator(kind))
        return validator.validate(msgspec.json.encode(value))

    def validate(self, document: bytes) -> Any:
        try:
            return self._decoder.decode(document)
        except msgspec.ValidationError as error:
            raise _fault(error) from None
        except Exception as error:
            raise crash(error) from None

    def names(self) -> set[str]:
        return self._names.union(*(other.names() for other in self._others.values()))


def _fault(error: msgspec.ValidationError) -> Fault:
    message, at, place = str(error).rpartition(" - at ")
    steps: list[Step] = []
    if at and (found := _PLACE.fullmatch(place)):
        steps += (int(index) if index else key or None for index, key in _STEP.findall(found[2]))
    else:
        message = str(error)
    if isinstance(inner := error.__cause__, Fault):
        return Fault(inner.code, inner.problem, (*steps, *inner.steps))
    if inner is not None:
        return Fault("validation_failed", OWN_CHECK, steps)
    if missing := _MISSING.fullmatch(message):
        return Fault("validation_failed", "field required", (*steps, missing[1]))
    if _SAFE.fullmatch(message):
        return Fault("validation_failed", message[0].lower() + message[1:], steps)
    reworded = (words for start, words in _REWORDED.items() if message.startswith(start))
    return Fault("validation_failed", next(reworded, "the value does not fit its type"), steps)
