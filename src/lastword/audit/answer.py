"""What the audit keeps of one logged call, whatever the log's format. It holds no text."""

import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Literal

from msgspec import Struct

from lastword.ending import WHOLE, Cause, Finish

Fate = Literal["whole", "repaired", "accepted", "left", "http_error", "incomplete"]
"""What the caller got. `accepted` is an ending that the caller wanted; `left`, a hang-up."""

_LONGEST_NAME = 200


class Unreadable(ValueError):
    """A record cannot be judged. The message says why, and quotes none of it."""


class Verdict(Struct, frozen=True, cache_hash=True):
    """The first ending is the provider's; the final one, after any repair, reached the caller."""

    first_finish: Finish
    first_cause: Cause | None
    finish: Finish
    cause: Cause | None
    fate: Fate

    @property
    def went_wrong(self) -> bool:
        """The first response was not whole, and the caller did not want it that way."""
        return self.first_finish not in WHOLE and self.fate not in ("accepted", "left")

    @property
    def never_whole(self) -> bool:
        return self.fate in ("incomplete", "http_error")


@cache
def verdict_of(
    first: tuple[Finish, Cause | None], final: tuple[Finish, Cause | None], fate: Fate
) -> Verdict:
    """`fate` is what applies if the final ending is not whole."""
    if final[0] in WHOLE:
        fate = "whole" if first[0] in WHOLE else "repaired"
    return Verdict(*first, *final, fate)


class Answer(Struct, gc=False):
    """The verdict on one call, and the numbers and names that findings are made from."""

    verdict: Verdict
    id: str | None = None
    time: float | None = None
    model: str | None = None
    input_tokens: int = 0
    """Like `output_tokens`, summed over the call's requests."""
    output_tokens: int = 0
    length: int | None = None
    """The output tokens of one choice: of the whole answer if there is one, else of the first."""
    label: str | None = None
    cap: int | None = None
    first_input: int | None = None
    first_length: int | None = None
    reasoning_tokens: int | None = None
    repair_tokens: int = 0
    """What the requests after the first spent."""
    raw: str | int | None = None
    categories: tuple[str, ...] = ()
    whitespace_stop: bool = False
    status: int | None = None
    upstream: str = ""
    duration: float | None = None
    """Like the two fields below, of the first request."""
    gap: float | None = None
    """The silence before a dropped stream's end; in any other stream, the longest silence."""
    characters: int | None = None
    """Of a stream's text."""
    producer: str | None = None
    """What wrote the record, where that may be a program that does not record endings."""
    unended: bool = False
    """The record has no ending. The verdict holds only if its producer records endings."""
    text_altered: bool = False
    """A logger removed or clipped the text, so the provider's reason alone decided."""
    size: int = 0
    """Of the longest text in a logger's copy, in characters."""
    is_doubtful: bool = False
    """It is broken, unless the whole log shows that a logger removes text or clips at this size."""
    if_altered: "Answer | None" = None
    """The same answer in that case; None if nothing is known of it then."""


def name_of(value: object) -> str | None:
    """A log's name for something, as valid Unicode of bounded length."""
    if type(value) is str and value.isascii():
        return value[:_LONGEST_NAME] or None
    if type(value) not in (str, int):
        return None
    # Spellings that look the same are one name.
    name = unicodedata.normalize("NFC", str(value)[:_LONGEST_NAME]).replace("\xa0", " ")
    return name.encode(errors="replace").decode() or None


def names_of(values: Iterable[object]) -> tuple[str, ...]:
    return tuple(filter(None, map(name_of, values))) if values else ()


def id_of(value: object) -> str | None:
    return str(value) if type(value) in (str, int) and value != "" else None


def count_of(value: object) -> int | None:
    """A count, which some logs write as a string or a float."""
    if type(value) is int:
        return value if 0 <= value < 10**15 else None
    if isinstance(value, str):
        return int(value) if value.isdecimal() and len(value) < 16 else None
    return int(value) if isinstance(value, float) and 0 <= value < 10**15 else None
