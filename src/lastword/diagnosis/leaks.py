"""Finds a tool call that the server left in the text, where no client will run it."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice

from lastword.diagnosis.text_shape import ends_sentence
from lastword.dialects.call_markup import (
    BARE_JSON,
    BARE_PYTHON,
    CODE_FENCE,
    OPENING,
    RECIPIENT,
    SQUARE_TAG,
    TAG,
    UNDECIDED,
)
from lastword.dialects.request import Request
from lastword.dialects.request_facts import forbids_calls, has_tools, instructions, tool_names
from lastword.modeltext import after_thinking

_MOST_TRIED = 16
"""Markup that is rejected this often is the answer's subject."""
_LINE_OF_JSON = re.compile(r'\n(?=(?:\[\s*+)?\{\s*+"(?:name|type|id|tool|function|recipient))')
_ONLY_A_FENCE = re.compile(r"```(?!tool_code)(?:json|xml)?\s*+(?!.*```\s*\S)", re.DOTALL)
_CLOSER_THEN_PROSE = re.compile(r"(?:</[^<>\s]{1,40}>|\}[}\]])[.,]?\s{1,4}\w{1,24} \w{1,24} \w")
_MAY_OPEN = re.compile(r"[<\[{`]")
_ENOUGH_TO_TELL = 160  # characters


def markup_start(text: str, request: Request | None) -> int | None:
    """Where a leaked call begins in an answer's text, if the caller expects a real call."""
    if request is None or not has_tools(request):
        return None
    answer = after_thinking(text).lstrip()
    fence = _ONLY_A_FENCE.match(answer)
    at = _Search(answer[fence.end() :] if fence else answer, request).first()
    if at is None or (fence and at):
        return None
    return len(text) - len(answer) + at


def may_be_example(text: str, start: int) -> bool:
    """Whether the markup at `start` is bare JSON after prose, which more prose might follow."""
    return BARE_JSON.match(text, start) is not None and bool(after_thinking(text[:start]).strip())


class _Search:
    """Owns one text, and decides for each piece of markup in it whether it is a leaked call."""

    def __init__(self, text: str, request: Request) -> None:
        self.text, self.request = text, request

    def first(self) -> int | None:
        at = min(self._leaks(), default=None)
        return None if at is None or forbids_calls(self.request) else at

    def _leaks(self) -> Iterator[int]:
        text = self.text
        for first, pattern in (("<", TAG), ("[", SQUARE_TAG), ("=", RECIPIENT), ("`", CODE_FENCE)):
            if first in text:
                tags = islice(pattern.finditer(text), _MOST_TRIED)
                yield from (tag.start() for tag in tags if self._opens_call(tag))
        if "{" in text and not self.request.wants_json:
            lines = (found.end() for found in _LINE_OF_JSON.finditer(text))
            for at in islice(chain([0], lines), _MOST_TRIED):
                if (call := BARE_JSON.match(text, at)) and self._is_bare_call(call):
                    yield at
                    break
        if (call := BARE_PYTHON.match(text)) and call["name"] in self._names:
            is_all = ends_sentence(text) == text.rstrip().endswith("```")
            if is_all and not self._is_taught(call["name"] + "("):
                yield 0

    @cached_property
    def _names(self) -> frozenset[str]:
        return tool_names(self.request)

    def _opens_call(self, tag: re.Match[str]) -> bool:
        at, rest = tag.start(), self.text[tag.end() :].lstrip()
        if not (names := self._names) or self._is_quoted(at) or self._is_taught(tag[0]):
            return False
        is_special_token = tag[0][1] in "|｜"
        if at == 0 and (is_special_token or tag[0].endswith(("=", '"', "]")) or rest[:1] in "{[<"):
            return True
        if rest.startswith(tuple(names)):
            return True
        if len(rest) < _ENOUGH_TO_TELL and not ends_sentence(rest) and "</" not in rest:
            # It was cut, perhaps before the name.
            opens = rest[:1] in "{[<" or any(name.startswith(rest) for name in names)
            return opens and (bool(rest) or self.text[at - 1] == "\n" or is_special_token)
        return rest[:1] in "{[<" and any(name in rest for name in names)

    def _is_bare_call(self, call: re.Match[str]) -> bool:
        at, is_offered = call.start(), call["name"] in self._names
        if not call["arguments"]:
            is_all = len(self.text[call.end() :].strip(' \n,}]"`')) < len("parameters")
            return at == 0 and is_offered and is_all and not self._is_taught('"name"')
        # A model may misname the tool, but then the call must be all that it wrote.
        if not (is_offered or (at == 0 and self._names)) or self._is_quoted(at):
            return False
        key = call["arguments"].lstrip(", \n")
        return not ((at and self._goes_on_in_prose(at)) or self._is_taught(key))

    def _is_quoted(self, at: int) -> bool:
        """Whether it is in a code block, in backticks, or in the middle of a sentence."""
        before = self.text[:at]
        line = before.rpartition("\n")[2].strip()
        if before.count("```") % 2 or line.count("`") % 2:
            return True
        return bool(line) and not ends_sentence(line) and self._goes_on_in_prose(at)

    def _goes_on_in_prose(self, at: int) -> bool:
        return ends_sentence(self.text) or _CLOSER_THEN_PROSE.search(self.text, at) is not None

    def _is_taught(self, markup: str) -> bool:
        """A caller whose prompt shows the markup reads it out of the text itself."""
        return any(markup in text for text in instructions(self.request))


class LeakWatch:
    """Owns the end of a live stream's text, and says when that may begin a leaked call."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._pieces = ["\n"]
        self._undecided = ""
        """The end of the text, if more of it could make that an opening."""
        self._since_opening: int | None = None
        self._next_look = _ENOUGH_TO_TELL
        self._tries_left = _MOST_TRIED

    def holds(self, piece: str) -> bool:
        """Takes the next piece of text. While this is true, that piece must wait."""
        self._pieces.append(piece)
        if self._since_opening is not None:
            self._since_opening += len(piece)
            if self._still_leaks(self._since_opening):
                return True
        if not (self._undecided or _MAY_OPEN.search(piece)) or not self._tries_left:
            return False
        # One earlier character shows whether a bracket begins its line.
        window = (self._undecided or self._pieces[-2][-1:]) + piece
        if OPENING.search(window, 1):
            self._since_opening, self._undecided = 0, ""
            return True
        rest = UNDECIDED.search(window, max(1, len(window) - _ENOUGH_TO_TELL))
        self._undecided = window[rest.start() - 1 :] if rest else ""
        return rest is not None

    def _still_leaks(self, size: int) -> bool:
        if size < self._next_look:
            return True
        if markup_start("".join(self._pieces), self._request) is not None:
            self._next_look = 2 * size
            return True
        self._since_opening, self._next_look = None, _ENOUGH_TO_TELL
        self._tries_left -= 1
        return False


def leak_watch(request: Request) -> LeakWatch | None:
    """None if nothing in the answer to this request could be a leaked call."""
    return LeakWatch(request) if has_tools(request) else None
