"""Reads and edits message requests."""

import re
from contextlib import suppress
from typing import Self, TypeVar

from lastword.dialects.anthropic.read import MessagesReader, is_server_call
from lastword.dialects.reader import Reader
from lastword.dialects.request import Path, Request
from lastword.ending import Ending, Finish
from lastword.jsontext import Json, dig, objects

R = TypeVar("R", bound=Request)

LEAST_THINKING = 1024
# The SDK refuses an unstreamed call above this, which could outlast its ten-minute timeout.
LARGEST_UNSTREAMED = 21_333


def with_valid_thinking(request: R, place: Path) -> R:
    """Claude's thinking budget must stay below the cap, and above a minimum."""
    budget, cap = request.get(*place, "budget_tokens"), request.cap
    if type(budget) is not int or cap is None or budget < cap:
        return request
    if cap <= LEAST_THINKING:
        return request.with_value(place, None)
    return request.with_value((*place, "budget_tokens"), max(LEAST_THINKING, cap // 2))


def is_thinking_on(thinking: object) -> bool:
    return dig(thinking, "type") not in (None, "disabled")


class MessagesRequest(Request):
    CAP = (("max_tokens",),)
    STOPS = (("stop_sequences",),)
    JSON_FORMAT = (("output_config", "format"), ("output_format",))
    KEPT_IN_PROBE = ("model", "stream", "anthropic_version")
    ENDPOINT = re.compile(
        r"/v1/messages/?$|(/projects/.+/models|/model)/(?P<model>.+)(:\w+Predict|/invoke[\w-]*)$"
    )

    @property
    def is_generation(self) -> bool:
        # Bedrock's InvokeModel also serves every other vendor's format.
        foreign = "/invoke" in self.route.path[-30:] and "anthropic_version" not in self.fields
        return super().is_generation and not foreign

    @property
    def is_unmistakable(self) -> bool:
        return "max_tokens" in self.fields or self.is_from_sdk

    @property
    def stream(self) -> bool:
        return super().stream or self.route.path.endswith("-with-response-stream")

    def is_tool_result(self, turn: Json) -> bool:
        return any(block.get("type") == "tool_result" for block in objects(turn.get("content")))

    @property
    def has_effects(self) -> bool:
        if any(self.get(key) for key in ("thread", "container", "mcp_servers")):
            return True
        types = (str(tool.get("type")) for tool in objects(self.get("tools")))
        return any(kind.startswith(("code_execution", "mcp_toolset")) for kind in types)

    @property
    def ceiling(self) -> int | None:
        fits = not self.stream and (self.cap or 0) <= LARGEST_UNSTREAMED
        return LARGEST_UNSTREAMED if fits else None

    @property
    def binds_thinking(self) -> bool:
        return self.profile.binds_thinking

    def honours_prefill(self) -> bool | None:
        return False if is_thinking_on(self.get("thinking")) else super().honours_prefill()

    def asked_for(self, ending: Ending, reader: Reader) -> bool:
        if ending.raw == "compaction":
            edits = objects(self.get("context_management", "edits"))
            pauses = any(edit.get("pause_after_compaction") for edit in edits)
            return pauses or self.get("compaction") is not None
        if ending.finish is Finish.REFUSAL:
            falls_back = "fallback-credit" in self.route.headers.get("anthropic-beta", "")
            return falls_back or "fallback_credit_token" in self.fields
        if self._client_resumes(reader) and ending.finish in (Finish.LENGTH, Finish.PAUSE):
            return True
        return super().asked_for(ending, reader)

    def _client_resumes(self, reader: Reader) -> bool:
        unavailable = dig(getattr(reader, "resumption", None), "type") == "unavailable"
        enabled = self.get("resumption", "type") == "enabled"
        return enabled and not unavailable

    def cap_for(self, reader: Reader) -> int | None:
        """A model that the server falls back to can have a cap of its own."""
        if not (fallbacks := objects(self.get("fallbacks"))):
            return self.cap
        served = reader.model
        if isinstance(reader, MessagesReader):
            with suppress(ValueError):
                for block in reader.content():
                    served = dig(block, "to", "model") or served
        # The response has a model's full id, of which the request may have only the start.
        entries = [{"model": self.model}, *fallbacks]
        named = [entry for entry in entries if str(served).startswith(str(entry.get("model")))]
        own = max(named, key=lambda entry: len(str(entry["model"])), default={}).get("max_tokens")
        return own if type(own) is int else self.cap

    def with_cap(self, cap: int) -> Self:
        request = with_valid_thinking(super().with_cap(cap), ("thinking",))
        if not (fallbacks := objects(self.get("fallbacks"))):
            return request
        raised = [
            {**entry, "max_tokens": max(own, cap)}
            if type(own := entry.get("max_tokens")) is int
            else entry
            for entry in fallbacks
        ]
        return request.with_value(("fallbacks",), raised)

    def key_header_under(self, prefix: str) -> tuple[str, str]:
        # The SDK once sent its key so, and the caller's own server may know no other way.
        return ("x-api-key", "{}") if "x-api-key" in self.route.headers else self.KEY_HEADER

    def with_server_results(self, reader: Reader) -> Self:
        assert isinstance(reader, MessagesReader)
        *earlier, last = self.turns or [{}]
        blocks = objects(last.get("content")) if last.get("role") == "assistant" else []
        ids = [block.get("id") for block in blocks if is_server_call(block)]
        results = reader.results_of(ids)
        return (
            self.with_turns([*earlier, {**last, "content": blocks + results}]) if results else self
        )

    def resumed(self, reader: Reader) -> Self | None:
        assert isinstance(reader, MessagesReader)
        if reader.first.reason not in ("pause_turn", "compaction") or self.get("thread"):
            return None
        try:
            content = reader.content()
        except ValueError:
            return None
        turns = self.turns
        if dig(turns, -1, "role") == "assistant":
            earlier = turns.pop().get("content")
            said = [{"type": "text", "text": earlier}] if isinstance(earlier, str) else earlier
            content = objects(said) + content
        request = self.with_turns([*turns, {"role": "assistant", "content": content}])
        if not reader.container:
            return request
        place = ("container", "id") if isinstance(self.get("container"), dict) else ("container",)
        return request.with_value(place, reader.container)
