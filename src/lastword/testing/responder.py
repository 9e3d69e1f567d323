"""Answers one HTTP request, whichever way it came."""

import re
import secrets
import threading
from contextlib import suppress
from urllib.parse import unquote

from lastword.dialects import may_generate, request_for
from lastword.dialects.request import Route
from lastword.jsontext import dumps, loads
from lastword.mock_protocol import (
    DROP_ANSWER,
    DROP_AT,
    DROP_QUESTIONS,
    MOCK_HEADER,
    PACE_HEADER,
    STALL_HEADER,
)
from lastword.testing import replies
from lastword.testing.dialects import composer_for, has_composer, model_list
from lastword.testing.dialects.composer import Answer, Composer, End, Failure, Message, tokens_in
from lastword.testing.faults import FAULT_HEADER, FAULTS, fault_named, is_fault
from lastword.testing.generation import Generation, Prefill
from lastword.testing.history import check_history, reject
from lastword.testing.matching import Match, Progress, TurnMatcher
from lastword.testing.received import Received
from lastword.testing.script import ALWAYS, Fault, Turn

MAX_CHOICES = 128


class Settings:
    output_limit: int | None
    context_window: int | None
    prefill: Prefill
    strict: bool
    chunk: int
    delay: float
    split: int | None
    fault: str | None
    keep: int | None


