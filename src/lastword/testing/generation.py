"""Plays the model: makes an answer from a turn, within the request's cap and stop strings."""

import json
from typing import Literal, NamedTuple

from msgspec.structs import replace

from lastword.testing.dialects.composer import TOKEN, Answer, Composer, End, Output, Part, tokens_in
from lastword.testing.history import signature_of
from lastword.testing.matching import Match
from lastword.testing.script import Fault, thoughts

Prefill = Literal["honour", "echo", "ignore", "reject"]

_UNCAPPED_THINKING = 256
_LOST_TOKENS = 9  # An empty answer that costs next to nothing is no fault.
_UNCAPPED_LOOP = 4096
_LONGEST_FILLER = 1 << 18
# At four characters a token, counting from 1 again would get far enough to pass for an echo.
_IGNORED_PROBE = "Certainly! Here are the numbers: "

_LABELS: dict[str, End] = {
    "stop": "stop",
    "tool_calls": "tool_use",
    "tool_use": "tool_use",
    "length": "length",
}
_EARLY_ENDS: dict[str, End] = {
    "cut": "length",
    "filter": "content_filter",
    "pause": "pause",
    "unknown_reason": "stop",
    "no_reason": "stop",
}


def size_of(parts: list[Part]) -> int:
    return sum(tokens_in(part.text) for part in parts)


