"""Validation against a JSON Schema. Nothing is ever fetched."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec
from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with

from lastword.validation.faults import Fault, Step, crash
from lastword.validation.stack import EndlessReference, on_any_stack
from lastword.validation.trees import nodes

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_WRAPPERS = ("schema", "json_schema", "input_schema", "inputSchema", "parameters", "function")
_LONGEST_RULE = 80


class JsonSchemaValidator:
    def __init__(self, schema: Any) -> None:
        draft = _draft_of(schema)
        _check(schema, draft)
        keywords = {
            name: on_any_stack(draft.VALIDATORS[name])
            for name in _REFERENCES
            if name in draft.VALIDATORS
        }
        if isinstance(schema, dict):
            # A reference back to the root would otherwise return to the plain draft.
            schema.pop("$schema", None)
        extended = validators.extend(draft, {**keywords, "uniqueItems": _unique_items})  # type: ignore[no-untyped-call]
        # Without a registry of its own, jsonschema would download what a reference names.
        self._validator = extended(schema, registry=Registry())
        self._schema = schema

    def validate(self, document: bytes) -> Any:
        value = msgspec.json.decode(document)
        try:
            error = next(self._validator.iter_errors(value), None)
        except EndlessReference:
            problem = "its references go round in a circle"
        except Unresolvable as unresolvable:
            problem = _unresolved(unresolvable.ref)
        except Exception as other:
            raise crash(other) from None
        else:
            if error is None:
                return value
            raise _fault(best_match([error]))
        raise _broken(problem)

    def names(self) -> set[str]:
        names: set[str] = set()
        for node in nodes(self._schema):
            for keyword in ("properties", "required") if isinstance(node, dict) else ():
                if isinstance(listed := node.get(keyword), dict | list):
                    names.update(name for name in listed if isinstance(name, str))
        return names


def _broken(problem: str) -> ValueError:
    return ValueError(f"The JSON Schema cannot be used: {problem}.")


def _unresolved(reference: str) -> str:
    return f"the reference {reference!r} leads to nothing inside it, and nothing is fetched"


def _draft_of(schema: Any) -> Any:
    if isinstance(schema, dict) and not isinstance(schema.get("$schema", ""), str):
        raise _broken("$schema is not a string")
    return validators.validator_for(schema, default=Draft202012Validator)


def _check(schema: Any, draft: Any) -> None:
    if isinstance(schema, dict):
        # A tool or a response format is a valid schema too, which would accept anything.
        wrapper = next((key for key in _WRAPPERS if isinstance(schema.get(key), dict)), None)
        is_schema = schema.keys() & draft.VALIDATORS.keys() - {"type"}
        if wrapper and not is_schema:
            raise _broken(f"it only wraps a schema. Pass what is under {wrapper!r}")
    try:
        draft.check_schema(schema)
    except SchemaError as error:
        raise _broken(f"at {error.json_path}, {error.message}") from None
    specification = specification_with(draft.ID_OF(draft.META_SCHEMA), default=DRAFT202012)
    root = specification.create_resource(schema)
    waiting = [(root, Registry().resolver_with_root(root))]
    while waiting:
        resource, resolver = waiting.pop()
        if not isinstance(resource.contents, dict):
            continue
        waiting += ((inner, resolver.in_subresource(inner)) for inner in resource.subresources())
        reference = resource.contents.get("$ref")
        # The drafts' own schemas ship with jsonschema.
        if isinstance(reference, str) and "//json-schema.org/" not in reference:
            try:
                resolver.lookup(reference)
            except (Unresolvable, ValueError, TypeError):
                raise _broken(_unresolved(reference)) from None


def _fault(error: ValidationError) -> Fault:
    steps: list[Step] = list(error.absolute_path)
    keyword, rule, value = error.validator, error.validator_value, error.instance
    if keyword == "required" and isinstance(rule, list) and isinstance(value, dict):
        steps.append(next(name for name in rule if name not in value))
        return Fault("validation_failed", "field required", steps)
    if keyword is None:
        return Fault("validation_failed", "the schema allows nothing here", steps)
    shown = text if len(text := json.dumps(rule)) <= _LONGEST_RULE else "..."
    return Fault("validation_failed", f'the value breaks "{keyword}": {shown}', steps)


def _whole_if_possible(text: str) -> int | float:
    return int(number) if (number := float(text)).is_integer() else number


_decode_alike = msgspec.json.Decoder(float_hook=_whole_if_possible).decode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def _unique_items(_: Any, unique: Any, items: Any, schema: Any) -> Iterator[ValidationError]:
    """In linear time. jsonschema's own compares every pair of objects."""
    if unique and isinstance(items, list):
        spellings = set(map(_encode_sorted, _decode_alike(_encode_sorted(items))))
        if len(spellings) < len(items):
            yield ValidationError("The items are not unique.")
