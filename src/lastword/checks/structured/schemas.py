"""Chooses the library that validates a schema, so that none of its constraints is ignored."""

import dataclasses
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, Literal, Protocol, get_args, get_origin, get_type_hints

import msgspec

from lastword.validation import json_schema_validator

_EXPECTED = (
    "schema must be a type (a pydantic model, msgspec struct, dataclass, TypedDict or a typing form"
    " of those) or a JSON Schema as a dict"
)
_TYPING_MODULES = ("typing", "typing_extensions", "types")


class Validator(Protocol):
    def validate(self, document: bytes) -> Any:
        """Raises `Fault`."""

    def names(self) -> set[str]:
        """The keys that the schema itself names, which an error may therefore show."""


def validator_for(schema: Any) -> Validator:
    if isinstance(schema, type):
        return _for_cached_type(schema, "")
    if isinstance(schema, Mapping | bool):
        return json_schema_validator(schema)
    if type(schema).__module__ not in _TYPING_MODULES:
        raise TypeError(f"{_EXPECTED}, not an instance of {type(schema).__name__}.")
    try:
        hash(schema)
    except TypeError:
        return _for_type(schema)
    # `A | B` equals `B | A`, although the first match wins.
    return _for_cached_type(schema, repr(schema))


@lru_cache(maxsize=256)
def _for_cached_type(schema: Any, spelling: str) -> Validator:
    return _for_type(schema)


def _for_type(schema: Any) -> Validator:
    from lastword.checks.structured.by_msgspec import MsgspecValidator
    from lastword.checks.structured.by_pydantic import PydanticValidator

    try:
        parts = list(_parts(schema))
    except NameError as error:
        raise TypeError(f"{schema!r} has an annotation that is not defined: {error}") from None
    needs_msgspec = any(_is_struct(part) or isinstance(part, msgspec.Meta) for part in parts)
    needs_pydantic = any(map(_only_pydantic_reads, parts))
    if needs_msgspec and needs_pydantic:
        raise TypeError(
            f"{schema!r} mixes msgspec's types with pydantic's constraints, and neither library"
            " checks the other's. Move the constraints into a pydantic model."
        )
    # msgspec hands the classes that it does not know, such as models, to pydantic.
    choices: list[type[MsgspecValidator | PydanticValidator]]
    if needs_msgspec or needs_pydantic:
        choices = [MsgspecValidator if needs_msgspec else PydanticValidator]
    elif any(map(_validates_itself, parts)):
        choices = [PydanticValidator, MsgspecValidator]
    else:
        choices = [MsgspecValidator, PydanticValidator]
    obstacles = []
    for choice in choices:
        try:
            return choice(schema)
        except TypeError as error:
            obstacles.append(error)
    raise TypeError(f"{schema!r} cannot be a schema. {obstacles[0]}")


def _parts(schema: Any) -> Iterator[Any]:
    """The types, annotations and defaults in a type, down to those that pydantic checks whole."""
    waiting, seen = [schema], {}
    while waiting:
        part = waiting.pop()
        if id(part) in seen:
            continue
        seen[id(part)] = part
        yield part
        if (origin := get_origin(part)) is not None:
            waiting += () if origin is Literal else (origin, *get_args(part))
        elif type(part).__module__ in _TYPING_MODULES and not isinstance(part, type):
            # What an alias, a NewType or a type variable stands for.
            waiting += (getattr(part, f"__{n}__", None) for n in ("value", "supertype", "bound"))
        elif isinstance(part, type) and not _validates_itself(part):
            waiting += get_type_hints(part, include_extras=True).values()
            if dataclasses.is_dataclass(part):
                waiting += (field.default for field in dataclasses.fields(part))


def _is_struct(part: Any) -> bool:
    return isinstance(part, type) and issubclass(part, msgspec.Struct)


def _validates_itself(part: Any) -> bool:
    hooks = ("__get_pydantic_core_schema__", "__pydantic_validator__")
    return isinstance(part, type) and any(hasattr(part, hook) for hook in hooks)


def _only_pydantic_reads(part: Any) -> bool:
    """Whether msgspec would accept this part and skip its checks."""
    if not isinstance(part, type):
        maker = type(part).__module__.partition(".")[0]
        has_hook = get_origin(part) is None and hasattr(part, "__get_pydantic_core_schema__")
        return maker in ("pydantic", "annotated_types") or has_hook
    if dataclasses.is_dataclass(part) and _validates_itself(part):
        return True
    decorated = (type(member).__module__.startswith("pydantic.") for member in vars(part).values())
    return not _validates_itself(part) and (hasattr(part, "__pydantic_config__") or any(decorated))
