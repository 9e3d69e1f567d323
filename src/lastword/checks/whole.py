"""`diagnose`, and the checks that raise unless a response is whole."""

from collections.abc import Collection, Mapping

from msgspec import structs

from lastword.checks.inputs import Examination
from lastword.checks.sdk_errors import ending_of
from lastword.ending import Ending, Finish, ToolCall
from lastword.errors import error_for
from lastword.policy import acceptable


def diagnose(
    response: object,
    request: object = None,
    *,
    dialect: str | None = None,
    status: int | None = None,
    reasons: Mapping[str, str] | None = None,
) -> Ending:
    """How a response ended. It raises `UnrecognizedResponse` for what is no LLM response.

    `response` is an SDK object, a dict, a list of stream chunks, an httpx response, or the raw
    body. `request` is what was sent, and sharpens the cause.
    """
    if isinstance(response, BaseException) and (ending := ending_of(response)):
        return ending
    return Examination(request, dialect, status, reasons).of(response)


def unwrap(
    response: object,
    request: object = None,
    *,
    accept: Collection[str] = (),
    dialect: str | None = None,
    status: int | None = None,
    reasons: Mapping[str, str] | None = None,
) -> str:
    """The text of a whole answer, or of one whose finish or cause is in `accept`."""
    accepted = acceptable(accept)
    ending = diagnose(response, request, dialect=dialect, status=status, reasons=reasons)
    require_whole(ending, accepted)
    answer = ending.choices[0] if ending.choices else ending
    if answer.finish is Finish.TOOL_USE and Finish.TOOL_USE not in accepted:
        advice = "The model asks for tools to be run. Read them with tool_calls()."
        raise error_for(structs.replace(answer, advice=advice))
    return answer.text


def tool_calls(
    response: object,
    request: object = None,
    *,
    dialect: str | None = None,
    status: int | None = None,
    reasons: Mapping[str, str] | None = None,
) -> list[ToolCall]:
    """The calls of a whole turn, with parsed arguments; empty if it has none."""
    ending = diagnose(response, request, dialect=dialect, status=status, reasons=reasons)
    require_whole(ending)
    return list(ending.tool_calls)


def require_whole(ending: Ending, accepted: Collection[str] = ()) -> None:
    if (fault := first_fault(ending, accepted)) is not None:
        raise error_for(fault)


def first_fault(ending: Ending, accepted: Collection[str]) -> Ending | None:
    """The first choice that is neither whole nor accepted."""
    for choice in ending.choices or (ending,):
        if not (choice.complete or choice.finish in accepted or choice.cause in accepted):
            return structs.replace(choice, choices=ending.choices)
    return None
