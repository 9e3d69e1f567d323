"""Text or a call that a gateway sends after the sentinel, where no client would read it."""

from lastword.diagnosis.text_shape import ends_sentence
from lastword.dialects.reader import Reader


def may_go_on(reader: Reader) -> bool:
    """Whether the answer before the sentinel leaves room for more, so that a short wait is due."""
    if reader.problem or not reader.is_answer:
        return False
    is_finished = reader.first.calls or ends_sentence("".join(reader.text[-8:]).rstrip())
    return not (reader.usage and is_finished)


def adds_content(reader: Reader, payload: bytes) -> bool:
    """Whether an event has more of the answer. The reader is left as it is."""
    scratch = type(reader)()
    scratch.read(payload)
    return scratch.first.content > 0 and not scratch.problem
