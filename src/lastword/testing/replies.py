"""Turns an answer into the steps of an HTTP response, for the server or the transport."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Literal, NamedTuple

from lastword.jsontext import dumps
from lastword.testing.dialects.composer import TOKEN, Answer, Composer, Failure
from lastword.testing.generation import size_of
from lastword.testing.received import Received
from lastword.testing.script import Fault

Step = bytes | float | Literal["reset", "disconnect"]
"""Bytes to send, seconds to wait, or a way to break the connection."""

_BREAKS = ("close", "disconnect", "reset")
_JSON = {"content-type": "application/json"}


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    """Without a content-length, the body is chunked."""
    steps: Iterable[Step]
    wait: float = 0.0
    """Before the headers."""


class Pace(NamedTuple):
    chunk: int
    delay: float
    split: int | None


def plain(status: int, body: bytes, headers: dict[str, str] | None = None) -> Reply:
    return Reply(status, _JSON | (headers or {}) | {"content-length": str(len(body))}, [body])


def rejection(composer: Composer, failure: Failure, fault: Fault | None = None) -> Reply:
    body = dumps(composer.error_body(failure)) if not fault or fault.body is None else fault.body
    headers = composer.error_headers(failure) | dict(fault.headers if fault else {})
    return plain(failure.status, body, headers)


def failure_of(fault: Fault, composer: Composer) -> Failure:
    return Failure(fault.status or composer.OVERLOADED, fault.text, fault.code)


def is_http_error(fault: Fault, stream: bool) -> bool:
    if fault.kind in ("error", "rate_limit") and not stream:
        return True
    return fault.kind == "http_error" or (fault.kind == "rate_limit" and fault.at is None)


def buffered(composer: Composer, answer: Answer, fault: Fault | None, pace: Pace) -> Reply:
    body = dumps(composer.buffered(answer))
    reply = plain(200, body)
    steps: Iterable[Step] = reply.steps
    wait = pace.delay * math.ceil(answer.output_tokens * TOKEN / pace.chunk)
    if fault and fault.kind == "stall" and fault.byte is None:
        wait += math.inf if fault.seconds is None else fault.seconds
    elif fault and fault.kind in (*_BREAKS, "stall"):
        byte = fault.byte
        if byte is None:
            share = 0.5 if fault.at is None else fault.at / max(1, answer.output_tokens)
            byte = min(int(len(body) * share), len(body) - 1)
        steps = _at_byte(steps, byte, fault)
        if fault.kind == "close":
            del reply.headers["content-length"]
    return reply._replace(steps=_split(steps, pace.split), wait=wait)


def streamed(
    composer: Composer, answer: Answer, fault: Fault | None, pace: Pace, received: Received
) -> Reply:
    if fault and fault.kind not in (*_BREAKS, "stall", "error", "rate_limit"):
        fault = None
    if fault and fault.byte is not None:
        events = _events(composer, answer, None, pace, received)
        steps = _at_byte(events, fault.byte, fault)
    else:
        steps = _events(composer, answer, fault, pace, received)
    headers = {"content-type": composer.framer().content_type}
    return Reply(200, headers, _split(steps, pace.split))


def _events(
    composer: Composer, answer: Answer, fault: Fault | None, pace: Pace, received: Received
) -> Iterator[Step]:
    framer, first, characters, mark = composer.framer(), True, 0, None
    if fault:
        mark = size_of(answer.outputs[0].parts) // 2 if fault.at is None else fault.at
    for event in composer.streamed(answer, pace.chunk, mark):
        if isinstance(event, int):
            characters += event
            received.output_tokens = min(answer.output_tokens, math.ceil(characters / TOKEN))
            if pace.delay:
                yield float(pace.delay)
        elif event is not None:
            yield framer.encode(event, first=first)
            first = False
        elif fault and fault.kind in ("error", "rate_limit"):
            composer.error(composer.error_body(failure_of(fault, composer)))
            yield b"".join(framer.encode(error, first=first) for error in composer.take())
            yield framer.closing
            return
        elif fault:
            yield from _apply_fault(fault, composer.keep_alive())
            if fault.kind != "stall":
                return
    received.output_tokens = answer.output_tokens


def _apply_fault(fault: Fault, keep_alive: bytes) -> Iterator[Step]:
    if fault.kind == "stall":
        seconds = math.inf if fault.seconds is None else float(fault.seconds)
        while keep_alive and fault.keep_alive and seconds > fault.keep_alive:
            yield from (float(fault.keep_alive), keep_alive)
            seconds -= fault.keep_alive
        yield seconds
    elif fault.kind != "close":
        yield "reset" if fault.kind == "reset" else "disconnect"


def _at_byte(steps: Iterable[Step], byte: int, fault: Fault) -> Iterator[Step]:
    steps, rest = iter(steps), b""
    for step in steps:
        if isinstance(step, bytes):
            if len(step) >= byte:
                yield step[:byte]
                rest = step[byte:]
                break
            byte -= len(step)
        yield step
    yield from _apply_fault(fault, b"")
    if fault.kind == "stall":
        yield from chain([rest], steps)


def _split(steps: Iterable[Step], size: int | None) -> Iterator[Step]:
    for step in steps:
        if not isinstance(step, bytes):
            yield step
        elif step:
            yield from (
                (step[at : at + size] for at in range(0, len(step), size)) if size else [step]
            )
