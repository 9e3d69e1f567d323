"""Claude Code's transcripts, in which each block of an answer has a line of its own."""

from collections.abc import Iterator
from typing import Any

from lastword.audit.answer import id_of
from lastword.audit.formats.copies import REASON_KEYS, read_exception
from lastword.audit.formats.exchange import Exchange, read_logged
from lastword.dialects import DIALECTS
from lastword.jsontext import Json, dig, objects

KEYS = "sessionId parent_tool_use_id leafUuid messageId num_turns"

_OF_OTHER_LOGS = {"response", "body", "output", "choices", "candidates", "usage", *REASON_KEYS}
_MOST_OPEN = 8
"""The lines of agents that run side by side are interleaved."""
_INTERRUPTED = "[Request interrupted by user"
# These notices follow an answer that has said so in its own reason.
_ECHOES = ("max_tokens", "refusal", "model_context_window_exceeded")


def fits(record: Json) -> bool:
    kind = record.get("type")
    if "sessionId" in record or "parent_tool_use_id" in record:
        # Other programs' logs have sessions too, and their answers must not pass for notes.
        is_step = "parentUuid" in record or dig(record, "message", "role") == kind
        return isinstance(kind, str) and (is_step or _OF_OTHER_LOGS.isdisjoint(record))
    return kind in ("summary", "result") or str(kind).startswith("file-history")


class Transcript:
    """The answers of one file that may still get more lines."""

    def __init__(self) -> None:
        self._open: dict[Any, Json] = {}
        """The latest line of each, whose message holds all the blocks so far."""
        self._model: Any = None

    def take(self, line: Json) -> Iterator[Exchange]:
        kind, message = line["type"], line.get("message")
        if kind == "system" and line.get("subtype") == "api_error":
            error = line.get("error")
            said = dig(error, "formatted") or dig(error, "error", "error", "message")
            yield self._failure(line, said or dig(error, "message"), dig(error, "status"))
        elif kind == "assistant" and line.get("isApiErrorMessage"):
            if dig(self._latest(), "message", "stop_reason") not in _ECHOES:
                yield self._failure(line, _text_of(message), line.get("apiErrorStatus"))
        elif kind == "assistant" and line["message"].get("model") != "<synthetic>":
            self._add(line)
            if len(self._open) > _MOST_OPEN:
                yield _exchange(self._open.pop(next(iter(self._open))))
        elif kind == "user" and _text_of(message).startswith(_INTERRUPTED):
            self._latest()["interrupted"] = True

    def close(self) -> Iterator[Exchange]:
        while self._open:
            yield _exchange(self._open.pop(next(iter(self._open))))

    def _latest(self) -> Json:
        return next(reversed(self._open.values()), {})

    def _add(self, line: Json) -> None:
        message = line["message"]
        key = message.get("id") or line.get("uuid")
        blocks, reason = objects(message.get("content")), message.get("stop_reason")
        line["uuids"] = {line.get("uuid")}
        if earlier := self._open.pop(key, None):
            is_copy = line.get("uuid") and line["uuid"] in earlier["uuids"]
            line["uuids"] = earlier["uuids"]
            line["uuids"].add(line.get("uuid"))
            earlier["message"]["content"] += () if is_copy else blocks
            blocks = earlier["message"]["content"]
            reason = reason or earlier["message"]["stop_reason"]
        message["content"], message["stop_reason"] = blocks, reason
        self._open[key], self._model = line, message.get("model")

    def _failure(self, line: Json, text: Any, status: Any) -> Exchange:
        reader = read_exception(text, status)
        if dig(line, "error", "connection", "code") == "StreamTruncated":
            reader = DIALECTS["anthropic"].reader()
        id = id_of(line.get("uuid"))
        return Exchange(reader, None, id, line.get("timestamp"), self._model, key=id)


def _text_of(message: Any) -> str:
    text = dig(message, "content", 0, "text") or dig(message, "content")
    return text if isinstance(text, str) else ""


def _exchange(line: Json) -> Exchange:
    message = line["message"]
    reader = read_logged(message)
    reader.may_be_empty = True  # As after a tool's result. The transcript has no request to tell.
    return Exchange(
        reader,
        time=line.get("timestamp"),
        left=line.get("interrupted", False),
        # Many releases write a line before its reason has come, for some answers and not others.
        # So an answer that has a reason is no evidence about those that have none.
        producer=None if message["stop_reason"] else "Claude Code",
        key=reader.id and f"{reader.id} {line.get('requestId')}",
    )
