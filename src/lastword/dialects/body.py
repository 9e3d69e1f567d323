"""The bases of every dialect's editor of buffered answers. They change bodies in place."""

from collections.abc import Sequence
from typing import Any, ClassVar

from lastword.ending import ToolCall
from lastword.jsontext import Json, dig, objects

Location = tuple[str | int, ...]


class Editor:
    """For dialects whose text is one string."""

    TEXT: ClassVar[Location]
    REASON: ClassVar[Location]
    CALLS: ClassVar[tuple[Location, ...]] = ()
    USAGE: ClassVar[str] = "usage"
    CHOICES: ClassVar[str] = ""
    """The list of choices, if there can be several."""

    def append_text(self, body: Json, text: str) -> None:
        put(body, self.TEXT, (dig(body, *self.TEXT) or "") + text)

    def drop_text(self, body: Json, count: int) -> None:
        """Drops so many characters from the end of the text."""
        text = dig(body, *self.TEXT)
        if isinstance(text, str):
            put(body, self.TEXT, text[: max(0, len(text) - count)])
        else:
            _drop_text([part for part in objects(text) if "text" in part], count)

    def drop_calls(self, body: Json) -> None:
        for *parent, key in self.CALLS:
            if isinstance(holder := dig(body, *parent), dict):
                holder.pop(key, None)

    def call_entry(self, call: ToolCall) -> Json:
        raise NotImplementedError

    def add_calls(self, body: Json, calls: Sequence[ToolCall]) -> None:
        """Gives a body without calls these whole ones."""
        put(body, self.CALLS[0], [self.call_entry(call) for call in calls])

    def drop_unanswered(self, body: Json) -> None:
        """Drops the server's own calls that have no result, which no history may hold."""

    def set_reason(self, body: Json, reason: str) -> None:
        put(body, self.REASON, reason)

    def set_usage(self, body: Json, usage: Json) -> None:
        body[self.USAGE] = usage

    def merge(self, earlier: Json, later: Json, added: str | None) -> None:
        """Puts `earlier`'s content at the front of `later`.

        `added` is the text that a seam verified, and replaces `later`'s own; None keeps it all.
        """
        self.append_text(earlier, dig(later, *self.TEXT) or "" if added is None else added)
        put(later, self.TEXT, dig(earlier, *self.TEXT))


class PartsEditor(Editor):
    """For dialects whose answer is a list of text, thinking and call parts."""

    PARTS: ClassVar[Location]

    def is_call(self, part: Json) -> bool:
        return False

    def text_part(self, text: str) -> Json:
        return {"type": "text", "text": text}

    def text_holder(self, part: Json) -> Json | None:
        """The object whose `text` is the end of this part's visible text."""
        return part if _is_visible_text(part) else None

    def after_seam(self, parts: list[Json]) -> list[Json]:
        """The parts of a continuation that follow its text."""
        return [part for part in parts if self.is_call(part)]

    def parts(self, body: Json) -> list[Json]:
        return objects(dig(body, *self.PARTS))

    def append_text(self, body: Json, text: str) -> None:
        parts = self.parts(body)
        if parts and (holder := self.text_holder(parts[-1])):
            holder["text"] += text
        elif text:
            put(body, self.PARTS, [*parts, self.text_part(text)])

    def drop_text(self, body: Json, count: int) -> None:
        parts = self.parts(body)
        inner = [held for part in parts for held in objects(part.get("content")) or [part]]
        emptied = _drop_text([held for held in inner if _is_visible_text(held)], count)
        # An empty text part is not valid history. The first one takes the text that follows.
        put(body, self.PARTS, [part for part in parts if id(part) not in emptied[:-1]])

    def add_calls(self, body: Json, calls: Sequence[ToolCall]) -> None:
        if self.CALLS:
            return super().add_calls(body, calls)
        put(body, self.PARTS, [*self.parts(body), *map(self.call_entry, calls)])

    def drop_calls(self, body: Json) -> None:
        super().drop_calls(body)
        put(body, self.PARTS, [part for part in self.parts(body) if not self.is_call(part)])

    def merge(self, earlier: Json, later: Json, added: str | None) -> None:
        self.append_text(earlier, added or "")
        rest = self.parts(later) if added is None else self.after_seam(self.parts(later))
        put(later, self.PARTS, self.parts(earlier) + rest)


def _is_visible_text(part: Json) -> bool:
    is_reasoning = part.get("thought") or "reasoning" in str(part.get("type"))
    return isinstance(part.get("text"), str) and not is_reasoning


def _drop_text(holders: list[Json], count: int) -> list[int]:
    """Shortens their texts from the last backwards, and returns the ids of those that it cut."""
    cut = []
    for holder in reversed(holders):
        if count > 0:
            text = holder["text"]
            holder["text"], count = text[: max(0, len(text) - count)], count - len(text)
            holder.pop("citations", None)  # They may be of the words that went.
            cut.append(id(holder))
    return cut


def put(body: Any, location: Location, value: Any) -> None:
    """Sets a value, making the objects and one-item lists on the way."""
    key, *rest = location
    if rest:
        wanted = list if isinstance(rest[0], int) else dict
        if not (isinstance(child := dig(body, key), wanted) and child):
            child = body[key] = [{}] if wanted is list else {}
        put(child, tuple(rest), value)
    else:
        body[key] = value


def add_usage(earlier: Any, later: Any) -> Any:
    """Sums two usage objects count by count, so that cache and cost figures add up too."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        return {key: add_usage(earlier.get(key), later.get(key)) for key in earlier | later}
    if type(earlier) in (int, float) and type(later) in (int, float):
        return earlier + later
    return earlier if later is None else later
