"""The draft of an answer that is delivered as one body."""

from typing import Self

from lastword.diagnosis import is_cut_response, overall, read_into
from lastword.ending import Ending, Finish
from lastword.framing.base import BLANK
from lastword.jsontext import Json, dumps, loads, objects
from lastword.modeltext import HALF_CHARACTER
from lastword.repair.attempt import Attempt
from lastword.repair.draft import Draft, Feed


class BufferedDraft(Draft):
    original = b""
    """The latest attempt's body as it came."""
    _is_object = False
    _editable = False
    """`_body` is an answer, and no error or fragment."""
    _received: list[bytes]
    _size = 0
    _base: bytes | None = None
    """The body with the settled and the kept content."""
    _body: bytes | None = None
    """The body with the spare content too; None if no attempt gave a readable one."""
    _choices: tuple[Ending, ...] = ()
    """With several choices, the ending of each in `_body`."""
    _ready = b""

    def begin(self, attempt: Attempt) -> Feed:
        self.attempt, self._received, self._size = attempt, [], 0
        return self._feed

    def _feed(self, data: bytes, now: float) -> bytes:
        self._received.append(data)
        self._size += len(data)
        if self._size > self.limits.held:
            self.attempt.check_size("The response", self._size, self.limits.held)
        return b""

    def finish_reading(self, *, broke: bool) -> None:
        self.original = b"" if self.attempt.aborted else b"".join(self._received)
        self._received.clear()
        self._is_object = read_into(self.attempt.reader, self.original)
        self._is_junk = self._is_object or not is_cut_response(self.original)

    @property
    def can_keep(self) -> bool:
        return self._editable

    def take_stock(self) -> None:
        attempt, added = self.attempt, None
        if attempt.seam:
            added = attempt.seam.feed(attempt.ending.text)
            added += attempt.close_seam(calls_follow=attempt.has_calls)
        if self._base is not None and not self._is_object and attempt.ending.complete:
            attempt.joined = False  # A stream, where a body was asked for, cannot be merged.
        if not attempt.joined:
            return
        choice = attempt.reader.first
        is_answer = self._is_object and bool(choice.reason is not None or choice.content)
        if self._base is None:
            self._body, self._editable = self.original, is_answer
            self._choices = attempt.ending.choices
        elif not is_answer:
            return
        elif self._choices:
            self._merge_choices()
        else:
            later = loads(self.original.lstrip(BLANK))
            self.dialect.editor.merge(loads(self._base), later, added)
            self._body = dumps(later)
        self.spare = attempt.ending.text if added is None else added
        self.note_calls(text_grew=bool(self.spare))

    def _merge_choices(self) -> None:
        """Puts the new choices in the places of those that were not whole."""
        assert self._base
        key, attempt = self.dialect.editor.CHOICES, self.attempt
        body, endings = loads(self._base), list(self._choices)
        gaps = [at for at, ending in enumerate(endings) if not ending.complete]
        new = zip(
            _in_order(loads(self.original.lstrip(BLANK)), key),
            attempt.ending.choices or (attempt.ending,),
            strict=False,
        )
        body[key] = _in_order(body, key)
        for at, (choice, ending) in zip(gaps, new, strict=False):
            body[key][at], endings[at] = {**choice, "index": at}, ending
        self._body = dumps(body)
        self._choices, attempt.merged = tuple(endings), overall(endings)

    def restarted(self) -> Self:
        fresh = type(self)(self.dialect, self.policy, self.limits)
        fresh.settled, fresh.kept = self.settled, self.kept
        fresh._base = fresh._body = self._base
        fresh._editable = self._base is not None
        if self.whole_choices:
            fresh._base = fresh._body = self._edited_body()
            fresh._choices, fresh._editable = self._choices, True
        return fresh

    @property
    def whole_choices(self) -> int:
        # Several prompts in one completion request give more choices than it counts.
        asked = self._base is not None or len(self._choices) == self.attempt.request.count
        return sum(choice.complete for choice in self._choices) if self._editable and asked else 0

    def keep(self) -> None:
        if self._editable:
            body = loads(self._edited_body())
            self.dialect.editor.drop_calls(body)
            if self.attempt.ending.finish is not Finish.PAUSE:
                self.dialect.editor.drop_unanswered(body)
            if self.spare.endswith(HALF_CHARACTER):
                self.dialect.editor.trim_text(body, HALF_CHARACTER)
            self._base = self._body = dumps(body)
            self.kept, self.spare = self.kept + self.spare.rstrip(HALF_CHARACTER), ""

    def _edited_body(self) -> bytes:
        assert self._body
        return self._body.lstrip(BLANK)

    def deliver(self, usage: Json | None) -> None:
        if usage and self._editable:
            body = loads(self._edited_body())
            self.dialect.editor.set_usage(body, usage)
            self._body = dumps(body)
        self._ready = self._body or self.original

    def cut_short(self, ending: Ending, marker: str, usage: Json | None) -> bool:
        if not self._editable:
            return False
        editor, body = self.dialect.editor, loads(self._edited_body())
        # Each choice is edited as if it were a body's only one.
        views = [{editor.CHOICES: [choice]} for choice in _in_order(body, editor.CHOICES)]
        for view, part in list(zip(views, ending.choices, strict=False)) or [(body, ending)]:
            if not part.complete:
                editor.drop_calls(view)
                editor.append_text(view, marker)
                editor.set_reason(view, self.reason_for(part))
        body.pop("error", None)
        if usage:
            editor.set_usage(body, usage)
        self._ready = dumps(body)
        return True

    def abandon(self, ending: Ending) -> None:
        self._ready = b""

    def take(self, *, last: bool) -> bytes:
        return self._ready


def _in_order(body: Json, key: str) -> list[Json]:
    return sorted(objects(body.get(key)), key=lambda choice: choice.get("index") or 0)
