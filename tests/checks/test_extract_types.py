"""The caller's types, and what an error may say of the answer."""

import dataclasses
import datetime
import enum
import json
import pathlib
import subprocess
import sys
import uuid
from decimal import Decimal
from typing import Annotated, Generic, Literal, NamedTuple, NotRequired, TypedDict, TypeVar

import annotated_types
import msgspec
import pydantic
import pytest
from pydantic_core import PydanticCustomError
from typing_extensions import TypeAliasType

from lastword import InvalidOutput, extract
from tests.support import needs
from tests.support.wire import chat

T = TypeVar("T")


class Model(pydantic.BaseModel):
    price: int = pydantic.Field(gt=0)


class Struct(msgspec.Struct):
    price: Annotated[int, msgspec.Meta(gt=0)]


@dataclasses.dataclass
class Data:
    price: int


class Typed(TypedDict):
    price: int
    note: NotRequired[str]


def read(value, schema):
    return extract(chat(json.dumps(value)), schema)


def rejection(value, schema):
    with pytest.raises(InvalidOutput) as caught:
        read(value, schema)
    error = caught.value
    assert error.code == "validation_failed"
    assert error.__cause__ is error.__context__ is None
    assert "secret" not in repr((error, error.path, error.problem)).lower()
    return error


@pytest.mark.parametrize("kind", [Model, Struct, Data, Typed])
def test_each_kind_of_type_alone_and_in_typing_forms(kind):
    good, item = {"price": 3}, kind(price=3)
    assert read(good, kind) == item
    assert read([good], list[kind]) == [item]
    assert read({"k": [good, None]}, dict[str, tuple[kind | None, ...]]) == {"k": (item, None)}
    assert read(good, Annotated[kind, ["unhashable"]]) == item
    assert rejection([good, {"price": "SECRET"}], list[kind]).path == "$[1].price"
    assert rejection({"SECRET": [good, {}]}, dict[str, list[kind]]).path == "$.*[1].price"
    assert rejection("SECRET", kind).path == "$"


@pytest.mark.parametrize("holder", ["dataclass", "TypedDict", "struct", "NamedTuple"])
def test_other_types_may_hold_a_model(holder):
    fields = [("items", list[Model])]
    kind = {
        "dataclass": lambda: dataclasses.make_dataclass("Order", fields),
        "TypedDict": lambda: TypedDict("Order", dict(fields)),
        "struct": lambda: msgspec.defstruct("Order", fields),
        "NamedTuple": lambda: NamedTuple("Order", fields),
    }[holder]()
    shaped = (lambda items: [items]) if holder == "NamedTuple" else lambda items: {"items": items}
    assert read(shaped([{"price": 3}]), kind) == kind(items=[Model(price=3)])
    error = rejection(shaped([{"price": 3}, {"price": 0}]), kind)
    assert error.path.endswith("[1].price")
    assert error.problem == "input should be greater than 0"


def test_a_model_may_hold_other_types():
    class Order(pydantic.BaseModel, Generic[T], strict=True):
        item: T
        day: datetime.date = pydantic.Field(alias="due date")

    order = read({"item": {"price": 3}, "due date": "2027-01-02"}, Order[Data])
    assert (order.item, order.day) == (Data(3), datetime.date(2027, 1, 2))
    assert rejection({"item": {"price": 3}, "due date": "SECRET"}, Order[Data]).path == (
        '$["due date"]'
    )


def test_types_that_msgspec_lacks_go_to_pydantic():
    Other = dataclasses.make_dataclass("Other", [("file", pathlib.Path)])
    assert read({"file": "a/b"}, Other) == Other(pathlib.Path("a/b"))
    assert read([{"price": 3}, {"file": "a"}], list[Data | Other])[0] == Data(3)


def test_a_decimal_keeps_its_digits():
    Sum = dataclasses.make_dataclass("Sum", [("total", Decimal)])
    total = extract(chat('{"total": 1234567890123456789.10}'), Sum).total
    assert str(total) == "1234567890123456789.10"


@pydantic.dataclasses.dataclass
class PydanticData:
    price: int = pydantic.Field(gt=0)


@dataclasses.dataclass
class Decorated:
    price: int

    @pydantic.field_validator("price")
    @classmethod
    def positive(cls, price):
        assert price > 0
        return price


@pytest.mark.parametrize(
    "kind",
    [
        PydanticData,
        TypeAliasType("Alias", PydanticData),
        Decorated,
        dataclasses.make_dataclass("A", [("price", pydantic.PositiveInt)]),
        dataclasses.make_dataclass("B", [("price", Annotated[int, annotated_types.Gt(0)])]),
        dataclasses.make_dataclass("C", [("price", int, pydantic.Field(gt=0))]),
        dataclasses.make_dataclass("D", [("price", Annotated[int, msgspec.Meta(gt=0)])]),
    ],
)
def test_no_constraint_is_ignored(kind):
    assert read([{"price": 3}], list[kind])[0].price == 3
    assert rejection([{"price": 0}], list[kind]).path == "$[0].price"


