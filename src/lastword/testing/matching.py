"""Works out which turn of the script a request is for, and where in that turn it takes up."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from lastword.repair.seams.calls import ASK_AGAIN
from lastword.repair.seams.continuation import PROBE_PREFILL, PROBE_QUESTION
from lastword.repair.seams.landmarks import shared_length
from lastword.testing.dialects.composer import Composer, Message
from lastword.testing.parts import second_calls, second_document
from lastword.testing.received import Kind
from lastword.testing.script import Turn
from lastword.testing.unscripted import unscripted_turn

_COUNTING = PROBE_PREFILL + " 5, 6, 7, 8, 9, 10"
_GO_ON = re.compile(r"continue|go on|carry on|keep going|resume", re.IGNORECASE)
_SHORTEST_TAIL = 8
_OPENING = 16
_MAX_UNFINISHED = 1024
_TAIL_SLACK = 32


@dataclass
class Progress:
    """One conversation's progress through a turn."""

    turn: Turn
    key: tuple[object, ...] = ()
    """What, beside the prompt, the turn was made for."""
    prompt: str = ""
    """The text of the conversation that the turn answers."""
    length: int = 0
    """Its number of messages."""
    paused: bool = False
    missing: list[int] = field(default_factory=list)
    """The choices that were not whole."""


class Match(NamedTuple):
    """The turn that a request is for, and where in it the reply starts."""

    progress: Progress
    kind: Kind
    said: str = ""
    """The answer so far, as the request has it."""
    start: int = 0
    """How much of the turn's text that is."""
    tail: str = ""
    """What the reply is to repeat first."""
    calls: list[tuple[str, str]] | None = None
    """The calls to make, if they are not the turn's."""


class TurnMatcher:
    """Owns the script's turns, and the conversations that have not finished theirs."""

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self._openings: list[Turn] = []
        """The turns that do not wait for a tool's result."""
        self._opened = 0
        self._served: set[Turn] = set()
        self._callers: dict[str, Turn] = {}
        """By the id, and by the name, of each call made."""
        self._unfinished: list[Progress] = []

    def add(self, turn: Turn) -> None:
        self.turns.append(turn)
        self._unfinished.clear()
        earlier = self.turns[-2:-1]
        if not earlier or not earlier[0].calls or earlier[0] in self._served:
            self._openings.append(turn)

    def match(
        self, composer: Composer, messages: list[Message], fault: str, arm: Callable[[Turn], object]
    ) -> Match:
        """`arm` is given an unscripted turn when it is made."""
        if [message.text for message in messages[-2:]] == [PROBE_QUESTION, PROBE_PREFILL]:
            return Match(Progress(Turn(_COUNTING)), "probe", PROBE_PREFILL, len(PROBE_PREFILL))
        prompt, bare = _text_of(messages), composer.bare_prompt
        # Without a script, the same prompt with other tools or another format is another turn.
        wants = (composer.tools(), composer.request.wants_json, composer.schema())
        key = () if self.turns else (fault, *wants)
        for progress in reversed(self._unfinished):
            follows = progress.key == key and prompt.startswith(progress.prompt)
            if follows and (match := _takes_up(progress, messages, prompt, bare)):
                return match
        after_tool = messages[-1].role == "tool"
        turns = self.turns or [unscripted_turn(composer, after_tool)]
        # A client may also bring part of an answer that was cut on its way, by a proxy say.
        for turn in turns:
            progress = Progress(turn, key)
            match = _in_prompt(progress, prompt) if bare else _continues(progress, messages)
            if match and (match.kind == "parts" or 0 < match.start < len(turn.texts[0])):
                question = messages[: -1 if match.kind == "prefill" else -2]
                return match if bare else self._begin(match, question)
        if self.turns:
            turn = (after_tool and self._after_result(messages)) or self._next_opening()
        else:
            arm(turn := turns[0])
        progress = Progress(turn, key)
        if messages[-1].role == "assistant":
            return self._begin(Match(progress, "prefill", messages[-1].text), messages[:-1])
        return self._begin(Match(progress, "tool_result" if after_tool else "answer"), messages)

    def served(self, progress: Progress, calls: list[str], *, over: bool) -> None:
        if progress.turn in self.turns:
            self._served.add(progress.turn)
            self._callers |= dict.fromkeys(calls, progress.turn)
        if over:
            self._unfinished = [other for other in self._unfinished if other is not progress]

    def _begin(self, match: Match, question: list[Message]) -> Match:
        match.progress.prompt, match.progress.length = _text_of(question), len(question)
        self._unfinished.append(match.progress)
        del self._unfinished[:-_MAX_UNFINISHED]
        return match

    def _next_opening(self) -> Turn:
        self._opened = min(self._opened + 1, len(self._openings))
        return self._openings[self._opened - 1]

    def _after_result(self, messages: list[Message]) -> Turn | None:
        calls = [call for message in messages[-2:] for call in message.calls + message.results]
        callers = [self._callers[call] for call in calls if call in self._callers]
        callers += [turn for turn in self.turns if turn.calls]
        if not callers:
            return None
        following = self.turns[self.turns.index(callers[0]) + 1 :]
        return following[0] if following else Turn("Done.")


