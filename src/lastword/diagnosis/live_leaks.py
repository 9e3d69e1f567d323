"""Says which text of a live stream must wait, since it may be the start of a leaked call."""

import re
from bisect import bisect_left
from functools import cached_property

from lastword.diagnosis.leaks import ENOUGH_TO_TELL, MOST_TRIED, markup_start
from lastword.dialects.call_markup import OPENING, UNDECIDED, line_openings
from lastword.dialects.request import Request
from lastword.dialects.request_facts import has_tools, tool_names

_MAY_OPEN = re.compile(r"[<\[{`\n]")


class LeakWatch:
    """Owns the end of a live stream's text."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._pieces = ["\n"]
        self._undecided = "\n"
        """The end of the text, if more of it could make that an opening, and one more character."""
        self._since_opening: int | None = None
        self._next_look = ENOUGH_TO_TELL
        self._tries_left = MOST_TRIED

    def holds(self, piece: str) -> bool:
        """Takes the next piece of text. While this is true, that piece must wait."""
        self._pieces.append(piece)
        if self._since_opening is not None:
            self._since_opening += len(piece)
            if self._still_leaks(self._since_opening):
                return True
        if not (self._undecided or _MAY_OPEN.search(piece)) or not self._tries_left:
            return False
        # The earlier character shows whether the rest begins its line.
        window = (self._undecided or self._pieces[-2][-1:]) + piece
        lines = window.split("\n")[1:]
        if OPENING.search(window, 1) or any(line.startswith(self._openings) for line in lines):
            self._since_opening, self._undecided = 0, ""
            return True
        if rest := UNDECIDED.search(window, max(1, len(window) - ENOUGH_TO_TELL)):
            self._undecided = window[rest.start() - 1 :]
        elif lines and self._may_become_opening(lines[-1]):
            self._undecided = "\n" + lines[-1]
        else:
            self._undecided = ""
        return len(self._undecided) > 1

    @cached_property
    def _openings(self) -> tuple[str, ...]:
        return tuple(line_openings(tool_names(self._request)))

    def _may_become_opening(self, line: str) -> bool:
        at = bisect_left(self._openings, line)
        return at < len(self._openings) and self._openings[at].startswith(line)

    def _still_leaks(self, size: int) -> bool:
        if size < self._next_look:
            return True
        if markup_start("".join(self._pieces), self._request) is not None:
            self._next_look = 2 * size
            return True
        self._since_opening, self._next_look = None, ENOUGH_TO_TELL
        self._tries_left -= 1
        return False


def leak_watch(request: Request) -> LeakWatch | None:
    """None if nothing in the answer to this request could be a leaked call."""
    return LeakWatch(request) if has_tools(request) else None
