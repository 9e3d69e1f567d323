"""What `llm logs --json` prints."""

from lastword.audit.answer import count_of
from lastword.audit.formats.copies import cap_in, read_traced, reasons_in, request_with, usage_in
from lastword.audit.formats.exchange import Exchange, decoded
from lastword.jsontext import Json, dig


def fits(record: Json) -> bool:
    return "model" in record and ("conversation_id" in record or "response_json" in record)


def read(record: Json) -> Exchange:
    # Each plugin keeps its own remnant of the body, often with a reference in place of the text.
    body = decoded(record.get("response_json"))
    cap = cap_in(decoded(record.get("options_json")))
    said = dig(body, "candidates", 0, "finishReason") or dig(body, "status")
    reasons = reasons_in(body) or ([said] if said else [])
    reader = read_traced(None, usage_in(record), cap, reasons)
    reader.first.has_builtin_call |= bool(record.get("tool_calls"))
    # It leaves out the reason of a chat stream only if there was none.
    is_chat_stream = dig(body, "object") == "chat.completion.chunk"
    reader.closed = bool(reasons) or not is_chat_stream
    milliseconds = count_of(record.get("duration_ms"))
    return Exchange(
        reader,
        request_with(None, cap),
        record.get("id"),
        record["datetime_utc"],
        record["model"],
        duration=milliseconds and milliseconds / 1000,
        producer=f"llm with {str(record['model'])[:80]}",
    )
