"""Tells a client's retry of a failed call, so that its retries and our repairs do not multiply.

A request that failed although it was repaired is remembered for a short while. When it comes again
it is sent, but if its answer has the same fault, it is not repaired again. The table is in memory
that all the workers share, since a retry may reach any of them.
"""

import hashlib
import mmap
import os
import struct
import tempfile
import time
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from lastword.dialects.request import Request
from lastword.ending import Cause, Ending, Finish
from lastword.framing import BOM

MOST_RETRIES = 15
"""Above what agents make. A program that sends one request for ever gets repairs again."""

_SLOTS = 4096
_SLOT = struct.Struct("16s64sdqq")
_LATEST = struct.Struct("d")
_SHORT_FIELD = 100
_OBSTACLE = "repairs of this same request failed a moment ago, so this retry was sent only once"

_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class _Failure(NamedTuple):
    key: bytes
    fault: bytes
    """How its first answer ended."""
    until: float
    retries: int
    cap: int


def _patience(retries: int) -> float:
    """How soon the next retry must come. Clients double their wait each time, up to about 40 s."""
    return min(60.0, 4 + 2.0**retries)


def shared_file() -> int:
    """The descriptor of an empty table."""
    with tempfile.TemporaryFile() as file:
        file.truncate(_SLOTS * _SLOT.size + _LATEST.size)
        return os.dup(file.fileno())


class FailedRequests:
    """Owns the table. It has no lock: a torn or overwritten entry only costs some repairs."""

    def __init__(self, descriptor: int) -> None:
        self._table = mmap.mmap(descriptor, 0)

    @property
    def is_empty(self) -> bool:
        return bool(_LATEST.unpack_from(self._table)[0] < time.monotonic())

    def get(self, key: bytes) -> _Failure | None:
        failure = _Failure(*_SLOT.unpack_from(self._table, _place(key)))
        return failure if failure.key == key and failure.until > time.monotonic() else None

    def put(self, failure: _Failure) -> None:
        _SLOT.pack_into(self._table, _place(failure.key), *failure)
        _LATEST.pack_into(self._table, 0, max(failure.until, *_LATEST.unpack_from(self._table)))


def _place(key: bytes) -> int:
    return _LATEST.size + int.from_bytes(key[:4]) % _SLOTS * _SLOT.size


class RetryWatch:
    """Owns what one call has to do with that table."""

    _retried: _Failure | None = None

    def __init__(
        self, failed: FailedRequests, request: Request, url: str, overrides: Mapping[str, str]
    ) -> None:
        self._failed, self._request, self._url, self._overrides = failed, request, url, overrides

    def veto(self, first: Ending) -> str | None:
        """Why the call is not to be repaired, if it is a retry."""
        earlier = self._earlier()
        if not earlier or earlier.fault != _fault(first.finish, first.cause):
            return None
        asks_for_more = first.finish is Finish.LENGTH and (self._request.cap or 0) > earlier.cap
        if asks_for_more or earlier.retries >= MOST_RETRIES:
            return None
        self._retried = earlier
        return _OBSTACLE

    def note(self, ending: Ending) -> None:
        record = ending.record
        if record and record.outcome == "raised" and (self._retried or len(record.attempts) > 1):
            retries = self._retried.retries + 1 if self._retried else 0
            until = time.monotonic() + _patience(retries)
            fault = _fault(record.first_finish, record.first_cause)
            self._failed.put(_Failure(self._key(), fault, until, retries, self._request.cap or 0))
        elif ending.complete and (earlier := self._earlier()):
            self._failed.put(earlier._replace(until=0))

    def _earlier(self) -> _Failure | None:
        return None if self._failed.is_empty else self._failed.get(self._key())

    def _key(self) -> bytes:
        request, route = self._request, self._request.route
        sender = (self._url, route.credential, self._overrides, route.session or request.model)
        digest = hashlib.sha256(ascii(sender).encode())
        # An agent that names its session rewrites the request between retries, even its model.
        for part in () if route.session else _long_fields(request):
            digest.update(part)
        return digest.digest()[:16]


def _long_fields(request: Request) -> list[bytes] | list[msgspec.Raw]:
    """Clients retry without streaming, or with a smaller cap, so short settings are left out."""
    try:
        fields = sorted(_split(request.encode().removeprefix(BOM)).items())
    except (ValueError, RecursionError):
        return [request.encode()]
    return [value for name, value in fields if name == request.TURNS or len(value) > _SHORT_FIELD]


def _fault(finish: Finish, cause: Cause | None) -> bytes:
    # A stream that breaks off shows in other ways than a buffered answer that does.
    return f"{finish} {None if finish is Finish.INTERRUPTED else cause}".encode().ljust(64)
