"""Runs calls against a scripted server in simulated time, with no sockets and no sleeping."""

import heapq
import json
from dataclasses import dataclass, field

from lastword import Cause, Policy
from lastword.dialects import request_for
from lastword.dialects.request import Route
from lastword.repair.call import Call
from lastword.repair.memory import Memory
from lastword.repair.steps import Done, Wait

ROUND_TRIP = 0.02
REFUSED = None
HANGS, CONNECT_TIMEOUT = "hangs", 10
OWN = "http://own.test"


@dataclass
class Sent:
    time: float
    url: str
    method: str
    json: dict | None
    action: str


@dataclass
class World:
    """`serve(sent)` gives a body, a `(status, body, headers)`, REFUSED or HANGS."""

    serve: object
    now: float = 0.0
    memory: Memory = field(default_factory=Memory)
    sent: list = field(default_factory=list)

    def call(self, request, **settings):
        return self.calls(1, request, **settings)[0]

    def calls(self, count, request, *, at_a_time=None, **settings):
        """The last step of each call, whose `out` is all that its caller got."""
        waiting = [self._drive(request, **settings) for _ in range(count)]
        due, done = [], []
        while waiting or due:
            while waiting and len(due) < (at_a_time or count):
                heapq.heappush(due, (self.now, len(waiting), waiting.pop()))
            self.now, number, drive = heapq.heappop(due)
            try:
                heapq.heappush(due, (self.now + next(drive), number, drive))
            except StopIteration as stop:
                done.append(stop.value)
        return done

    def _drive(self, request, path="/v1/chat/completions", key="a", policy=None, **keywords):
        route = Route(OWN, path, {"authorization": f"Bearer {key}"})
        found = request_for(route, json.dumps(request).encode())
        call = Call(
            *found, policy or Policy(), now=self.now, clock_time=0, memory=self.memory, **keywords
        )
        step, out = call.start(), b""
        while not isinstance(step, Done):
            out += step.out
            if isinstance(step, Wait):
                yield step.seconds
                step = call.wake(self.now)
                continue
            yield step.wait
            body = request if step.body is None else json.loads(step.body or "null")
            target = step.target
            sent = Sent(
                self.now, target.url or OWN + path, target.method, body, call.reply.attempt.action
            )
            self.sent.append(sent)
            response = self.serve(sent)
            if response is HANGS:
                yield CONNECT_TIMEOUT
                step = call.end(self.now, Cause.STALLED)
                continue
            yield ROUND_TRIP
            if response is not REFUSED:
                status, body, headers = response if type(response) is tuple else (200, response, {})
                call.begin(status, headers, self.now)
                if not call.reply.stop:
                    data = body if isinstance(body, bytes) else json.dumps(body).encode()
                    out += call.feed(data, self.now)
            step = call.end(self.now, Cause.CONNECTION_LOST if response is REFUSED else None)
        step.out = out + step.out
        return step

    @property
    def actions(self):
        return [sent.action for sent in self.sent]


def in_turn(*responses):
    """A server that gives these responses, and then the last one for ever."""
    left = list(responses)
    return lambda sent: left.pop(0) if len(left) > 1 else left[0]


def http_error(status, message="No.", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return status, {"error": {"message": message}}, headers
