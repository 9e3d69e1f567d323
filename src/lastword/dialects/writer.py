"""The bases of every dialect's stream writer.

A writer knows what the caller's stream holds so far. It can add text or an ending to it, and can
rewrite the events of a later attempt so that they read as more of the same stream.
"""

import re
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from lastword.ending import ToolCall
from lastword.framing import DONE, Event
from lastword.jsontext import Json, dig

_PING = re.compile(rb'\{[^{}]*"type"\s*:\s*"ping"[^{}]*\}\s*')


class Writer:
    CUT: ClassVar[str]
    """The dialect's word for an answer that is not whole."""
    FILTERED: ClassVar[str]
    USAGE_IN_EVENT: ClassVar[tuple[str, ...]] = ("usage",)
    reason_is_last: ClassVar[bool] = False
    """Clients may read no further than the event that has the reason."""
    has_blocks: ClassVar[bool] = False
    """If not, the stream's first event is all that the writer needs to have seen."""
    writes_calls: ClassVar[bool] = False
    """Whether the API shows a call's arguments as they come, so that one can be joined."""

    def __init__(self, id: str = "", model: str = "") -> None:
        self.id = id
        self.model = model
        self.usage: Json | None = None
        """All attempts' usage, in the provider's shape, for the events that end the stream."""
        self.started = False
        self.continuing = False
        """The caller had part of the stream before the current attempt."""
        self.drops_thinking = False
        """Later attempts' thinking could not be sent back after what the caller has."""
        self.renamed: tuple[str, str] | None = None
        """The id that the stream began under and the one that it ends under, if they differ."""
        self._events: list[Event] = []

    @staticmethod
    def is_keep_alive(payload: bytes) -> bool:
        return len(payload) < 64 and _PING.fullmatch(payload) is not None

    def take(self) -> list[Event]:
        """The events written since the last call."""
        events, self._events = self._events, []
        return events

    def emit(self, event: Event) -> None:
        if isinstance(event, dict):
            self.sent(event)
        self._events.append(event)

    def sent(self, event: Json) -> None:
        """Learns from an event that the caller has. Deltas before the latest may be left out."""
        self.started = True

    def resume(self, shown: str) -> None:
        """An attempt is over, and the caller has `shown` of the text."""
        self.continuing = self.started

    def end_under(self, first: Json, last: Json) -> None:
        """Settles the id in `last`, the closing copy of the object that opened the stream.

        A stored answer ends under its last attempt's id: only there does the server hold it whole.
        """
        old, new = first.get("id"), last.get("id")
        if first.get("store") is False:
            last["id"] = old
        elif old and new and old != new:
            self.renamed = str(old), str(new)

    @property
    def unsigned(self) -> bool:
        """The stream stops inside thinking that cannot be sent back without its signature."""
        return False

    def put_usage(self, event: Json) -> bool:
        """Puts `usage` in the event, if it is one that reports usage."""
        *path, key = self.USAGE_IN_EVENT
        holder = dig(event, *path)
        if not (self.usage and isinstance(holder, dict) and holder.get(key)):
            return False
        holder[key] = self.usage
        return True

    def skip(self, event: Json) -> None:
        """Notes an event from before the seam, which the caller does not get."""

    def join(self, event: Json) -> None:
        """The text of this event's block carries on the caller's text."""

    def carry(self, event: Json, *, with_text: bool = True) -> None:
        """Writes an event of a later attempt."""
        raise NotImplementedError

    def start(self) -> None:
        """Writes what opens a stream."""

    def text(self, text: str) -> None:
        if not self.started:
            self.start()
        self._text(text)

    def end(self, reason: str) -> None:
        if not self.started:
            self.start()
        self._end(reason)

    def fail(self, reason: str, body: Json, *, is_own: bool) -> None:
        """Writes a reason that is not a whole one, and leaves the stream open for `error`.

        `is_own` says that the provider gave the reason. No other may hide the error from a client.
        """
        if is_own or not self.reason_is_last:
            self.end(reason)
            if self.is_closing(self._events[-1]):
                self._events.pop()

    def is_closing(self, event: Event) -> bool:
        return event == DONE

    def end_with_calls(self, calls: Sequence[ToolCall], reason: str, reply_id: str) -> None:
        """Ends the stream with whole calls that no one reply had. `reply_id` is the last one's."""
        if not self.started:
            self.start()
        for position, call in enumerate(calls):
            self._call(position, call)
        self.end(reason)

    def _call(self, position: int, call: ToolCall) -> None:
        raise NotImplementedError

    def forbid_resuming(self, reason: str) -> None:
        """Keeps an SDK that holds a checkpoint from swallowing our error and repeating text."""

    def error(self, body: Json) -> None:
        """Writes the event for an error, given its body as `Dialect.error_body` makes it."""
        self.emit(body)

    def _text(self, text: str) -> None:
        raise NotImplementedError

    def _end(self, reason: str) -> None:
        raise NotImplementedError


