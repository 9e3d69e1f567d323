"""The prompt as the source of an answer that copies, converts or reorders it."""

import re
from collections import Counter
from itertools import pairwise

from lastword.repair.seams import landmarks

_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
_LAST_WORD = re.compile(r"[^\W_]+\Z")
_NOT_CONTENT = re.compile(r"^[ \t]*(?:\d+[.)、](?!\d)|```.*)|^\| ?\d+ ?(?=\|)", re.MULTILINE)
_INTRODUCTION = re.compile(r"\A\s*[^\n]{12,200}[:：][ \t]*\n(?=\n|[-*1|`])")
_INSTRUCTION = re.compile(
    r"\b(?:only|nothing else|exactly|above|answer|output|reply|respond|give|do not|don't)\b", re.I
)
_LONGEST_INSTRUCTION = 200
_RECENT = 2000  # characters of the text that show how it is being written
# Characters. Splitting a megabyte into words takes 0.2 s, during which a server's other calls wait.
_LONGEST_SOURCE = 250_000
_FEWEST_WORDS = 3
_RECENT_KEYS = 12


def words_of(text: str) -> list[str]:
    return _WORD.findall(_NOT_CONTENT.sub("", text).casefold())


def is_drawn_from(prompt: str, text: str) -> bool:
    """Whether the text is made of the prompt's words, so that there is one right way to go on."""
    if len(prompt) > _LONGEST_SOURCE:
        return False
    words, known = _recent_words(text), words_of(prompt)
    if len(words) < _FEWEST_WORDS:
        return False
    if landmarks.ends_in_rows(text) or "," in text.rpartition(" ")[2][:-1]:
        vocabulary = set(known)
        return sum(word in vocabulary for word in words) >= 0.8 * len(words)
    # A long prompt has most of the words of any answer, but not in the same order.
    pairs = set(pairwise(known))
    return sum(pair in pairs for pair in pairwise(words)) >= 0.7 * (len(words) - 1)


def restates(prompt: str, text: str) -> bool:
    """Whether the text may only be opening with the words of the question, as answers do."""
    body = _INTRODUCTION.sub("", text).strip()
    one_sentence = "\n" not in body and not landmarks.SENTENCE_STOP.search(body)
    gives_material = re.search(r"[\n:：]", prompt.strip()) and not prompt.rstrip().endswith("?")
    return one_sentence and not gives_material


class Source:
    """Follows a text that is drawn from the prompt, and owns how far through it the text is.

    A key is a word that the prompt has once, so it marks a place. A text that has used the keys
    in a stretch of the prompt is expected to use those that come next, up to the last.
    """

    def __init__(self, prompt: str, text: str) -> None:
        self._vocabulary = set(words_of(prompt))
        words = _recent_words(text)
        self._adds_words = not self._vocabulary.issuperset(words)
        counts = Counter(words_of(_without_last_instruction(prompt)))
        keys = [word for word, count in counts.items() if count == 1 and _is_telling(word)]
        self._places = {word: place for place, word in enumerate(keys)}
        self._reached: int | None = None
        self._slack = 0
        """How many keys the text may pass over, judging by those that it has passed over."""
        used = list(dict.fromkeys(self._keys_in(words)))[-_RECENT_KEYS:]
        for start in range(len(used) - _FEWEST_WORDS + 1):
            stretch = used[start:]
            missed = max(stretch) - min(stretch) + 1 - len(stretch)
            if missed <= len(stretch) // 5:
                self._reached, self._slack = max(stretch), 2 * bool(missed)
                break

    def ends_in_half_word(self, passage: str, cut: int) -> bool:
        """Whether a word ends at `cut` that the prompt has only as the start of a longer one."""
        found = _LAST_WORD.search(passage, max(0, cut - 40), cut)
        if found is None or passage[cut].isalnum():
            return False
        word = found[0].casefold()
        return word not in self._vocabulary and any(w.startswith(word) for w in self._vocabulary)

    def take(self, passage: str, *, complete: bool) -> str | None:
        """Moves past the next passage of the text, or says what is wrong with it."""
        words = words_of(passage)[: None if complete else -1]
        foreign = sum(word not in self._vocabulary for word in words)
        if foreign > (max(1, len(words) // 2) if self._adds_words else 0):
            return "it adds words that the prompt does not have"
        if self._reached is None:
            return None
        ahead = {place for place in self._keys_in(words) if place > self._reached}
        furthest = max(ahead, default=self._reached)
        if complete and furthest - self._reached - len(ahead) > self._slack:
            return "it skips part of the prompt"
        self._reached = furthest
        return None

    @property
    def has_more(self) -> bool:
        return self._reached is not None and len(self._places) - 1 - self._reached > self._slack

    def _keys_in(self, words: list[str]) -> list[int]:
        return [self._places[word] for word in words if word in self._places]


def _recent_words(text: str) -> list[str]:
    """Without an introduction, and without the words at either end that may be halves."""
    body = _INTRODUCTION.sub("", text)
    words = words_of(body[-_RECENT:])
    return words[len(body) > _RECENT : -1 if body[-1:].isalnum() else None]


def _is_telling(word: str) -> bool:
    return len(word) > 3 or word.isdigit() or landmarks.is_wide(word[0])


def _without_last_instruction(prompt: str) -> str:
    source, _, last = prompt.strip().rpartition("\n\n")
    instructs = "\n" not in last and len(last) <= _LONGEST_INSTRUCTION and _INSTRUCTION.search(last)
    return source if source and instructs else prompt
