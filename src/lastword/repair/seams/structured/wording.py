"""The turns that ask for the rest of a document in the same shape."""

import json
from collections.abc import Sequence

from lastword.jsonscan import Frame, Scanner
from lastword.jsontext import Json
from lastword.modeltext import after_thinking
from lastword.repair.seams.structured.anchor import MAP_SIZE, Anchor, Level
from lastword.repair.seams.structured.place import Place

MADE_CALLS = "You have made these calls. Do not make them again:\n"
BEFORE_ARGUMENTS = " was already sent:\n"
BEFORE_PLACE = "So skip to this {}:\n"
AFTER_PLACE = "\n\nNow call "
BEFORE_OVERLAP = "after it:\n"
BEFORE_NEXT = "\nThe next one begins: "
BEFORE_WHOLE = "Your JSON must begin exactly like this, and go on from there:\n"


def said(place: Place, scanner: Scanner, anchor: Anchor, tool: str | None) -> str | None:
    """The answer up to the end of the overlap. As the assistant's turn, its brackets are closed."""
    if anchor.level is Level.WHOLE:
        return None
    if tool:  # Shown a closed call in the user's turn, a model makes that very call.
        return f"{place.text[: anchor.end].lstrip()}…"
    closers = "".join(frame.closer for frame in scanner.frames[anchor.depth :: -1])
    quote = '"' if anchor.level is Level.STRING else ""
    fence = "\n```" if place.is_fenced else ""
    return after_thinking(place.text[: anchor.end]).lstrip() + quote + closers + fence


def instruction(
    place: Place,
    scanner: Scanner,
    anchor: Anchor,
    schema: Json | None,
    tool: str | None,
    *,
    insists: bool,
) -> str:
    """With `insists`, the model is shown that a next entry had begun, however little it says."""
    shown = place.text[anchor.end : scanner.position].strip(", \r\n\t")
    if anchor.level is Level.WHOLE:
        return (f"Call {tool}. " if tool else "") + BEFORE_WHOLE + shown
    frames = scanner.frames[: anchor.depth + 1]
    outer = frames if anchor.level is Level.STRING else frames[:-1]
    name = _name(outer)
    again = f"Call {tool} again" if tool else "Reply in the same format"
    sentences = []
    for depth, frame in enumerate(outer):
        if (frame.closer != "}" and frame.children) or (not depth and place.has_lines):
            sentences.append(
                f"Begin {_name(outer[:depth])} with the unfinished entry, and go on to its end."
            )
    if _has_later_fields(frames, schema):
        later = "Give its other arguments too, for" if tool else "Later fields are about"
        sentences.append(f"{later} the whole answer, both parts together.")
    if place.is_fenced and schema is None:
        sentences.append("After the code block, write whatever else your answer was to have.")
    says_something = (insists and shown) or _says_something(scanner, anchor, shown)
    has_begun = anchor.level is not Level.STRING and says_something
    begun = BEFORE_NEXT + shown if has_begun else ""
    if tool and anchor.quote:
        # If the quotation comes last, a model that calls a tool tends to stop with it.
        skip = BEFORE_PLACE.format("text" if anchor.level is Level.STRING else "place")
        ask = f"{tool} with that and all the remaining {name} after it, to the very end."
        return " ".join([f"\n{skip}{anchor.quote}{begun}{AFTER_PLACE}{ask}", *sentences])
    opening = f"{name[0].upper()}{name[1:]} is not finished. {again} with the rest of it."
    return " ".join([opening, *sentences, _start(anchor, name, frames[-1])]) + begun


def _start(anchor: Anchor, name: str, frame: Frame) -> str:
    if anchor.level is Level.STRING:
        start = f"{name} must start with this text, unchanged, followed by all that comes "
    elif anchor.level is Level.MEMBERS and not anchor.quote:
        last = _quoted(frame.children[-1].key)
        # A schema makes the model write each of a record's fields.
        what = "out" if len(frame.children) >= MAP_SIZE else "empty"
        return f"Leave {last} and all before it {what}, and go on with the next field."
    elif anchor.items > 1:
        start = f"Start {name} with this run of entries, unchanged, followed by all that come "
    else:
        start = f"The first entry of {name} must be this one, unchanged, followed by all that come "
    return start + BEFORE_OVERLAP + anchor.quote


def _name(outer: Sequence[Frame]) -> str:
    """What to call the value that is open inside these frames."""
    if not outer:
        return "the list of lines"
    if outer[-1].key is not None:
        return _quoted(outer[-1].key)
    return "the JSON" if len(outer) == 1 else "the last inner entry"


def _quoted(key: str | None) -> str:
    return json.dumps(key, ensure_ascii=False)


def _has_later_fields(frames: Sequence[Frame], schema: Json | None) -> bool:
    if len(frames) < 2 or frames[1].closer != "}":
        return False
    if not isinstance(properties := (schema or {}).get("properties"), dict):
        return True
    return bool(properties.keys() - {frames[1].key} - {child.key for child in frames[1].children})


def _says_something(scanner: Scanner, anchor: Anchor, shown: str) -> bool:
    """Whether what follows the overlap holds more than the keys that every record has."""
    inner = scanner.frames[anchor.depth + 1 :]
    if scanner.in_string and scanner.position > scanner.string_start:
        return True
    is_open_scalar = bool(scanner.unread) or (not inner and len(shown) > 1)
    is_new_key = (anchor.level is Level.MEMBERS or anchor.passed_over > 0) and len(shown) > 1
    return is_open_scalar or is_new_key or any(frame.children for frame in inner)
