"""The checks that real APIs make of a conversation."""

from hashlib import sha256
from itertools import pairwise

from lastword.testing.dialects.composer import Composer, Message

_HALF = 16


def signature_of(thinking: str) -> str:
    """Also valid base64. Its second half signs the first, for APIs that send back no text."""
    first = _digest(thinking)
    return first + _digest(first)


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:_HALF]


def reject(composer: Composer, kind: str, **facts: object) -> None:
    """Raises the provider's complaint, if it has one for this."""
    if failure := composer.complaint(kind, **facts):
        raise failure


def check_history(composer: Composer, messages: list[Message]) -> None:
    composer.check_turns()
    for message in messages:
        for text, signature in message.thoughts:
            first = signature[:_HALF] if text is None else _digest(text)
            if signature != first + _digest(first):
                reject(composer, "signature")
    for earlier, later in pairwise([Message("system"), *messages, Message("system")]):
        for id in later.results:
            if id not in earlier.calls:
                reject(composer, "unknown_call", id=id)
        for id in earlier.calls:
            if id not in later.results:
                reject(composer, "unanswered_call", id=id)
    last = messages[-1]
    if last.role == "assistant" and last.text[-1:].isspace() and not last.server_calls:
        reject(composer, "trailing_space")
