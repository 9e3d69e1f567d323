"""Exceptions. Their messages give numbers and fixes, never a prompt or an answer."""

from typing import Any

from lastword.ending import Ending, Finish


class LastwordError(Exception):
    """The base of every exception that lastword raises itself."""


class UnrecognizedResponse(LastwordError, ValueError):
    """The input is not an LLM response."""


class LimitExceeded(UnrecognizedResponse):
    """The input is past a stated limit of size or nesting."""


class IncompleteResponse(LastwordError):
    """The answer is not whole. `ending` says why, and holds what arrived."""

    def __init__(self, ending: Ending) -> None:
        self.ending = ending
        self.message = f"{ending.summary}. {ending.advice}".rstrip()
        # Not super(): under a guard the next base is an SDK's error, with arguments of its own.
        Exception.__init__(self, self.message)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.ending,)


class Truncated(IncompleteResponse):
    """A token limit cut the answer."""


class Interrupted(IncompleteResponse):
    """The answer stopped without a reason."""


class Paused(IncompleteResponse):
    """The provider has not finished the turn yet."""


class Filtered(IncompleteResponse):
    """A content filter blocked the prompt or the answer."""


class Refused(IncompleteResponse):
    """The model declined to answer."""


class ProviderFailed(IncompleteResponse):
    """The provider reported an error, or sent something that is no usable answer."""


class UnknownFinish(IncompleteResponse):
    """The provider gave a reason that lastword has never seen."""


class ToolCallsPending(IncompleteResponse):
    """The turn is whole, but it asks for tools to be run and is not an answer."""


_BY_FINISH: dict[Finish, type[IncompleteResponse]] = {
    Finish.TOOL_USE: ToolCallsPending,
    Finish.PAUSE: Paused,
    Finish.LENGTH: Truncated,
    Finish.INTERRUPTED: Interrupted,
    Finish.CONTENT_FILTER: Filtered,
    Finish.REFUSAL: Refused,
    Finish.ERROR: ProviderFailed,
    Finish.UNKNOWN: UnknownFinish,
}


def error_for(ending: Ending) -> IncompleteResponse:
    return _BY_FINISH[ending.finish](ending)


class InvalidOutput(LastwordError, ValueError):
    """The answer is whole, but is not the structured output that was asked for.

    `code` names the fault and `path` its place, as in `$.items[2].price`.
    """

    def __init__(self, code: str, path: str, problem: str, ending: Ending) -> None:
        super().__init__(f"{code} at {path}: {problem}")
        self.code = code
        self.path = path
        self.problem = problem
        self.ending = ending

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.code, self.path, self.problem, self.ending)
