"""Arguments that were sent as an object lose a repeated key when the body is decoded."""

import json
from collections.abc import Iterator
from typing import Any

from lastword.framing import framer_for
from lastword.limits import LIMITS
from lastword.validation.trees import nodes


class _Repeating(dict[str, Any]):
    """Equal to the decoded object, but `json.dumps` writes every pair that was sent."""

    pairs: list[tuple[str, Any]]

    def items(self) -> Any:
        return self.pairs


def with_repeated_keys(arguments: Any, body: bytes | bytearray | memoryview | str | None) -> Any:
    """The arguments as the raw body has them. Repeats elsewhere in the body do not matter."""
    if body is None:
        return arguments
    repeats = False

    def as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal repeats
        if len(plain := dict(pairs)) == len(pairs):
            return plain
        repeats, repeating = True, _Repeating(plain)
        repeating.pairs = pairs
        return repeating

    decoder = json.JSONDecoder(object_pairs_hook=as_object, strict=False)
    data = body.encode(errors="replace") if isinstance(body, str) else bytes(body)
    for event in _events(data, decoder):
        if repeats:
            for node in nodes(event):
                if node == arguments and any(type(n) is _Repeating for n in nodes(node)):
                    return node
            repeats = False
    return arguments


def _events(body: bytes, decoder: json.JSONDecoder) -> Iterator[Any]:
    try:
        yield decoder.decode(body.decode("utf-8-sig", "replace"))
    except ValueError:
        framer = framer_for(body[:4096], LIMITS.event, ended=True)
        assert framer
        for _, payload in (*framer.feed(body), *framer.close()):
            try:
                yield decoder.decode(payload.decode(errors="replace"))
            except ValueError:
                continue  # A keep-alive or a sentinel.
