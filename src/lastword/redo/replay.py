"""Takes one request of a batch as far as its results go, through the guard's own `Call`.

Nothing is kept between rounds. Each run gives the call the results so far, as if they were a
server's responses, and the request that then has no result is the next round's.

A result says only its id, and must never be taken for the answer to another request: the reply to
"go on" would pass as a whole answer, and a cut would be judged against the wrong cap. So a
request keeps its id only if it asks for the whole answer again, under the default bounds. Any
other gets an id that is made from its body.
"""

import re
from collections.abc import Iterator
from hashlib import blake2b
from typing import NamedTuple

from msgspec import structs

from lastword.diagnosis import judge, read_body, read_object
from lastword.dialects import DIALECTS, Dialect, dialect_of, request_for
from lastword.dialects.batches import RequestLine
from lastword.dialects.problems import problem_in, reports_error
from lastword.dialects.request import Request
from lastword.ending import Cause, Ending, Finish
from lastword.jsontext import Json, dumps, loads
from lastword.policy import Policy
from lastword.redo.files import Result, Results
from lastword.repair.budget import USUAL_REQUESTS, default_allowance
from lastword.repair.call import Call
from lastword.repair.memory import Memory
from lastword.repair.steps import Done, Send

MADE_ID = re.compile(r"-lw[0-9a-f]{20}\Z")

_KEPT_OF_ID = 40  # Anthropic takes 64 characters.
_COUNT_SLACK = 2  # Tokens by which some servers overcount.
_HEADERS = {"content-type": "application/json"}
_MISSING = "missing"
_MAY_HAVE_RUN = Ending(
    Finish.INTERRUPTED,
    Cause.CONNECTION_LOST,
    advice="The result is missing, and the request has effects on the server, so it is not sent "
    "again. Download the results again, or send it yourself.",
)
_FOR_ANOTHER = Ending(
    Finish.ERROR,
    advice="The result with this id answers another prompt. Is it of another batch?",
)
_NO_ANSWER = Ending(
    Finish.ERROR,
    Cause.PROVIDER_ERROR,
    advice="The result has the status of a success, but its body is an error or no JSON object.",
)
_OUT_OF_TURN = Ending(
    Finish.LENGTH,
    Cause.OUTPUT_BUDGET,
    advice="The first result fills the cap of a later round. Give every round's results, the "
    "oldest first.",
)


class Whole(NamedTuple):
    line: bytes
    """For the merged file."""
    repaired: bool


class Pending(NamedTuple):
    line: bytes
    """For the next round's input."""
    why: str


Outcome = Whole | Pending | Ending
"""An `Ending` says why the request cannot be repaired."""


def outcome_of(line: RequestLine, results: Results, usual: Policy, chosen: Policy) -> Outcome:
    """`usual` is `chosen` with the default bounds, under which earlier rounds may have run."""
    # A batch streams nothing, whatever a request says.
    body = {key: value for key, value in line.body.items() if key != "stream"}
    found = request_for(line.route, dumps(body))
    first = next(results.of(line.id), None)
    if found and first and _is_for_another(first, found[1]):
        return _FOR_ANOTHER
    if found and first and _needs_no_repair(first, *found, usual):
        return Whole(first.line, repaired=False)
    outcome = _Replay(line, found, results, usual, keeps_id=True).run()
    if chosen is usual or isinstance(outcome, Whole):
        return outcome
    return _Replay(line, found, results, chosen, keeps_id=False).run()


def _is_for_another(result: Result, request: Request) -> bool:
    """Ids such as `request-1` come again in the next batch. Vertex's results show the prompt."""
    echo = result.fields.get("request")
    asked = request.with_fields(echo).last_user_text if isinstance(echo, dict) else ""
    return bool(asked) and request.last_user_text not in ("", asked)


def _needs_no_repair(result: Result, dialect: Dialect, request: Request, policy: Policy) -> bool:
    """Most results are whole, and a `Call` would cost more than the verdict does."""
    status, body = result.response
    if status != 200 or not isinstance(body, dict) or not dialect.reader.recognizes(body):
        return False
    ending = judge(read_object(body, dialect), request, policy.reasons)
    return ending.complete and not _fills_a_raised_cap(ending, request)


