"""`extract`: validated structured output, or an exception."""

from collections.abc import Mapping
from typing import Any, TypeVar, overload

T = TypeVar("T")


@overload
def extract(
    response: object,
    schema: type[T],
    request: object = None,
    *,
    dialect: str | None = None,
    status: int | None = None,
    reasons: Mapping[str, str] | None = None,
) -> T: ...


@overload
def extract(
    response: object,
    schema: object,
    request: object = None,
    *,
    dialect: str | None = None,
    status: int | None = None,
    reasons: Mapping[str, str] | None = None,
) -> Any: ...


def extract(
    response: object,
    schema: object,
    request: object = None,
    *,
    dialect: str | None = None,
    status: int | None = None,
    reasons: Mapping[str, str] | None = None,
) -> Any:
    """The JSON in a whole answer's text or single tool call, as an instance of `schema`.

    `schema` is a pydantic model, a msgspec struct, a dataclass, a TypedDict, a typing form of
    those such as `list[Invoice]`, or a JSON Schema as a dict.

    Raises `IncompleteResponse` unless the answer is whole, and then `InvalidOutput` unless it is
    exactly one valid document. A schema that cannot be used is a TypeError or a plain ValueError.
    """
    from lastword.checks.structured import Answer, validated

    return validated(Answer(request, dialect, status, reasons), response, schema)
