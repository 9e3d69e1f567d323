"""Exceptions that are both lastword's and an SDK's, so that existing handlers still catch them."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from json import JSONDecodeError
from operator import attrgetter
from typing import Any

from lastword.checks import framework_retries
from lastword.checks.sdk_error_table import FRAMEWORKS, STATUS, Sign, errors_of, partial_answer
from lastword.dialects.verdicts import verdict_in
from lastword.ending import Cause, Ending, Finish
from lastword.errors import IncompleteResponse, InvalidOutput, error_for

_SIGNS_OF_FINISH: dict[Finish, Sign] = {
    Finish.LENGTH: "length",
    Finish.CONTENT_FILTER: "filter",
    Finish.INTERRUPTED: "service",
    Finish.ERROR: "service",
}
_SIGNS_OF_CAUSE: dict[Cause | None, Sign] = {
    Cause.STALLED: "timeout",
    Cause.CONNECTION_LOST: "connection",
    Cause.OVERLOADED: "server",
    Cause.PROVIDER_ERROR: "server",
    Cause.RATE_LIMIT: "client",
}


def error_under(
    ending: Ending, sdks: tuple[str, ...], broke: Exception | None = None
) -> IncompleteResponse:
    """The exception for an ending, which is also what these SDKs would have raised.

    `broke` is the HTTP library's error that ended the first response.
    """
    error = _made(ending, sdks, type(broke) if broke else None)
    if broke and isinstance(error, type(broke)):
        vars(error).update(vars(broke) | vars(error))
    return error


def _made(ending: Ending, sdks: tuple[str, ...], transports: type | None) -> IncompleteResponse:
    signs = set(_signs(ending, has_broken=transports is not None))
    known = [*filter(None, map(errors_of, sdks))]
    tables = [*known, *(table for name, table in FRAMEWORKS.items() if name in sys.modules)]
    names = [name for table in tables for name in table.classes_for(signs)]
    bases = [*filter(None, map(_loaded, names))]
    if transports and all(table.lets_transports_errors_by for table in known):
        bases.append(transports)
    # A class cannot come before one of its own subclasses.
    bases = [base for base in bases if not any(base in other.__mro__[1:] for other in bases)]
    own: Any = type(error_for(ending))
    error = _combined(own, tuple(dict.fromkeys(bases)), sdks, transports)(ending)
    for table in tables:
        for name, value in table.attributes(error).items():
            setattr(error, name, value)
        with suppress(AttributeError, KeyError, TypeError):  # At worst, it is retried.
            table.make_final(error)
    if isinstance(error, JSONDecodeError):
        vars(error).update(msg=error.message, doc="", pos=0, lineno=1, colno=1)
    framework_retries.exempt(ending_of)
    return error


def _signs(ending: Ending, has_broken: bool) -> Iterator[Sign]:
    """How the call ended, and how its first request did: that is what a bare SDK would show."""
    yield "any"
    for each in (ending, *ending.attempts[:1]):
        yield _SIGNS_OF_FINISH.get(each.finish, "any")
        yield _SIGNS_OF_CAUSE.get(each.cause, "any")
    if has_broken:
        yield "connection"
    for first in ending.record.attempts[:1] if ending.record else ():
        if first.status == 400:
            yield from ("client", "rejected")
        elif first.cause is Cause.CONNECTION_LOST and not has_broken:
            yield "half_stream" if ending.record and ending.record.stream else "half_body"


def _loaded(name: str) -> Any:
    module, _, attribute = name.partition(":")
    try:
        return attrgetter(attribute)(sys.modules.get(module))
    except AttributeError:
        return None


@cache
def _combined(
    own: Any, bases: tuple[Any, ...], sdks: tuple[str, ...], transports: type | None
) -> type[IncompleteResponse]:
    def reduce(self: IncompleteResponse) -> tuple[Any, ...]:
        return _made, (self.ending, sdks, transports)

    # The SDKs' own versions print and compare fields that only an HTTP error has.
    plain = {
        name: getattr(Exception, name) for name in ("__str__", "__repr__", "__eq__", "__hash__")
    }
    # Made when asked for, so that a tool which prints an error's fields prints no answer.
    answers = {
        name: cached_property(lambda error: partial_answer(error.ending))
        for name in ("completion", "last_completion")
    }
    members = {"__module__": own.__module__, "__reduce__": reduce, **plain, **answers}
    try:
        return type(own.__name__, (own, *bases), members) if bases else own
    except TypeError:  # Python cannot combine them all. The earlier ones matter more.
        return _combined(own, bases[:-1], sdks, transports)


def ending_of(error: BaseException) -> Ending | None:
    """The `Ending` behind an exception; None if it has none.

    The exception may be one that a framework made of lastword's, or an SDK of the gateway's error.
    """
    pending, seen, told = [error], set(), None
    while pending:
        if isinstance(link := pending.pop(), IncompleteResponse | InvalidOutput):
            return link.ending
        if id(link) not in seen:
            seen.add(id(link))
            told = _gateways_verdict(link) or told  # The innermost has lost the least.
            members = link.exceptions if isinstance(link, BaseExceptionGroup) else ()
            pending += filter(None, (link.__context__, link.__cause__, *reversed(members)))
    return told


def _gateways_verdict(error: BaseException) -> Ending | None:
    """SDKs keep an error's body under one of these names, or keep only its message."""
    holders = [getattr(error, "body", None), getattr(error, "details", None), str(error)]
    response: Any = getattr(error, "response", None)
    if getattr(response, "status_code", None) == STATUS:
        with suppress(AttributeError, RuntimeError):  # The body may be unread.
            holders.insert(0, response.text)
    return next(filter(None, map(verdict_in, holders)), None)
