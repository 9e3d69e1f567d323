"""One request, its answer, and when each piece of the answer came."""

import asyncio
import os
import ssl
from collections.abc import Callable, Mapping
from itertools import pairwise
from time import monotonic

import httpx2

from lastword.diagnosis import COUNT_ONLY_RULES, judge, read_body, read_into
from lastword.dialects import Dialect
from lastword.dialects.problems import Problem
from lastword.dialects.reader import FLOW
from lastword.dialects.reasons import meaning_of
from lastword.dialects.request import Request
from lastword.ending import Cause, Ending, Finish
from lastword.errors import UnrecognizedResponse
from lastword.framing import Framer, JsonLines, framer_for
from lastword.limits import MIB
from lastword.probe.report import Check, Status

LARGEST_ANSWER = 32 * MIB
TIMEOUT_STATUSES = (408, 499, 504, 522, 524, 598)

_BUSY_STATUSES = (429, 500, 502, 503, 529)
_BREAKING = 0.1  # seconds
_VAGUE_CAUSES = (Cause.PROVIDER_ERROR, Cause.OVERLOADED)


class Exchange:
    """Times are seconds since the request was sent."""

    status: int | None = None
    headers: Mapping[str, str] = {}
    failure: str | None = None
    """What went wrong with the connection."""
    connected = True
    timed_out = False
    """The probe gave up waiting."""
    left = False
    """The probe hung up on an answer that was far too long."""
    unsent: str | None = None
    """Why the request was not made."""
    needs_reason = False
    """An end without a reason counts as a break: some layers close a cut stream in good form."""
    is_one_object = False
    seconds = 0.0

    def __init__(self, dialect: Dialect, request: Request) -> None:
        self.dialect = dialect
        self.request = request
        self.reader = dialect.reader()
        self.ending = Ending(Finish.INTERRUPTED)
        self.body = bytearray()
        self.heard: list[float] = []
        """When bytes of the body came."""
        self.flowed: list[float] = []
        """When each event with text or reasoning came."""
        self._framer: Framer | None = None

    async def run(
        self,
        client: httpx2.AsyncClient,
        url: httpx2.URL,
        headers: Mapping[str, str],
        *,
        silence: float,
        duration: float,
        too_much: Callable[["Exchange"], bool],
    ) -> None:
        """Waits `silence` for the first or the next bytes, and `duration` in all."""
        content, start = self.request.encode(), monotonic()
        try:
            async with (
                asyncio.timeout(duration),
                asyncio.timeout(silence) as patience,
                client.stream("POST", url, content=content, headers=headers) as response,
            ):
                self.status, self.headers = response.status_code, response.headers
                async for data in response.aiter_bytes():
                    self._take(data, monotonic() - start)
                    if self.flowed:  # Keep-alives alone are no sign of an answer.
                        patience.reschedule(asyncio.get_running_loop().time() + silence)
                    if len(self.body) > LARGEST_ANSWER or (
                        too_much(self) and not self.reader.closed
                    ):
                        self.left = True
                    if self.left or self.reader.problem:
                        break
        except TimeoutError:
            self.timed_out = True
        except httpx2.RequestError as error:
            self.failure = _in_words(error)
            self.connected = not isinstance(error, httpx2.ConnectError | httpx2.ProxyError)
        except (httpx2.InvalidURL, UnicodeError):
            self.failure, self.connected = "the address, or one it redirects to, is invalid", False
        except UnrecognizedResponse:
            self.left = True
        self.seconds = monotonic() - start
        self._settle()

    def _take(self, data: bytes, now: float) -> None:
        self.body += data
        self.heard.append(now)
        if not (self.request.stream and self.succeeded):
            return
        if self._framer is None:
            data = bytes(self.body)
            self._framer = framer_for(data, LARGEST_ANSWER)
        for _, payload in self._framer.feed(data) if self._framer else ():
            if self.reader.read(payload) == FLOW:
                self.flowed.append(now)

    def _settle(self) -> None:
        body = bytes(self.body)
        self.reader = self.dialect.reader()
        try:
            if self.status is not None and self.status >= 400:
                self.reader = read_body(body, self.dialect, self.status)
            elif self.status is not None:
                self.is_one_object = read_into(self.reader, body)
        except UnrecognizedResponse:
            self.reader.problem = Problem(self.status)
        self.ending = judge(self.reader, self.request)
        if self.broke:
            # An error page, an error event or a buffer's last flush is part of the break.
            self.heard = [time for time in self.heard if time < self.seconds - _BREAKING]

    @property
    def ignored_stream(self) -> bool:
        """A stream was asked for, and a buffered body came."""
        # One line is a stream too, where streams are lines.
        return self.request.stream and self.is_one_object and self.dialect.framer is not JsonLines

    @property
    def succeeded(self) -> bool:
        return self.status is not None and 200 <= self.status < 300

    @property
    def finished(self) -> bool:
        """The answer came to its end, with or without a reason, and is no error."""
        # A reason that only the lack of usage puts in doubt did come, and is for a check to judge.
        is_bare = self.ending.cause is Cause.NO_REASON or self.ending.rule in COUNT_ONLY_RULES
        stopped = self.ending.finish is Finish.INTERRUPTED and (self.needs_reason or not is_bare)
        return self.succeeded and self.reader.is_answer and not (stopped or self.reader.problem)

    @property
    def broke(self) -> bool:
        """Something other than the model or the probe ended it, as a time limit would."""
        if self.unsent or self.timed_out or self.left or self.finished or not self.connected:
            return False
        if self.status is None or self.status in TIMEOUT_STATUSES:
            return True
        problem = self.reader.problem
        unexplained = problem is None or problem.meaning.cause in _VAGUE_CAUSES
        return unexplained and (self.succeeded or self.status in (500, 502, 503))

    @property
    def label(self) -> Finish | None:
        """What the route's own reason means, before any evidence overrules it."""
        meaning = None if self.ending.raw is None else meaning_of(self.ending.raw)
        return meaning.finish if meaning else None

    @property
    def prompt(self) -> str:
        return self.request.last_user_text

    @property
    def cap(self) -> int:
        return self.request.cap or 0

    @property
    def tokens(self) -> int | None:
        """The visible output, as reported."""
        return self.reader.visible_tokens(self.ending.usage)

    @property
    def only_reasoned(self) -> bool:
        choice, ending = self.reader.first, self.ending
        reasoned = choice.reasoning or choice.has_reasoning or ending.usage.reasoning_tokens
        silent = bool(reasoned) and not (ending.text.strip() or ending.tool_calls)
        return silent or ending.cause is Cause.REASONING_BUDGET

    @property
    def last_silence(self) -> float:
        return self.seconds - (self.heard[-1] if self.heard else 0.0)

    @property
    def longest_gap(self) -> float:
        """The longest silence after which more came."""
        return max((b - a for a, b in pairwise([0.0, *self.heard])), default=0.0)

    @property
    def was_turned_away(self) -> bool:
        """The server was busy, and may take the same request a moment later."""
        problem = self.reader.problem
        return self.status in _BUSY_STATUSES and problem is not None and problem.meaning.transient

    def unanswered(self, check: str, *, may_be_rejected: bool = False) -> Check:
        """For a check whose answer did not finish. To some checks, a rejection is an answer."""
        rejected = self.status in (400, 422) or self.ending.cause is Cause.MALFORMED_TOOL_CALL
        message = f"no finished answer: {self.mishap}"
        return Check(check, Status.UNDECIDED, message, ran=may_be_rejected and rejected)

    @property
    def mishap(self) -> str:
        """Why it did not finish, in the probe's own words."""
        after = f"after {self.seconds:.1f} s"
        if self.unsent:
            return self.unsent
        if self.status is not None and not self.succeeded:
            return f"HTTP {self.status}" + (f" {after}" if self.broke else "")
        if self.timed_out:
            return f"the probe gave up waiting {after}"
        if self.left:
            return "the answer ran far past its cap"
        if self.failure:
            return f"{self.failure} {after}"
        if self.reader.problem:
            return f"an error in the body, {self.ending.summary}, {after}"
        return f"the body just stopped {after}"


def _in_words(error: httpx2.RequestError) -> str:
    """The library's own messages can quote a header or the URL, so they are never used."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"the certificate is not trusted ({cause.verify_message})"
        if isinstance(cause, ssl.SSLError) and isinstance(error, httpx2.ConnectError):
            return "the TLS handshake failed; is it an http:// address?"
        if isinstance(cause, OSError) and cause.errno and not isinstance(cause, ssl.SSLError):
            return os.strerror(cause.errno).lower() if cause.errno > 0 else "the host is unknown"
        grouped = cause.exceptions[0] if isinstance(cause, BaseExceptionGroup) else None
        cause = grouped or cause.__cause__ or cause.__context__
    if isinstance(error, httpx2.ProxyError):
        return "the proxy named in the environment refused"
    if isinstance(error, httpx2.DecodingError):
        return "the body could not be decompressed"
    return "the connection was closed"