BlockType = Literal["text", "thinking", "other"]


class Place(NamedTuple):
    """Where an event stands in a stream of numbered blocks."""

    key: Any
    phase: Literal["start", "delta", "stop"]
    type: BlockType = "other"
    text: str = ""
    signs: bool = False


class BlockWriter(Writer):
    """For dialects that number their blocks of text, thinking and tool calls."""

    has_blocks = True
    implicit_starts: ClassVar[bool] = False

    def __init__(self, id: str = "", model: str = "") -> None:
        super().__init__(id, model)
        self.next_index = 0
        self.open: dict[int, BlockType] = {}
        self.dangling: set[int] = set()
        """Open blocks that no upstream event will close."""
        self.cited: set[int] = set()
        """Blocks whose citations would cover whatever text were added to them."""
        self._awaits_signature = False
        self._named: dict[Any, int] = {}
        self._moved: dict[Any, int] = {}
        self._joined: Place | None = None

    def locate(self, event: Json) -> Place | None:
        raise NotImplementedError

    def renumber(self, event: Json, index: int) -> None:
        event["index"] = index

    def carry_outside(self, event: Json) -> None:
        """Writes an event that belongs to no block."""
        raise NotImplementedError

    def start_text(self, index: int) -> None:
        """Writes what opens a text block."""

    def text_delta(self, index: int, text: str) -> None:
        raise NotImplementedError

    def stop_block(self, index: int) -> None:
        raise NotImplementedError

    def index_of(self, place: Place) -> int:
        if type(place.key) is int:
            return place.key
        return self._named.setdefault(str(place.key), self.next_index)

    def sent(self, event: Json) -> None:
        super().sent(event)
        if (place := self.locate(event)) is None:
            return
        index = self.index_of(place)
        if place.phase == "stop":
            self.open.pop(index, None)
        elif index >= self.next_index:
            self.open[index] = place.type
            self.next_index = index + 1
            self._awaits_signature = place.type == "thinking"
        if place.signs:
            self._awaits_signature = False

    @property
    def unsigned(self) -> bool:
        return self._awaits_signature

    def resume(self, shown: str) -> None:
        super().resume(shown)
        self.dangling = set(self.open)
        self._moved = {}
        self._joined = None

    def join(self, event: Json) -> None:
        self._joined = self.locate(event)

    def carry(self, event: Json, *, with_text: bool = True) -> None:
        place = self.locate(event)
        if place is None:
            self.carry_outside(event)
        elif self._joined and place.key == self._joined.key:
            # Its citations are dropped: they count from, or cover, text that is not ours.
            if place.text and with_text:
                self.text(place.text)
        elif (index := self._index_for(place)) is not None:
            self.renumber(event, index)
            self.emit(event)

    def close_dangling(self) -> None:
        for index in sorted(self.dangling & self.open.keys()):
            self.stop_block(index)
        self.dangling.clear()

    def new_block(self) -> int:
        """The index for a block that the writer itself will close."""
        self.close_dangling()
        self.dangling.add(self.next_index)
        return self.next_index

    def end(self, reason: str) -> None:
        self.dangling = set(self.open)
        self.close_dangling()
        super().end(reason)

    def _text(self, text: str) -> None:
        if (index := self._open_text()) is None:
            self.start_text(index := self.new_block())
        self.text_delta(index, text)

    def _open_text(self) -> int | None:
        last = self.next_index - 1
        return last if self.open.get(last) == "text" and last not in self.cited else None

    def _index_for(self, place: Place) -> int | None:
        key = str(place.key)
        starts = place.phase == "start" or (place.phase == "delta" and self.implicit_starts)
        if starts and key not in self._moved:
            if self.drops_thinking and place.type == "thinking":
                return None
            self.close_dangling()
            self._moved[key] = self.next_index
        return self._moved.get(key)
