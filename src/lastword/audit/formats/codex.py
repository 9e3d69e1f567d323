"""Codex's rollouts. They count tokens after each response, and name the error that ends a turn."""

import re
from collections.abc import Iterator
from typing import Any

from lastword.audit.answer import count_of
from lastword.audit.formats.copies import read_exception
from lastword.audit.formats.exchange import Exchange, read_reasons
from lastword.dialects.reader import Reader
from lastword.ending import Usage
from lastword.jsontext import Json, dig

_KINDS = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_COUNTS = ("input_tokens", "output_tokens", "reasoning_output_tokens")
_INCOMPLETE = re.compile(r"Incomplete response returned, reason: (\w+)")


def fits(record: Json) -> bool:
    is_line = "timestamp" in record and isinstance(record["payload"], dict)
    return is_line and (record.get("type") in _KINDS or "ordinal" in record)


class Rollout:
    """One file's model and token count, and the response that an error may yet speak of."""

    def __init__(self) -> None:
        self._model: Any = None
        self._session: Any = None
        """The one that began this history, of which a fork has a copy."""
        self._totals: Json = {}
        self._failures = 0
        self._last_item: Any = None
        self._reason = "completed"
        """Of the response whose items are coming."""
        self._counted: Exchange | None = None
        self._was_cut = False
        """Codex counted that response's tokens as it does those of one that is incomplete."""
        self._error: Any = None
        """The last, which the end of its turn repeats."""

    def take(self, line: Json) -> Iterator[Exchange]:
        payload, time = line["payload"], line["timestamp"]
        kind = payload.get("type") if line["type"] == "event_msg" else line["type"]
        if kind == "session_meta":
            self._session = payload.get("forked_from_id") or payload.get("id")
            yield from self.close()
            self._totals, self._failures = {}, 0
        elif kind == "turn_context":
            self._model, self._error = payload.get("model"), None
            yield from self.close()
        elif kind == "response_item":
            self._note(payload)
            yield from self.close()
        elif kind == "token_count" and (usage := self._spent(payload.get("info"))):
            yield from self.close()
            self._counted = self._exchange(read_reasons([self._reason], usage), time)
            self._reason = "completed"
        elif kind in ("error", "stream_error"):
            yield from self._fail(payload.get("additional_details") or payload["message"], time)
        elif kind == "task_complete" and dig(payload, "error", "message") not in (
            None,
            self._error,
        ):
            yield from self._fail(payload["error"]["message"], time)

    def close(self) -> Iterator[Exchange]:
        counted, self._counted = self._counted, None
        if counted:
            yield counted

    def _note(self, item: Json) -> None:
        self._last_item = item.get("id") or item.get("call_id")
        if item.get("status") == "incomplete":
            self._reason = "incomplete"
        elif str(item.get("type")).endswith(("function_call", "tool_call", "shell_call")):
            self._reason = "tool_calls" if self._reason == "completed" else self._reason

    def _spent(self, info: Any) -> Usage | None:
        """None if the count only repeats the last one."""
        totals, last = dig(info, "total_token_usage"), dig(info, "last_token_usage") or {}
        if not totals or totals == self._totals:
            return None
        before, self._totals = self._totals, totals
        self._was_cut = not last.get("input_tokens") or self._reason == "incomplete"
        if not last.get("input_tokens"):
            last = {key: totals.get(key, 0) - before.get(key, 0) for key in _COUNTS}
        read, written, reasoned = map(count_of, map(last.get, _COUNTS))
        return Usage(read, written, reasoned) if read else None

    def _fail(self, message: str, time: Any) -> Iterator[Exchange]:
        self._error, self._reason = message, "completed"
        incomplete, counted = _INCOMPLETE.search(message), self._counted
        if incomplete and counted and self._was_cut:
            counted.reader = read_reasons([incomplete[1]], counted.reader.tokens())
            yield from self.close()
            return
        yield from self.close()
        reader = read_reasons([incomplete[1]], Usage()) if incomplete else read_exception(message)
        self._failures += 1
        yield self._exchange(reader, time)

    def _exchange(self, reader: Reader, time: Any) -> Exchange:
        # A response has no id. Totals alone are not enough, as two forks can spend alike.
        place = self._last_item, self._failures, *self._totals.values()
        key = self._session and f"{self._session} {place}"
        return Exchange(reader, None, None, time, self._model, key=key)
