"""JSON as servers really write it.

msgspec does the work. It rejects `-Infinity` in log probabilities and half an emoji in a delta,
which servers send and SDKs accept, so those go to the standard library.
"""

import json
import re
from typing import Any

import msgspec

from lastword.jsonscan import ends_too_soon
from lastword.modeltext import after_thinking

Json = dict[str, Any]

_decode = msgspec.json.Decoder().decode
_decode_object = msgspec.json.Decoder(Json).decode
skim = msgspec.json.Decoder(msgspec.Raw).decode
_encode = msgspec.json.Encoder().encode
_BEFORE_JSON = re.compile(r"\s*(?:```(?:json)?\s*)?")
_OPENS_STRUCTURE = re.compile(r'\{\s*(?:"|$)|\[\s*(?:["{\[]|-?[\d.]+\s*,)')


class TooDeep(ValueError):
    """Nested past the interpreter's limit, about a thousand levels."""


WRONG_SHAPE = (TypeError, AttributeError, KeyError, IndexError, ValueError)
"""What comes of using valid JSON that has not the shape that its API documents."""


def loads(data: bytes | str | msgspec.Raw) -> Any:
    """Raises ValueError for what is not JSON."""
    try:
        try:
            return _decode(data)
        except ValueError:
            text = data if isinstance(data, str) else bytes(data).decode(errors="replace")
            return json.loads(text, strict=False)
    except RecursionError:
        raise TooDeep("JSON is nested too deeply") from None


def standard_object(data: bytes) -> Json | None:
    """The object, if the data is one that every parser reads alike."""
    try:
        return _decode_object(data)
    except (ValueError, RecursionError):
        return None


def dumps(value: Any) -> bytes:
    try:
        try:
            return _encode(value)
        except UnicodeEncodeError:
            return json.dumps(value, default=loads).encode()
    except RecursionError:
        raise TooDeep("JSON is nested too deeply") from None


def parses(text: str) -> bool:
    try:
        loads(text)
    except ValueError:
        return False
    return True


def past_preamble(text: str) -> str:
    """The text after any inline reasoning and opening fence, where JSON would begin."""
    found = _BEFORE_JSON.match(text := after_thinking(text))
    return text[found.end() :] if found else text


def opens_structure(text: str) -> bool:
    """Whether the text begins as a JSON object or array, and not as prose in brackets."""
    return _OPENS_STRUCTURE.match(past_preamble(text)) is not None


def is_unclosed(text: bytes | str) -> bool:
    """Whether the text is JSON as far as it goes, and ends too soon."""
    try:
        skim(text)
    except (ValueError, RecursionError):
        return ends_too_soon(text)
    return False


def dig(value: Any, *path: str | int) -> Any:
    """The value at a path, or None."""
    for key in path:
        if type(value) is dict:
            value = value.get(key)
        elif value is None:  # Most paths lead nowhere, and an exception costs more than the walk.
            break
        else:
            try:
                value = value[key]
            except (LookupError, TypeError):
                return None
    return value


def objects(value: Any) -> list[Json]:
    """The objects in what should be a list of them."""
    if not isinstance(value, list):
        return []
    if len(value) == 1:  # The usual case, in a third of the time.
        return value[:] if isinstance(value[0], dict) else []
    return [item for item in value if isinstance(item, dict)]
