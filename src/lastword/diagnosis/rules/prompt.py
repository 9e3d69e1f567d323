"""The rule about a prompt that the server shortened without saying so."""

import re

from lastword.diagnosis.evidence import Evidence
from lastword.dialects import request_facts
from lastword.dialects.reasons import Meaning
from lastword.dialects.request import Request
from lastword.ending import Cause, Finish
from lastword.jsontext import objects
from lastword.modeltext import after_thinking

SMALLEST_WINDOW = 256
_KEPT_TOKENS = 4
"""A server that shortens a prompt misses the round number by a few tokens that it keeps."""
_LEAST_KEPT_CHAT = 1024
"""Half of the smallest window that such a server has had by default."""
_MOST_BYTES_PER_TOKEN = 8
_FEWEST_BYTES_PER_TOKEN = 2
_WORD = re.compile(r"\w+")


def dropped_prompt(e: Evidence, verdict: Meaning) -> Meaning | None:
    read, request = e.usage.prompt_tokens, e.request
    if not read or request is None or e.reader.problem or e.has_several_steps:
        return None
    if e.reader.drops_input and (window := request_facts.window_asked(request)):
        least = _least_tokens(request)
        is_kept_part = any(abs(read - kept) <= _KEPT_TOKENS for kept in (window, window // 2))
        is_dropped = read == window or read < window < least or (is_kept_part and read < least)
    else:
        least = _least_tokens(request) if _may_be_what_fitted(e, request, read) else 0
        is_dropped = read < least
    if not is_dropped:
        return None
    e.least_prompt = max(least, read)
    finish = Finish.LENGTH if verdict.finish is Finish.LENGTH else Finish.ERROR
    return Meaning(finish, Cause.CONTEXT_WINDOW)


def _may_be_what_fitted(e: Evidence, request: Request, read: int) -> bool:
    """A count that is short for another reason, such as a cache, is seldom a round one too."""
    nearest = (read + _KEPT_TOKENS) // SMALLEST_WINDOW * SMALLEST_WINDOW
    is_round = nearest > 0 and read - nearest <= _KEPT_TOKENS
    if e.reader.drops_input:
        return is_round or (read >= _LEAST_KEPT_CHAT and read > _most_uncached(request))
    if not (is_round and nearest.bit_count() == 1):
        return False
    return not (_used_cache(e) or request_facts.lets_prompt_be_shortened(request))


def _most_uncached(request: Request) -> int:
    """Early versions of a server that drops a chat's oldest turns counted only these tokens."""
    texts = request_facts.newest_texts(request)
    return sum(len(text.encode(errors="replace")) for text in texts) // _FEWEST_BYTES_PER_TOKEN


def _used_cache(e: Evidence) -> bool:
    """Hosts have many names for cached tokens, and some leave them out of the prompt's count."""
    usage = e.reader.usage or {}
    counts = (pair for group in objects([usage, *usage.values()]) for pair in group.items())
    names = (name for name, count in counts if type(count) is int and count)
    return any("cache" in name.lower() and "miss" not in name for name in names)


def _least_tokens(request: Request) -> int:
    """A word takes a token at least, and so do a few characters of a script without spaces.

    So do most of the words that only punctuation separates, as in code or JSON.
    """
    text = " ".join(map(after_thinking, request_facts.prompt_texts(request)))
    beyond_ascii = len(text.encode(errors="replace")) - len(text)
    return max(
        len(text.split()), _WORD.subn("", text)[1] * 3 // 4, beyond_ascii // _MOST_BYTES_PER_TOKEN
    )
