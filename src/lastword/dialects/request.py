"""The base of every dialect's request: what it asks for, and edited copies of it."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import msgspec

from lastword.dialects.problems import Problem
from lastword.dialects.reader import Reader
from lastword.ending import Ending, Finish
from lastword.framing import BOM
from lastword.jsontext import Json, dig, dumps, loads, objects

Path = tuple[str, ...]

_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Route(msgspec.Struct, frozen=True):
    """Where a request goes."""

    upstream: str = ""
    """Scheme, host and port."""
    path: str = ""
    headers: Mapping[str, str] = {}
    """Looked up by lower-case name."""

    def is_at(self, *domains: str) -> bool:
        host = "." + self.upstream.partition("://")[2].partition(":")[0]
        return host.endswith(tuple("." + domain for domain in domains))


NOWHERE = Route()


class Request:
    """A field is decoded only when it is read, so a long prompt costs one quick scan."""

    # Each of these lists the places where a field may be; the first is where it is written.
    CAP: ClassVar[tuple[Path, ...]]
    STOPS: ClassVar[tuple[Path, ...]] = ()
    COUNT: ClassVar[tuple[Path, ...]] = ()
    TEMPERATURE: ClassVar[tuple[Path, ...]] = (("temperature",),)
    JSON_FORMAT: ClassVar[tuple[Path, ...]] = ()
    PER_TOKEN_DATA: ClassVar[tuple[Path, ...]] = ()
    """Fields that ask for output, such as log probabilities, that a seam would misalign."""

    TURNS: ClassVar[str] = "messages"
    ASSISTANT: ClassVar[str] = "assistant"
    KEPT_IN_PROBE: ClassVar[tuple[str, ...]] = ("model", "stream")

    def __init__(self, body: bytes | Mapping[str, Any], route: Route = NOWHERE) -> None:
        self.route = route
        if isinstance(body, bytes):
            self._body, self.fields = body, _fields_of(body)
        else:
            self._body, self.fields = b"", dict(body)

    # What it asks for

    def get(self, key: str, *path: str | int) -> Any:
        value = self.fields.get(key)
        if value is None:
            return None
        if type(value) is msgspec.Raw:
            value = self.fields[key] = loads(value)
        return dig(value, *path) if path else value

    def find(self, places: tuple[Path, ...]) -> Any:
        for place in places:
            if place[0] in self.fields and (value := self.get(*place)) is not None:
                return value
        return None

    def place_of(self, places: tuple[Path, ...]) -> Path:
        return next((place for place in places if self.get(*place) is not None), places[0])

    @property
    def is_generation(self) -> bool:
        return self.TURNS in self.fields

    @property
    def model(self) -> str | None:
        model = self.get("model")
        if isinstance(model, str):
            return model
        for marker in ("/models/", "/model/", "/deployments/"):
            if marker in self.route.path:
                name = self.route.path.partition(marker)[2]
                return name.rpartition(":" if marker == "/models/" else "/")[0]
        return None

    @property
    def stream(self) -> bool:
        return self.get("stream") is True

    @property
    def reads_only_events(self) -> bool:
        """The openai and anthropic SDKs see an empty stream where there is a plain body."""
        return "x-stainless-lang" in self.route.headers

    @property
    def cap(self) -> int | None:
        cap = self.find(self.CAP)
        return int(cap) if type(cap) in (int, float) and 0 <= cap < 10**15 else None

    @property
    def cap_name(self) -> str:
        return self.place_of(self.CAP)[-1]

    @property
    def stops(self) -> list[str]:
        if not (stops := self.find(self.STOPS)):
            return []
        listed = stops if isinstance(stops, list | tuple) else [stops]
        return [stop for stop in listed if stop and isinstance(stop, str)]

    @property
    def count(self) -> int:
        count = self.find(self.COUNT)
        return count if type(count) is int and count > 1 else 1

    @property
    def deterministic(self) -> bool:
        return bool(self.find(self.TEMPERATURE) == 0)

    @property
    def wants_json(self) -> bool:
        wanted = self.find(self.JSON_FORMAT)
        if isinstance(wanted, dict):
            return wanted.get("type") not in ("text", "grammar")
        return bool(wanted) and not str(wanted).startswith("text/")

    @property
    def can_continue(self) -> bool:
        last = dig(self.turns, -1) or {}
        said = last.get("content") or last.get("parts")
        prefill = last.get("role") == self.ASSISTANT and (dig(said, 0, "text") or said)
        prefills_json = isinstance(prefill, str) and prefill.lstrip()[:1] in ("{", "[")
        return not (self.wants_json or prefills_json or self.find(self.PER_TOKEN_DATA))

    def required_arguments(self, tool: str) -> list[str]:
        """Every API nests a tool's name and schema in its own way, so they are searched for."""
        left: list[tuple[Any, bool]] = [(self.get("tools") or self.get("toolConfig"), False)]
        for node, is_named in left:
            if isinstance(node, dict):
                if is_named and isinstance(required := node.get("required"), list):
                    return [name for name in required if isinstance(name, str)]
                is_named |= node.get("name") == tool
                left += [(value, is_named) for key, value in node.items() if key != "properties"]
            elif isinstance(node, list):
                left += [(item, is_named) for item in node]
        return []

    @property
    def can_instruct(self) -> bool:
        """Whether a user turn can be added."""
        return True

    @property
    def takes_text_after_result(self) -> bool:
        """Whether the user may speak straight after a tool's result."""
        return True

    @property
    def turns(self) -> list[Json]:
        turns = self.get(self.TURNS)
        return [self.turn("user", turns)] if isinstance(turns, str) else objects(turns)

    @property
    def may_be_empty(self) -> bool:
        """Whether no output at all is a proper answer."""
        last = dig(self.turns, -1)
        return last is not None and (
            last.get("role") == self.ASSISTANT or self.is_tool_result(last)
        )

    def is_tool_result(self, turn: Json) -> bool:
        return turn.get("role") in ("tool", "function")

    @property
    def has_effects(self) -> bool:
        """Whether sending it twice could do something twice on the server."""
        return False

    @property
    def signs_thinking(self) -> bool:
        """Whether its thinking can be sent back only with a signature."""
        return True

    @property
    def binds_thinking(self) -> bool:
        """Whether thinking can be sent back only after the very thinking that it followed."""
        return False

    @property
    def ceiling(self) -> int | None:
        """A budget that repair must not go above, whatever the model takes."""
        return None

    @property
    def takes_cap(self) -> bool:
        return True

    def honours_prefill(self) -> bool | None:
        """None if only a probe can tell."""
        return None

    def asked_for(self, ending: Ending, reader: Reader) -> bool:
        """Whether this ending is one that the caller set out to get, and handles."""
        return ending.finish is Finish.LENGTH and self.cap in (0, 1) and not ending.tool_calls

    # Edited copies

    def encode(self) -> bytes:
        return self._body or dumps(self.fields)

    def with_fields(self, fields: Mapping[str, Any]) -> Self:
        return type(self)(fields, self.route)

    def with_value(self, place: Path, value: Any) -> Self:
        """A copy with one field set; None removes it."""
        self.get(place[0])
        return self.with_fields(_replaced(self.fields, place, value))

    def with_cap(self, cap: int) -> Self:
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

    def corrected(self, problem: Problem) -> Self | None:
        """A copy without the mistake that the error names, if an edit of ours made one."""
        return None

    def turn(self, role: str, text: str) -> Json:
        return {"role": role, "content": text}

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


def _fields_of(body: bytes) -> Json:
    try:
        return _split(body := body.removeprefix(BOM))
    except (ValueError, RecursionError):
        try:
            fields = loads(body)
        except ValueError:
            return {}
        return fields if isinstance(fields, dict) else {}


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
