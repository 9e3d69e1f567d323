"""Turns the SDKs' objects back into what was on the wire. No SDK is imported."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

from lastword.jsontext import Json, loads

# Events that the SDKs' stream helpers add. They repeat the wire's events, with the text so far.
_HELPER_EVENTS = frozenset(
    {"text", "input_json", "thinking", "signature", "citation", "compaction"}
)
_HELPER_PREFIXES = ("content.", "refusal.", "tool_calls.", "logprobs.")
_HELPER_FIELDS = {"snapshot", "parsed", "parsed_output", "parsed_arguments", "sdk_http_response"}


def is_object(value: object) -> bool:
    return hasattr(value, "model_dump") or isinstance(value, Mapping)


def as_wire(value: Any) -> Json | None:
    """A body or a stream event; None for an event that the wire never had."""
    if not hasattr(value, "model_dump"):
        return _of_mapping(value) if isinstance(value, Mapping) else None
    # Read from __dict__, since a missing attribute is slow to report on a pydantic model.
    fields = value.__dict__
    kind = fields.get("type")
    if type(kind) is str:
        if kind == "chunk":
            return as_wire(value.chunk)
        if kind in _HELPER_EVENTS or kind.startswith(_HELPER_PREFIXES):
            return None
    extra = None if _HELPER_FIELDS.isdisjoint(fields) else _HELPER_FIELDS
    dump = value.__pydantic_serializer__.to_python if _dumps_plainly(value.__class__) else _dump
    return _unwrapped(dump(value, by_alias=True, exclude_none=True, warnings=False, exclude=extra))


@lru_cache(maxsize=256)
def _dumps_plainly(kind: Any) -> bool:
    """pydantic's own `model_dump` only passes its keywords on, which takes as long as the work."""
    return getattr(getattr(kind, "model_dump", None), "__module__", None) == "pydantic.main"


def _dump(model: Any, **options: Any) -> Any:
    return model.model_dump(**options)


def _of_mapping(value: Mapping[str, Any]) -> Json | None:
    chunk = value.get("chunk")
    if isinstance(chunk, dict) and isinstance(chunk.get("bytes"), bytes):  # boto3's InvokeModel.
        return as_wire(loads(chunk["bytes"]))
    return _unwrapped(value if type(value) is dict else dict(value))


def _unwrapped(event: Json) -> Json:
    """Mistral's stream events keep the chunk under `data`."""
    inner = event.get("data")
    return inner if len(event) == 1 and isinstance(inner, dict) else event


def as_fields(request: Any) -> Json:
    """A request given as the SDK's keywords, which may hold the SDK's own objects."""

    def plain(value: Any) -> Any:
        if is_object(value) and not isinstance(value, type):
            return dict(value) if isinstance(value, Mapping) else _set_fields(value)
        # A class is a schema to parse into. Anything else is the SDK's word for "not given".
        return {"type": "json_schema"} if isinstance(value, type) else None

    fields: Json = msgspec.to_builtins(request, enc_hook=plain, builtin_types=(bytes,))
    return fields


def _set_fields(model: Any) -> Json:
    return {key: value for key, value in vars(model).items() if value is not None}
