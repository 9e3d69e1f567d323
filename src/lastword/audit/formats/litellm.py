"""LiteLLM's standard logging payload, and the rows of its spend log."""

import re

from lastword.audit.answer import Unreadable
from lastword.audit.formats.exchange import (
    Exchange,
    decoded,
    first_of,
    origin_of,
    read_failure,
    read_logged,
)
from lastword.audit.times import seconds_between
from lastword.jsontext import Json, dig

_GENERATES = re.compile(r"completion|responses|messages$|generate_content|pass_?through|^$")


def fits(record: Json) -> bool:
    return "call_type" in record and ("startTime" in record or "response" in record)


def read(record: Json) -> Exchange | None:
    if not _GENERATES.search(str(record["call_type"] or "")):
        return None
    body = decoded(record.get("response"))
    if record.get("status") == "failure" or record.get("error_str"):
        facts = record.get("error_information") or dig(record, "metadata", "error_information")
        message = record.get("error_str") or dig(facts, "error_message")
        error = {"message": message, "type": dig(facts, "error_class")}
        reader = read_failure(error, dig(facts, "error_code"))
    elif not body or isinstance(body, str) or list(body) == ["text"]:
        raise Unreadable("a LiteLLM entry whose response was left out or shortened")
    else:
        reader = read_logged(body)
    parameters = decoded(record.get("model_parameters"))
    tags = decoded(record.get("request_tags"))
    # The proxy adds tags of its own, for the client's name.
    own_tags = [tag for tag in tags or () if not str(tag).startswith("User-Agent:")]
    return Exchange(
        reader,
        {"messages": record.get("messages"), **parameters} if parameters else None,
        first_of(record, "id", "request_id"),
        record.get("startTime"),
        record.get("model"),
        dig(own_tags, 0),
        origin_of(record.get("api_base")),
        seconds_between(record.get("startTime"), record.get("endTime")),
        streamed=record.get("stream") is True,
        copy=body,
        producer="litellm",
    )
