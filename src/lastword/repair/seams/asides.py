"""What a model says about its answer, where it should have gone on with it."""

import re

_THE_ANSWER = r"(?:answer|response|reply|message|output|text|list|table|code|content|story)"
_MORE = r"(?:continue|go on|keep going|carry on|(?:provide |write |give you |see )?the rest)"
_OMITTED = (
    r"(?:(?:the )?rest of|remaining|continued?|continues|truncated|omitted|and so on"
    r"|same as (?:above|before)|previous (?:text|content|code))"
)

_ASIDES = {
    "an apology": (
        r"\b(?:sorry|apologi[sz]e|apologies|afraid|unfortunately)\b,? (?:but )?"
        r"I(?: do not| don't| cannot| can't|(?:'m| am) (?:unable|not able))"
        r"[^.!?\n]{0,40}\b(?:continue|rest|remain\w+|complete|finish|previous|earlier|original"
        r"|context|access|assist|help with|provide)\b",
        r"\b(?:sorry|apologi[sz]e|apologies)\b[^.!?\n]{0,12}\bfor (?:the|my|that) "
        rf"(?:confusion|interruption|cut|truncat|incomplete|abrupt|previous {_THE_ANSWER})",
        r"\bI (?:cannot|can't|am unable to) (?:continue|complete|finish) (?:the|this|that|my) "
        rf"(?:previous )?{_THE_ANSWER}",
        r"\bI (?:do not|don't) have (?:access to )?the (?:rest|remainder|remaining)\b",
        r"(?:抱歉|对不起)[，,]?\s*我?(?:无法|不能|没有)[^。\n]{0,10}(?:继续|剩余|其余|之前)",
    ),
    "an offer to go on": (
        rf"\b(?:you(?:'d| would)? (?:like|want|need)|you wish) (?:me )?(?:to )?{_MORE}"
        r"(?: with| from| writing| the|\s*[.!?,]|\s*\Z)",
        r"\b(?:shall|should) I (?:continue|go on|keep going)\b",
        r"\b(?:say|type|reply(?: with)?) [\"'“*]+continue\b",
        r"(?:需要|要|想让)我继续|是否继续",
    ),
    "a remark about the cut": (
        rf"\b(?:my|previous|last|the|your) {_THE_ANSWER} (?:was|got|has been) cut off",
        r"\b(?:answer|response|reply) (?:was|got|is) (?:cut off|truncated)",
        r"\bwhere (?:I|we|it) left off\b",
        rf"\bhere(?: is|'s) the (?:rest|remainder|continuation)(?::| of (?:the|my) {_THE_ANSWER})",
        rf"\bthe last part of (?:my|your|the) {_THE_ANSWER}",
        rf"\b(?:the|my) {_THE_ANSWER} (?:is|was) already complete",
    ),
    "a placeholder": (
        rf"\[(?:\.\.\.|…)? ?{_OMITTED}\b[^\]\n]{{0,60}}\](?!\()",
        rf"(?:\.\.\.|…) ?\(?{_OMITTED}\b",
        rf"^\W*(?:#|//|/\*|<!--|\() ?(?:(?:the )?rest of (?:the|your) {_THE_ANSWER}"
        r"|(?:to be )?continued\W*$|and so on\W*$|remaining \w+ (?:omitted|here|follow))",
        r"^\W*to be continued\W*$",
        r"[（(](?:未完待续|以下省略|略)[）)]",
    ),
}
_PATTERNS = {
    name: re.compile("|".join(patterns), re.IGNORECASE) for name, patterns in _ASIDES.items()
}
_SPEECH = re.compile(r"[\"“「]")
_OPENERS = re.compile(r"\s*(?:[\[(（]|\.\.|…|(?:I|Sorry|My|Let|Would|Do|Shall|Here|Please)\b|抱歉)")


def aside_in(sentence: str, *earlier: str) -> str | None:
    """The kind of aside that a sentence holds. Words that are in `earlier` are its subject."""
    sentence = sentence.replace("’", "'")
    for name, pattern in _PATTERNS.items():
        found = pattern.search(sentence)
        if not found or _SPEECH.search(sentence, 0, found.start()):
            continue
        if not any(found[0] in text for text in earlier):
            return name
    return None


def may_begin_aside(words: str) -> bool:
    return _OPENERS.match(words) is not None
