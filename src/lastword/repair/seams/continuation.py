"""Choose how to ask for the rest of a cut answer, and the seam that checks the reply."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lastword.modeltext import HALF_CHARACTER, is_thinking
from lastword.repair.seams import landmarks
from lastword.repair.seams.overlap import Quotation
from lastword.repair.seams.text import BlankSeam, PrefillSeam, QuoteSeam, ReplaySeam, Seam

PROBE_QUESTION = "Count from 1 to 10, separated by commas."
PROBE_PREFILL = "1, 2, 3, 4,"
PROBE_TOKENS = 5

_VERY_SHORT = 16  # characters that a second answer is likely to begin with as well
_SHORTEST_QUOTE = 10  # characters; fewer could as well be the start of a preamble
_LONGEST_WORD = 24


class Wording(NamedTuple):
    """A way to ask. The tail follows it, and has at least so many letters."""

    request: str
    tail_letters: int


# Told that it "was cut off", a small model tends to go straight on, which proves nothing. An
# example makes it repeat more often, but finds its way into the answer.
WORDINGS = (
    Wording(
        "Rewrite the last part of your answer with no changes, and continue it to the end. "
        "The last part is:\n",
        32,
    ),
    Wording(
        'Please continue your answer. Your reply must start with "{first_words}" and contain '
        "this whole passage, unchanged:\n\n",
        32,
    ),
    Wording(
        "Give the complete text of your answer from this point on, including these lines, "
        "and continue to the end:\n\n",
        64,
    ),
)


class Continuation(NamedTuple):
    """One try at the rest of an answer: the turns to append to the request, and the seam."""

    action: str
    """`prefill`, `quote` or `replay`."""
    assistant: str | None
    instruction: str | None
    seam: Seam


def honours_prefill(reply: str) -> bool:
    """Whether the reply to the probe went on from the prefill, with or without an echo of it."""
    # Five tokens are too few to count this far from the start.
    return re.match(r"\s*5\s*,", reply.lstrip().removeprefix(PROBE_PREFILL)) is not None


def choose(
    text: str,
    last_piece: str,
    *,
    prefill: bool,
    can_replay: bool,
    deterministic: bool,
    failed: Sequence[str],
) -> Continuation | None:
    """The next try at continuing `text`, or None when no safe way is left.

    `last_piece` is the text's last stream delta, if known. `prefill` says that the server honours
    prefill, and `failed` lists the actions already tried at this seam.
    """
    untried = list(failed)
    for action in _actions(text, deterministic):
        if action in untried:
            untried.remove(action)
        elif action == "replay" and can_replay:
            seam = BlankSeam(text) if text.isspace() else ReplaySeam(text)
            return Continuation("replay", None, None, seam)
        elif action == "prefill" and prefill and (start := _back_off(text, last_piece)):
            return Continuation("prefill", start, None, PrefillSeam(text, start))
        elif action == "quote" and (quote := _quote(text, failed.count("quote"))):
            return quote
    return None


def _actions(text: str, deterministic: bool) -> Iterator[str]:
    """Every try in order of merit. The caller skips those that are spent or cannot be made."""
    if text.endswith(HALF_CHARACTER):
        # Most likely half a character, which any continuation would leave in the answer.
        yield "replay"
        return
    if len(text.strip()) <= _VERY_SHORT:
        yield from ("replay", "prefill", "quote", "quote", "quote")
        yield from () if deterministic else ("replay", "replay")
    elif deterministic:
        yield from ("prefill", "replay", "quote", "quote")
    elif landmarks.is_unfinished(text):
        yield from ("prefill", "quote", "quote", "quote", "replay")
    else:
        # Perhaps only the ending was lost, which no quotation can show.
        yield from ("prefill", "quote", "quote", "replay", "quote")


def _quote(text: str, tries: int) -> Continuation | None:
    if is_thinking(text):
        return None  # A new turn would answer, where the text is still thinking.
    wording = WORDINGS[min(tries, len(WORDINGS) - 1)]
    tail = landmarks.tail(text, wording.tail_letters)
    if tail is None or len(tail.strip()) < _SHORTEST_QUOTE:
        return None
    first_words = " ".join(tail.strip().splitlines()[0].split()[:4])[:40]
    instruction = wording.request.format(first_words=first_words) + tail
    return Continuation(
        "quote", text, instruction, QuoteSeam(Quotation(text, tail, wording.request))
    )


def _back_off(text: str, last_piece: str) -> str | None:
    """`text` without its last word, since a model cannot go on from the middle of a token."""
    body = text.rstrip()
    word = body.rsplit(None, 1)[-1] if body else ""
    end = len(body) - len(word)
    if not body[:end].strip() or len(word) > _LONGEST_WORD or any(map(landmarks.is_wide, word)):
        known = 0 < len(last_piece) <= _LONGEST_WORD and text.endswith(last_piece)
        end = min(len(text) - len(last_piece) if known else len(body), len(body) - 1)
    for shorter in range(end, max(0, end - _LONGEST_WORD), -1):
        start = text[:shorter].rstrip()
        if start and not text.startswith(text[len(start) :]):
            return start
    return None
