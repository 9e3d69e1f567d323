"""What a request asks for, as far as the dialects have it in common."""

from collections.abc import Mapping
from typing import Any, ClassVar

import msgspec

from lastword.dialects.reader import Reader
from lastword.dialects.route import NOWHERE, Route
from lastword.ending import Cause, Ending, Finish
from lastword.framing import BOM
from lastword.jsontext import Json, dig, loads, objects
from lastword.profiles import Profile, Target, profile_for

Path = tuple[str, ...]

_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode

_DELIBERATE_CAPS = range(8)  # For a label, a letter or a check that the server is up.
_FORCING_BIAS = 50
_GRAMMAR_FORMATS = ("grammar", "regex", "ebnf", "structural_tag")


def fields_named(names: str) -> tuple[Path, ...]:
    """Places, from names that spaces separate. A dot leads into an object."""
    return tuple(tuple(name.split(".")) for name in names.split())


class RequestFields:
    """Owns one request's body and route, and only reads them.

    A field is decoded only when it is read, so a long prompt costs one quick scan.
    """

    # Each of these lists the places where a field may be; the first is where it is written.
    CAP: ClassVar[tuple[Path, ...]]
    STOPS: ClassVar[tuple[Path, ...]] = ()
    COUNT: ClassVar[tuple[Path, ...]] = ()
    TEMPERATURE: ClassVar[tuple[Path, ...]] = (("temperature",),)
    SEED: ClassVar[tuple[Path, ...]] = (("seed",),)
    STREAMING: ClassVar[tuple[Path, ...]] = (("stream",), ("stream_options",))
    JSON_FORMAT: ClassVar[tuple[Path, ...]] = ()
    GRAMMAR: ClassVar[tuple[Path, ...]] = ()
    """Fields that bind the output to a grammar, which a continuation would begin again."""
    PER_TOKEN_DATA: ClassVar[tuple[Path, ...]] = ()
    """Fields that ask for output, such as log probabilities, that a seam would misalign."""
    STORED_CONTEXT: ClassVar[tuple[Path, ...]] = ()
    """Fields that stand for a part of the prompt which only the caller's own server has."""

    TURNS: ClassVar[str] = "messages"
    ASSISTANT: ClassVar[str] = "assistant"
    by_body_only = False
    """Its path does not prove it a generation, so it is one only if the response looks like one."""
    _cap: int | None = None

    def __init__(self, body: bytes | Mapping[str, Any], route: Route = NOWHERE) -> None:
        self.route = route
        if isinstance(body, bytes):
            self._body, self.fields = body, _fields_of(body)
        else:
            self._body, self.fields = b"", dict(body)

    def get(self, key: str, *path: str | int) -> Any:
        value = self.fields.get(key)
        if value is None:
            return None
        if type(value) is msgspec.Raw:
            value = self.fields[key] = loads(value)
        return dig(value, *path) if path else value

    def find(self, places: tuple[Path, ...]) -> Any:
        fields = self.fields
        for place in places:
            if place[0] in fields and (value := self.get(*place)) is not None:
                return value
        return None

    def place_of(self, places: tuple[Path, ...]) -> Path:
        return next((place for place in places if self.get(*place) is not None), places[0])

    @property
    def is_generation(self) -> bool:
        return self.TURNS in self.fields

    @property
    def is_unmistakable(self) -> bool:
        """Whether, on its dialect's path, no application's own service would be asked this."""
        return True

    @property
    def is_from_sdk(self) -> bool:
        return self.reads_only_events or self.profile.is_from_sdk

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
    def profile(self) -> Profile:
        """The quirks of its host and model."""
        route = self.route
        agent = route.headers.get("user-agent", "")
        return profile_for(Target(route.host, route.path, (self.model or "")[-256:], agent))

    @property
    def credential(self) -> str:
        return self.route.credential

    @property
    def stream(self) -> bool:
        return self.get("stream") is True

    @property
    def reads_only_events(self) -> bool:
        """The openai and anthropic SDKs see an empty stream where there is a plain body."""
        return "x-stainless-lang" in self.route.headers

    @property
    def cap(self) -> int | None:
        if self._cap is None:
            cap = self.find(self.CAP)
            self._cap = int(cap) if type(cap) in (int, float) and 0 <= cap < 10**15 else None
        return self._cap

    def cap_for(self, reader: Reader) -> int | None:
        """The cap that this answer was written under."""
        return self.cap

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
            return wanted.get("type") not in ("text", *_GRAMMAR_FORMATS)
        return bool(wanted) and not str(wanted).startswith("text/")

    @property
    def last_text(self) -> str:
        return _text_of(dig(self.turns, -1) or {})

    @property
    def prefills_json(self) -> bool:
        last = dig(self.turns, -1) or {}
        return last.get("role") == self.ASSISTANT and _text_of(last).lstrip()[:1] in ("{", "[")

    @property
    def forbids_joins(self) -> bool:
        """Whether two replies can never make one answer, be it text or JSON."""
        if dig(self.find(self.JSON_FORMAT), "type") in _GRAMMAR_FORMATS:
            return True
        return any(self.get(*place) for place in self.GRAMMAR + self.PER_TOKEN_DATA)

    @property
    def can_continue(self) -> bool:
        """Whether the answer is plain text that a second reply may carry on."""
        return not (self.wants_json or self.prefills_json or self.forbids_joins)

    @property
    def can_join_json(self) -> bool:
        return (self.wants_json or self.prefills_json) and not self.forbids_joins

    @property
    def can_instruct(self) -> bool:
        """Whether a user turn can be added."""
        return True

    @property
    def takes_text_after_result(self) -> bool:
        """Whether the user may speak straight after a tool's result."""
        return self.profile.takes_text_after_result is not False

    @property
    def turns(self) -> list[Json]:
        turns = self.get(self.TURNS)
        return [self.turn("user", turns)] if isinstance(turns, str) else objects(turns)

    @property
    def last_user_text(self) -> str:
        """What the user said last. Tools' results do not count."""
        said = (_text_of(turn) for turn in reversed(self.turns) if self.is_from_user(turn))
        return next(filter(None, said), "")

    def is_from_user(self, turn: Json) -> bool:
        return turn.get("role") == "user"

    @property
    def starts_midway(self) -> bool:
        """Whether it asks only for the events after one that the caller already has."""
        return False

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
    def needs_own_server(self) -> bool:
        """Another server could ignore what it lacks, and answer the rest of the prompt."""
        return bool(self.find(self.STORED_CONTEXT))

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
        return self.profile.takes_cap

    def honours_prefill(self) -> bool | None:
        """None if only a probe can tell."""
        return self.profile.honours_prefill

    @property
    def ends_only_at_cap(self) -> bool:
        """Whether the model is kept from ending its turn, as in a load test or a forced choice."""
        biases = self.get("logit_bias")
        pairs = biases.items() if isinstance(biases, dict) else biases
        values = [dig(pair, 1) for pair in pairs] if isinstance(biases, dict | list) else []
        if any(type(value) in (int, float) and value >= _FORCING_BIAS for value in values):
            return True
        least = self.get("min_tokens")
        fills_cap = type(least) is int and self.cap is not None and least >= self.cap
        return fills_cap or (self.get("ignore_eos") is True and not self.stops)

    def asked_for(self, ending: Ending, reader: Reader) -> bool:
        """Whether this ending is one that the caller set out to get, and handles."""
        if ending.finish is not Finish.LENGTH or ending.tool_calls:
            return False
        if self.cap in (0, 1):
            return True
        if ending.cause is Cause.CONTEXT_WINDOW:
            return self.cap is None and self.ends_only_at_cap and bool(ending.text)
        return self.ends_only_at_cap or (self.cap in _DELIBERATE_CAPS and bool(ending.text.strip()))

    def reattachment(self, reader: Reader) -> str | None:
        """The path and query of a GET that gives the rest of this dropped stream, if any does."""
        return None

    def turn(self, role: str, text: str) -> Json:
        return {"role": role, "content": text}


def _text_of(turn: Json) -> str:
    said = turn.get("content") or turn.get("parts")
    if isinstance(said, str):
        return said
    texts = (block.get("text") for block in objects(said if isinstance(said, list) else [said]))
    return "\n".join(text for text in texts if isinstance(text, str))


def _fields_of(body: bytes) -> Json:
    try:
        return _split(body := body.removeprefix(BOM))
    except (ValueError, RecursionError):
        try:
            fields = loads(body)
        except ValueError:
            return {}
        return fields if isinstance(fields, dict) else {}
