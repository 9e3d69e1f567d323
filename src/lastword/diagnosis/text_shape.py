"""What the text alone suggests about whether it is finished.

Many whole answers end without punctuation, so these only ever second another sign.
"""

import json
import re
from contextlib import suppress
from itertools import pairwise

from lastword.jsontext import is_unclosed, opens_structure, parses, past_preamble, skim
from lastword.modeltext import after_thinking

_SENTENCE_END = re.compile(r"""[.!?…。！？؟।](?:["'”’»)\]）」』*_`]|\[\d+\])*\Z|\n\s*```\Z""")
_LIST_MARKER = re.compile(r"(?:^|\n)[\s#*]*\d+\.\Z")
_ITEM_OR_LINK = re.compile(r"\A(?:[-*+•#]|\d+[.)])|://\S*\Z")
_PUNCTUATION = re.compile(r"[.!?,;](?:\s|\Z)|[。！？，、؟।]")
_LEADS_ON = re.compile(r"\b(?:the|a|an|and|or|but|of|to|for|with|that|from|by|is|are|its|their)\Z")
_NEEDS_MORE = re.compile(r" (?:the|an|and|or|but|of|its|their)\Z")
_BEGUN_SENTENCE = re.compile(r"(?:\*\*)?[A-Z][a-z]*(?: [A-Za-z']+)+ [a-z]+")
_CODE_WORD = re.compile(r"[.!?] [A-Z][A-Z\d_-]{5,}\Z")
"""As a prompt may ask for at the end, such as TERMINATE."""
_SHORTEST_ESSAY = 600
_LONGEST_TITLE = 12  # words
_SHORTEST_PROSE = 33  # bytes
_LONGEST_LINE = 2000
_SHORTEST_RESTART = 16

_OPENS_JSON = re.compile(r'\{\s*+(?:"|\Z)|\[\s*+(?:["{\[]|-?[\d.]++\s*+,)')
_MOST_DOCUMENTS_TRIED = 16
_LEAST_PADDING = 4
_next_document = json.JSONDecoder(strict=False).raw_decode


def ends_sentence(text: str) -> bool:
    if text.endswith(("\n\n", " ")):
        return False  # The next paragraph or sentence had begun.
    tail = text.rstrip()[-80:]
    return bool(_SENTENCE_END.search(tail)) and not (_LIST_MARKER.search(tail) or _in_fence(text))


def breaks_in_row_or_bracket(text: str) -> bool:
    line = last_line(text)
    is_open_row = line.startswith("|") and not line.endswith("|")
    return is_open_row or any(line.count(left) > line.count(right) for left, right in ("()", "[]"))


def breaks_off(text: str) -> bool:
    """Unlike a list, a title, a link or an emoji, with which whole answers often end."""
    line = last_line(text)
    if _in_fence(text) or line.endswith((",", "，", "、")) or _is_cut_structure(text):
        return True
    if not line[-1:].isalnum() and ends_sentence(line):
        return False
    if breaks_in_row_or_bracket(line):
        return not line.endswith((":(", ":-("))
    if not line[-1:].isalnum() or _CODE_WORD.search(line[-48:]):
        return False
    if _ITEM_OR_LINK.search(f"{line[:8]} {line[-200:]}"):
        return _NEEDS_MORE.search(line[-8:]) is not None or _is_unlike_earlier_items(text)
    if len(line.encode(errors="replace")) < _SHORTEST_PROSE:
        if len(text) > _SHORTEST_ESSAY and _BEGUN_SENTENCE.fullmatch(line):
            return True
        return _LEADS_ON.search(line) is not None and " " in line
    # A title or a query has no punctuation at all, and nor has Thai.
    is_punctuated = _PUNCTUATION.search(text[-_LONGEST_LINE:])
    return bool(is_punctuated or _LEADS_ON.search(line[-16:]) or line.count(" ") >= _LONGEST_TITLE)


def _is_cut_structure(text: str) -> bool:
    return opens_structure(text) and is_cut_json(text)


def _is_unlike_earlier_items(text: str) -> bool:
    """Whether the two items before the last, which has no full stop, both have one."""
    lines = [line.strip() for line in text[-_LONGEST_LINE:].splitlines() if line.strip()]
    earlier = [line for line in lines[-3:-1] if _ITEM_OR_LINK.match(line) and ends_sentence(line)]
    return len(earlier) == 2 and lines[-1][-1].isalpha() and "://" not in lines[-1]


def last_line(text: str) -> str:
    return text.rstrip()[-_LONGEST_LINE:].rpartition("\n")[2].strip()


def _in_fence(text: str) -> bool:
    opens_line = text.count("\n```") + text.startswith("```")
    return text.count("```") % 2 == 1 and opens_line > 0


def is_doubled(pieces: list[str]) -> bool:
    """Whether a stream's deltas each hold all before them, come in pairs, or end with a copy."""
    if len(pieces) < 2:
        return False
    first, last = pieces[0], pieces[-1]
    if first == pieces[1] and len(pieces) >= 8 and pieces[::2] == pieces[1::2]:
        return len(set(pieces)) >= 4
    if len(last) < (8 if len(pieces) > 2 else 32) or not last.startswith(first):
        return False
    if len(set(last[:200])) < 5:
        return False  # A rule or a run, which tokens of any length can make.
    grows = all(later.startswith(earlier) for earlier, later in pairwise(pieces))
    if len(pieces) == 2 and first == last:
        return last == last.strip()  # A line that was asked for twice ends in a line break.
    if grows and len(last) > len(first):
        return len(set(pieces[-2].strip())) > 2  # The "#" of a "##" is no repeat.
    return len(last) >= len(pieces) - 1 and last == "".join(pieces[:-1]) and len(pieces) > 2


def begins_again(pieces: list[str], at: int) -> bool:
    """Whether the text from this piece on begins as the whole text does."""
    if not at:
        return False
    start = "".join(pieces[:at])[:_SHORTEST_RESTART]
    return len(start) == _SHORTEST_RESTART and "".join(pieces[at:]).startswith(start)


def is_cut_json(text: str) -> bool:
    """Whether the answer is one JSON document that is left open."""
    start = past_preamble(text)
    return start.startswith(("{", "[")) and is_unclosed(start)


def ends_in_open_json(text: str) -> bool:
    """Whether a JSON document is left open at the end, after any prose or whole documents."""
    with suppress(ValueError, RecursionError):
        return not skim(text)  # The usual case, and the quickest way to see it.
    if is_cut_json(text := text.rstrip().removesuffix("\n```")):
        return True
    text, at = after_thinking(text), 0
    tries = _MOST_DOCUMENTS_TRIED
    while tries and (opening := _OPENS_JSON.search(text, at)):
        try:
            at = _next_document(text, opening.start())[1]
        except (ValueError, RecursionError) as error:
            if is_unclosed(text[opening.start() :]):
                return True
            at, tries = max(opening.end(), getattr(error, "pos", 0)), tries - 1
    return False


def is_padded_json(text: str) -> bool:
    """Whether the text is a closed document and then a run of white space."""
    document = text.rstrip()
    is_padded = len(text) - len(document) >= _LEAST_PADDING
    return is_padded and document.endswith(("}", "]")) and parses(after_thinking(document))
