"""Plays a model that is asked for the rest of a JSON document in a second, whole one."""

import json
import re

from lastword.jsonscan import Expect, Frame, Scanner
from lastword.repair.seams.landmarks import shared_length
from lastword.repair.seams.structured.place import document_start
from lastword.repair.seams.structured.wording import (
    AFTER_PLACE,
    BEFORE_ARGUMENTS,
    BEFORE_NEXT,
    BEFORE_OVERLAP,
    BEFORE_PLACE,
    BEFORE_WHOLE,
    MADE_CALLS,
)

_QUOTATION = re.compile(
    rf"(?:{BEFORE_OVERLAP}|{BEFORE_PLACE.format('(?:text|place)')})(.+?)"
    rf"(?:{BEFORE_NEXT}|{AFTER_PLACE}|\Z)",
    re.DOTALL,
)
_LEFT_EMPTY = re.compile(r'Leave (".*?") and all before it ')
_EMPTY = {'"': '""', "]": "[]", "}": "{}"}
_SHORT = 120
_RECORD_SIZE = 6


def second_calls(calls: list[tuple[str, str]], instruction: str) -> list[tuple[str, str]] | None:
    """The rest of the call that the instruction names, and the calls after it."""
    made, cut_off, said = instruction.partition(BEFORE_ARGUMENTS)
    for at, (name, arguments) in enumerate(calls):
        is_made = MADE_CALLS in made and f"{name} {arguments}\n" in made
        is_named = f"Call {name}" in instruction or f"{AFTER_PLACE}{name} " in instruction
        if is_named and not is_made:
            rest = second_document(arguments, said if cut_off else "", instruction)
            return [(name, rest), *calls[at + 1 :]] if rest else None
    return None


def second_document(text: str, said: str, instruction: str) -> str | None:
    """`text` is the whole answer, and `said` begins with its first part."""
    start = document_start(text, was_asked_for=True)
    if start is None or BEFORE_WHOLE in instruction:
        return None if start is None else text
    reach = start + shared_length(text[start:], said[document_start(said, was_asked_for=True) :])
    if found := _QUOTATION.search(instruction):
        quote = found[1]
        spellings = [json.dumps(quote, ensure_ascii=plain)[1:-1] for plain in (False, True)]
        is_string = "must start with this text" in instruction or "to this text:" in found[0]
        at = max(text.rfind(each, 0, reach) for each in (spellings if is_string else [quote]))
    elif key := _LEFT_EMPTY.search(instruction):
        at = _end_of_member(text, start, reach, json.loads(key[1]))
    else:
        return None
    if at < start:
        return None
    scanner = _scanned(text, start, at)
    *outer, inner = scanner.frames
    head = "".join(_opening(text, frame) for frame in outer) + _opening(text, inner)
    if scanner.expects is Expect.COMMA_OR_CLOSE:
        head = head.removesuffix(", ")
        at += head.endswith("{") and text[at] == ","
    return "```json\n" * ("```" in text[:start]) + head + '"' * scanner.in_string + text[at:]


def _scanned(text: str, start: int, end: int) -> Scanner:
    scanner = Scanner(start)
    scanner.feed(text[start:end])
    return scanner


def _end_of_member(text: str, start: int, reach: int, key: str) -> int:
    for end in range(reach, max(start, reach - _SHORT), -1):
        for frame in reversed(_scanned(text, start, end).frames):
            if frame.children and frame.children[-1].key == key:
                return frame.children[-1].end
    return -1


def _opening(text: str, frame: Frame) -> str:
    """An open container without its earlier items. A schema makes a model keep a record's keys."""
    if frame.closer != "}":
        return "[" if frame.closer else ""
    is_map = len(frame.children) > 1 and all(text[end - 1] == "}" for _, end, _ in frame.children)
    members = [
        text[start:end]
        if end - start <= _SHORT
        else f"{json.dumps(key)}: {_EMPTY.get(text[end - 1], '0')}"
        for start, end, key in (() if is_map else frame.children[-_RECORD_SIZE:])
    ]
    open_key = "" if frame.key is None else f"{json.dumps(frame.key)}: "
    return "{" + "".join(member + ", " for member in members) + open_key
