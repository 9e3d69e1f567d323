"""Seeded JSON documents, with the nesting, escapes and scripts that make a cut awkward."""

import json
import random

WORDS = [
    "rope",
    "lamp",
    "pier",
    "潮汐",
    "港口",
    "naïve",
    "😀",
    'a "b"',
    "C:\\n",
    "x/y",
    "[{,",
    "\t",
]


def draw_words(rng: random.Random, count: int) -> str:
    return " ".join(rng.choices(WORDS, k=count))


def draw_value(rng: random.Random, depth: int):
    kind = rng.randrange(7 if depth else 4)
    if kind < 2:
        return draw_words(rng, rng.randrange(4))
    if kind < 4:
        return rng.choice([rng.randrange(-50, 5000), rng.random(), 1e-7, True, False, None])
    if kind == 4:
        return [draw_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return {key: draw_value(rng, depth - 1) for key in rng.sample(WORDS, rng.randrange(4))}


def any_spelling(rng: random.Random, value) -> str:
    layout = rng.choice([{}, {"indent": 2}, {"separators": (",", ":")}])
    return json.dumps(value, ensure_ascii=rng.random() < 0.5, **layout)


def pieces_of(rng: random.Random, text: str) -> list[str]:
    size = rng.choice([1, 3, 7, 40, len(text) + 1])
    return [text[at : at + size] for at in range(0, len(text), size)]
