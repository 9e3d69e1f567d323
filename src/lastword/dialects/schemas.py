"""The JSON Schema that a request sets for its answer, or for a tool's arguments."""

from typing import Any

from lastword.dialects.request import Request, fields_named
from lastword.dialects.request_facts import tool_parameters
from lastword.jsontext import Json, dig, loads, objects, parses

_IN_CONFIG = "responseJsonSchema response_json_schema responseSchema response_schema responseFormat"
_BESIDE_FORMAT = (
    *(
        (config, name)
        for config in ("generationConfig", "generation_config")
        for name in (*_IN_CONFIG.split(), "response_format")
    ),
    ("response_format",),
)
_IN_FORMAT = fields_named(
    "json_schema.schema schema json_schema structure.jsonSchema.schema text.schema"
)
_WRAPPERS = ("json_object", "json_schema", "json", "text")
_SUBSCHEMAS = ("items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties")
_NAMED_SUBSCHEMAS = ("properties", "$defs", "definitions")
_SIZES = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")


def answer_schema(request: Request) -> Json | None:
    """Empty if any JSON will do, and None if the request does not ask for JSON."""
    if not request.wants_json:
        return None
    for found in (request.find(request.JSON_FORMAT), request.find(_BESIDE_FORMAT)):
        found = _decoded(found)
        for wanted in objects(found if isinstance(found, list) else [found]):
            inner = (_decoded(dig(wanted, *place)) for place in _IN_FORMAT)
            if schema := next((each for each in inner if isinstance(each, dict)), None):
                return _standard(schema)
            if wanted.get("type") not in _WRAPPERS:
                return _standard(wanted)
    return {}


def arguments_schema(request: Request, tool: str) -> Json:
    return _standard(tool_parameters(request, tool))


def without_format(request: Request) -> Request:
    """The request, with the model no longer held to JSON."""
    for place in request.JSON_FORMAT:
        if request.get(*place) is not None:
            request = request.with_value(place, None)
    return request


def _decoded(value: Any) -> Any:
    """Some APIs take a schema as a string."""
    return loads(value) if isinstance(value, str) and parses(value) else value


def _standard(schema: Json) -> Json:
    """A copy without OpenAPI's spellings: types in capitals, `nullable`, and sizes as strings."""
    root = dict(schema)
    waiting = [root]
    for node in waiting:
        if isinstance(kind := node.get("type"), str):
            node["type"] = kind.lower()
        for key in _SIZES:
            if isinstance(size := node.get(key), str) and size.isdecimal():
                node[key] = int(size)
        if node.pop("nullable", None) is True:
            inner = dict(node)
            node.clear()
            node.update({key: inner.pop(key) for key in _NAMED_SUBSCHEMAS[1:] if key in inner})
            node["anyOf"] = [inner, {"type": "null"}]
        for key in node.keys() & {*_SUBSCHEMAS, *_NAMED_SUBSCHEMAS}:
            value = node[key]
            if isinstance(value, list):
                node[key] = [_copied(each, waiting) for each in value]
            elif isinstance(value, dict) and key in _NAMED_SUBSCHEMAS:
                node[key] = {name: _copied(each, waiting) for name, each in value.items()}
            else:
                node[key] = _copied(value, waiting)
    return root


def _copied(schema: Any, waiting: list[Json]) -> Any:
    if isinstance(schema, dict):
        waiting.append(schema := dict(schema))
    return schema