def _text_of(messages: list[Message]) -> str:
    return "\0".join("".join(message.results) + message.text for message in messages)


def _takes_up(progress: Progress, messages: list[Message], prompt: str, bare: bool) -> Match | None:
    """The match, if this request sends an unfinished one again or asks for the rest of it."""
    added = len(messages) - progress.length
    if added in (0, 1, 2) and (match := _in_parts(progress, prompt)):
        return match
    if added:
        return _continues(progress, messages) if added in (1, 2) else None
    text, rest = progress.turn.texts[0], prompt[len(progress.prompt) :]
    if bare and rest and text.startswith(rest):
        return Match(progress, "continue", rest, len(rest))
    if bare and (match := _in_prompt(progress, rest)):
        return match
    # An instruction may have been added, but "Question 10" is not "Question 1" again.
    if rest[:1].strip():
        return None
    return Match(progress, "tool_result" if messages[-1].role == "tool" else "answer")


def _in_parts(progress: Progress, prompt: str) -> Match | None:
    """The match, if the request asks for the rest of JSON or of a call in the same shape."""
    turn, rest = progress.turn, prompt[len(progress.prompt) :]
    said, _, instruction = rest.strip("\0").rpartition("\0")
    if calls := second_calls(turn.calls, instruction):
        return Match(progress, "parts", start=len(turn.texts[0]), calls=calls)
    if text := second_document(turn.texts[0], said or instruction, instruction):
        return Match(progress, "parts", said, len(turn.texts[0]), text)
    return None


def _in_prompt(progress: Progress, prompt: str) -> Match | None:
    """For APIs without turns, where the answer so far and any instruction extend the prompt."""
    text = progress.turn.texts[0]
    if (at := prompt.find(text[:_OPENING])) < 0:
        return None
    said = text[: shared_length(text, prompt[at:])]
    if at + len(said) == len(prompt):
        return Match(progress, "continue", said, len(said))
    return _quoted(progress, prompt[at + len(said) :], len(said))


def _continues(progress: Progress, messages: list[Message]) -> Match | None:
    text, last = progress.turn.texts[0], messages[-1]
    if last.role == "assistant":
        return Match(
            progress, "resume" if progress.paused else "prefill", last.text, _reach(text, last.text)
        )
    if last.role != "user" or len(messages) < 2 or messages[-2].role != "assistant":
        return None
    said = messages[-2].text
    start = _reach(text, said)
    # After a reply that strayed, what was said is no longer the start of the text.
    reach = start or (len(said) if text[:_OPENING] in said else 0)
    if second := second_document(text, said, last.text):
        return Match(progress, "parts", said, len(text), second)
    if last.text.startswith(ASK_AGAIN):
        return Match(progress, "continue", said, len(text))
    if match := _quoted(progress, last.text, reach):
        return match
    return Match(progress, "continue", said, start) if start and _GO_ON.search(last.text) else None


def _reach(text: str, said: str) -> int:
    """How much of `text` has been said, perhaps after a prefill of the caller's own."""
    if text.startswith(said):
        return len(said)
    at = said.find(text[:_OPENING])
    return len(said) - at if at >= 0 and text.startswith(said[at:]) else 0


def _quoted(progress: Progress, instruction: str, reach: int) -> Match | None:
    """Finds the longest end of the instruction in the part of the text that has been said."""
    text = progress.turn.texts[0]
    instruction, said = instruction.rstrip(), text[:reach]
    low, high = 0, min(len(instruction), len(said))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if instruction[-middle:] in said else (low, middle - 1)
    tail = instruction[len(instruction) - low :]
    # The instruction's own last characters may match by chance.
    tail = tail[tail.find("\n\n", 0, 4) + 1 :].lstrip()
    end = said.rfind(tail) + len(tail)
    if len(tail) < _SHORTEST_TAIL or end < len(said.rstrip()) - _TAIL_SLACK:
        return None
    return Match(progress, "quote", said, end, tail)
