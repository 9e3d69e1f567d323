"""The last check of a joined document."""

from lastword.jsonscan import Scanner
from lastword.jsontext import Json
from lastword.validation import json_schema_validator
from lastword.validation.strict_json import checked


def is_valid(text: str, schema: Json | None) -> bool:
    """Whether each document in the text parses, has no key twice, and meets the schema."""
    try:
        if schema is None:
            (scanner := Scanner()).feed(text)
            checked("[" + ",".join(text[start:end] for start, end, _ in scanner.documents) + "]")
            return not (scanner.broken or len(scanner.frames) > 1)
        document = checked(text)
        if schema:
            json_schema_validator(schema).validate(document)
    except ValueError:
        return False
    return True


def can_be_checked(schema: Json | None) -> bool:
    """A schema that the provider takes may still be one that cannot be applied here."""
    try:
        return not schema or bool(json_schema_validator(schema))
    except (ValueError, RecursionError):
        return False
