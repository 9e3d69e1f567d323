"""The same misbehaving upstream is played to a bare SDK and to a guarded one.

If the bare call was right, the guarded one is identical. If it showed a fault, the guarded one is
right, or raises something that the same `except` clause catches. It is never wrong in silence.
"""

import asyncio
import os
import random

import pytest
from botocore.config import Config

import lastword
from lastword.repair import memory
from tests.clients.misbehaving import TRUTH, Cue, Misbehaving
from tests.support.sdks import acall, aclose, call, close, make_client, ways

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")

SEEDS = int(os.environ.get("LASTWORD_SEEDS", 1))
FIRST = ["none", "length", "filter", "error", "drop", "close", "400", "429", "503"]
LATER = [*FIRST, "reset", "chatter"]
WHOLE = ("stop", "end_turn", "STOP", "COMPLETE")


def settings(route, seconds):
    """No retries, so that the bare call shows its first fault."""
    return {
        "gemini": {"timeout": int(seconds * 1000)},
        "mistral": {"timeout_ms": int(seconds * 1000)},
        "ollama": {"timeout": seconds},
        "bedrock": {"config": Config(read_timeout=seconds, retries={"total_max_attempts": 1})},
    }.get(route, {"timeout": seconds, "max_retries": 0})


every_sdk = pytest.mark.parametrize(
    ("route", "asynchronous"),
    ways(["openai-chat", "anthropic", "gemini", "cohere", "mistral", "ollama", "bedrock"]),
)


@pytest.fixture(scope="module")
def upstream():
    with Misbehaving() as server:
        yield server


@pytest.fixture
def both(upstream, route, asynchronous):
    """Plays cues to a bare client and then to a guarded one, and returns what each caller saw."""
    clients = []

    def play(cues, stream, seconds=30):
        if not clients:
            own = {"asynchronous": asynchronous, **settings(route, seconds)}
            guards = (False, lastword.Policy(max_wait=0))
            clients.extend(make_client(route, upstream.url, guard=each, **own) for each in guards)
        memory.forget()
        for client in clients:
            upstream.play(*cues)
            if asynchronous:
                yield loop.run(acall(route, client=client, stream=stream))
            else:
                yield call(route, client=client, stream=stream)

    with asyncio.Runner() as loop:
        yield play
        for client in clients:
            loop.run(aclose(client)) if asynchronous else close(client)


def kinds(error):
    """By name, since botocore makes its classes anew for each client."""
    return [(kind.__module__, kind.__name__) for kind in type(error).__mro__]


def shown(seen):
    if isinstance(seen.response, dict):
        return seen.response | {"ResponseMetadata": None}
    return repr(seen.response)


def broken_promise(bare, guarded):
    if not bare.error and bare.text == TRUTH and bare.reason in WHOLE:
        return None if not guarded.error and shown(guarded) == shown(bare) else "was altered"
    if not guarded.error:
        return None if guarded.text == TRUTH and guarded.reason in WHOLE else "passed as whole"
    if TRUTH[:20] in f"{guarded.error} {guarded.error!r} {guarded.error.args}":
        return "quotes the answer"
    # botocore makes an empty reply of half a body, and the KeyError is that of this test's reader.
    if (
        bare.error
        and type(bare.error) is not KeyError
        and kinds(bare.error)[0] not in kinds(guarded.error)
    ):
        return f"raised no {kinds(bare.error)[0]}, but {type(guarded.error)}"
    if not (bare.error or isinstance(guarded.error, lastword.IncompleteResponse)):
        return f"raised {guarded.error!r}"
    return None


@every_sdk
def test_never_worse_than_no_guard(both, route, asynchronous):
    rng, broken, repaired = random.Random(f"{route} {asynchronous}"), [], 0
    for fault in FIRST * SEEDS:
        lasting = [Cue(fault, rng.uniform(0.1, 0.9))]
        later = [Cue(rng.choice(LATER), rng.random()) for _ in range(rng.randrange(3))]
        passing = [Cue(fault, rng.random()), *later, Cue()]
        for cues, stream in [(lasting, False), (lasting, True), (passing, rng.random() < 0.6)]:
            # Where the caller has no text, a resend may say anything, and nobody could tell.
            has_text = stream and fault in ("length", "error") and cues[0].share > 0.1
            cues = [cue for cue in cues if cue.fault != "chatter" or has_text]
            bare, guarded = both(cues, stream)
            repaired += bare.text != guarded.text == TRUTH
            if promise := broken_promise(bare, guarded):
                broken.append((cues, stream, promise))
    assert not broken, "\n".join(map(str, broken))
    assert repaired


@every_sdk
def test_a_stall_raises_the_sdks_own_timeout(both, route, asynchronous):
    for stream in (False, True):
        bare, guarded = both([Cue("stall", 0.5)], stream, seconds=0.2)
        assert bare.error and guarded.error
        assert not broken_promise(bare, guarded)