class Generation(NamedTuple):
    composer: Composer
    match: Match
    fault: Fault | None
    prefill: Prefill
    room: int | None
    """The tokens that one choice may spend."""
    full: End
    """The ending of a choice that spends them all."""
    pending_calls: list[str]

    def answer(self, choices: list[int], input_tokens: int) -> Answer:
        outputs = [self._output(choice) for choice in choices]
        spent = sum(size_of(output.parts) for output in outputs)
        if self.fault and self.fault.kind == "cut" and self.fault.label is not None:
            spent = max(spent, (self.room or 0) * len(outputs))
        if self.fault and self.fault.kind == "empty":
            spent = _LOST_TOKENS * len(outputs)
        reasoning = sum(size_of(output.of("reasoning")) for output in outputs)
        for output in outputs:
            for part in output.of("reasoning"):
                part.signature = signature_of(part.text)
            if self.prefill == "echo" and self.match.kind in ("prefill", "probe"):
                if not output.of("text"):
                    output.parts.insert(0, Part("text"))
                output.of("text")[0].text = self.match.said + output.said("text")
        return Answer(outputs, input_tokens, spent, reasoning)

    def _output(self, choice: int) -> Output:
        parts = self._parts(choice)
        output = Output(parts, "tool_use" if parts and parts[-1].kind == "call" else "stop")
        _stop_at_string(output, self.composer.request.stops)
        if self.fault:
            self._apply_fault(output, self.fault)
        if self.room is not None and size_of(output.parts) > self.room:
            output = Output(_first(output.parts, self.room), self.full)
            _label(output, self.match.progress.turn.cut_label)
        return output

    def _parts(self, choice: int) -> list[Part]:
        match, turn = self.match, self.match.progress.turn
        text = turn.texts[choice % len(turn.texts)]
        same_turn = match.kind in ("prefill", "probe", "resume")
        if self.prefill == "ignore" and match.kind in ("prefill", "probe"):
            text, same_turn = _IGNORED_PROBE + text if match.kind == "probe" else text, False
        elif match.kind == "quote" and turn.quote_reply:
            text = turn.quote_reply(match.tail, text[match.start :])
        else:
            text = match.tail + text[match.start :]
        parts = [Part("server_result", id=id) for id in self.pending_calls]
        if turn.thinking and not same_turn:
            parts.append(Part("reasoning", turn.thinking))
        if match.kind in ("answer", "tool_result"):
            for position, query in enumerate(turn.searches):
                parts += self._search(query, position)
        if text:
            parts.append(Part("text", text))
        if self.composer.bare_prompt:
            return parts
        prefix = f"{self.composer.CALL_PREFIX}{self.composer.serial}{choice}"
        return parts + [
            Part("call", arguments, name, f"{prefix}{position}")
            for position, (name, arguments) in enumerate(match.calls or turn.calls)
        ]

    def _search(self, query: str, position: int) -> list[Part]:
        if not self.composer.has_server_tools:
            return []
        id = f"srv{self.composer.CALL_PREFIX}{self.composer.serial}{position}"
        call = Part("server_call", json.dumps({"query": query}), "web_search", id)
        return [call, Part("server_result", id=id)]

    def _place(self, fault: Fault, size: int) -> int:
        """The token at which the fault strikes an output of this size."""
        if fault.at is not None:
            return fault.at
        return size if fault.kind == "no_reason" else min(size, self.room or size) // 2

    def _apply_fault(self, output: Output, fault: Fault) -> None:
        size = size_of(output.parts)
        at = self._place(fault, size)
        # Filler runs one token past the room, so that the cap is what ends it.
        filler = min(self.room, _LONGEST_FILLER) + 1 if self.room else None
        if fault.kind == "overthink":
            output.parts = [Part("reasoning", thoughts(filler or _UNCAPPED_THINKING), cut=True)]
            output.end = "length"
        elif fault.kind == "refusal":
            output.parts, output.end = [Part("refusal", fault.text)], "refusal"
        elif fault.kind == "empty":
            output.parts, output.end = [], "stop"
        elif fault.kind == "loop":
            output.parts, output.end = _first(output.parts, at), "length"
            if not output.parts or output.parts[-1].kind not in ("text", "call", "reasoning"):
                output.parts.append(Part("text"))
            characters = max(0, (filler or _UNCAPPED_LOOP) - size_of(output.parts)) * TOKEN
            output.parts[-1].text += (fault.text * (characters // len(fault.text) + 1))[:characters]
            output.parts[-1].cut = True
        elif fault.kind in _EARLY_ENDS:
            # Of several choices, and of the rest of an answer, a short one gets through.
            several = self.composer.request.count > 1 or self.match.start
            if at >= size and several and fault.kind != "no_reason":
                return
            output.parts, output.end = _first(output.parts, at), _EARLY_ENDS[fault.kind]
            _label(output, fault.label)
            if fault.kind == "pause":
                self._pause(output, fault)
        else:
            return
        output.stop_sequence = None

    def _pause(self, output: Output, fault: Fault) -> None:
        """A turn pauses between its blocks, and never after white space, which APIs reject."""
        parts = [p for p in output.parts if p.kind != "call" and (p.kind == "text" or not p.cut)]
        if parts and parts[-1].kind == "text":
            parts[-1] = Part("text", parts[-1].text.rstrip())
        output.parts = [part for part in parts if part.text or part.kind != "text"]
        if fault.pending_call:
            output.parts += self._search("the rest", len(self.match.progress.turn.searches))[:1]


def _first(parts: list[Part], tokens: int) -> list[Part]:
    kept: list[Part] = []
    for part in parts:
        if tokens_in(part.text) > tokens:
            cut = replace(part, text=part.text[: tokens * TOKEN], cut=True)
            return [*kept, cut] if tokens else kept
        kept.append(part)
        tokens -= tokens_in(part.text)
    return kept


def _label(output: Output, label: str | None) -> None:
    if label in _LABELS:
        output.end = _LABELS[label]
    elif label is not None:
        output.label = label
    if output.end in ("stop", "tool_use"):
        # A server that mislabels does not mark the text either.
        for part in output.of("text"):
            part.cut = False


def _stop_at_string(output: Output, stops: list[str]) -> None:
    text = output.said("text")
    if found := [(text.index(stop) + len(stop), stop) for stop in stops if stop in text]:
        end, output.stop_sequence = min(found)
        kept = text[: end - len(output.stop_sequence)]
        output.parts = output.of("reasoning", "server_call", "server_result")
        output.parts += [Part("text", kept)] if kept else []
        output.end = "stop_sequence"
