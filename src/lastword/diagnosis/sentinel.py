"""Text or a call that a gateway sends after the sentinel, where no client would read it."""

from lastword.diagnosis.text_shape import ends_sentence
from lastword.dialects.reader import Reader
from lastword.dialects.request import Request
from lastword.dialects.request_facts import has_tools


def may_go_on(reader: Reader, request: Request) -> bool:
    """Whether the answer before the sentinel leaves room for more, so that a short wait is due."""
    if reader.problem or reader.has_final_usage or not reader.is_answer:
        return False
    return has_tools(request) or not ends_sentence("".join(reader.text[-8:]).rstrip())


def adds_content(reader: Reader, payload: bytes) -> bool:
    """Whether an event has more of the answer. The reader is left as it is."""
    scratch = type(reader)()
    scratch.read(payload)
    return scratch.first.content > 0 and not scratch.problem
