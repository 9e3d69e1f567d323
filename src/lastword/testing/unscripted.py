"""The answer to a request that no script covers."""

import json
import math
from typing import Any

from lastword.jsontext import dig
from lastword.mock_protocol import USUAL_OPENING
from lastword.testing.dialects.composer import Composer, Failure
from lastword.testing.script import Turn

TEXT = (
    f"{USUAL_OPENING}, as she had done for thirty years. "
    "She trimmed the wick, polished the great lens, and wrote the weather in her log. "
    "Far out, a fishing boat was turning for home against a rising wind. "
    "Its skipper knew every rock on that coast, but fog had swallowed all of them by nine.\n\n"
    "At midnight the clockwork that turned the lamp gave a shriek and stopped. "
    "There was no spare spring on the island, and nobody to send for one. "
    "So she put her shoulder to the brass frame and walked it round by hand, counting aloud "
    "to keep the flashes twelve seconds apart. "
    "Her boots wore a pale ring into the painted floor.\n\n"
    "When morning came, the boat lay safe inside the harbour wall with its nets still wet. "
    "The crew sent up a basket of herring and a note that nobody had managed to spell. "
    "She read it twice, slept until noon, and then ordered two springs from the mainland."
)
"""What the fake provider says unless it is told otherwise: about 230 tokens."""

_MAX_VALUES = 10_000
_MAX_DEPTH = 32
_OPTIONAL_DEPTH = 4
_FORMATS = {
    "date": "2024-01-31",
    "date-time": "2024-01-31T12:00:00Z",
    "time": "12:00:00Z",
    "duration": "P1D",
    "email": "keeper@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def unscripted_turn(composer: Composer, after_tool: bool) -> Turn:
    """A call if tools are offered and none has just been run; else JSON if asked for; else text."""
    if not after_tool and (tools := composer.tools()):
        arguments = _Example(tools[0].schema).value
        return Turn().tool_call(tools[0].name, arguments if isinstance(arguments, dict) else {})
    if not composer.request.wants_json:
        return Turn(TEXT)
    schema = composer.schema()
    value = _Example(schema).value if isinstance(schema, dict) else {"answer": TEXT}
    return Turn(json.dumps(value, ensure_ascii=False))


class _Example:
    """A value that fits a schema, patterns aside. Its first free string is long enough to cut."""

    def __init__(self, schema: Any) -> None:
        self._root, self._text, self._room = schema, TEXT, _MAX_VALUES
        try:
            self.value = self._of(schema, 0)
        except (TypeError, AttributeError, LookupError, ValueError, ArithmeticError):
            raise Failure(400, "The request's JSON schema is not valid.") from None

    def _of(self, schema: Any, depth: int) -> Any:
        self._room -= 1
        if self._room < 0 or depth > _MAX_DEPTH:
            raise Failure(400, "The request's JSON schema needs too large or too deep a value.")
        if not isinstance(schema, dict):
            return None
        if "$ref" in schema:
            return self._of(dig(self._root, *schema["$ref"].split("/")[1:]), depth + 1)
        if "const" in schema or "enum" in schema:
            return schema["const"] if "const" in schema else schema["enum"][0]
        # Past a few levels take the least that fits, so that a recursive schema ends.
        least = depth > _OPTIONAL_DEPTH
        if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            return self._of(options[-1 if least else 0], depth + 1)
        kind = schema.get("type", "object" if "properties" in schema else "string")
        match (kind if isinstance(kind, str) else kind[-1 if least else 0]).lower():
            case "object":
                return {
                    name: self._of(inner, depth + 1)
                    for name, inner in schema.get("properties", {}).items()
                    if not least or name in schema.get("required", ())
                }
            case "array":
                if fixed := schema.get("prefixItems"):
                    return [self._of(inner, depth + 1) for inner in fixed]
                count = min(int(schema.get("minItems") or not least), schema.get("maxItems", 1e9))
                return [self._of(schema.get("items"), depth + 1) for _ in range(count)]
            case "integer" | "number" as number:
                return _number(schema, whole=number == "integer")
            case "string":
                return _FORMATS.get(schema.get("format", "")) or self._string(schema)
            case other:
                return True if other == "boolean" else None

    def _string(self, schema: dict[str, Any]) -> str:
        text, self._text = self._text, "lighthouse"
        shortest = min(int(schema.get("minLength", 0)), _MAX_VALUES)
        return text.ljust(shortest, ".")[: int(schema.get("maxLength", _MAX_VALUES))]


def _number(schema: dict[str, Any], *, whole: bool) -> float:
    low: float | None = schema.get("minimum", schema.get("exclusiveMinimum"))
    high: float | None = schema.get("maximum", schema.get("exclusiveMaximum"))
    if not whole and low is not None and high is not None and "multipleOf" not in schema:
        return float(low + high) / 2
    step: float = schema.get("multipleOf", 1)
    if low is not None:
        return step * (math.ceil(low / step) if "minimum" in schema else math.floor(low / step) + 1)
    return step if high is None else step * min(1, math.ceil(high / step) - 1)
