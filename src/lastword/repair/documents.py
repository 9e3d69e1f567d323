"""What a request says about the JSON that was cut, put in the terms of its seams."""

import re

from lastword.dialects.request import Request
from lastword.dialects.schemas import answer_schema, arguments_schema
from lastword.jsontext import opens_structure
from lastword.modeltext import HALF_CHARACTER
from lastword.repair.answer import Answer
from lastword.repair.seams import structured
from lastword.repair.seams.base import Continuation, Cut, Means
from lastword.repair.seams.structured import Document, arguments

_AFTER_BLOCK = re.compile(r"[\]}]\s*\n```[ \t\r]*\n\s*\S")


def cut_document(request: Request, answer: Answer, cut: Cut) -> Document | None:
    """The answer's text as JSON, which begins in the caller's own prefill if there is one."""
    if request.count > 1 or request.forbids_joins:
        return None
    lead = request.last_text if request.prefills_json else ""
    delivered = len(lead) + cut.delivered
    cut = cut._replace(text=lead + cut.text, delivered=delivered, schema=answer_schema(request))
    return structured.document_in(cut, answer.reply.attempt.seam if answer.reply else None)


def is_plain(text: str) -> bool:
    """Whether a text does not begin as JSON, or goes on after the code block that held it."""
    return not opens_structure(text) or _AFTER_BLOCK.search(text) is not None


def rest_of_document(document: Document, means: Means, text: str) -> Continuation | None:
    """`text` is the part of the document that the model wrote."""
    chosen, lead = structured.choose(document, means), document.cut.text.removesuffix(text)
    if chosen is None or not lead:
        return chosen
    if chosen.assistant is None:
        chosen.seam.feed(lead)  # The reply follows the caller's prefill, as the first did.
    elif not chosen.assistant.startswith(lead.lstrip()) or chosen.kept < len(lead):
        return rest_of_document(
            document, means._replace(failed=[*means.failed, chosen.action]), text
        )
    assistant = chosen.assistant and chosen.assistant.lstrip().removeprefix(lead.lstrip())
    return chosen._replace(kept=chosen.kept - len(lead), assistant=assistant)


def rest_of_call(request: Request, answer: Answer, means: Means) -> Continuation | None:
    """The try that asks for the rest of the cut call. All of the turn's text stays."""
    begun, text = answer.calls, answer.open_turn.text
    if (at := arguments.cut_call(begun)) is None or not _has_arguments_as_written(answer):
        return None
    latest = answer.reply.attempt.seam if answer.reply else None
    previous = latest.arguments if isinstance(latest, arguments.RestOfCall) else None
    name, written = begun[at].name, begun[at].text.rstrip(HALF_CHARACTER)
    cut = Cut(written, prompt=request.last_user_text, schema=arguments_schema(request, name))
    document = structured.document_in(cut, previous, name)
    only_parts = means._replace(ways=[way for way in means.ways if way == "parts"])
    if not (chosen := document and structured.choose(document, only_parts)):
        return None
    instruction = arguments.instruction_for(begun, at, chosen)
    seam = arguments.RestOfCall(begun, at, chosen)
    return Continuation("parts", len(text), text if text.strip() else None, instruction, seam)


def _has_arguments_as_written(answer: Answer) -> bool:
    """A server that parses arguments leaves out the value that was cut, so no part would grow."""
    if not answer.dialect.writer.writes_calls:
        return False
    calls = list(answer.reply.reader.first.calls.values()) if answer.reply else []
    return not any(call.free_text or (call.parsed and not any(call.pieces)) for call in calls[-1:])
