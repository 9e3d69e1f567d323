"""The results of a call's attempts, and the last step that they add up to."""

from contextlib import suppress
from functools import reduce
from operator import add

from msgspec import Struct, structs

from lastword.diagnosis.advice import WHITESPACE_STOP
from lastword.dialects.body import add_usage
from lastword.dialects.request import Request
from lastword.ending import Ending, Usage
from lastword.jsontext import WRONG_SHAPE, Json
from lastword.policy import Policy
from lastword.record import CallIds, CallRecord, Outcome
from lastword.repair import advice
from lastword.repair.answer import Answer
from lastword.repair.attempt import NoRepair, Reply, Result
from lastword.repair.resume import can_be_resumed, fingerprint
from lastword.repair.steps import Done, Then

_LONGEST_NAME = 200


class Ledger(Struct):
    """It owns the results, and makes the call's ending and its record from them."""

    dialect: str
    request: Request
    policy: Policy
    ids: CallIds | None
    began_at: float
    clock_time: float
    """The time of day at `began_at`."""
    results: list[Result] = []
    fault: Ending | None = None
    """The first ending that needed a repair."""
    head: Reply | None = None
    """The reply under whose status and headers an answer goes to the caller."""
    streamed: bool = False

    def passed_on(
        self, result: Result, out: bytes, outcome: Outcome, then: Then, now: float
    ) -> Done:
        """The caller gets this response as it came."""
        ending, reply = self.totalled(result.ending, outcome, now), result.reply
        return Done(out, ending, outcome, then, reply.status, reply.headers, edited=False)

    def delivered(self, answer: Answer, outcome: Outcome, now: float) -> Done:
        answer.deliver(self._usage())
        ending = answer.ending
        if not ending.choices:
            ending = structs.replace(ending, text=answer.text)
        return self._edited(answer, ending, outcome, now)

    def failed(self, answer: Answer, obstacle: NoRepair, now: float) -> Done:
        results, policy = self.results, self.policy
        self.fault = self.fault or next(r.ending for r in results[::-1] if not r.ending.complete)
        ending = advice.failure(results, self.fault, answer, obstacle)
        if can_be_resumed(answer, results):
            ending = structs.replace(ending, fingerprint=fingerprint(self.request))
        marker = policy.marker if policy.on_incomplete == "mark" else ""
        with suppress(*WRONG_SHAPE):  # What cannot be edited leaves only the exception.
            if policy.on_incomplete != "raise" and answer.cut_short(ending, marker, self._usage()):
                return self._edited(answer, ending, "marked", now)
            answer.abandon(ending)
        return self._edited(answer, ending, "raised", now)

    def _edited(self, answer: Answer, ending: Ending, outcome: Outcome, now: float) -> Done:
        head = self.head or (self.results[0].reply if self.results else None)
        status, headers = (head.status, head.headers) if head else (None, {})
        then = Then.RAISE if outcome == "raised" else Then.CLOSE
        ending = self.totalled(ending, outcome, now)
        return Done(answer.output(last=True), ending, outcome, then, status, headers, edited=True)

    def _billed(self) -> list[Result]:
        """One result for each generation. A stream that was reattached reports all of its own."""
        return list({id(result.reader): result for result in self.results}.values())

    def _usage(self) -> Json | None:
        """The sum, in the provider's shape. None if the latest reply's own is all that there is."""
        billed = [result for result in self._billed() if result.usage]
        if all(result.reader is self.results[-1].reader for result in billed):
            return None
        total: Json = reduce(add_usage, (result.usage for result in billed))
        return total

    def totalled(self, ending: Ending, outcome: Outcome, now: float) -> Ending:
        """Adds the attempts, their summed usage, and the record for telemetry."""
        results = self.results
        first, reader = (results[0].ending, results[0].reader) if results else (ending, None)
        first_token, longest_gap, endings, records = None, 0.0, [], []
        for result in results:
            first_token = first_token or result.reply.first_token
            longest_gap = max(longest_gap, result.reply.longest_gap)
            endings.append(result.ending)
            records.append(result.record)
        record = CallRecord(
            time=self.clock_time,
            id=_name(reader and reader.id),
            ids=self.ids,
            label=self.policy.label,
            upstream=(results and results[0].record.upstream) or self.request.route.upstream,
            model=_name(self.request.model or (reader and reader.model)),
            response_model=_name(reader and reader.model),
            dialect=self.dialect,
            stream=self.streamed,
            outcome=outcome,
            first_finish=first.finish,
            first_cause=first.cause,
            finish=ending.finish,
            cause=ending.cause,
            raw=ending.raw,
            rule=first.rule,
            categories=ending.categories,
            whitespace_stop=ending.advice is WHITESPACE_STOP,
            first_token=None if first_token is None else first_token - self.began_at,
            longest_gap=longest_gap if self.streamed else None,
            duration=now - self.began_at,
            attempts=tuple(records),
        )
        usage = reduce(add, [result.ending.usage for result in self._billed()] or [Usage()])
        return structs.replace(ending, usage=usage, attempts=tuple(endings), record=record)


def _name(value: object) -> str | None:
    if not isinstance(value, str):
        return None
    return value[:_LONGEST_NAME].encode(errors="replace").decode()
