"""Tells markup that an answer shows to its reader from markup that was meant to be run."""

import re

from lastword.diagnosis.text_shape import ends_sentence, last_line

_FENCE = re.compile(r"`{3,}|~{3,}")
_INDENTED_BLOCK = re.compile(r":\n++(?:(?: {4}|\t|>).*+\n++)*+(?: {4}|\t|>)[ \t>]*+\Z")
_CLOSER_THEN_PROSE = re.compile(r"(?:</[^<>\s]{1,40}>|[}\]]{2})[.,]?\s{1,4}\w{1,24} \w{1,24} \w")
_SHOWS = re.compile(
    r"\b(?:looks? like|like (?:this|so)|(?:for|an|this) example|example:|e\.g\.|(?:show|give) you"
    r"|illustrate|demonstrate"
    r"|(?:the|this|following) (?:format|syntax)|would (?:be|look|write|send|emit|use))",
    re.IGNORECASE,
)
_INTENDS = re.compile(r"\b(?:I(?:['’]ll| will| need to|['’]m going to)|Let me|Let['’]s) ")
_NEAR = 2000


def is_quoted(text: str, at: int) -> bool:
    """Whether this place is in a code block, in quotes, in an example or inside a sentence."""
    before = text[:at]
    line = before.rpartition("\n")[2].strip()
    if _in_code_block(before) or line.count("`") % 2 or (line.count('"') - line.count('\\"')) % 2:
        return True
    if _shows_example(before):
        return True
    return bool(line) and not ends_sentence(line) and goes_on_in_prose(text, at)


def goes_on_in_prose(text: str, at: int) -> bool:
    return ends_sentence(text) or _CLOSER_THEN_PROSE.search(text, at) is not None


def announces_call(before: str) -> bool:
    """Whether the model says that it is about to do something itself."""
    return _INTENDS.search(last_line(before)) is not None and not _SHOWS.search(before[-_NEAR:])


def _in_code_block(before: str) -> bool:
    opening = ""
    for fence in _FENCE.findall(before):
        opening = "" if opening and fence.startswith(opening) else opening or fence
    return bool(opening) or _INDENTED_BLOCK.search(before[-_NEAR:]) is not None


def _shows_example(before: str) -> bool:
    """Whether the latest line of prose leads up to one. The lines since are more of its markup."""
    lines = (line.strip() for line in reversed(before[-_NEAR:].splitlines()))
    lead = next((line for line in lines if line[:1].isalpha() and " " in line), "")
    return lead.endswith(":") and _SHOWS.search(lead) is not None
