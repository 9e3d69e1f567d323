"""Where a second document takes up the first, and the overlap that proves the place."""

import re
from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

import msgspec

from lastword.jsonscan import Child, Frame, Scanner, unescaped
from lastword.jsontext import dumps, loads
from lastword.repair.seams import landmarks
from lastword.repair.seams.structured.place import Place

_USUAL_COST = 240  # characters that are written twice
_LONGEST_OVERLAP = 64  # items
_SHORTEST_RECORD = 80  # characters, below which the whole document is asked for again
MAP_SIZE = 6  # members, from which an object is more like a list than a record
_SHORTEST_STRING = 24
_QUOTED_LETTERS = 12
_LONG_LINE = 160

_sorted = msgspec.json.Encoder(order="sorted").encode
_BREAK = re.compile(r"(?<=[.!?] )|(?<=[。！？])")


class Level(Enum):
    """What the second document carries on."""

    ITEMS = auto()
    MEMBERS = auto()
    STRING = auto()
    WHOLE = auto()
    """Nothing is left out: it is the first document again."""


class Anchor(NamedTuple):
    """The open list, object or string that is carried on, and how much of it is repeated."""

    level: Level
    depth: int
    """The index of its frame, or for a string of the frame that holds it."""
    end: int
    """Where the overlap ends in the text."""
    quote: str = ""
    """The overlap as the model is shown it. Empty if a last member is too long to repeat."""
    items: int = 0
    """How many items that is."""
    passed_over: int = 0
    """How many whole items lie between the overlap and the cut."""


def spelling_of(value: str) -> str:
    """One spelling for all the ways to write a value."""
    decoded = loads(value)
    try:
        return _sorted(decoded).decode()
    except UnicodeEncodeError:  # Half of a surrogate pair.
        return dumps(decoded).decode()


def member(text: str, child: Child) -> str:
    return spelling_of("{" + text[child.start : child.end] + "}")


def items_of(place: Place, frame: Frame) -> list[str]:
    """The spellings of a list's whole items. Each settled one is worked out once in a call."""
    known, text = place.known_items(frame.start if frame.closer else -1), place.text
    items = known[: len(frame.children)]
    for start, end, _ in frame.children[len(items) :]:
        items.append(spelling_of(text[start:end]))
        if end <= place.settled:
            known.append(items[-1])
    return items


def string_of(place: Place, scanner: Scanner) -> str:
    """What the open string has said."""
    return unescaped(place.text[scanner.string_start : scanner.position])


def anchor_for(place: Place, scanner: Scanner, *, tight: bool, earlier: bool) -> Anchor:
    """The most natural anchor that leaves the next part most of its room for new text.

    `tight` says that the latest reply ran out of room. With `earlier`, a list's overlap ends before
    its last whole item.
    """
    size = place.part_size
    usual = min(_USUAL_COST, size * 2 // 3) if tight else _USUAL_COST
    affordable = max(usual, size // 16) * (1 + earlier)
    cheapest = Anchor(Level.WHOLE, 0, place.start), scanner.position - place.start
    for anchor in _anchors(place, scanner, affordable, earlier):
        cost = scanner.position - anchor.end + len(anchor.quote)
        if cost <= affordable:
            return anchor
        cheapest = min(cheapest, (anchor, cost), key=lambda each: each[1])
    return cheapest[0]


def _anchors(place: Place, scanner: Scanner, affordable: int, earlier: bool) -> Iterator[Anchor]:
    """Lists and maps from the outside in, then the string, then records."""
    records, has_siblings = [], False
    for depth, frame in enumerate(scanner.frames):
        # A reply that begins an outer list again must not meet the overlap in an earlier item.
        search_from = 0 if has_siblings else None
        if frame.children and frame.closer == "}":
            anchor = _members(place, frame, depth, affordable)
            if _is_first(place, frame.children[-1].start, anchor.end, search_from):
                records.append(anchor)
                if len(frame.children) >= MAP_SIZE:
                    yield anchor
        elif frame.children:
            has_siblings = True
            before = replace(frame, children=frame.children[:-1]) if earlier else frame
            if before.children and (found := _items(place, before, depth, search_from)):
                yield found._replace(passed_over=int(earlier))
    if scanner.in_string:
        end = scanner.position
        start = max(scanner.string_start, end - _LONG_LINE)
        quote = _quote(string_of(place, scanner))
        if quote and _is_first(place, start, end, 0 if has_siblings else None):
            yield Anchor(Level.STRING, len(scanner.frames) - 1, end, quote)
    yield from (record for record in records if record.end - place.start > _SHORTEST_RECORD)


def _is_first(place: Place, start: int, end: int, search_from: int | None) -> bool:
    return search_from is None or place.text.find(place.text[start:end], search_from) == start


def _members(place: Place, frame: Frame, depth: int, affordable: int) -> Anchor:
    start, end, _ = frame.children[-1]
    is_short = end - start <= affordable * 3 // 4
    return Anchor(Level.MEMBERS, depth, end, place.text[start:end] if is_short else "")


def _items(place: Place, frame: Frame, depth: int, search_from: int | None) -> Anchor | None:
    """Among equal items, the overlap must fit in one place only, and must not fit shifted."""
    items, end = items_of(place, frame), frame.children[-1].end
    lines = "\n" + "\n".join(items) + "\n"
    for count in range(1, min(len(items), _LONGEST_OVERLAP) + 1):
        overlap, start = items[-count:], frame.children[-count].start
        wanted = "\n" + "\n".join(overlap) + "\n"
        is_unique = lines.find(wanted) == len(lines) - len(wanted)
        if is_unique and not can_shift(overlap) and _is_first(place, start, end, search_from):
            return Anchor(Level.ITEMS, depth, end, place.text[start:end], count)
    return None


def can_shift(items: list[str]) -> bool:
    """Whether some end of the items is also their beginning."""
    starts = (at for at in range(1, len(items)) if items[at] == items[0])
    return any(items[at:] == items[: len(items) - at] for at in starts)


def _quote(string: str) -> str | None:
    """The string's last whole line and what follows it; in a long line, its last sentence."""
    body = string.rstrip()
    needed = landmarks.unique_end(body, _QUOTED_LETTERS)
    if needed is None or len(body) < _SHORTEST_STRING:
        return None
    latest = len(body) - len(needed)
    earliest = max(0, latest - _LONG_LINE)
    line = body.rfind("\n", 0, len(body)) + 1
    # A model may leave out the first line's indentation, so a second line must show it.
    if line and ("\n" not in string[len(body) :] or body[line].isspace()):
        latest = min(latest, len(body[:line].rstrip()) - 1)
    start = body.rfind("\n", 0, max(latest, 0)) + 1
    if start < earliest and (latest < line - 1 or start == line):
        sentences = [found.end() for found in _BREAK.finditer(body, earliest, latest + 1)]
        word = body.rfind(" ", earliest, latest) + 1
        start = max((at for at in sentences if at <= latest), default=word or latest)
    return body[start:].lstrip()
