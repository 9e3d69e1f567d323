"""Sentences that do not belong because of where they come from: the text, the prompt, or us."""

import re
from collections import Counter

from lastword.repair.seams import landmarks
from lastword.repair.seams.landmarks import letters

_OPENING = 16  # letters; a shorter start can come again by chance
_SENTENCE = 24
_SHORT_PROMPT = 1000
_SAMPLE = 2000
_END_OF_PROMPT = 125_000  # characters read at each end, while a server's other calls wait

_SENTENCES = re.compile(r"\n|(?<=[^\d\s.][.!?]) |(?<=[。！？])")
_ASKS_FOR_REPEATS = re.compile(
    r"\b(?:times|twice|chorus|refrain|song|lyrics|villanelle|repetiti\w+|duplicates?)\b|遍|副歌",
    re.IGNORECASE,
)
_LATIN = re.compile(r"[A-Za-z\u00c0-\u024f]")


class Echoes:
    """Owns the sentences that a text has had, and knows one that comes back."""

    def __init__(self, prompt: str, text: str) -> None:
        if len(prompt) > 2 * _END_OF_PROMPT:
            prompt = f"{prompt[:_END_OF_PROMPT]}\n{prompt[-_END_OF_PROMPT:]}"
        sentences = [sentence.strip() for sentence in _SENTENCES.split(prompt.strip())]
        # Most of a long prompt is material that an answer may quote.
        asking = sentences if len(prompt) <= _SHORT_PROMPT else [sentences[0], sentences[-1]]
        self._from_prompt = {sentence for sentence in asking if letters(sentence) >= _SENTENCE}
        self._first_of_prompt = sentences[0]
        self._in_prompt = Counter(sentences)
        self._quotes_prompt = text.strip()[:_SENTENCE] in prompt
        self._repeats = _ASKS_FOR_REPEATS.search(prompt) is not None
        self._opening: str | None = None
        self._paragraph: set[str] = set()
        self._sentences: set[str] = set()
        self._has_refrain = False
        """Some sentence has come in two paragraphs, as in a manual."""
        self._latin = _latin_share(text[-_SAMPLE:])
        self._prompt_is_foreign = _latin_share(prompt[:_SAMPLE]) == 0

    def add(self, passage: str, *, before_cut: bool) -> None:
        """Only what came before the cut is kept: repeating its own new words is no going back."""
        sentence = passage.strip()
        if not sentence:
            self._paragraph.clear()
        elif self._opening is None:
            self._opening = sentence
        elif len(sentence) >= _OPENING:
            self._repeats |= sentence == self._opening or sentence in self._paragraph
        if len(sentence) >= _OPENING // 2:
            self._quotes_prompt |= sentence in self._in_prompt
            if before_cut:
                self._paragraph.add(sentence)
        if before_cut and _is_whole(sentence):
            self._has_refrain |= sentence in self._sentences
            self._sentences.add(sentence)

    def expects_repeats(self, words: str) -> bool:
        """Whether the text or the prompt gives a reason for these words to come twice."""
        return self._repeats or self._in_prompt[words.strip()] > 1

    def may_begin_echo(self, words: str) -> bool:
        return self._opening is not None and self._opening.startswith(words.strip())

    def flaw_in(self, passage: str, near: bool) -> str | None:
        """What is wrong with the next sentence or line. `near`: it is at the seam."""
        sentence = passage.strip()
        size = letters(sentence)
        if size < _OPENING:
            return None
        if not self.expects_repeats(sentence):
            if sentence == self._opening:
                return "the answer begins again"
            earlier = self._sentences if near and not self._has_refrain else self._paragraph
            if sentence in earlier and _is_whole(sentence):
                return "a sentence comes again"
        unexpected = not self._quotes_prompt or sentence == self._first_of_prompt != self._opening
        if sentence in self._from_prompt and self._opening is not None and unexpected:
            return "it goes on with the prompt"
        # Our instruction is in English, which draws a model away from another script.
        drifts = self._latin is not None and self._latin < 0.2 and _latin_share(sentence) == 1
        if drifts and len(sentence.split()) > 4 and (near or self._prompt_is_foreign):
            return "the script changes"
        return None


def _is_whole(sentence: str) -> bool:
    return landmarks.ends_sentence(sentence) and letters(sentence) >= _SENTENCE


def _latin_share(text: str) -> float | None:
    alphabetic = sum(map(str.isalpha, text))
    return len(_LATIN.findall(text)) / alphabetic if alphabetic else None
