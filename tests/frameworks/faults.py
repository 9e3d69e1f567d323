"""The scripts that every framework is held to."""

from contextlib import contextmanager

import pytest

import lastword
from lastword.testing import ALWAYS, TEXT

ARGUMENTS = {"path": "a.txt", "content": TEXT}

CUT_CALLS = {
    "cut": lambda turn: turn.cut(40),
    "cut before the optional argument": lambda turn: turn.cut(5),
    "disconnected": lambda turn: turn.disconnect(40),
    "closed": lambda turn: turn.close(40),
}

# The fault, the finish that it must come out as, and the requests that a guard spends on it.
LASTING = {
    "filtered": (lambda turn: turn.filter(20), ("content_filter", "refusal"), 1),
    "disconnected": (lambda turn: turn.disconnect(0, times=ALWAYS), ("interrupted",), 2),
    "cut": (lambda turn: turn.cut(0, times=ALWAYS), ("length",), 2),
}

each_cut_call = pytest.mark.parametrize("cut", CUT_CALLS.values(), ids=CUT_CALLS)
each_lasting_fault = pytest.mark.parametrize("fault", LASTING)
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["buffered", "streamed"])


def script_a_call(fake, cut):
    cut(fake.tool_call("write_file", ARGUMENTS))
    fake.answer("Done.")


@contextmanager
def fails_once(fake, fault):
    """The block raises with the `Ending` in reach, after the guard's requests and no others."""
    strike, finishes, requests = LASTING[fault]
    strike(fake.tool_call("write_file", ARGUMENTS))
    with (
        lastword.options(max_requests=2),
        lastword.capture() as endings,
        pytest.raises(Exception) as caught,
    ):
        yield caught
    ending = lastword.ending_of(caught.value)
    assert ending, repr(caught.value)
    assert ending.finish in finishes
    assert [captured.finish for captured in endings] == [ending.finish]
    assert len(fake.requests) == requests
