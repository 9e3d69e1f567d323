"""Whether a line stops where it may, or breaks off."""

import re

from lastword.repair.seams import landmarks
from lastword.repair.seams.landmarks import letters

ITEM = re.compile(r"([ \t]*)([-*+•]|\d{1,6}[.)]|\d{1,6}(?=、))(?:[ \t、]|\Z)")
"""The indentation and the marker of a list item."""

_CLAUSE = 32  # letters; a shorter line may be a greeting or a title
_VERSE = 60  # characters
_PHRASE = 4  # words
_HALF_WORD = 4  # letters; fewer begin the next word by chance, as in "the theory"

_CODE = re.compile(r"(?: {2}|\t)(?![ \t]*(?:[-*+•]|\d+[.)]) )|.*[=;{}]\s*\Z|[\w.]+ [-+]?= ")
_HEADING = re.compile(r"\s*(?:#+ |\*\*.*\*\*:?\s*\Z)")
_STRING = re.compile(r"""\\.|"(?:[^"\\]|\\.)*+"|(?<!\w\w)'(?:[^'\\]|\\.)*+'|`[^`]*+`""")
# After code, `//` may divide, as in `f(a // b)`.
_COMMENT = re.compile(r"^\s*(?://|\* ).*|(?:^|\s)(?:#|-- |/\* |//(?![^(\[{]*[)\]}])).*")
_FROWN = re.compile(r"[:;]-?\(")
_NEEDS_MORE = re.compile(
    r" (?:the|an?|and|or|but|of|unless|because|than|whose|which|my|your|their|its|our)\Z|[，、]\Z"
    r"| (?:the|an|and|or|unless|than|whose|my|your|their|our)\.\Z"
)
_NEEDS_NOUN = re.compile(r" (?:the|an?|my|your|their|its|our) ?\Z")
_NEW_SENTENCE = re.compile(r"( ?)(?:The|This|It|He|She|They|We|There) [a-z]")
_TAKE_NUMBERS = (" step", " item", " to", " in", " see", " is", " by", " of", " at")
_MAY_DOUBLE = ("had", "that", "very", "so", "no", "really", "many", "far", "bye")
_OPERATOR = re.compile(r" (?:[-+*/%<>=]|[=!<>+-]=|and|or|not|in|if|def|import)\Z")
_OPENERS, _CLOSERS = "([{（【", ")]}）】"


def is_code(line: str) -> bool:
    """Whether a line outside any fence looks like part of a program."""
    return _CODE.match(line) is not None


def bare_code(line: str) -> str:
    """A line of code without its strings and comments."""
    return _COMMENT.sub("", _STRING.sub("0", line)).rstrip()


def open_brackets(text: str) -> int:
    return sum(map(text.count, _OPENERS)) - sum(map(text.count, _CLOSERS))


def code_breaks_off(line: str) -> bool:
    """Whether a statement needs another line."""
    code = bare_code(line)
    if '"""' in line or "'''" in line or code.endswith(("{", "import *")):
        return False
    return open_brackets(code) > 0 or '"' in code or _OPERATOR.search(code[-12:]) is not None


def prose_breaks_off(line: str) -> bool:
    """Whether a line cannot be the end of a paragraph, whatever the style of the text."""
    line = line.rstrip()
    if (item := ITEM.match(line)) and item.end() == len(line):
        return True
    if landmarks.ends_sentence(line) and line[-1] not in ".!?。！？":
        return False
    plain = _FROWN.sub("", re.sub(r"`[^`]*+`", "0", line))
    return (
        open_brackets(plain) > 0
        or plain.count("「") > plain.count("」")
        or plain.count("**") % 2 == 1
        or (plain[-1:].isalnum() and _leaves_speech_open(plain))
        or (_words(line) >= _PHRASE and _NEEDS_MORE.search(line[-12:]) is not None)
        or (line.endswith(",") and letters(line) >= _CLAUSE)
    )


def lacks_full_stop(line: str) -> bool:
    """Whether a line ends in a plain word, as a heading may and a sentence may not."""
    last = line.rsplit(None, 1)[-1] if line.strip() else ""
    plain = last[-1:].isalnum() and not re.search(r"[/@#]", last)
    return plain and not _HEADING.match(line)


def trails_off(line: str, before: str) -> bool:
    """Whether a text's last line promises more. `before` is the line or list item before it."""
    if not lacks_full_stop(line):
        return False
    *earlier, last = landmarks.sentences(line)
    is_sentence = landmarks.is_wide(last[-1]) or (last.split()[-1].islower() and ":" not in last)
    if earlier and not ITEM.match(line):
        return is_sentence and not last.lstrip()[0].islower()  # Not after "e.g."
    return is_sentence and is_clause(last) and landmarks.ends_sentence(before)


def runs_on(line: str) -> bool:
    return (line.endswith(",") or lacks_full_stop(line)) and not ITEM.match(line)


def is_clause(line: str) -> bool:
    """Whether a line reads as running text, and not as a name or a title."""
    words = line.split()
    if not words or landmarks.is_wide(words[-1][-1]):
        return letters(line) >= _CLAUSE
    return len(words) >= _PHRASE and 2 * sum(word.islower() for word in words) > len(words)


def stumbles(line: str, added: str) -> bool:
    """Whether what is added to a cut line starts something else, or says its last words again."""
    if item := ITEM.match(line):
        number = item[2].rstrip(".)")
        if number.isdigit() and re.match(rf"\s+{int(number) + 1}[.)] [A-Z]", added):
            return not line.endswith(_TAKE_NUMBERS)
    opens_sentence = _NEW_SENTENCE.match(added)
    if opens_sentence and (
        _NEEDS_NOUN.search(line[-8:]) if opens_sentence[1] else line[-1:].islower()
    ):
        return True
    before = line[-100:].lower().split()
    after = added[:100].split() if added[0] == " " else []
    half = "".join(before[-1:])
    if len(half) >= _HALF_WORD and half.isalpha() and re.match(rf" {half}[a-z]", added):
        return True
    return any(
        before[-size:] == after[:size] != after[size : 2 * size]
        and before[-size:] != before[-2 * size : -size]
        and "".join(before[-size:]).isalpha()
        and before[-1] not in _MAY_DOUBLE
        for size in range(1, min(len(before), len(after), _PHRASE) + 1)
    )


def carries_on(line: str, after: str, *, wrapped: bool) -> bool:
    """Whether a line that breaks off goes on in the next, as verse, wrapped text and code do.

    `after` starts with the line break, and `wrapped` says that the text has had such lines.
    """
    following = after.lstrip()
    gap = after.removesuffix(following)
    deeper = len(gap.rpartition("\n")[2]) - (len(line) - len(line.lstrip()))
    if ITEM.match(following) or following[0] in "#|" or following.startswith("```"):
        return deeper > 0
    if deeper > 0 or following[0] in _CLOSERS:
        return True
    verse = len(line) <= _VERSE and not ITEM.match(line)
    mid_sentence = following[0].islower() or following[0] in "[(`"
    return gap.count("\n") == 1 and deeper == 0 and (wrapped or verse or mid_sentence)


def _words(line: str) -> float:
    return len(line.split()) + sum(map(landmarks.is_wide, line)) / 2


def _leaves_speech_open(line: str) -> bool:
    return len(re.findall(r'(?<!\d)"|"(?=\w)', line)) % 2 == 1 or line.count("“") > line.count("”")
