"""Finds a tool call that the server left in the text, where no client will run it."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice

from lastword.diagnosis.quotations import announces_call, goes_on_in_prose, is_quoted
from lastword.diagnosis.text_shape import ends_sentence
from lastword.dialects import call_markup, request_facts
from lastword.dialects.call_markup import BARE_JSON, BARE_NAME
from lastword.dialects.request import Request
from lastword.jsontext import parses
from lastword.modeltext import after_thinking

MOST_TRIED = 16
"""Markup that is rejected this often is the answer's subject."""
ENOUGH_TO_TELL = 160  # characters
_TAGS = (
    ("<", call_markup.TAG),
    ("[", call_markup.SQUARE_TAG),
    ("to=functions.", call_markup.RECIPIENT),
    ("`", call_markup.CODE_FENCE),
)
_LINE_OF_JSON = re.compile(
    r"\n(?=<tools?>|functools|(?:\[\s*+)?\{\s*+[\"'](?:name|type|id|tool|function|recipient|action))"
)
_LINE_OF_NAME = re.compile(r"\n(?=\[?[\w.:-]++[({\[])")
_LAST_FENCE = re.compile(r"```(?:json|xml)?\s*+(?=[<\[{])(?!.*```\s*\S)", re.DOTALL)
_SHORTEST_COPY = 40


def markup_start(text: str, request: Request | None) -> int | None:
    """Where a leaked call begins in an answer's text, if the caller expects a real call."""
    if request is None or not request_facts.has_tools(request):
        return None
    answer = _after_reasoning(text).lstrip()
    at = _Search(answer, request).first()
    if at is None and "```" in answer:
        at = _fenced_call(answer, request)
    if at is None or request_facts.forbids_calls(request):
        return None
    return len(text) - len(answer) + at


def may_be_example(text: str, start: int) -> bool:
    """Whether the call at `start` has no tag and follows prose, which more prose might follow."""
    is_bare = text.startswith("```", start) or BARE_JSON.match(text, start) is not None
    return is_bare and bool(after_thinking(text[:start]).strip())


def _after_reasoning(text: str) -> str:
    """A chat template can open the tag itself, so that the text has only the closing one."""
    thoughts, _, answer = text.partition("</think>")
    return answer if answer.strip() and "<think>" not in thoughts else after_thinking(text)


def _fenced_call(answer: str, request: Request) -> int | None:
    """A call in a code block counts if the block ends the answer, and was meant to be run."""
    start = answer.rfind("```", 0, len(answer.rstrip().removesuffix("```")))
    if start < 0 or not (fence := _LAST_FENCE.match(answer, start)):
        return None
    before = answer[:start]
    if before and not (announces_call(before) or request_facts.forces_call(request)):
        return None
    search = _Search(answer[fence.end() :], request, is_alone=not before)
    return start if search.first() == 0 else None


