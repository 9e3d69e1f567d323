"""Writes generateContent chunks, and edits buffered responses."""

from lastword.dialects.body import PartsEditor
from lastword.dialects.writer import Writer
from lastword.jsontext import Json, dig, objects


def error_body(status: int, code: str, message: str) -> Json:
    return {"error": {"code": status, "message": message, "status": code.upper()}}


def _drop_offsets(candidate: Json) -> None:
    """They count from the start of a later attempt's text. The list of sources stays."""
    candidate.pop("citationMetadata", None)
    if isinstance(grounding := candidate.get("groundingMetadata"), dict):
        grounding.pop("groundingSupports", None)


class GeminiWriter(Writer):
    CUT = "MAX_TOKENS"
    FILTERED = "SAFETY"
    USAGE_IN_EVENT = ("usageMetadata",)

    def sent(self, event: Json) -> None:
        if not self.started:
            self.id = event.get("responseId", self.id)
            self.model = event.get("modelVersion", self.model)
        super().sent(event)

    def carry(self, event: Json, *, with_text: bool = True) -> None:
        if self.started and "responseId" in event:
            event["responseId"] = self.id
        for candidate in objects(event.get("candidates")):
            # A checkpoint belongs to the edited request, and the client would resend its own.
            candidate.pop("continuationToken", None)
            if self.continuing:
                _drop_offsets(candidate)
            for part in objects(dig(candidate, "content", "parts")):
                if "text" in part and not (with_text or part.get("thought")):
                    part["text"] = ""
        self.emit(event)

    def chunk(self, parts: list[Json], **ending: object) -> None:
        candidate = {"content": {"parts": parts, "role": "model"}, **ending, "index": 0}
        usage = {"usageMetadata": self.usage} if ending and self.usage else {}
        self.emit(
            {"candidates": [candidate], **usage, "modelVersion": self.model, "responseId": self.id}
        )

    def _text(self, text: str) -> None:
        self.chunk([{"text": text}])

    def _end(self, reason: str) -> None:
        self.chunk([{"text": ""}], finishReason=reason)

    def forbid_resuming(self, reason: str) -> None:
        self._end(self.CUT if reason == "CONTINUATION" else reason)


class GeminiEditor(PartsEditor):
    PARTS = ("candidates", 0, "content", "parts")
    REASON = ("candidates", 0, "finishReason")
    USAGE = "usageMetadata"
    CHOICES = "candidates"

    def is_call(self, part: Json) -> bool:
        return "functionCall" in part

    def text_part(self, text: str) -> Json:
        return {"text": text}

    def merge(self, earlier: Json, later: Json, added: str | None) -> None:
        super().merge(earlier, later, added)
        _drop_offsets(later["candidates"][0])
