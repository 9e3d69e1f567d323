"""Whether a JSON document is one that every parser reads alike, and meets a JSON Schema."""

import json
from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lastword.validation.by_json_schema import JsonSchemaValidator


def json_schema_validator(schema: Any) -> "JsonSchemaValidator":
    """Raises ValueError for a schema that cannot be used."""
    try:
        text = json.dumps(schema, allow_nan=False, default=dict)
    except (TypeError, ValueError):
        raise ValueError("The JSON Schema holds something that is not JSON.") from None
    return _validator(text)


@lru_cache(maxsize=256)
def _validator(text: str) -> "JsonSchemaValidator":
    from lastword.validation.by_json_schema import JsonSchemaValidator

    return JsonSchemaValidator(json.loads(text))
