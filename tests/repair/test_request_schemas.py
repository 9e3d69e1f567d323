"""The schema that joined JSON must meet is found wherever an API keeps it."""

import json

import pytest

from lastword.dialects import request_for
from lastword.dialects.request import Route
from lastword.dialects.schemas import answer_schema, arguments_schema, without_format

S = {"type": "object", "properties": {"type": {"type": "string"}}, "required": ["type"]}
OPENAPI = {"type": "OBJECT", "properties": {"type": {"type": "STRING"}}, "required": ["type"]}
TURNS = {"messages": [], "input": "Hi.", "contents": [], "model": "m"}
CHAT, GEMINI = "/v1/chat/completions", "/v1beta/models/m:generateContent"
JSON_TEXT = {"responseMimeType": "application/json"}
CONVERSE = {"type": "json_schema", "structure": {"jsonSchema": {"schema": json.dumps(S)}}}


def request(path, **fields):
    return request_for(Route("", path), json.dumps(TURNS | fields).encode())[1]


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (CHAT, {"response_format": {"type": "json_schema", "json_schema": {"schema": S}}}),
        (CHAT, {"response_format": {"type": "json_object", "schema": S}}),
        (CHAT, {"guided_json": json.dumps(S)}),
        ("/v1/responses", {"text": {"format": {"type": "json_schema", "schema": S}}}),
        ("/v1/messages", {"output_config": {"format": {"type": "json_schema", "schema": S}}}),
        (GEMINI, {"generationConfig": JSON_TEXT | {"responseJsonSchema": S}}),
        (GEMINI, {"generationConfig": JSON_TEXT | {"responseSchema": OPENAPI}}),
        ("/v1beta/interactions", {"response_format": {"type": "text", "schema": S}}),
        ("/model/m/converse", {"outputConfig": {"textFormat": CONVERSE}}),
        ("/v2/chat", {"response_format": {"type": "json_object", "json_schema": S}}),
        ("/api/chat", {"format": S}),
    ],
)
def test_the_answers_schema(path, fields):
    assert answer_schema(request(path, **fields)) == S
    assert answer_schema(request(path)) is None


def test_json_of_any_shape():
    asked = request(CHAT, response_format={"type": "json_object"})
    assert answer_schema(asked) == answer_schema(request("/api/chat", format="json")) == {}
    assert answer_schema(without_format(asked)) is None


def test_a_tools_schema_in_openapis_spelling():
    tags = {"type": "ARRAY", "nullable": True, "maxItems": "2"}
    tools = [{"name": "a", "parameters": OPENAPI}, {"name": "b", "parameters": {"items": tags}}]
    asked = request(GEMINI, tools=[{"functionDeclarations": tools}])
    assert arguments_schema(asked, "a") == S
    either = [{"type": "array", "maxItems": 2}, {"type": "null"}]
    assert arguments_schema(asked, "b") == {"items": {"anyOf": either}}
    assert arguments_schema(asked, "c") == {}
