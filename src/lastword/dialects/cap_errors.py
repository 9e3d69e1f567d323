"""Reads from an error's message how large a cap the provider would have taken."""

import re

_NAMES_CAP = re.compile(
    r"max(?:imum)?[_ -]?(?:output|completion|new)?[_ -]?tokens|(?:output|completion) tokens"
    r"|n(?:um)?_predict|max_gen_len|maxtokencount"
)
_MODEL_LIMITS = (
    r"supports at most (\d+) (?:completion|output) tokens",
    r"\d+ > (\d+), which is the maximum",
    r"exceeds the model limit of (\d+)",
    r"exceeds model's maximum output tokens \((\d+)",
    r"max_\w+ (?:is|should be) \[1, ?(\d+)\]",
    r"(?:tokens`?|\)) must be between [01] and (\d+)",
    r"(?:less (?:than )?or equal to|expected a value <=) `?(\d+)",
    r"(?<!\+ )`max_new_tokens` must be <= (\d+)",
)
_EXCLUSIVE_LIMIT = r"\(inclusive\) to (\d+) \(exclusive\)"
_WINDOW = (
    r"maximum context length (?:is|of) (\d+)|cannot be greater than [\w=]+=(\d+)|\+ \d+ > (\d+)"
    r"|\+ `max_new_tokens` must be <= (\d+)|context length is only (\d+)"
)
# vLLM's "at least N input tokens" and "you passed N input tokens" are no counts: it stops reading
# at the window, less the cap, plus one.
_PROMPT_SIZE = (
    r"(?<!at least )(?<!you passed )\b(\d+) (?:in the messages|in your prompt|input tokens"
    r"|of text input|tokens from the input|`inputs` tokens)|limit: (\d+) \+"
)
_QUOTA = r"too large for .*limit:? (\d+), requested:? (\d+)"
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
# Where a message lists several faults, the cap and the limit must be in the same one.
_NEXT_FAULT = re.compile(r";|\n(?! )|\}, ?\{")


def model_limit(message: str) -> int | None:
    for fault in filter(_NAMES_CAP.search, _NEXT_FAULT.split(_plain(message))):
        if (exclusive := _number(_EXCLUSIVE_LIMIT, fault)) is not None:
            return exclusive - 1
        if limit := next(filter(None, (_number(p, fault) for p in _MODEL_LIMITS)), None):
            return limit
    return None


def room_in_window(message: str, known_prompt_size: int | None) -> int | None:
    window = _number(_WINDOW, message := _plain(message))
    prompt = _number(_PROMPT_SIZE, message) or known_prompt_size
    return None if window is None or prompt is None else window - prompt


def affordable(message: str, sent_cap: int) -> int | None:
    """The cap that the account's credit, a minute's quota, or not streaming would allow."""
    if quota := re.search(_QUOTA, message := _plain(message)):
        return sent_cap - (int(quota[2]) - int(quota[1]))
    return _number(r"can only afford (\d+)|> (\d+) must have stream=true", message)


def _plain(message: str) -> str:
    return _THOUSANDS.sub("", message.lower())


def _number(pattern: str, message: str) -> int | None:
    found = re.search(pattern, message)
    return int(found[found.lastindex or 0]) if found else None
