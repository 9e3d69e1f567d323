"""One JSON document that every parser would read alike.

A good document is checked by a few passes in C. Only a bad one is walked, to find the place.
"""

import math
import re
import sys
from array import array
from itertools import accumulate

import msgspec

from lastword.limits import MIB
from lastword.validation.faults import Fault, Step

MAX_SIZE = 16 * MIB
MAX_DEPTH = 200

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_AS_DEPTH_CHANGES = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_MALFORMED = re.compile(r"JSON is malformed: ([\w ',:}\]-]+) \(byte (\d+)\)")
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?\s*+:?|[\[\]{}]|[^"\[\]{}]++', re.DOTALL)
_LARGE_NUMBER = re.compile(rb"(?<![\d.])(?:[\d.]++[eE][+-]?\d++|[\d.]{300,}+)")


def require_size(size: int) -> None:
    if size > MAX_SIZE:
        raise Fault("too_large", f"the output is larger than {MAX_SIZE // MIB} MiB")


def too_deep() -> Fault:
    return Fault("too_deep", f"the output is nested more than {MAX_DEPTH} levels deep")


def checked(text: str) -> bytes:
    """The document's bytes. Its value is let go, or two trees would be in memory at once."""
    require_size(len(text))
    data = text.encode()
    require_size(len(data))
    # Without these pairs, every quote delimits a string and every `\u` is an escape.
    plain = data.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in data else data
    if _is_too_deep(plain):
        raise too_deep()
    try:
        value = _decode(data)
    except msgspec.ValidationError:
        raise _walk(data) from None
    except msgspec.DecodeError as error:
        raise _syntax_fault(data, str(error)) from None
    # A repeated key takes its colon with it when the value is written out again.
    colons = data.count(b":")
    if b"\\" in plain:
        colons += plain.count(b"\\u003a") + plain.count(b"\\u003A")
    if _encode(value).count(b":") != colons:
        raise _walk(data)
    return data


def _is_too_deep(plain: bytes) -> bool:
    marks = plain.translate(_AS_DEPTH_CHANGES, _NOT_STRUCTURE)
    if marks.count(1) <= MAX_DEPTH:
        return False
    # Dropping two quotes in a row leaves every bracket on its own side of a string.
    outside = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    return MAX_DEPTH + 1 in accumulate(array("b", outside))


def _syntax_fault(data: bytes, message: str) -> Fault:
    found = _MALFORMED.fullmatch(message)
    if not found:
        reason = "the JSON is malformed" if "malformed" in message else "the JSON ends too soon"
        return _walk(data, Fault("invalid_json", reason))
    reason, offset = found[1], int(found[2])
    trailing = reason == "trailing characters"
    offset -= trailing
    line, line_start = data.count(b"\n", 0, offset) + 1, data.rfind(b"\n", 0, offset) + 1
    column = len(data[line_start:offset].decode(errors="ignore")) + 1
    place = f"(line {line}, column {column} of the JSON)"
    if trailing:
        return Fault("trailing_data", f"more follows the end of the document {place}")
    return _walk(data[:offset], Fault("invalid_json", f"{reason} {place}"))


def _walk(data: bytes, at_end: Fault | None = None) -> Fault:
    """The first repeated key or oversized number, or else `at_end`, placed where `data` ends."""
    steps: list[Step] = []
    keys: list[set[str]] = []
    for found in _TOKEN.finditer(data):
        token = found[0]
        if token in b"[{":
            steps.append(0 if token == b"[" else None)
            keys.append(set())
        elif token in b"]}":
            del steps[-1:], keys[-1:]
        elif not token.startswith(b'"'):  # Commas, numbers and literals.
            large = _out_of_range_at(token) if len(token) > 4 else None
            if steps and (commas := token.count(b",", 0, large)):
                steps[-1] = steps[-1] + commas if isinstance(steps[-1], int) else None
            if large is not None:
                return Fault("number_out_of_range", "the number is too large to hold", steps)
        elif token.endswith(b":") and steps and (key := _key(token)) is not None:
            steps[-1] = key
            if key in keys[-1]:
                return Fault("duplicate_key", "the object has this key twice", steps)
            keys[-1].add(key)
    fault = at_end or Fault("number_out_of_range", "a number is too large to hold")
    return Fault(fault.code, fault.problem, steps[:-1] if steps[-1:] == [None] else steps)


def _key(token: bytes) -> str | None:
    try:
        return str(_decode(token[:-1]))
    except ValueError:
        return None  # A string that the data ends in.


def _out_of_range_at(scalars: bytes) -> int | None:
    numbers = _LARGE_NUMBER.finditer(scalars)
    return next((number.start() for number in numbers if _is_out_of_range(number[0])), None)


def _is_out_of_range(number: bytes) -> bool:
    if number.isdigit():
        return len(number) > sys.int_info.default_max_str_digits
    try:
        return math.isinf(float(number))
    except ValueError:
        return False
