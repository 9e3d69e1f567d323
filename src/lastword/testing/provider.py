"""The fake provider: its script, its settings, and the ways to reach it."""

import json
import threading
from typing import Any, Self, get_args

from lastword.testing.dialects import sdk_environment
from lastword.testing.dialects.composer import TOKEN, Message
from lastword.testing.faults import fault_named
from lastword.testing.generation import Prefill
from lastword.testing.open_count import OpenCount
from lastword.testing.received import Received
from lastword.testing.responder import Responder, Settings
from lastword.testing.script import Turn
from lastword.testing.server import Server
from lastword.testing.transport import Transport
from lastword.testing.unscripted import TEXT

_OPTIONAL_COUNTS = ("output_limit", "context_window", "split", "keep")


class FakeProvider(Settings):
    """A model behind every provider's API. Each setting is also an attribute that can be changed.

    Args:
        output_limit: The largest cap that the model takes, and the cap of a request with none.
        context_window: The tokens that a prompt and its answer may come to.
        prefill: What it does with a final assistant turn: `honour` it, `echo` it and go on,
            `ignore` it and start again, or `reject` it.
        strict: Whether it rejects the histories that real APIs reject.
        chunk: The characters in one event of a stream.
        delay: The seconds that each such piece takes.
        split: The most bytes in one write, to break events and characters apart.
        fault: The name of a fault for the first turn, scripted or not.
        keep: How many requests and stored responses it remembers; all by default.
    """

    def __init__(
        self,
        *,
        output_limit: int | None = None,
        context_window: int | None = None,
        prefill: Prefill = "honour",
        strict: bool = False,
        chunk: int = TOKEN,
        delay: float = 0.0,
        split: int | None = None,
        fault: str | None = None,
        keep: int | None = None,
    ) -> None:
        self.output_limit = output_limit
        self.context_window = context_window
        self.prefill = prefill
        self.strict = strict
        self.chunk = chunk
        self.delay = delay
        self.split = split
        self.fault = fault
        self.keep = keep
        self._responder = Responder(self)
        self._connections, self._responses = OpenCount(), OpenCount()
        self._server: Server | None = None
        self._starting = threading.RLock()

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "prefill" and value not in get_args(Prefill):
            raise ValueError(f"prefill must be one of {get_args(Prefill)}, not {value!r}.")
        is_count = name == "chunk" or (name in _OPTIONAL_COUNTS and value is not None)
        if is_count and (type(value) is not int or value < 1):
            raise ValueError(f"{name} must be a whole number from 1, not {value!r}.")
        if name == "delay" and not value >= 0:
            raise ValueError(f"delay must be 0 or more seconds, not {value!r}.")
        if name == "fault" and value is not None:
            fault_named(value)
        super().__setattr__(name, value)

    # The script

    def answer(self, text: str = TEXT, *other_choices: str) -> Turn:
        """Adds a turn that says `text`. A request for n choices gets the other texts too."""
        return self._responder.add(Turn(text, *other_choices))

    def json(self, value: Any) -> Turn:
        """Adds a turn that says this value as JSON."""
        return self.answer(json.dumps(value, ensure_ascii=False))

    def tool_call(self, name: str, arguments: Any = None, /, **keywords: Any) -> Turn:
        """Adds a turn that calls a tool. The turn after it answers the tool's result."""
        return self._responder.add(Turn().tool_call(name, arguments, **keywords))

    def clear(self) -> None:
        """Forgets the script, the requests and the stored responses."""
        self._responder.clear()

    # What it got

    @property
    def requests(self) -> list[Received]:
        """In order of arrival."""
        return self._responder.requests

    @property
    def output_tokens(self) -> int:
        """Spent on all of `requests`."""
        return sum(request.output_tokens for request in self.requests)

    @property
    def conversations(self) -> dict[str, list[Message]]:
        """By the id of each stored response: the conversation up to and with its answer."""
        return self._responder.conversations

    @property
    def connections(self) -> int:
        """Accepted so far."""
        return self._connections.total

    @property
    def open_connections(self) -> int:
        """Those that a client's pool keeps alive count too."""
        return self._connections.open

    @property
    def open_responses(self) -> int:
        """Still being sent over a socket, or not yet closed by a client in the process."""
        return self._responses.open

    def wait_idle(self, timeout: float = 2.0, *, connections: bool = False) -> bool:
        """Whether, within the timeout, no response is open; or no connection either."""
        idle = self._responses.reaches_zero(timeout)
        return idle and (not connections or self._connections.reaches_zero(timeout))

    # Ways in

    def transport(self) -> Any:
        """For `transport=` of any httpx or httpx2 client, sync or async. It opens no socket."""
        return Transport(self._responder.respond, self._responses)

    @property
    def url(self) -> str:
        """The base URL for any SDK. The server starts when this is first read."""
        with self._starting:
            return self._server.url if self._server else self.serve()

    def environment(self) -> dict[str, str]:
        """The variables that send the official SDKs here, with dummy keys."""
        return sdk_environment(self.url)

    def serve(self, port: int = 0, host: str = "127.0.0.1") -> str:
        """Starts the server on a port of your choice, and returns its URL."""
        with self._starting:
            if self._server:
                raise RuntimeError(f"The fake provider is already serving at {self._server.url}.")
            respond = self._responder.respond
            self._server = Server(respond, host, port, self._connections, self._responses)
            return self._server.url

    def close(self) -> None:
        """Stops the server and ends its connections. Raises what a script's own function raised."""
        with self._starting:
            if self._server:
                self._server.stop()
            self._server = None
        if crash := self._responder.take_crash():
            raise crash

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