class Responder:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._lock = threading.RLock()
        self._crash: Exception | None = None
        self.clear()

    def clear(self) -> None:
        with self._lock:
            self.requests: list[Received] = []
            self.conversations: dict[str, list[Message]] = {}
            self._matcher = TurnMatcher()
            self._armed = False

    def add(self, turn: Turn) -> Turn:
        with self._lock:
            self._matcher.add(turn)
        return turn

    def take_crash(self) -> Exception | None:
        crash, self._crash = self._crash, None
        return crash

    def respond(
        self, method: str, target: str, headers: dict[str, str], body: bytes
    ) -> replies.Reply:
        path, _, query = target.partition("?")
        received = Received(method, unquote(path), query, headers, body)
        with suppress(ValueError):
            received.json = loads(body)
        with self._lock:
            self.requests.append(received)
            if keep := self.settings.keep:
                del self.requests[:-keep]
            try:
                reply = self._route(received)
            except Exception as error:
                # In a server's thread it would be lost, and look like one more scripted fault.
                self._crash = self._crash or error
                reply = _error(500, f"The fake provider's script raised {type(error).__name__}.")
        received.status = reply.status
        return reply._replace(headers=reply.headers | {MOCK_HEADER: "1"})

    def _route(self, received: Received) -> replies.Reply:
        path = received.path
        if received.method == "GET" and (models := model_list(path, ["fake", *FAULTS])):
            return replies.plain(200, dumps(models))
        if received.method != "POST" or not may_generate(path):
            return _error(404, "The fake provider only generates and lists models.")
        if not isinstance(received.json, dict):
            return _error(400, "The body is not a JSON object.")
        if not (found := request_for(Route("", path, received.headers), received.body)):
            return _error(400, "The body has no prompt or messages.")
        dialect, request = found
        if not has_composer(dialect):
            return _error(400, "The fake provider does not speak this variant of the API.")
        received.dialect, received.stream, received.cap = dialect.name, request.stream, request.cap
        composer = composer_for(dialect, request, secrets.token_hex(8), received.query)
        try:
            return self._generate(composer, received)
        except Failure as failure:
            return replies.rejection(composer, failure)

    def _generate(self, composer: Composer, received: Received) -> replies.Reply:
        settings, request = self.settings, composer.request
        messages = self._conversation(composer)
        prompt = sum(tokens_in(message.text) for message in messages) or 1
        room, full = self._room(composer, prompt)
        delay, stall = _seconds(received, PACE_HEADER), _seconds(received, STALL_HEADER)
        match = self._match(composer, messages, received)
        fault = next((fault for fault in match.progress.turn.faults if fault.times), None)
        if fault:
            fault.times -= fault.times != ALWAYS
            received.fault = fault.kind
            if replies.is_http_error(fault, request.stream):
                return replies.rejection(composer, replies.failure_of(fault, composer), fault)
        missing = match.progress.missing
        choices = missing if len(missing) == request.count else list(range(request.count))
        pending = messages[-1].server_calls
        generation = Generation(composer, match, fault, settings.prefill, room, full, pending)
        answer = generation.answer(choices, prompt)
        self._remember(composer, match, fault, messages, answer, choices)
        pace = replies.Pace(
            settings.chunk, settings.delay if delay is None else delay, settings.split
        )
        if stall and not fault:
            fault = Fault("stall", times=1, at=1, seconds=stall)
        if request.stream:
            return replies.streamed(composer, answer, fault, pace, received)
        received.output_tokens = answer.output_tokens
        return replies.buffered(composer, answer, fault, pace)

    def _conversation(self, composer: Composer) -> list[Message]:
        messages = composer.messages()
        if previous := composer.request.get(composer.PREVIOUS):
            if self.settings.strict and str(previous) not in self.conversations:
                reject(composer, "unknown_previous", id=previous)
            messages = self.conversations.get(str(previous), []) + messages
        messages = messages or [Message("user")]
        if self.settings.strict:
            check_history(composer, messages)
        return messages

    def _room(self, composer: Composer, prompt: int) -> tuple[int | None, End]:
        """The tokens that a choice may spend, and its ending if it does."""
        cap, limit = composer.request.cap, self.settings.output_limit
        if composer.request.count > MAX_CHOICES:
            raise Failure(400, f"At most {MAX_CHOICES} choices can be asked for.")
        if limit and cap and cap > limit:
            reject(composer, "output_limit", limit=limit, above_limit=limit + 1)
        caps = (composer.dialect.reader.default_cap if cap is None else cap, limit)
        room = min((tokens for tokens in caps if tokens is not None), default=None)
        if window := self.settings.context_window:
            if prompt >= window:
                reject(composer, "long_prompt", window=window, prompt=prompt)
            if cap and prompt + cap > window:
                reject(composer, "overflow", window=window, prompt=prompt, total=prompt + cap)
            if room is None or prompt + room > window:
                return window - prompt, "window"
        return room, "length"

    def _match(self, composer: Composer, messages: list[Message], received: Received) -> Match:
        for drop, question in DROP_QUESTIONS.items():
            if question in messages[-1].text:
                return Match(Progress(FAULTS[drop](Turn(DROP_ANSWER), DROP_AT)), "answer")
        model = composer.model.rpartition("/")[2]
        chosen = received.headers.get(FAULT_HEADER) or (model if is_fault(model) else "")
        try:
            add_fault = fault_named(chosen) if chosen else lambda turn: turn
        except ValueError as error:
            raise Failure(400, str(error)) from None
        match = self._matcher.match(composer, messages, chosen, add_fault)
        received.kind = match.kind
        if self.settings.prefill == "reject" and match.kind in ("prefill", "probe"):
            reject(composer, "prefill")
        if self.settings.fault and not self._armed and match.kind != "probe":
            self._armed = True
            fault_named(self.settings.fault)(match.progress.turn)
        return match

    def _remember(
        self,
        composer: Composer,
        match: Match,
        fault: Fault | None,
        messages: list[Message],
        answer: Answer,
        choices: list[int],
    ) -> None:
        progress, first = match.progress, answer.outputs[0]
        progress.paused = first.end == "pause"
        progress.missing = [
            choice
            for choice, output in zip(choices, answer.outputs, strict=True)
            if output.end not in ("stop", "tool_use") or any(part.cut for part in output.parts)
        ]
        # A reply of the script's own may well be refused, and the client will then try again.
        doubtful = (
            fault
            or progress.turn.cut_label
            or (match.kind == "quote" and progress.turn.quote_reply)
        )
        # No client asks again for what will always be refused, so the script moves on.
        final = fault and fault.kind in ("filter", "refusal") and fault.times == ALWAYS
        calls = first.of("call")
        names = [name for call in calls for name in (call.id, call.name)]
        self._matcher.served(
            progress, names, over=bool(final) or not (progress.missing or doubtful)
        )
        if composer.PREVIOUS and composer.request.get("store") is not False:
            said = Message("assistant", first.said("text"), [call.id for call in calls])
            self.conversations[composer.id] = [*messages, said]
            while 0 < (self.settings.keep or 0) < len(self.conversations):
                del self.conversations[next(iter(self.conversations))]


def _seconds(received: Received, header: str) -> float | None:
    if (value := received.headers.get(header)) is None:
        return None
    if not re.fullmatch(r"\d{1,6}(\.\d+)?", value):
        raise Failure(400, f"The header {header} must be a number of seconds.")
    return float(value)


def _error(status: int, message: str) -> replies.Reply:
    return replies.plain(status, dumps({"error": {"message": message}, "message": message}))
