"""Everything that is known about one choice, in the form that the rules ask about."""

import re
from collections.abc import Mapping

from msgspec import Struct, structs

from lastword.dialects.reader import Call, Choice, Reader
from lastword.dialects.reasons import Meaning, meaning_of
from lastword.dialects.request import Request
from lastword.ending import Cause, Finish, ToolCall, Usage
from lastword.jsontext import dumps, loads
from lastword.modeltext import is_thinking

LEAST_TELLING_CAP = 8
"""Below this, a whole one-word answer often fills the cap."""

_SENTENCE_END = re.compile(r"""[.!?…。！？؟।](?:["'”’»)\]）」』*_`]|\[\d+\])*\Z|\n\s*```\Z""")
_NEAR_CAP = 1.1
_ITEM_OR_LINK = re.compile(r"\A(?:[-*+•#]|\d+[.)])|://\S*\Z")
_LIST_MARKER = re.compile(r"(?:^|\n)[\s#*]*\d+\.\Z")


class Evidence(Struct):
    reader: Reader
    choice: Choice
    request: Request | None
    reasons: Mapping[str, str]
    usage: Usage
    text: str
    broke: Cause | None = None
    """How the transport failed, if it did."""
    calls: tuple[ToolCall, ...] = ()
    has_broken_call: bool = False
    period: int | None = None
    """Of the loop, if one was found."""

    def meaning(self, reason: str | int) -> Meaning | None:
        if self.reasons and (finish := self.reasons.get(str(reason))):
            return Meaning(Finish(finish))
        return meaning_of(reason)

    def read_calls(self, *, ended_normally: bool) -> None:
        calls = []
        for call in self.choice.calls.values():
            calls.append(read := _tool_call(call, ended_normally))
            self.has_broken_call |= read.arguments is None
        self.calls = tuple(calls)

    @property
    def cap(self) -> int | None:
        cap = self.request.cap if self.request else None
        if cap is None and type(self.reader.echoed_cap) is int:
            return self.reader.echoed_cap
        return cap

    @property
    def stops(self) -> list[str]:
        return self.request.stops if self.request else []

    @property
    def spent(self) -> int | None:
        """Output tokens per choice."""
        output = self.usage.output_tokens
        return output and output // len(self.reader.choices)

    @property
    def at_cap(self) -> bool:
        cap, spent = self.cap, self.spent
        return bool(cap and spent and spent >= cap)

    @property
    def reasoned(self) -> bool:
        choice = self.choice
        return bool(choice.reasoning or choice.has_reasoning or self.usage.reasoning_tokens)

    @property
    def visible_text_fills_cap(self) -> bool:
        cap, spent = self.cap, self.spent
        if not cap or not spent or cap < LEAST_TELLING_CAP or spent < cap or self.choice.has_media:
            return False
        if spent == cap:
            return True
        # Past the cap, the count holds something that the cap does not apply to.
        visible = (self.reader.visible_tokens(self.usage) or 0) // len(self.reader.choices)
        if visible < cap or len(self.text.encode()) < 2 * cap:
            return False
        # Far past it, the cap was ignored or the count is a sum, so the text must show the cut.
        return visible <= _NEAR_CAP * cap + 2 or self._breaks_off

    @property
    def _breaks_off(self) -> bool:
        """Unlike a list, a table, a link or an emoji, with which whole answers often end."""
        line = self.text.rstrip().rpartition("\n")[2].strip()
        if self.text.count("```") % 2 or line.count("(") > line.count(")"):
            return True
        if line.startswith("|"):
            return not line.endswith("|")
        is_prose = (
            not _ITEM_OR_LINK.search(line[:8] + " " + line[-200:]) and len(line.encode()) > 32
        )
        return line.endswith((",", "，")) or (is_prose and line[-1].isalnum())

    @property
    def ends_sentence(self) -> bool:
        if self.text.endswith(("\n\n", " ")):
            return False  # The next paragraph or sentence had begun.
        text = self.text.rstrip()
        tail = text[-80:]
        is_open = text.count("```") % 2 or is_thinking(text)
        return bool(_SENTENCE_END.search(tail)) and not (is_open or _LIST_MARKER.search(tail))

    @property
    def matched_stop(self) -> str | None:
        """The stop string that the server says fired."""
        matched = self.choice.stop_sequence
        return matched if matched and (not self.request or matched in self.stops) else None

    def stop_cause(self) -> Cause | None:
        """Which of the two ways a normal ending came about."""
        choice = self.choice
        if choice.stop_sequence and self.matched_stop:
            return Cause.STOP_SEQUENCE
        for reason in (choice.reason, *choice.other_reasons):
            meaning = None if reason is None else self.meaning(reason)
            if meaning and meaning.cause and meaning.finish is Finish.STOP:
                return meaning.cause
        if choice.ended_turn or (self.request and not self.request.stops):
            return Cause.END_TURN
        return None

    def possible_stops(self) -> list[str]:
        """The stop strings that fired, or may have."""
        if matched := self.matched_stop:
            return [matched]
        return [] if self.choice.ended_turn else self.stops


def joined(pieces: list[str]) -> str:
    text = "".join(pieces)
    if not text.isascii():
        # The two halves of an emoji can come in separate deltas.
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text


def _tool_call(call: Call, ended_normally: bool) -> ToolCall:
    """The call with its arguments parsed, or with None for them if they are not whole."""
    raw = joined(call.pieces)
    arguments: object = None
    if call.free_text:
        arguments = raw
    elif raw.strip() not in ("", "null"):
        try:
            arguments = loads(raw)
        except ValueError:
            arguments = None
    elif call.parsed:
        raw, arguments = "", call.parsed
    elif ended_normally:
        raw, arguments = raw if call.parsed is None else "{}", {}
    name = call.name if isinstance(call.name, str) else ""
    id = None if call.id is None else str(call.id)
    return ToolCall(id, name, None if call.unfinished or not name else arguments, raw)


def with_raw_arguments(read: ToolCall, call: Call) -> ToolCall:
    """Writes out arguments that came as a value, which no rule needs and a large call pays for."""
    if read.raw_arguments or call.free_text or not call.parsed:
        return read
    return structs.replace(read, raw_arguments=dumps(call.parsed).decode())
