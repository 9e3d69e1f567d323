"""LangSmith's runs, from its SDK, its API or a bulk export."""

from lastword.audit.answer import count_of
from lastword.audit.formats.copies import (
    cap_in,
    hung_up,
    read_exception,
    read_traced,
    request_with,
    usage_in,
)
from lastword.audit.formats.exchange import Exchange, decoded
from lastword.audit.times import seconds_between
from lastword.jsontext import Json, dig


def fits(record: Json) -> bool:
    return isinstance(record["run_type"], str)


def read(run: Json) -> Exchange | None:
    if run["run_type"] != "llm":
        return None
    inputs, outputs, extra = map(decoded, map(run.get, ("inputs", "outputs", "extra")))
    metadata, settings = dig(extra, "metadata"), dig(extra, "invocation_params")
    message = dig(outputs, "generations", 0, 0, "message", "kwargs")
    usage = usage_in(
        *[dig(holder, "usage_metadata") for holder in (outputs, metadata, message)],
        dig(outputs, "llm_output", "token_usage"),
        run,
    )
    cap = count_of(dig(metadata, "ls_max_tokens")) or cap_in(settings, inputs)
    reader = read_traced(outputs, usage, cap)
    if dig(message, "invalid_tool_calls") and reader.first.has_builtin_call:
        reader.first.has_builtin_call = False  # LangChain could not parse the arguments.
    if (error := run.get("error")) and reader.first.reason is None:
        reader = read_exception(error)
    provider = dig(metadata, "ls_provider") or run.get("name")
    return Exchange(
        reader,
        request_with(settings or inputs, cap),
        run.get("id"),
        run.get("start_time"),
        dig(metadata, "ls_model_name"),
        run.get("name"),
        duration=seconds_between(run.get("start_time"), run.get("end_time")),
        left=hung_up(error),
        copy=outputs if reader.recognized else None,
        producer=f"LangSmith's runs of {str(provider)[:80]}",
    )
