"""Records whose facts are in plain columns, under the usual names or those that the user gives."""

import re
from collections.abc import Mapping
from typing import Any

from lastword.audit.answer import Answer, Unreadable, count_of, id_of, name_of
from lastword.audit.formats import responses
from lastword.audit.formats.copies import (
    REASON_KEYS,
    read_exception,
    read_traced,
    request_with,
    usage_in,
)
from lastword.audit.formats.exchange import Exchange, decoded, first_of
from lastword.dialects import dialect_of
from lastword.jsontext import Json, dig, dumps

REASONS = REASON_KEYS
NAMES = ("id", "time", "model", "label", "upstream")
FIELDS = (
    *("response", "request", "finish_reason", "error", "status"),
    *("input_tokens", "output_tokens", "max_tokens"),
    *NAMES,
)
"""What `--field` can name."""

_COUNTS = ("input_tokens", "prompt_tokens", "output_tokens", "completion_tokens", "max_tokens")
_NAME = re.compile(r"[^\W\d][\w.@-]{0,39}( [\w()-]{1,20}){0,2}|@\w{1,20}")
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|average|mean):?", re.IGNORECASE)
_MOST_KEYS_NAMED = 12
_OF_REQUESTS = {"messages", "contents", "modelInput", "params", "request", "method"}
_OF_ANSWERS = re.compile(
    rb"(?:finish|stop|done)_?reason|\W(?:choices|candidates)\\*['\"]|(?:completion|output)_tokens",
    re.IGNORECASE,
)
_MISSING: Any = object()


def fits(record: Json) -> bool:
    """A row that has the response too is read by that, since it says more."""
    return not _is_response(decoded(record.get("response") or record.get("body")))


def read(row: Json) -> Exchange | None:
    if _is_total(row):
        return None
    for key in _COUNTS:
        value = row.get(key)
        if value not in (None, "") and (count_of(value) is None or float(value) % 1):
            raise Unreadable(f"a value of {key} that is not a plain whole number")
    reason, cap = decoded(first_of(row, *REASONS)), count_of(row.get("max_tokens"))
    reason = reason.strip() if isinstance(reason, str) else reason
    reasons = reason if isinstance(reason, list) else [] if reason is None else [reason]
    reader = read_traced(None, usage_in(row.get("usage"), row), cap, reasons)
    status = count_of(first_of(row, "status_code", "status")) or 0
    if not reasons and (row.get("error") or status >= 400):
        reader = read_exception(row.get("error"), status if status >= 400 else None)
    return Exchange(
        reader,
        request_with(decoded(row.get("request")), cap),
        first_of(row, "id", "request_id"),
        first_of(row, *responses.TIMES, "date"),
        row.get("model"),
        row.get("label"),
        responses.upstream_of(row.get("upstream")),
        producer="table",
    )


def _is_total(row: Json) -> bool:
    """A spreadsheet's row of sums has no reason, and is no dropped answer."""
    if first_of(row, *REASONS, "error") is not None:
        return False
    facts = [row[key] for key in ("model", *responses.TIMES) if key in row]
    is_named = any(_TOTAL.fullmatch(cell) for cell in row.values() if isinstance(cell, str))
    return is_named or (len(facts) > 1 and not any(facts))


def checked_fields(fields: Mapping[str, str]) -> dict[str, str]:
    for name, column in fields.items():
        if name not in FIELDS or not column:
            raise ValueError(f"--field takes NAME=COLUMN, with a name of {', '.join(FIELDS)}")
    return dict(fields)


def mapped(record: Json, fields: Mapping[str, str]) -> Json:
    """The values of the user's columns, for those that the record has."""
    values = {name: _value_at(record, column) for name, column in fields.items()}
    return {name: value for name, value in values.items() if value is not _MISSING}


def read_mapped(record: Json, values: Json) -> Exchange | None:
    """Reads a record of which the user has named the response or the reason."""
    row = record | values
    if "finish_reason" in values and fits(row):
        return read({key: v for key, v in row.items() if key not in REASONS[1:]})
    if row.get("response") or row.get("error"):
        return responses.read_wrapped(row)
    if _is_total(row):
        return None
    raise Unreadable("a record whose response is empty")


def renamed(call: Exchange | Answer, values: Json) -> None:
    """Gives a call of any format the names and the time in the user's columns."""
    for name, clean in (("id", id_of), ("model", name_of), ("label", name_of)):
        if name in values:
            setattr(call, name, clean(values[name]))
    if "time" in values:
        call.time = values["time"]
    if "upstream" in values:
        call.upstream = responses.upstream_of(values["upstream"])


def plain_name(column: str) -> str:
    """`Finish Reason` and `FINISH_REASON` as `finish_reason`. camelCase stays."""
    name = column.strip()
    is_styled = name.isupper() or name.istitle() or " " in name
    return re.sub(r"[\s-]+", "_", name.lower()) if is_styled else name


def is_name(text: object) -> bool:
    """Whether this could name a column. Anything else may be a prompt, and is never shown."""
    return isinstance(text, str) and _NAME.fullmatch(text) is not None


def _value_at(record: Json, column: str) -> Any:
    for name in (column, plain_name(column)):
        if name in record:
            return record[name]
    value: Any = record
    for step in column.split("."):
        value = decoded(value)
        if isinstance(value, list) and step.isdecimal():
            value = dig(value, int(step))
        elif isinstance(value, dict) and step in value:
            value = value[step]
        elif value is not None:
            return _MISSING
    return value


def may_be_answer(text: bytes) -> bool:
    """Whether something that cannot be read has a sign of a model's answer."""
    return _OF_ANSWERS.search(text) is not None


def why_foreign(record: Any) -> tuple[str, bool]:
    """Why no format fits, and whether the record may still be of an answer."""
    keys = record.keys() if isinstance(record, dict) else set()
    if not _OF_REQUESTS.isdisjoint(keys) and not dig(record, "response"):
        lacks_response = "response" in keys and "request" in keys
        if lacks_response or not _hint(record, "", 3):
            return "a request without its response", lacks_response
    is_call = "response" in keys and (
        isinstance(record["response"], str | None) or not keys.isdisjoint(("model", "prompt"))
    )
    return "a record of no known format", is_call or may_be_answer(dumps(record))


def advice_on(record: Any) -> str:
    """The keys of a record that no format fits, and the option that would read it."""
    if not isinstance(record, dict):
        return ""
    names = [key for key in record if is_name(key)]
    more = ", ..." if len(names) > _MOST_KEYS_NAMED or len(names) < len(record) else ""
    keys = f", with the keys {', '.join(names[:_MOST_KEYS_NAMED])}{more}" if names else ""
    hint = _hint(record, "", 3) or "response=COLUMN or --field finish_reason=COLUMN"
    return f"{keys}; try --field {hint}"


def _hint(record: Json, path: str, depth: int) -> str | None:
    values = {path + key: decoded(value) for key, value in record.items() if is_name(key)}
    for name, value in values.items():
        if _is_response(value):
            return f"response={name}"
    for name, value in values.items():
        if depth and isinstance(value, dict) and (hint := _hint(value, name + ".", depth - 1)):
            return hint
    for name, value in values.items():
        if value in ("stop", "length", "end_turn", "max_tokens", "tool_calls", "STOP"):
            return f"finish_reason={name}"
    return None


def _is_response(value: Any) -> bool:
    if isinstance(value, str):
        return value.startswith(("data:", "event:"))
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, dict) and dialect_of(first) is not None
