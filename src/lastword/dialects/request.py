"""The base of every dialect's request, and the edited copies that repairs are made from."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar, Self
from urllib.parse import quote, unquote, urlencode, urlsplit

from lastword.dialects.problems import Problem
from lastword.dialects.reader import Reader
from lastword.dialects.request_fields import Path, RequestFields, fields_named
from lastword.dialects.route import NOWHERE, Route
from lastword.jsontext import Json, dumps, objects

__all__ = ["NOWHERE", "Path", "Request", "Route", "fields_named"]

_SEEDS = 2**31
_RANDOM_SEED = -1
_SHORTEST_CACHED_PROMPT = 4096  # bytes; no provider caches under about a thousand tokens
_CACHE_MARKS = (b'"cache_control"', b'"cachePoint"')


class Request(RequestFields):
    """A request that can be sent again in another form. It never changes: each edit is a copy."""

    KEPT_IN_PROBE: ClassVar[tuple[str, ...]] = ("model", "stream")

    ENDPOINT: ClassVar[re.Pattern[str]] = re.compile(r"/(v[12]|api)/(chat|generate)/?$")
    """The end of the path that the official SDK adds to its base URL."""
    KEY_HEADER: ClassVar[tuple[str, str]] = ("authorization", "Bearer {}")

    def encode(self) -> bytes:
        return self._body or dumps(self.fields)

    def with_fields(self, fields: Mapping[str, Any]) -> Self:
        copy = type(self)(fields, self.route)
        copy.by_body_only = self.by_body_only
        return copy

    def with_value(self, place: Path, value: Any) -> Self:
        """A copy with one field set; None removes it."""
        self.get(place[0])
        return self.with_fields(_replaced(self.fields, place, value))

    def with_cap(self, cap: int) -> Self:
        cap = max(cap, self.profile.least_cap)
        edited = self.with_value(self.place_of(self.CAP), cap)
        for place in self.CAP:
            if edited.get(*place) not in (None, cap):
                edited = edited.with_value(place, cap)
        return edited

    def with_count(self, count: int) -> Self:
        return self.with_value(self.place_of(self.COUNT), count)

    def with_stops(self, stops: list[str]) -> Self:
        return self.with_value(self.place_of(self.STOPS), stops or None)

    def with_turns(self, turns: list[Json]) -> Self:
        return self.with_value((self.TURNS,), turns)

    def for_repair(self) -> Self:
        """A copy with what every request after the first must have."""
        return self

    def reseeded(self, offset: int) -> Self:
        """A copy that samples differently from this one. Without a seed, any copy does."""
        seed = self.find(self.SEED)
        if type(seed) is not int or seed == _RANDOM_SEED or not offset:
            return self
        return self.with_value(self.place_of(self.SEED), (seed + offset) % _SEEDS)

    def with_cached_prefix(self) -> Self:
        """Marks the prompt for the provider's cache. Turns that are added later follow the mark.

        A caller who has placed marks keeps its own: their number and order have rules.
        """
        if not self.profile.caches_when_marked:
            return self
        body = self.encode()
        if len(body) < _SHORTEST_CACHED_PROMPT or any(mark in body for mark in _CACHE_MARKS):
            return self
        turns = self.turns
        for index in reversed(range(len(turns))):
            if self.is_from_user(turns[index]):
                turns[index] = self.marked_for_cache(turns[index])
                return self.with_turns(turns)
        return self

    def marked_for_cache(self, turn: Json) -> Json:
        content = turn.get("content")
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        *earlier, last = objects(blocks) or [{}]
        if not (str(last.get("text") or "").strip() or last.get("type") == "tool_result"):
            return turn
        return {**turn, "content": [*earlier, {**last, "cache_control": {"type": "ephemeral"}}]}

    def corrected(self, problem: Problem) -> Self | None:
        """A copy without the mistake that the error names, if an edit of ours made one."""
        return None

    def extended(self, turn: Json, text: str) -> Json:
        """A turn with more text at its end."""
        content = turn.get("content") or ""
        if isinstance(content, str):
            return {**turn, "content": content + text}
        return {**turn, "content": [*content, {"type": "text", "text": text}]}

    def with_text(self, role: str, text: str) -> Self:
        """Adds text to the conversation, keeping the roles alternating."""
        *earlier, last = self.turns or [{}]
        if last.get("role") == role:
            return self.with_turns([*earlier, self.extended(last, text)])
        return self.with_turns([*self.turns, self.turn(role, text)])

    def prefilled(self, text: str) -> Self:
        """Asks the model to carry on from `text` within the same turn."""
        return self.with_text(self.ASSISTANT, text)

    def instructed(self, answer: str | None, instruction: str) -> Self:
        """Adds the answer so far, if there is one, and a user turn."""
        if answer is not None:
            return self.with_text(self.ASSISTANT, answer).with_text("user", instruction)
        # The caller's prefill must stay last, and so must a system turn that follows the user's.
        turns = self.turns
        end = len(turns)
        while end > 1 and turns[end - 1].get("role") in (self.ASSISTANT, "system"):
            if turns[end - 2].get("type") == "reasoning":
                break  # Nothing may come between the two.
            end -= 1
        asked = self.with_turns(turns[:end])
        if end and self.is_tool_result(turns[end - 1]) and not self.takes_text_after_result:
            asked = asked.with_text(self.ASSISTANT, "I have the results.")
        asked = asked.with_text("user", "\n\n" + instruction)
        return asked.with_turns(asked.turns + turns[end:])

    def with_server_results(self, reader: Reader) -> Self:
        """Adds the results that a paused turn's calls have had since, so that text may follow."""
        return self

    def resumed(self, reader: Reader) -> Self | None:
        """The request by which the provider itself picks this turn up, if it offers one."""
        return None

    def probe(self, question: str, prefill: str, cap: int) -> Self:
        """A tiny request to the same model that shows whether prefill works."""
        kept = {key: self.get(key) for key in self.KEPT_IN_PROBE if key in self.fields}
        bare = self.with_fields(kept).with_turns([self.turn("user", question)])
        for place in self.STOPS:
            if bare.get(*place):
                bare = bare.with_value(place, None)
        bare = bare.with_value(self.TEMPERATURE[0], 0).with_value(self.place_of(self.CAP), cap)
        return bare.prefilled(prefill)

    # The same request for another server

    def moved_to(
        self, base_url: str, api_key: str | None = None, model: str | None = None
    ) -> tuple[str, dict[str, str], Self]:
        """The URL, all the headers, and the request. No credential of the caller's is in them."""
        base = urlsplit(base_url)
        prefix = base.path.rstrip("/")
        path = prefix + self.endpoint_under(prefix, model)
        kept = {k: v for k, v in self.route.parameters.items() if self.keeps_parameter(k, prefix)}
        query = urlencode(kept | Route(query=base.query).parameters)
        headers = self.route.headers_for_any_host
        if api_key:
            name, value = self.key_header_under(prefix)
            headers[name] = value.format(api_key)
        moved = self
        for field in ("api_key", "extra_headers", "headers"):  # LiteLLM's proxy takes keys there.
            moved = moved.with_value((field,), None)
        if model and "model" in self.fields:
            moved = moved.with_value(("model",), model)
        upstream = f"{base.scheme}://{base.netloc.rpartition('@')[2]}"
        moved.route = Route(upstream, unquote(path), headers, query)
        return base._replace(path=path, query=query, fragment="").geturl(), headers, moved

    def endpoint_under(self, prefix: str, model: str | None) -> str:
        """What follows the path of a base URL, quoted."""
        path = self.route.path
        if not (found := self.ENDPOINT.search(path)):
            # No SDK is known, so the base URL is a host, or else it is the whole URL.
            return "" if prefix else quote(path, safe="/:@")
        if not (named := found.groupdict().get("model")):
            return quote(found[0], safe="/:@")
        before, after = path[found.start() : found.start("model")], path[found.end("model") :]
        name = quote((model or named).removeprefix("models/"), safe="@")
        return quote(before, safe="/:@") + name + after

    def keeps_parameter(self, name: str, prefix: str) -> bool:
        return name in ("alt", "beta")

    def key_header_under(self, prefix: str) -> tuple[str, str]:
        return self.KEY_HEADER


def _replaced(fields: Any, place: Path, value: Any) -> Json:
    copy = dict(fields) if isinstance(fields, dict) else {}
    key, *rest = place
    if rest:
        copy[key] = _replaced(copy.get(key), tuple(rest), value)
    elif value is None:
        copy.pop(key, None)
    else:
        copy[key] = value
    return copy
