"""What a model says about its answer, where it should have gone on with it."""

import re

_THE_ANSWER = r"(?:answer|response|reply|message|output|text|list|table|code|content|story)"
_GO_ON = r"(?:continue|go on|keep going|carry on)"
_MORE = rf"(?:{_GO_ON}|(?:provide |write |give you |see )?the rest)"
_ALONE = r"(?: from (?:t?here|where))?\W*\Z"  # In "I cannot continue the lease" it is the subject.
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
        rf"^\W*I(?: cannot| can't|(?:'m| am) (?:unable|not able) to) continue{_ALONE}",
        r"\bI (?:do not|don't) have (?:access to )?the "
        rf"(?:rest|remainder|remaining|(?:previous|earlier|original) {_THE_ANSWER})\b",
        rf"\b(?:you|please) (?:provide|share|paste|send)(?: me)? the rest of the {_THE_ANSWER}",
        r"(?:抱歉|对不起)[，,]?\s*我?(?:无法|不能|没有)[^。\n]{0,10}(?:继续|剩余|其余|之前)",
    ),
    "an offer to go on": (
        rf"\b(?:you(?:'d| would)? (?:like|want|need)|you wish) (?:me )?(?:to )?{_MORE}"
        r"(?: with| from| writing| the|\s*[.!?,]|\s*\Z)",
        rf"\b(?:shall|should) I {_GO_ON}\b",
        rf"^\W*(?:want me to {_GO_ON}|continue\?\W*\Z|I can {_GO_ON},? if you)",
        r"\b(?:me to|shall I) (?:proceed|move on) (?:with|to) the (?:rest|remaining|next part)\b",
        r"\b(?:continued?|follows?) in (?:the |my )?next (?:message|response|reply)\b",
        r"\b(?:say|type|reply(?: with)?) [\"'“*]+continue\b",
        r"(?:需要|要|想让)我继续|是否继续|我可以继续[。！]",
    ),
    "a remark about the cut": (
        rf"\b(?:my|previous|last|the|your) {_THE_ANSWER} (?:was|got|has been) cut off",
        r"\b(?:answer|response|reply) (?:was|got|is) (?:cut off|truncated)",
        rf"\bmy (?:previous|last|earlier) {_THE_ANSWER} (?:was|is) (?:incomplete|interrupted)",
        r"\b(?:I've|I have) (?:reached|hit) (?:the|my) (?:max\w* )?(?:length|output|token)\b",
        r"\bdue to (?:the )?(?:length|space|token|output) (?:limit|constraint)\w*,? I\b",
        r"\bwhere (?:I|we|it) left off\b",
        r"\bhere(?: is|'s) the (?:rest|remainder|continuation)"
        rf"(?:[:.]| of (?:the|my) {_THE_ANSWER})",
        rf"\bthe (?:last part of (?:my|your|the)|end of (?:my|the) previous) {_THE_ANSWER}",
        rf"\b(?:the|my) {_THE_ANSWER} (?:is|was) already complete",
        r"\bnothing (?:more|else|further) to add\b.{0,40}\b(?:answer|response|reply)\b",
    ),
    "a placeholder": (
        rf"\[(?:\.\.\.|…)? ?{_OMITTED}\b[^\]\n]{{0,60}}\](?!\()",
        rf"(?:\.\.\.|…) ?\(?{_OMITTED}\b",
        rf"^\W*(?:#|//|/\*|<!--|\() ?(?:(?:the )?rest of (?:the|your) {_THE_ANSWER}"
        r"|(?:to be )?continued\W*$|and so on\W*$|remaining \w+ (?:omitted|here|follow))",
        rf"[\[(<](?:the )?{_THE_ANSWER} continues\b[^.]{{0,40}}\.*[\])>]",
        r"[\[<](?:insert |add )?(?:the )?(?:rest of|remaining) [\w ]{{1,40}}[\]>](?!\()",
        r"\b(?:remaining|rest of the) \w+ (?:is |are |have been )?omitted\b",
        r"^\W*to be continued\W*$",
        r"[（(](?:未完待续|(?:以下|其余|后续)\w{0,4}省略|略)[）)]",
    ),
}
_PATTERNS = {
    name: re.compile("|".join(patterns), re.IGNORECASE) for name, patterns in _ASIDES.items()
}
_DOTS = r"(?:\.\.\.|…+)"
_COUNTED = r"(?:and )?(?:\d+ |many )?more \w+"
# A whole line, less its marker or cells, that stands for others.
_ELISION = re.compile(
    rf"[-*+•|\s]*(?:\d+[.)] )?(?:{_DOTS}(?:[|,;\s]+{_DOTS})*|etc\.|[\[(]{_DOTS}[\])]"
    rf"|{_DOTS} ?\(?{_COUNTED}\)?|[\[(](?:{_COUNTED}|continued[\w ]*)[\])]){_DOTS}?[|,\s]*",
    re.IGNORECASE,
)
_ELIDING_COMMENT = re.compile(
    rf"\s*(?:#|//|/\*|<!--|--) ?\(?(?:{_DOTS} ?\(?(?:existing|other|more|previous|same)\b"
    r"|(?:the )?(?:rest of the|remaining) \w+ (?:is |are |remains? )?(?:unchanged|the same)\W*$"
    r"|rest of the (?:implementation|file|class|methods|functions)\W*$"
    r"|(?:todo: )?(?:implement|continue with) the (?:rest|remaining|other)\b)",
    re.IGNORECASE,
)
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


def elides(line: str, *earlier: str, in_code: bool = False) -> bool:
    """Whether a line stands for lines that are left out, and `earlier` has no such line."""
    found = _ELIDING_COMMENT.match(line) or (not in_code and _ELISION.fullmatch(line))
    return bool(found) and not any(line.strip() in text for text in earlier)


def may_begin_aside(words: str) -> bool:
    return _OPENERS.match(words) is not None
