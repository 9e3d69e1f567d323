"""The rules by which a reply to a quoted tail is believed, or not.

Finding the end of the text in the reply is not enough: the same words may come again later in
the answer, or in a remark about it. So what comes before them must be a preamble and no part of
the answer, they must be enough to mark one place, and what follows must not go back.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from lastword.repair.seams import landmarks
from lastword.repair.seams.landmarks import letters

# Letters that an overlap shorter than the tail needs.
_FRAGMENT = 10  # from the middle of a sentence, where only a repetition would begin
_PASSAGE = 32  # from the start of a sentence or line, where a skip would also land

_MAX_PREAMBLE = 300
_HOLD = 120
_MAX_REPEAT = 400
_ECHO = 24  # characters of our own instruction that show a model is reading it back

_FULL_STOPS = ".!?。！？"
_FENCE_LINE = re.compile(r"^[ \t]*(?:`{3,}|~{3,})[\w+#.-]*[ \t]*\r?\n", re.MULTILINE)
_RULE_LINE = re.compile(r"^---+\r?\n", re.MULTILINE)
_ELLIPSIS = re.compile(r"(?:\[?(?:\.\.\.|…+)\]?[ \t]*)\Z")
_PREAMBLE_END = re.compile(r"(?:[:.!,]\s+|[：。！，]\s*|[)\]*]\s*\n\s*)\Z")
_ABOUT_RESUMING = re.compile(
    r"\bcontinu(?:ing|ation|ed)\b|\b(?:I|me|I'll|will) continue\b|\bleft off\b|\bresuming\b"
    r"|\bhere(?: is|'s) the rest\b|\bapologi|继续",
    re.IGNORECASE,
)
_REPORTS_THE_TAIL = re.compile(
    r"\b(?:stopped|ended|ends|cut off|truncated) (?:at|with|after)\b[^.!?]*\Z", re.IGNORECASE
)
_NUMBERED = re.compile(r"\s*\d+[.)、] ?\D")


class Overlap(NamedTuple):
    """Where a reply repeats the end of the text."""

    end: int
    repeated: str
    """The end of what it repeats, which must not come once more."""
    hold: int
    """How many characters after it are read before any is passed on."""
    preamble: bool
    reopened_fence: bool


def _talks_of_resuming(overlap: Overlap, after: str) -> bool:
    next_line = after.lstrip().partition("\n")[0].rstrip()
    if not overlap.preamble:
        return next_line.endswith((":", "：")) and _ABOUT_RESUMING.search(next_line) is not None
    return _ABOUT_RESUMING.search(after) is not None


class Quotation:
    """A text, the tail of it that the model was asked to repeat, and the words that asked."""

    def __init__(self, text: str, tail: str, wording: str, left_out: str = "") -> None:
        """`left_out` is the last word of the text, if the model was asked for a tail without it."""
        self._text = text
        self._tail = (tail + left_out).lstrip()
        self._wording = [wording[:_ECHO], wording.rstrip()[-_ECHO:]]
        self._rows = landmarks.ends_in_rows(text)
        self._code = landmarks.ends_in_code(text)
        self._block = landmarks.open_block(text)
        word = left_out.strip()
        is_plain = word.isalpha() and word.islower() and not (self._code or self._rows)
        is_new = is_plain and not re.search(rf"\b{word}", text.removesuffix(word))
        self.next_word = word if is_new else ""
        """A reply that begins with it goes on from the tail, since the text has it nowhere else."""
        self.anchor = landmarks.unique_end(text, _FRAGMENT) or tail + left_out
        """The least that a reply must repeat."""
        if len(self.anchor) == len(text):
            self.anchor = self.anchor.lstrip()
        self.patience = _MAX_PREAMBLE + 60
        """The length at which a reply is first asked whether it is `still_repeating`."""

    def still_repeating(self, reply: str) -> bool:
        """Whether a reply that has not reached the anchor yet could still be joined."""
        return reply[_MAX_PREAMBLE:] in self._text

    def overlap(self, reply: str) -> Overlap | None:
        """Judge a reply up to the end of its first anchor."""
        common = landmarks.shared_length(reversed(reply), reversed(self._text))
        if common < len(reply) and reply[-common - 1].swapcase() == self._text[-common - 1 :][:1]:
            common += 1  # models change the case of the word they begin with
        # The preamble may by chance end as the text before the overlap does, so try each start.
        last_start = min(len(reply) - len(self.anchor), _MAX_PREAMBLE)
        for start in range(len(reply) - common, last_start + 1):
            size = len(reply) - start
            lead, fence_count = _FENCE_LINE.subn("", reply[:start])
            lead = _ELLIPSIS.sub("", _RULE_LINE.sub("", lead))
            if not self._is_credible(lead, size):
                continue
            if fence_count and not (fence_count == 1 and self._is_code(size)):
                return None  # it wraps its reply in a fence, and will close that too
            repeated = self._text[-min(size, len(self._tail)) :].strip()
            hold = _HOLD + max(len(repeated), min(size, _MAX_REPEAT))
            return Overlap(len(reply), repeated, hold, bool(lead.strip()), bool(fence_count))
        return None

    def overlap_of_next_word(self, reply: str) -> Overlap | None:
        """Judge the start of a reply that may repeat nothing, and find the word left out."""
        if not (self.next_word and reply.lstrip(" ").startswith(self.next_word)):
            return None
        end = reply.index(self.next_word) + len(self.next_word)
        return Overlap(end, self.anchor, _HOLD + len(self._tail), False, False)

    def goes_astray(self, overlap: Overlap, after: str) -> bool:
        """Whether the first words after the overlap are something other than the answer's next."""
        return (
            any(sign in after for sign in self._signs_of_going_back(overlap))
            or _talks_of_resuming(overlap, after)
            or ("</think" in after and "</think" not in self._text)
            or (overlap.reopened_fence and self._closes_quotation(after))
            or self._breaks_off(after)
        )

    def can_end(self, overlap: Overlap, after: str, calls_follow: bool) -> bool:
        """Whether the answer may end with `after`. Models also stop once they have repeated."""
        added = _ELLIPSIS.sub("", after.strip())
        if calls_follow:
            return bool(added) or not self._text.rstrip()[-1:].isalnum()
        # A model that has no more to say closes the sentence, whatever was still to come.
        return bool(added.strip(_FULL_STOPS))

    def safe_part(self, overlap: Overlap, after: str) -> str | None:
        """What can be kept of a reply that was cut before enough of it could be judged."""
        signs = self._signs_of_going_back(overlap)
        doubtful = (i for i in range(len(after)) if any(s.startswith(after[i:]) for s in signs))
        kept = after[: next(doubtful, len(after))]
        if kept != after:
            kept = kept.rstrip()
        return kept if letters(kept) >= 1 else None

    def _is_credible(self, lead: str, size: int) -> bool:
        whole_tail = size >= len(self._tail)
        if not lead.strip():
            return whole_tail or self._marks_one_place(size, _FRAGMENT)
        if not self._is_preamble(lead):
            return False
        if whole_tail:
            return True
        return _ABOUT_RESUMING.search(lead) is not None and self._marks_one_place(size, _PASSAGE)

    def _is_preamble(self, lead: str) -> bool:
        lines = [line for line in lead.splitlines() if line.strip()]
        return (
            len(lines) <= 2
            and not any(landmarks.is_row(line) or line[0].islower() for line in lines)
            and _PREAMBLE_END.search(lead) is not None
            and not any(words in lead for words in self._wording)
            and not _REPORTS_THE_TAIL.search(lead)
        )

    def _marks_one_place(self, size: int, at_least: float) -> bool:
        """Whether an overlap that is shorter than the tail is enough."""
        if self._code:
            return False
        overlap = self._text[-size:].lstrip()
        start = len(self._text) - len(overlap)
        opens = landmarks.starts_sentence(self._text, start)
        if not self._rows:
            return letters(overlap) >= (_PASSAGE if opens else at_least)
        # Rows begin alike and end alike. Only a number, or a row from end to end, names one.
        line_start = self._text.rfind("\n", 0, start) + 1
        if self._text[line_start:start].strip():
            if opens and letters(overlap) >= _PASSAGE:
                return True  # a later sentence of a long list item
            overlap = overlap.partition("\n")[2]
        if _NUMBERED.match(overlap):
            return letters(overlap) >= at_least
        return "\n" in overlap.strip() and letters(overlap) >= _PASSAGE

    def _is_code(self, size: int) -> bool:
        return self._block is not None or landmarks.in_fence(self._text[:-size])

    def _signs_of_going_back(self, overlap: Overlap) -> list[str]:
        signs = [overlap.repeated, landmarks.opening(self._text), *self._wording]
        if self._block is not None:
            code = landmarks.opening(self._text[self._block :])
            if letters(code) >= 2 * _FRAGMENT:
                signs.append(code)
        return [sign for sign in signs if sign]

    def _closes_quotation(self, after: str) -> bool:
        """Whether a fence that the model opened holds the repeated words and nothing else."""
        closing = re.match(r"\s*(?:```+|~~~+)", after)
        if closing is None:
            return False
        rest = after[closing.end() :]
        line = rest.removeprefix("\n\n").partition("\n")[0]
        prose = line[:1].isalpha() and not line[0].islower() and not landmarks.is_row(line)
        return self._block is None or not prose or "\n```\n" in rest + "\n"

    def _breaks_off(self, after: str) -> bool:
        """Whether the model set the repeated words apart, as a quotation, and did not go on."""
        if self._block is not None:
            return False
        line = self._text[self._text.rfind("\n") + 1 :]
        last = line.rstrip()[-1:]
        if re.match(r"\.\.\.|…(?!…)", after) and last != "…":
            return True
        if re.match(r'"(?:\s|\Z)', after) and last and self._text.count('"') % 2 == 0:
            return last.isalnum() or landmarks.ends_sentence(line)
        return False