@pytest.mark.parametrize("kind", [Model, Data])
def test_a_huge_integer_is_kept_or_refused_but_never_infinite(kind):
    assert read({"price": 10**400}, kind).price == 10**400
    measure = pydantic.create_model("M", x=(float, ...)) if kind is Model else dict[str, float]
    with pytest.raises(InvalidOutput):
        read({"x": 10**400}, measure)


class Text(pydantic.BaseModel):
    type: Literal["text"]
    text: str
    size: int


class Image(pydantic.BaseModel):
    type: Literal["image"]


Block = Annotated[Text | Image, pydantic.Field(discriminator="type")]


def test_a_path_leaves_out_the_names_of_union_members():
    blocks = [{"type": "text", "text": "SECRET", "size": "SECRET"}]
    assert rejection(blocks, list[Block]).path == "$[0].size"
    assert rejection([{"type": "text", "text": 1, "size": 1}], list[Block]).path == "$[0].text"
    assert rejection([{"price": []}], list[Model | Image]).path == "$[0].price"


def checked_by(make_error):
    def check(value):
        raise make_error(value)

    return Annotated[str, pydantic.AfterValidator(check)]


def post_init_raising(make_error):
    def check(self):
        raise make_error(self.a)

    return dataclasses.make_dataclass("Checked", [("a", str)], namespace={"__post_init__": check})


class Closed(msgspec.Struct, forbid_unknown_fields=True, tag=True):
    pass


@pytest.mark.parametrize(
    ("value", "schema"),
    [
        *(("SECRET", checked_by(error)) for error in (ValueError, AssertionError, KeyError)),
        ("SECRET", checked_by(lambda value: PydanticCustomError(value, value))),
        ("SECRET", checked_by(lambda value: PydanticCustomError("string_type", value))),
        ({"type": "SECRET"}, Block),
        ({"SECRET": 1}, pydantic.create_model("M", __config__={"extra": "forbid"})),
        ({"SECRET": {"price": 1}}, dict[int, Model]),
        ({"SECRET": 1}, dict[int, int]),
        ({"SECRET": 1}, Closed),
        ({"type": "SECRET"}, Closed),
        ("SECRET", Literal["a"]),
        ("SECRET", enum.Enum("E", {"A": "a"})),
        ("x - at `$.SECRET`", Literal["a"]),
        ("SECRET", uuid.UUID),
        ("SECRET", pydantic.UUID4),
        ("SECRET", checked_by(lambda value: PydanticCustomError("odd", "", {"it": object()}))),
        ("SECRET", checked_by(lambda value: PydanticCustomError("odd", "", {"it": b"\xff"}))),
        ("SECRET", checked_by(lambda value: ValueError(value + "\ud83d"))),
        ("1", Annotated[Decimal, pydantic.Field(gt=Decimal("1.5"))]),
        ("SECRET", Annotated[str, msgspec.Meta(pattern="^a")]),
        *(({"a": "SECRET"}, post_init_raising(error)) for error in (ValueError, KeyError)),
        ({"a": "Expected `secret`, got `secret`"}, post_init_raising(ValueError)),
        ({"a": "Expected SECRET"}, post_init_raising(msgspec.ValidationError)),
    ],
)
def test_no_validator_gets_the_answer_into_the_error(value, schema):
    rejection(value, schema)


class Unfinished(pydantic.BaseModel):
    a: "Undefined"  # noqa: F821


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (Model(price=1), "not an instance of Model"),
        ('{"type": "object"}', "not an instance of str"),
        (None, "not an instance of NoneType"),
        (type("Plain", (), {}), "Plain"),
        (Unfinished, "Undefined"),
        (dataclasses.make_dataclass("D", [("a", "Undefined")]), "Undefined"),
        (msgspec.defstruct("S", [("a", pydantic.PositiveInt)]), "neither library"),
    ],
)
def test_an_unusable_type_is_the_callers_error_whatever_the_answer(schema, cause):
    with pytest.raises(TypeError, match=cause):
        extract(chat("{", "length"), schema)


def test_the_result_has_the_schemas_type(tmp_path):
    needs.package("mypy")
    source = """
from dataclasses import dataclass
from typing import Any, assert_type
from openai import AsyncOpenAI
from lastword import extract, guard

@dataclass
class Invoice: ...

assert_type(extract(b"", Invoice), Invoice)
assert_type(extract(b"", list[Invoice]), list[Invoice])
assert_type(extract(b"", {"type": "object"}), Any)
assert_type(guard(AsyncOpenAI(), accept={"length"}), AsyncOpenAI)
invoice: Invoice | None = extract(b"", Invoice | None)
"""
    options = ["--follow-imports=silent", "--config-file=", "--strict"]
    # In a process of its own, since mypy raises the interpreter's recursion limit.
    result = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "-c", source], capture_output=True
    )
    assert result.returncode == 0, result.stdout
