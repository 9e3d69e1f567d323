"""An answer that is delivered as one body."""

from typing import Self

from lastword.diagnosis import is_cut_response, overall, read_into
from lastword.ending import Ending, Finish
from lastword.framing.base import BLANK
from lastword.jsonscan import whole_values_of
from lastword.jsontext import Json, dumps, loads, objects
from lastword.repair.answer import Answer, Feed, Text
from lastword.repair.attempt import NoRepair, Reply, Stop
from lastword.repair.seams.structured.arguments import RestOfCall


class BufferedAnswer(Answer):
    """It owns the body that the caller will get, and the bytes of the latest response."""

    original = b""
    """The latest response's body as it came."""
    _body: bytes | None = None
    """All the parts as one body. None until a reply has given an answer that can be edited."""
    _base: bytes | None = None
    """The body that a new sample is added to: paused turns, or choices that are whole."""
    _choices: tuple[Ending, ...] = ()
    """With several choices, the ending of each in `_body`."""
    _received: list[bytes]
    _size = 0
    _is_object = False
    _from_seam = ""
    _output = b""

    @property
    def can_keep(self) -> bool:
        return self._body is not None or self.reply is None

    @property
    def whole_choices(self) -> int:
        # Several prompts in one completion request give more choices than it counts.
        count = self.reply.attempt.request.count if self.reply else 0
        asked = self._base is not None or len(self._choices) == count
        return sum(choice.complete for choice in self._choices) if self._body and asked else 0

    def begin(self, reply: Reply) -> Feed:
        self.reply, self._received, self._size = reply, [], 0
        return self._feed

    def _feed(self, data: bytes, now: float) -> bytes:
        assert self.reply
        self._received.append(data)
        self._size += len(data)
        self.reply.check_size("The response", self._size, self.limits.held)
        return b""

    def finish_reading(self, *, broke: bool) -> bool:
        assert self.reply
        self.original = b"" if self.reply.stop is Stop.ABORTED else b"".join(self._received)
        self._received.clear()
        self._is_object = read_into(self.reply.reader, self.original)
        if self._is_object:
            return False
        reader, request = self.reply.reader, self.reply.attempt.request
        start = self.original.lstrip(BLANK)
        if reader.mends and reader.is_answer and request.reads_only_events:
            is_stream = not (request.stream or start.startswith(b"{"))
            if is_stream and self.reply.answered:
                self.reply.refuse("The upstream sent a stream for one body. Use stream=True.")
        if not is_cut_response(start):
            return False
        if start.startswith(b"{") and not reader.is_answer:
            reader.first.ran_effects = self._shows_effects(start)
        return True

    def _shows_effects(self, torn: bytes) -> bool:
        """Whether the beginning of a body tells of a hosted tool that has done something."""
        reader = self.dialect.reader()
        read_into(reader, whole_values_of(torn.decode(errors="replace")).encode())
        return reader.ran_effects

    def _finish_seam(self, ending: Ending, *, whole: bool, calls_follow: bool) -> None:
        assert self.reply and self.reply.attempt.seam
        seam = self.reply.attempt.seam
        self._from_seam = ""
        if self._is_answer:
            self._from_seam = seam.feed(ending.text)
            self._from_seam += seam.finish(whole, calls_follow=calls_follow)

    @property
    def _is_answer(self) -> bool:
        """The latest response is one body with an answer, and no error, fragment or stream."""
        assert self.reply
        choice = self.reply.reader.first
        return self._is_object and bool(choice.reason is not None or choice.content)

    def _add(self, ending: Ending, *, joined: bool) -> Text:
        assert self.reply
        attempt, turn = self.reply.attempt, self.open_turn
        if not joined:
            return turn
        if attempt.seam:
            self._body = self._continued(attempt.kept, ending)
            return Text(turn.text[: attempt.kept] + self._from_seam)
        if self._base is None:
            self._body = self.original if self._is_answer else None
            self._choices = ending.choices
        elif not self._is_answer:
            if ending.complete:
                raise NoRepair("the upstream sent a stream, which cannot be added to a body")
            return turn
        elif self._choices:
            self._body = self._with_new_choices(self._base, ending)
        else:
            later = _decoded(self.original)
            self.dialect.editor.merge(_decoded(self._base), later, None)
            self._body = dumps(later)
        return Text(ending.text)

    def _continued(self, kept: int, ending: Ending) -> bytes:
        editor, text = self.dialect.editor, self.open_turn.text
        earlier = self._kept_body(self._body or self.original)
        if self._body:
            editor.drop_text(earlier, len(text) - kept)
        else:  # The text is from an earlier call, so the reply lends it a body.
            editor.drop_text(earlier, len(ending.text))
            editor.append_text(earlier, text[:kept])
        later = _decoded(self.original)
        if has_joined_calls := self.reply and isinstance(self.reply.attempt.seam, RestOfCall):
            editor.drop_calls(later)
        editor.merge(earlier, later, self._from_seam)
        if has_joined_calls:
            editor.add_calls(later, ending.tool_calls)
        return dumps(later)

    def _kept_body(self, body: bytes) -> Json:
        """What of a body more can be added to."""
        self.dialect.editor.drop_calls(kept := _decoded(body))
        if self.ending.finish is not Finish.PAUSE:
            self.dialect.editor.drop_unanswered(kept)
        return kept

    def _with_new_choices(self, base: bytes, ending: Ending) -> bytes:
        """Puts the new choices in the places of those that were not whole."""
        key, body, endings = self.dialect.editor.CHOICES, _decoded(base), list(self._choices)
        gaps = [at for at, choice in enumerate(endings) if not choice.complete]
        new = zip(_in_order(_decoded(self.original), key), ending.choices or [ending], strict=False)
        body[key] = _in_order(body, key)
        for at, (choice, its_ending) in zip(gaps, new, strict=False):
            body[key][at], endings[at] = {**choice, "index": at}, its_ending
        self._choices = tuple(endings)
        return dumps(body)

    def _with_kept_choices(self, ending: Ending) -> Ending:
        merged = self._base is not None and self._choices and self._is_answer
        return overall(list(self._choices)) if merged else ending

    def restarted(self) -> Self:
        fresh = type(self)(self.dialect, self.policy, self.limits, [*self.turns[:-1], Text()])
        fresh._base = fresh._body = self._body if self.whole_choices else self._base
        fresh._choices = self._choices if self.whole_choices else ()
        return fresh

    def settle(self) -> None:
        assert self._body
        self._base = self._body = dumps(self._kept_body(self._body))
        super().settle()

    def deliver(self, usage: Json | None) -> None:
        if usage and self._body:
            self.dialect.editor.set_usage(body := _decoded(self._body), usage)
            self._body = dumps(body)
        self._output = self._body or self.original

    def cut_short(self, ending: Ending, marker: str, usage: Json | None) -> bool:
        if self._body is None:
            return False
        editor, body, ending = self.dialect.editor, _decoded(self._body), self._told(ending)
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
        self._output = dumps(body)
        return True

    def output(self, *, last: bool) -> bytes:
        return self._output


def _decoded(body: bytes) -> Json:
    decoded: Json = loads(body.lstrip(BLANK))
    return decoded


def _in_order(body: Json, key: str) -> list[Json]:
    return sorted(objects(body.get(key)), key=lambda choice: choice.get("index") or 0)
