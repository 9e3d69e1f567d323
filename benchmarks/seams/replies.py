"""A real model's replies, kept on disk so that a second run generates only what is new."""

import hashlib
import json
import threading
from contextlib import ExitStack

import httpx2

from benchmarks.models import serve
from tests.support.needs import TOOLS

PARALLEL = 6


class Replies:
    """Owns the stored replies of one model, and the server that is started for a missing one."""

    def __init__(self, model):
        self.model = model
        self._folder = TOOLS / "replies" / model
        self._folder.mkdir(parents=True, exist_ok=True)
        self._server, self._url, self._starting = ExitStack(), None, threading.Lock()

    def close(self):
        self._server.close()

    def events(self, messages, temperature, seed, longest):
        """Ollama's stream for a chat request: its chunks of text, its reason and its usage."""
        request = {
            "model": self.model,
            "messages": messages,
            "temperature": temperature,
            "seed": seed,
            "max_tokens": longest,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        path = self._folder / hashlib.sha256(json.dumps(request).encode()).hexdigest()
        if not path.exists():
            url = f"{self._started()}/v1/chat/completions"
            response = httpx2.post(url, json=request, timeout=None, trust_env=False)
            path.write_bytes(response.raise_for_status().content)
        lines = path.read_bytes().splitlines()
        return [json.loads(line[6:]) for line in lines if line.startswith(b"data: {")]

    def _started(self):
        with self._starting:
            if self._url is None:
                server = serve(self.model, window=640, parallel=PARALLEL)
                self._url = self._server.enter_context(server)
        return self._url


def pieces_of(events):
    texts = (choice["delta"].get("content") for event in events for choice in event["choices"])
    return [text for text in texts if text]


def capped(events, cap):
    """The stream as it is under a lower `max_tokens`, taking a chunk for a token."""
    *text, last, counts = events
    if len(text) < cap:
        return events
    usage = counts["usage"] | {"completion_tokens": cap}
    usage["total_tokens"] = usage["prompt_tokens"] + cap
    last = last | {"choices": [last["choices"][0] | {"finish_reason": "length"}]}
    return [*text[:cap], last, counts | {"usage": usage}]
