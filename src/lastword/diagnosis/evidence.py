"""Everything that is known about one choice, in the form that the rules ask about."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, structs

from lastword.dialects.reader import Call, Choice, Reader
from lastword.dialects.reasons import Meaning, meaning_of
from lastword.dialects.request import Request
from lastword.ending import Cause, Finish, ToolCall, Usage
from lastword.jsontext import dumps, loads
from lastword.modeltext import thoughts_alone

_FAR_PAST_CAP = 1.5
_STOP, _END_TURN = Finish.STOP, Cause.END_TURN


class Evidence(Struct):
    """Owns the facts that the rules share about one choice. It lives for one verdict."""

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
    least_prompt: int = 0
    """The fewest tokens that the prompt can have, if the server has dropped part of it."""
    cap: int | None = None
    spent: int | None = None
    """Output tokens per choice that count against the cap."""
    stops: Sequence[str] = ()
    inline_thoughts: str | None = None
    """The reasoning in the text, if the text has nothing else."""
    has_answer: bool = False
    """The text has something other than white space and reasoning."""

    def __post_init__(self) -> None:
        reader = self.reader
        if request := self.request:
            self.cap, self.stops = request.cap_for(reader), request.stops
        if self.cap is None and type(reader.echoed_cap) is int:
            self.cap = reader.echoed_cap
        spent = reader.capped_tokens(self.usage)
        self.spent = spent and spent // len(reader.choices)
        thoughts = self.inline_thoughts = thoughts_alone(text := self.text)
        self.has_answer = thoughts is None and text != "" and not text.isspace()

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
    def visible(self) -> int | None:
        """Output tokens per choice that were not reasoning."""
        visible = self.reader.visible_tokens(self.usage)
        return visible and visible // len(self.reader.choices)

    @property
    def has_several_steps(self) -> bool:
        return self.reader.counts_steps or self.choice.has_server_tools

    @property
    def cap_was_ignored(self) -> bool:
        """Whether the answer ran so far past the cap that the cap cannot have cut it."""
        is_far_past = self.cap and (self.visible or 0) >= _FAR_PAST_CAP * self.cap
        # Reasoning that the count does not set apart may be all of the excess.
        is_apart = self.usage.reasoning_tokens or not self.reasoned
        return bool(is_far_past and is_apart) and not self.has_several_steps

    @property
    def at_cap(self) -> bool:
        cap, spent = self.cap, self.spent
        return bool(cap and spent and spent >= cap) and not self.cap_was_ignored

    @property
    def spent_is_round(self) -> bool:
        """Whether the output could have met a cap that the request does not show."""
        return bool(self.spent) and is_telling_count(self.spent)

    @property
    def reasoned(self) -> bool:
        choice = self.choice
        return bool(choice.reasoning or choice.has_reasoning or self.usage.reasoning_tokens)

    @property
    def thoughts(self) -> str:
        return self.inline_thoughts or joined(self.choice.reasoning)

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
            if meaning and meaning.cause and meaning.finish is _STOP:
                return meaning.cause
        if choice.ended_turn or (self.request and not self.stops):
            return _END_TURN
        return None

    def possible_stops(self) -> Sequence[str]:
        """The stop strings that fired, or may have."""
        if self.choice.stop_sequence and (matched := self.matched_stop):
            return [matched]
        return [] if self.choice.ended_turn else self.stops


def is_telling_count(output_tokens: int | None) -> bool:
    """Whether this count, being zero or round, can change a verdict with no request to go by."""
    return output_tokens is not None and not (output_tokens % 256 and output_tokens % 500)


def joined(pieces: list[str]) -> str:
    text = "".join(pieces)
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError:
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
