"""APIs that take a prompt and give bare text. They differ only in where each field stands."""

from copy import deepcopy
from typing import Any, ClassVar, NamedTuple, Self

from lastword.dialects.body import Editor, Location, put
from lastword.dialects.reader import FLOW, IDLE, WAIT, Reader
from lastword.dialects.request import Request
from lastword.dialects.writer import Writer
from lastword.jsontext import Json, dig


class Shape(NamedTuple):
    """Where a body or a stream's event has its fields."""

    text: Location
    reason: Location
    blank: Json
    """An event that adds nothing, with the fields that clients take for granted."""
    input_tokens: tuple[Location, ...] = ()
    output_tokens: tuple[Location, ...] = ()
    last: str = ""
    """A field that is true in a stream's last event."""

    def fits(self, event: Json) -> bool:
        has_text = isinstance(dig(event, *self.text), str)
        if self.last:
            return isinstance(event.get(self.last), bool) and (has_text or event[self.last])
        *holder, key = self.reason
        return has_text and (key in dig(event, *holder) or "index" in event)

    def usage_in(self, event: Json) -> Json:
        return {
            name: count
            for name, places in self._counts()
            for place in places
            if (count := dig(event, *place)) is not None
        }

    def set_usage(self, event: Json, usage: Json) -> None:
        """Changes the counts that the event has, and adds none."""
        for name, places in self._counts():
            for place in places:
                if name in usage and dig(event, *place) is not None:
                    put(event, place, usage[name])

    def _counts(self) -> tuple[tuple[str, tuple[Location, ...]], ...]:
        return ("input", self.input_tokens), ("output", self.output_tokens)


class BareTextRequest(Request):
    """The model goes on from wherever the prompt ends, so a prefill is more prompt."""

    TURNS = "prompt"

    @property
    def is_generation(self) -> bool:
        return isinstance(self.get(self.TURNS), str) and self.count == 1

    @property
    def is_unmistakable(self) -> bool:
        return False  # These paths also serve other shapes.

    @property
    def can_instruct(self) -> bool:
        return False

    def honours_prefill(self) -> bool:
        return True

    def prefilled(self, text: str) -> Self:
        return self.with_value((self.TURNS,), self.get(self.TURNS) + text)


class BareTextReader(Reader):
    """Reads a body, or the events of a stream, by the first of `SHAPES` that fits."""

    SHAPES: ClassVar[tuple[Shape, ...]]
    INPUT_TOKENS = ("input",)
    OUTPUT_TOKENS = ("output",)
    may_be_empty: bool = True

    @classmethod
    def recognizes(cls, event: Json) -> bool:
        return any(shape.fits(event) for shape in cls.SHAPES)

    def reason_in(self, event: Json, shape: Shape) -> Any:
        return dig(event, *shape.reason)

    def _take(self, event: Json) -> int:
        # The last event may have a reason and no text.
        fitting = (each for each in self.SHAPES if each.fits(event) or dig(event, *each.reason))
        if (shape := next(fitting, None)) is None:
            return IDLE
        flows = self.first.say(dig(event, *shape.text))
        self.closed |= self.first.end(self.reason_in(event, shape))
        # A stream may give the prompt's count in its first event only.
        self.note_usage((self.usage or {}) | shape.usage_in(event))
        return FLOW if flows and not self.closed else WAIT


class BareTextWriter(Writer):
    SHAPE: ClassVar[Shape]

    def carry(self, event: Json, *, with_text: bool = True) -> None:
        if not with_text and dig(event, *self.SHAPE.text):
            put(event, self.SHAPE.text, "")
        self.emit(event)

    def put_usage(self, event: Json) -> bool:
        if not (self.usage and dig(event, *self.SHAPE.reason)):
            return False
        self.SHAPE.set_usage(event, self.usage)
        return True

    def _text(self, text: str) -> None:
        self.emit(self._event(self.SHAPE.text, text))

    def _end(self, reason: str) -> None:
        last = {self.SHAPE.last: True} if self.SHAPE.last else {}
        self.emit(self._event(self.SHAPE.reason, reason) | last)

    def _event(self, place: Location, value: str) -> Json:
        event = deepcopy(self.SHAPE.blank)
        put(event, place, value)
        return event


class BareTextEditor(Editor):
    SHAPE: ClassVar[Shape]

    def __init_subclass__(cls) -> None:
        cls.TEXT, cls.REASON = cls.SHAPE.text, cls.SHAPE.reason

    def set_usage(self, body: Json, usage: Json) -> None:
        self.SHAPE.set_usage(body, usage)

    def merge(self, earlier: Json, later: Json, added: str | None) -> None:
        super().merge(earlier, later, added)
        if "prompt" in earlier:  # The later echo has our prefill in it.
            later["prompt"] = earlier["prompt"]