class _Replay:
    """One request's call. It owns how far each id's results have been read."""

    def __init__(
        self,
        line: RequestLine,
        found: tuple[Dialect, Request] | None,
        results: Results,
        policy: Policy,
        keeps_id: bool,
    ) -> None:
        self._line, self._results, self._policy, self._keeps_id = line, results, policy, keeps_id
        self._unread: dict[str, Iterator[Result]] = {}
        self._answers: list[Result] = []
        self._read = 0
        self._why = _MISSING
        self._found = found

    def run(self) -> Outcome:
        if self._found is None:
            return self._run_other_api()
        dialect, request = self._found
        call = Call(dialect, request, self._policy, now=0.0, clock_time=0.0, memory=Memory())
        step = call.start()
        while isinstance(step, Send):
            body = self._line.body if step.body is None else loads(step.body)
            result = self._result_for(body, self._id_for(body, request))
            if isinstance(result, Result) and self._may_answer_the_original(result, body):
                self._keeps_id = False
                result = self._result_for(body, self._id_for(body, request))
            if not isinstance(result, Result):
                return result
            status, data = result.response.status or 0, dumps(result.response.body)
            call.begin(status, _HEADERS, 0.0)
            if not call.reply.stop:
                call.feed(data, 0.0)
            step = call.end(0.0)
            self._why = "failed" if status != 200 else "cut"
            if isinstance(step, Done) and step.outcome == "passed":
                return self._judged(result)
        assert isinstance(step, Done), "only calls that share a memory wait for each other"
        return self._ended(step, request)

    def _run_other_api(self) -> Outcome:
        """Embeddings and the like cannot be cut, but they can fail."""
        result = self._result_for(self._line.body, self._line.id)
        if not isinstance(result, Result):
            return result
        if result.response.status != 200:
            return self._judged(result)
        body = result.response.body
        if not isinstance(body, dict) or (reports_error(body) and not dialect_of(body)):
            return _NO_ANSWER
        if dialect := dialect_of(body):
            # An answer after all, to a request that no dialect reads.
            ending = judge(read_body(dumps(body), dialect), None, self._policy.reasons)
            if not ending.complete:
                return ending
        return Whole(result.line, repaired=self._read > 1)

    def _id_for(self, body: Json, original: Request) -> str:
        if body is self._line.body or (self._keeps_id and _asks_again(body, original)):
            return self._line.id
        digest = blake2b(dumps([self._line.id, body]), digest_size=10).hexdigest()
        return f"{self._line.id[:_KEPT_OF_ID]}-lw{digest}"

    def _result_for(self, body: Json, name: str) -> Result | Pending | Ending:
        """Passes over failures that an SDK would retry. A round is the wait between two tries."""
        failures, may_have_run = 0, True
        for result in self._unread.setdefault(name, self._results.of(name)):
            self._read += 1
            status, may_have_run = result.response.status, False
            if status is None:
                self._why = "not run"
            elif status == 200:
                self._answers.append(result)
                return result
            elif not _may_pass(result):
                return result
            else:
                self._why, failures, failed = "failed", failures + 1, result
        if failures >= (most := self._policy.max_requests or USUAL_REQUESTS):
            advice = f"It failed in {failures} rounds, and Policy.max_requests is {most}."
            return structs.replace(self._judged(failed), advice=advice)
        if may_have_run and self._found and self._found[1].has_effects:
            return _MAY_HAVE_RUN
        return Pending(dumps(self._line.asking(body, name)), self._why)

    def _may_answer_the_original(self, result: Result, body: Json) -> bool:
        """The original may have been sent twice, as when a file of results turned up late.

        Judged against a raised cap, its second cut would pass if the server mislabels cuts.
        """
        assert self._found
        original = self._found[1]
        is_raised = original.cap and (original.with_fields(body).cap or 0) > original.cap
        if not is_raised or self._id_for(body, original) != self._line.id:
            return False
        ending = self._judged(result)
        excess = (ending.usage.output_tokens or 0) - (original.cap or 0) * original.count
        return ending.finish is Finish.LENGTH and bool(ending.rule) and excess <= _COUNT_SLACK

    def _judged(self, result: Result) -> Ending:
        """As an answer to the original request."""
        status, body = result.response
        dialect, request = self._found or (DIALECTS["openai-chat"], None)
        return judge(read_body(dumps(body), dialect, status), request, self._policy.reasons)

    def _ended(self, done: Done, request: Request) -> Outcome:
        ending = done.ending
        was_asked_for = done.outcome == "accepted" and ending.finish is Finish.LENGTH
        if done.failed or not (ending.complete or was_asked_for) or not self._answers:
            return ending
        last = self._answers[-1]
        if not done.edited:
            if _fills_a_raised_cap(ending, request):
                return _OUT_OF_TURN
            return Whole(last.line, repaired=self._read > 1)
        return Whole(dumps(self._line.answered(last.fields, loads(done.out))), repaired=True)


def _asks_again(body: Json, original: Request) -> bool:
    """Whether the reply to this body would be an answer to the original, all on its own."""
    planned = original.with_fields(body)
    new_fields = body.keys() - original.fields.keys() - {place[0] for place in original.CAP}
    same_prompt = planned.get(planned.TURNS) == original.get(original.TURNS)
    return same_prompt and planned.count == original.count and not new_fields


def _may_pass(result: Result) -> bool:
    """By the next round a spent quota may be back, too."""
    meaning = problem_in(result.response.body, result.response.status).meaning
    return meaning.transient or meaning.cause is Cause.RATE_LIMIT


def _fills_a_raised_cap(ending: Ending, request: Request) -> bool:
    """Judged against the input's cap, a later round's cut could pass under a wrong label."""
    return bool(request.cap) and ending.usage.output_tokens == default_allowance(request)
