"""One cut answer, streamed through the guarded openai SDK from a model's stored replies."""

import json
import zlib
from typing import NamedTuple

import httpx2
import openai

import lastword
from benchmarks.seams.replies import capped, pieces_of
from benchmarks.seams.tasks import Task

FIRST_SEED = 1
_REPLAYS = 2  # samples of a task that its cuts share, for each try


class Outcome(NamedTuple):
    task: Task
    before: str
    after: str
    whole: bool
    ways: list[str]
    """What each repair request was."""
    tokens: int
    """Read from the replies to those requests."""
    silence: int
    """The most of them that came in a row while the caller got nothing."""

    @property
    def verdict(self):
        if not self.whole:
            return "raised"
        if self.task.answer is None:
            return "joined"
        return "right" if self.task.is_answered_by(self.before + self.after) else "wrong"


class Trial:
    """Plays the server for one call, and owns the counts of what the guard asked of it.

    The seeds are added here, where the guard cannot see them, and differ between requests. So a
    replay is a new sample, and not a copy of the first answer.
    """

    def __init__(self, replies, task, cap):
        self._replies, self._task, self._cap = replies, task, cap
        self._ways = []
        self._tokens = self._quiet = self._silence = 0

    def run(self, policy):
        http = openai.DefaultHttpxClient(transport=httpx2.MockTransport(self._answer))
        client = openai.OpenAI(base_url="http://127.0.0.1/v1", api_key="none", http_client=http)
        text, whole = "", True
        try:
            for chunk in lastword.guard(client, policy).chat.completions.create(
                model=self._replies.model,
                messages=question(self._task),
                max_tokens=self._cap,
                temperature=self._task.temperature,
                stream=True,
            ):
                if piece := "".join(choice.delta.content or "" for choice in chunk.choices):
                    text, self._quiet = text + piece, 0
                    if self._task.answer is None and len(self._ways) > 1:
                        break
        except lastword.IncompleteResponse:
            whole = False
        cut = len("".join(first_answer(self._replies, self._task)[: self._cap]))
        counts = self._ways[1:], self._tokens, self._silence
        return Outcome(self._task, text[:cut], text[cut:], whole, *counts)

    def _answer(self, request):
        body = json.loads(request.content)
        messages, seed = body["messages"], FIRST_SEED
        if not self._ways:
            way = "first"
        elif messages == question(self._task):
            way = "replay"
            seed += 1 + self._cap % _REPLAYS + _REPLAYS * self._ways.count(way)
        else:
            way = "prefill" if messages[-1]["role"] == "assistant" else "quote"
            # Under one seed, every reply's first token would be as unlikely as the others'.
            seed = zlib.crc32(json.dumps(messages).encode()) >> 1
        self._ways.append(way)
        longest = (
            min(body["max_tokens"], self._task.longest) if way == "prefill" else self._task.longest
        )
        events = self._replies.events(messages, body.get("temperature", 0), seed, longest)
        events = capped(events, body["max_tokens"])
        if not body.get("stream"):
            return httpx2.Response(200, json=_as_body(events))
        stream = self._stream(events, counted=way != "first")
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=stream)

    def _stream(self, events, counted):
        for event in events:
            if counted and pieces_of([event]):
                self._tokens, self._quiet = self._tokens + 1, self._quiet + 1
                self._silence = max(self._silence, self._quiet)
            yield b"data: %b\n\n" % json.dumps(event).encode()
        yield b"data: [DONE]\n\n"


def question(task):
    return [{"role": "user", "content": task.prompt}]


def first_answer(replies, task):
    """The pieces of the model's uncut answer."""
    return pieces_of(replies.events(question(task), task.temperature, FIRST_SEED, task.longest))


def _as_body(events):
    message = {"role": "assistant", "content": "".join(pieces_of(events))}
    reason = events[-2]["choices"][0]["finish_reason"]
    choice = {"index": 0, "message": message, "finish_reason": reason}
    return events[-1] | {"object": "chat.completion", "choices": [choice]}
