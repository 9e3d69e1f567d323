import json
import socket

import pytest

from lastword import InvalidOutput, extract
from tests.support.wire import chat

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
ITEM = {
    "type": "object",
    "properties": {"price": {"minimum": 1}, "tags": {"additionalProperties": {"enum": ["a"]}}},
    "required": ["price"],
    "additionalProperties": False,
}
ORDER = {"type": "array", "items": {"$ref": "#/$defs/item"}, "$defs": {"item": ITEM}}


def read(value, schema):
    return extract(chat(json.dumps(value)), schema)


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({"price": -4111}, 'at $[1].price: the value breaks "minimum": 1'),
        ({}, "at $[1].price: field required"),
        ({"price": 1, "SECRET": 1}, 'at $[1]: the value breaks "additionalProperties": false'),
        ({"price": 1, "tags": {"SECRET": "S"}}, 'at $[1].tags.*: the value breaks "enum": ["a"]'),
    ],
)
def test_a_rejection_quotes_only_the_schema(item, message):
    assert read([{"price": 1}], ORDER) == [{"price": 1}]
    with pytest.raises(InvalidOutput) as caught:
        read([{"price": 1}, item], ORDER)
    assert str(caught.value) == f"validation_failed {message}"
    assert caught.value.__cause__ is caught.value.__context__ is None


def test_the_schema_names_its_draft_and_is_left_as_it_was():
    schema = {"$schema": DRAFT_7, "items": [{"type": "integer"}]}
    assert read([1, "x"], schema) == [1, "x"]
    assert schema["$schema"] == DRAFT_7
    schema["additionalItems"] = False
    with pytest.raises(InvalidOutput):
        read([1, "x"], schema)


def test_references_by_id_by_anchor_and_to_a_draft():
    schema = {
        "$id": "urn:order",
        "prefixItems": [{"$ref": "urn:n"}, {"$ref": "#text"}, {"$ref": DRAFT_7}],
        "$defs": {"n": {"$id": "urn:n", "type": "integer"}, "s": {"$anchor": "text"}},
        "properties": {"$ref": {"const": {"$ref": "data, not a reference"}}},
    }
    assert read([1, "x", {"type": "string"}], schema) == [1, "x", {"type": "string"}]
    with pytest.raises(InvalidOutput):
        read(["x"], schema)


@pytest.mark.parametrize(
    "schema",
    [
        '{"$ref": "URL/a.json"}',
        '{"properties": {"unused": {"$ref": "URL/a.json#/x"}}}',
        '{"$id": "URL/root.json", "items": {"$ref": "a.json"}}',
        '{"$dynamicRef": "URL/a.json#x"}',
        '{"$ref": "#/hidden", "hidden": {"$ref": "URL/a.json"}}',
        '{"$ref": "FILE"}',
    ],
)
def test_a_reference_is_never_fetched(schema, tmp_path):
    (tmp_path / "a.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        schema = schema.replace("URL", url).replace("FILE", (tmp_path / "a.json").as_uri())
        with pytest.raises(ValueError, match="nothing is fetched") as caught:
            read([1], json.loads(schema))
        assert not isinstance(caught.value, InvalidOutput)
        assert read([1], {"$schema": f"{url}/draft", "$id": f"{url}/id"}) == [1]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"properties": {"a": {"type": "text"}}}, r"\$.properties.a.type.*'text'"),
        ({"pattern": "("}, "regex"),
        ({"$ref": "#/$defs/missing"}, "missing"),
        ({"$ref": "#"}, "circle"),
        ({"$schema": 7}, r"\$schema"),
        ({"properties": {"a": int}}, "not JSON"),
        ({"name": "order", "strict": True, "schema": ORDER}, "under 'schema'"),
        ({"type": "function", "function": {"parameters": ORDER}}, "under 'function'"),
    ],
)
def test_a_broken_schema_is_the_callers_error(schema, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        read("SECRET", schema)
    assert not isinstance(caught.value, InvalidOutput)
    assert "SECRET" not in f"{caught.value} {caught.value.__context__}"


def test_a_recursive_schema_reaches_the_limit_of_depth():
    child = {"anyOf": [{"type": "null"}, {"allOf": [{"$ref": "#"}]}]}
    schema = {"$schema": DRAFT_7, "type": "array", "uniqueItems": True, "items": child}
    good = "[" * 200 + "null" + "]" * 200
    assert extract(chat(good), schema) == json.loads(good)
    with pytest.raises(InvalidOutput, match="validation_failed"):
        extract(chat(good.replace("null", "1")), schema)


@pytest.mark.parametrize(
    ("items", "unique"),
    [
        ([1, True, "1", [1], [True], 1.5], True),
        ([{"n": n} for n in range(20_000)], True),
        ([1, 1.0], False),
        ([{"a": 1, "b": [0]}, {"b": [-0.0], "a": 1}], False),
    ],
)
def test_unique_items(items, unique):
    assert read(items, {"uniqueItems": False}) == items
    if unique:
        assert read(items, {"uniqueItems": True}) == items
    else:
        with pytest.raises(InvalidOutput, match="uniqueItems"):
            read(items, {"uniqueItems": True})
