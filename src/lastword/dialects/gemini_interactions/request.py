"""Reads and edits interaction requests."""

import re
from typing import Self
from urllib.parse import quote, urlencode

from lastword.dialects.reader import Reader
from lastword.dialects.request import Request
from lastword.jsontext import Json, objects

_CONTENT = ("text", "image", "audio", "video", "document")


class InteractionsRequest(Request):
    CAP = (("generation_config", "max_output_tokens"),)
    STOPS = (("generation_config", "stop_sequences"),)
    TEMPERATURE = (("generation_config", "temperature"),)
    SEED = (("generation_config", "seed"),)
    STORED_CONTEXT = (("previous_interaction_id",),)
    TURNS = "input"
    ENDPOINT = re.compile(r"/v\d\w*/(projects/.+/)?interactions/?$")
    KEY_HEADER = ("x-goog-api-key", "{}")

    @property
    def is_generation(self) -> bool:
        return "model" in self.fields or "agent" in self.fields

    @property
    def is_unmistakable(self) -> bool:
        return "input" in self.fields or self.is_from_sdk

    @property
    def wants_json(self) -> bool:
        wanted = self.get("response_format")
        formats = objects(wanted if isinstance(wanted, list) else [wanted])
        return self.get("response_mime_type") == "application/json" or any(
            entry.get("mime_type") == "application/json"
            or "schema" in entry
            or entry.get("type") in ("object", "array")
            for entry in formats
        )

    @property
    def turns(self) -> list[Json]:
        """The input as steps; it may be given as a string, one content or a list of them."""
        given = self.get("input")
        steps = [given] if isinstance(given, dict) else super().turns
        if steps and all(step.get("type") in _CONTENT for step in steps):
            return [{"type": "user_input", "content": steps}]
        return steps

    def is_from_user(self, turn: Json) -> bool:
        return turn.get("type") == "user_input" or super().is_from_user(turn)

    def is_tool_result(self, turn: Json) -> bool:
        return turn.get("type") == "function_result"

    @property
    def has_effects(self) -> bool:
        if any(self.get(key) for key in ("agent", "background", "environment")):
            return True
        tools = objects(self.get("tools"))
        return any(tool.get("type") in ("mcp_server", "code_execution") for tool in tools)

    @property
    def forbids_joins(self) -> bool:
        return "continuation_token" in self.fields

    def reattachment(self, reader: Reader) -> str | None:
        if self.get("store") is False or not (self.stream and reader.id and reader.cursor):
            return None
        query = self.route.parameters | {"stream": "true", "last_event_id": reader.cursor}
        path = f"{quote(self.route.path.rstrip('/'))}/{quote(str(reader.id), safe='')}"
        return f"{path}?{urlencode(query)}"

    def honours_prefill(self) -> bool:
        return False

    def turn(self, role: str, text: str) -> Json:
        kind = "user_input" if role == "user" else "model_output"
        return {"type": kind, "content": [{"type": "text", "text": text}]}

    def resumed(self, reader: Reader) -> Self | None:
        if reader.first.reason != "requires_continuation" or not reader.resume_token:
            return None
        request = self.with_value(("continuation_token",), reader.resume_token)
        if self.get("store") is False:
            return request
        return request.with_value(("previous_interaction_id",), reader.id).with_value(
            ("input",), None
        )
