"""What the probe asks, and the caps that it asks with."""

from lastword.probe.apis import Tool

# Prose, so that a cut leaves a sentence open and a continuation has words to repeat.
ESSAY = "Write a long essay, of 500 words or more, about the history of lighthouses."
SHORT_CAP = 16  # The least that the Responses API takes.
LONG_CAP = 64

WORD = "Hello"
ONE_WORD = f"Reply with the single word: {WORD}"
ONE_WORD_CAP = 32
ROOMY_CAP = 320
"""For the same question, where the model reasons first or its tokens take no time."""

TOOL_USE = "Call save_essay with a long essay, of 500 words or more, about lighthouses."
TOOL = Tool(
    "save_essay",
    "Saves an essay.",
    {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
)
TOOL_CAP = 48

SECOND_LOOK = 7
"""Tokens added to a cap, to see whether an answer that ended on it would have gone on."""

QUOTE_CAP = 96
DROP_CAP = 32


def endless(turn: int) -> str:
    """Each try has its own subject, so that a quirk of one answer is not taken for a limit."""
    subject = ("a lighthouse keeper", "a travelling baker", "a mountain railway")[turn % 3]
    return f"Write a novel about {subject}, in 50 long chapters. Write it all now, in full."
