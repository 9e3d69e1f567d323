"""Lets the openai SDK's `responses.stream()` helper accept a stream that ends under a new id.

A continued answer is whole on the server only under its last attempt's id, which the next turn's
`previous_response_id` must name. The helper raises if the id changes, no event resets it, and its
request is like any other. So the id is changed in its snapshot, found by who is reading us.
"""

import sys
from types import FrameType

_HELPER = "openai.lib.streaming.responses"


def tell_stream_helper(new_id: str) -> None:
    frame: FrameType | None = sys._getframe()
    while frame:
        if str(frame.f_globals.get("__name__")).startswith(_HELPER):
            for value in frame.f_locals.values():
                state = getattr(value, "_state", value)
                if snapshot := getattr(state, "_ResponseStreamState__current_snapshot", None):
                    snapshot.id = new_id
        frame = frame.f_back
