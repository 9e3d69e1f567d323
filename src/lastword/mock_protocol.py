"""What `lastword probe` and the fake provider agree on, to test the hops between them."""

MOCK_HEADER = "x-lastword-mock"
"""On each of the fake provider's responses."""
PACE_HEADER = "x-lastword-pace"
"""On a request: the seconds between tokens."""
STALL_HEADER = "x-lastword-stall"
"""On a request: the seconds of a silence after a stream's first words, or before a body."""

USUAL_OPENING = "The lighthouse keeper climbed the stairs at dusk"
"""How an unscripted answer begins. It tells the fake provider behind a hop that drops headers."""

# A drop is asked for in the prompt, which is the one thing that every hop passes on.
DROP_QUESTIONS = {
    "close": "lastword probe: end this stream's body early.",
    "disconnect": "lastword probe: close this stream's connection early.",
}
DROP_ANSWER = "This stream is dropped on purpose, so nobody should be told that it came to its end."
DROP_AT = 8
"""Tokens."""
