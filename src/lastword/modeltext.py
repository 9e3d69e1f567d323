"""What servers leave in an answer's text: the model's reasoning, and half a character."""

import re

HALF_CHARACTER = "\ufffd"

# Servers with no field for reasoning put it first, in one of these tags.
_TAG = "(?:think(?:ing)?|mm:think|thought|reasoning)"
LONGEST_TAG = 14
THINK = re.compile(rf"\s*<{_TAG}>")
THINK_END = re.compile(rf"</{_TAG}>")
_THOUGHTS = re.compile(rf"(?:\s*<({_TAG})>.*?</\1>)*", re.DOTALL)
# The harmony format has a channel for reasoning, and others for the answer and for calls.
_ANALYSIS = re.compile(r"\s*(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>")
_OTHER_CHANNEL = re.compile(r"<\|channel\|>(?!analysis)|assistantfinal")
_OTHER_THINK = re.compile(r"\s*(?:\[THINK\]|◁think▷|<seed:think>|<\|channel>thought)")
_OTHER_END = re.compile(r"\[/THINK\]|◁/think▷|</seed:think>|<channel\|>")
_ENDS_THINKING = re.compile(r"[.!?。\n]</think>\s*\Z")


def after_thinking(text: str) -> str:
    """The text after any reasoning that opens it and is closed."""
    thoughts = _THOUGHTS.match(text)
    return text[thoughts.end() :] if thoughts else text


def is_thinking(text: str) -> bool:
    """Whether the text ends inside the reasoning that opens it."""
    return THINK.match(after_thinking(text)) is not None


def thoughts_alone(text: str) -> str | None:
    """The reasoning without its tags, if the text is reasoning and no answer follows it."""
    if "<" not in text and "[" not in text and "◁" not in text:
        return None
    if analysis := _ANALYSIS.match(text):
        return None if _OTHER_CHANNEL.search(text) else text[analysis.end() :]
    if other := _OTHER_THINK.match(text):
        closed = _OTHER_END.search(text)
        return None if closed and text[closed.end() :].strip() else text[other.end() :]
    if not THINK.match(text):
        # A chat template can open the tag itself, so that the text has only the closing one.
        ends_in_tag = _ENDS_THINKING.search(text[-32:]) and "<think>" not in text
        return text.rstrip().removesuffix("</think>") if ends_in_tag else None
    if after_thinking(text).strip() and not is_thinking(text):
        return None
    return THINK_END.sub("", text[text.index(">") + 1 :])
