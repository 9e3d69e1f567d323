"""Which headers cross the gateway."""

import re
from functools import lru_cache

from multidict import CIMultiDict, CIMultiDictProxy, istr

from lastword.repair.steps import OF_THE_OLD_BODY, Done

Headers = CIMultiDict[str]

# The last two we answer ourselves. A lookup is quicker by an `istr`, whose lower case is known.
_HOP_BY_HOP = (
    *map(istr, ("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade")),
    *map(istr, ("proxy-authenticate", "proxy-authorization", "proxy-connection", "expect", "host")),
)
_READABLE_CODINGS = ("gzip", "deflate", "identity")
_CONTROL = re.compile("[\\x00-\\x08\\x0a-\\x1f\\x7f]")


def end_to_end(received: CIMultiDictProxy[str]) -> Headers:
    """A copy without the headers that are about one connection. Order and repeats are kept."""
    headers = received.copy()
    for listed in received.getall("connection", ()):
        for name in listed.split(","):
            headers.popall(name.strip(), None)
    for name in filter(headers.__contains__, _HOP_BY_HOP):
        del headers[name]
    return headers


def writable(headers: Headers) -> Headers:
    """aiohttp reads a response's header that has a control character, but will not write one."""
    if _CONTROL.search("".join(headers.values())):
        return Headers((name, _CONTROL.sub(" ", value)) for name, value in headers.items())
    return headers


def for_another_body(headers: Headers) -> Headers:
    copy = headers.copy()
    for name in OF_THE_OLD_BODY:
        copy.popall(name, None)
    return copy


def ask_for_readable(headers: Headers) -> None:
    """An answer has to be read to be judged, so the upstream is offered no other coding."""
    if offered := headers.getall("accept-encoding", None):
        headers["Accept-Encoding"] = _readable(", ".join(offered))


@lru_cache(maxsize=64)
def _readable(offered: str) -> str:
    codings = (coding.strip() for coding in offered.split(","))
    kept = [c for c in codings if c.partition(";")[0].strip().lower() in _READABLE_CODINGS]
    return ", ".join(kept) or "identity"


def add_verdict(headers: Headers, done: Done) -> None:
    ending = done.ending
    headers["Lastword-Finish"] = str(ending.finish)
    if ending.cause:
        headers["Lastword-Cause"] = str(ending.cause)
    else:
        headers.popall("Lastword-Cause", None)
    headers["Lastword-Attempts"] = str(len(ending.attempts))
    headers["Lastword-Outcome"] = done.outcome
