"""What a failed call says: its first fault, what came of the repairs, and what stood in the way."""

import traceback
from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from lastword.ending import Cause, Ending, Finish, ToolCall
from lastword.repair.answer import Answer
from lastword.repair.attempt import BLOCKED, NoRepair, Result
from lastword.repair.budget import AtModelsLimit
from lastword.repair.state import Fate


def aborted_loop(ending: Ending, period: int) -> Ending:
    advice = (
        f"The model repeated itself with a period of {period:,} characters, so the request was "
        "ended. Change the prompt, the temperature or the repetition penalty."
    )
    return structs.replace(ending, finish=Finish.LENGTH, cause=Cause.REPETITION_LOOP, advice=advice)


def timed_out(ending: Ending, limit: str) -> Ending:
    advice = f"The response was given up at {limit}. Raise that, or send it again."
    return structs.replace(ending, advice=advice)


def own_failure(error: Exception) -> NoRepair:
    """Says where lastword's own code failed. The error's message may quote an answer."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = "/".join(Path(frame.filename).parts[-2:])
    return NoRepair(
        f"lastword itself failed, with {type(error).__name__} at {place}:{frame.lineno}. "
        "Please report that"
    )


def failure(results: Sequence[Result], first: Ending, answer: Answer, obstacle: NoRepair) -> Ending:
    """The `first` fault, with the best text, and with what came of the repairs in its advice."""
    ending, advice = first, first.advice
    if isinstance(obstacle, AtModelsLimit) and first.cause in (Cause.OUTPUT_BUDGET, None):
        advice = "The answer is longer than one response can be. Ask for less."
    start = next((at + 1 for at, result in enumerate(results) if result.ending is first), 0)
    if repairs := results[start:]:
        last = repairs[-1].ending
        if last.finish in BLOCKED:
            advice = f"Its repair ended in {last.summary}. {last.advice}"
        else:
            advice += _what_came_of(repairs)
        if last.retry_after is not None:
            ending = structs.replace(ending, retry_after=last.retry_after)
    if str(obstacle):
        advice += f" It was not repaired{' further' if repairs else ''}: {obstacle}."
    if answer.ending.choices:
        ending = structs.replace(ending, text=answer.ending.text, choices=answer.ending.choices)
    elif answer.size > _size(first) or not answer.can_restart:
        ending = structs.replace(ending, text=answer.text, tool_calls=_calls_of(answer, first))
    return structs.replace(ending, advice=advice)


def _size(ending: Ending) -> int:
    return len(ending.text) + sum(len(call.raw_arguments) for call in ending.tool_calls)


def _calls_of(answer: Answer, first: Ending) -> tuple[ToolCall, ...]:
    if answer.ending is first:
        return first.tool_calls
    return tuple(ToolCall(c.id, c.name, None, c.text) for c in answer.calls if c.name)


def _what_came_of(repairs: Sequence[Result]) -> str:
    last, count = repairs[-1], len(repairs)
    tries = "One more request" if count == 1 else f"The last of {count} more requests"
    cap, status = last.attempt.request.cap, last.reply.status
    if status is None:
        return f" {tries} got no response from {last.record.upstream or 'the server'}."
    if last.fate is Fate.UNJOINED:
        result = "did not join"
    elif last.fate is Fate.LOST_PROMPT:
        result = f"was counted as only {last.reader.prompt_tokens():,} tokens of input"
    else:
        result = (
            f"ended in {last.ending.summary}{'' if last.reply.answered else f', HTTP {status}'}"
        )
    return f" {tries}{f', with a budget of {cap:,},' if cap else ''} {result}."