class _Search:
    """Owns one text, and decides for each piece of markup in it whether it is a leaked call."""

    def __init__(self, text: str, request: Request, *, is_alone: bool = True) -> None:
        """`is_alone` says that nothing comes before this text in the answer."""
        self.text, self.request, self.is_alone = text, request, is_alone

    def first(self) -> int | None:
        return min(self._leaks(), default=None)

    def _leaks(self) -> Iterator[int]:
        text = self.text
        for sign, pattern in _TAGS:
            if sign in text:
                yield from (tag.start() for tag in self._tried(pattern) if self._opens_call(tag))
        if "<" in text:
            yield from self._elements()
        if self.request.wants_json:
            return
        if "{" in text:
            calls = [call_markup.NAME_LAST.match(text), *self._lines(_LINE_OF_JSON, BARE_JSON)]
            yield from (call.start() for call in calls if call and self._is_bare_call(call))
        named = self._lines(_LINE_OF_NAME, BARE_NAME)
        yield from (call.start() for call in named if self._is_named_call(call))

    def _tried(self, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        return islice(pattern.finditer(self.text), MOST_TRIED)

    def _lines(self, starts: re.Pattern[str], pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        places = chain([0], (line.end() for line in self._tried(starts)))
        return filter(None, (pattern.match(self.text, at) for at in places))

    @cached_property
    def _names(self) -> frozenset[str]:
        return request_facts.tool_names(self.request)

    def _opens_call(self, tag: re.Match[str]) -> bool:
        at, rest = tag.start(), self.text[tag.end() :].lstrip()
        if not (names := self._names) or self._is_meant_as_text(at, tag[0]):
            return False
        is_special_token = tag[0][1] in "|｜"
        if at == 0 and self.is_alone:
            # Other XML has such elements too, but then with no parameters.
            has_arguments = tag[0].endswith('"') and "param" in rest[:ENOUGH_TO_TELL]
            if is_special_token or has_arguments or tag[0][-1] in "=]" or rest[:1] in "{[<":
                return True
        if rest.startswith(tuple(names)):
            return True
        if len(rest) < ENOUGH_TO_TELL and not ends_sentence(rest) and "</" not in rest:
            # It was cut, perhaps before the name.
            opens = rest[:1] in "{[<" or any(name.startswith(rest) for name in names)
            return opens and (bool(rest) or self.text[at - 1] == "\n" or is_special_token)
        return rest[:1] in "{[<" and any(name in rest for name in names)

    def _elements(self) -> Iterator[int]:
        """Tags that only the name of an argument shows to be a call."""
        for tag in chain(self._tried(call_markup.ARGUMENT_TAG), self._tried(call_markup.ELEMENT)):
            at, name = tag.start(), tag.groupdict().get("name")
            names = self._names & {name} if name else self._names
            known = (request_facts.argument_names(self.request, each) for each in names)
            markup = f"<{name}" if name else tag[0].removesuffix(tag["key"])
            if any(tag["key"] in keys for keys in known) and not self._is_meant_as_text(at, markup):
                yield at

    def _is_bare_call(self, call: re.Match[str]) -> bool:
        at, key, is_offered = call.start(), call["key"], call["name"] in self._names
        if not key:
            is_all = len(self.text[call.end() :].strip(' \n,}]"`')) < len("parameters")
            return at == 0 and is_offered and is_all and not self._is_taught('"name"')
        if not is_offered:
            return at == 0 and self._misnames_tool(call)
        if at and (goes_on_in_prose(self.text, at) or parses(self.text)):
            return False
        return not self._is_meant_as_text(at, key)

    def _misnames_tool(self, call: re.Match[str]) -> bool:
        """Then the call must be all that the model wrote, and be unlike a document asked for."""
        word = call["key"][1:]
        if not (self.is_alone and self._names and word in ("arguments", "parameters")):
            return False
        is_list = self.text[call.end() :].lstrip("\"': ").startswith("[")
        return not (is_list or '"properties"' in self.text or self._is_taught(word))

    def _is_named_call(self, call: re.Match[str]) -> bool:
        at, name, text = call.start(), call["name"], self.text.rstrip("` \n")
        if name not in self._names:
            return False
        is_cut = sum(map(text[at:].count, "({")) > sum(map(text[at:].count, ")}"))
        if not (is_cut or text.endswith((")", "]", "}"))) or ends_sentence(text):
            return False
        # A line of a program looks the same, but does not follow a sentence.
        if at and not (call["lead"] or ends_sentence(text[:at].rstrip())):
            return False
        return not self._is_meant_as_text(at, self.text[at : call.end("name") + 1])

    def _is_meant_as_text(self, at: int, markup: str) -> bool:
        if is_quoted(self.text, at) or self._is_taught(markup):
            return True
        copy = self.text[at : at + ENOUGH_TO_TELL].rstrip()
        results = request_facts.tool_results(self.request)
        return len(copy) >= _SHORTEST_COPY and any(copy in result for result in results)

    def _is_taught(self, markup: str) -> bool:
        """A caller whose prompt shows the markup reads it out of the text itself."""
        return any(markup in text for text in request_facts.instructions(self.request))
