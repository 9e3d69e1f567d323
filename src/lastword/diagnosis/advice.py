"""The numbers and the fix. Advice ends up in logs, so it never quotes a prompt or an answer."""

import re

from lastword.diagnosis.causes import MOST, total_tokens
from lastword.diagnosis.evidence import Evidence
from lastword.diagnosis.rules import Rule
from lastword.dialects.problems import Problem
from lastword.dialects.request_facts import WINDOW_SETTING
from lastword.ending import Cause, Finish

WHITESPACE_STOP = (
    "A stop string made of whitespace fired, or may have; if the answer looks short, remove it."
)

_WORD = re.compile(r"[\w.:/ -]{1,64}", re.ASCII)

_BY_CAUSE = {
    Cause.PENDING: "The job is still queued or running. Poll it by its id.",
    Cause.NO_REASON: (
        "The response is over but gives no reason, so nothing shows that it is whole. If this "
        'server never sends one, pass reasons={"": "stop"}.'
    ),
    Cause.PROMPT: "A filter blocked the prompt{categories}. A retry will not help.",
    Cause.OUTPUT: "A filter stopped the answer{categories}. Do not use the text as an answer.",
    Cause.MALFORMED_TOOL_CALL: (
        "The model made no usable tool call. Run nothing, and send the request again."
    ),
    Cause.STOP_SEQUENCE: (
        "One of the request's own stop strings ended the answer too soon. Remove that stop string."
    ),
    Cause.CONTEXT_WINDOW: (
        "The request does not fit the context window. Send less input, or lower the cap."
    ),
}


def _for_dropped_prompt(e: Evidence) -> str:
    read = e.usage.prompt_tokens or 0
    size = f"at least {e.least_prompt:,}" if e.least_prompt > read else "more"
    setting = f" ({WINDOW_SETTING})" if e.reader.drops_input else ""
    return (
        f"The server read {read:,} tokens of a prompt that has {size}, and answered without the "
        f"rest. Send less input, or give the model a larger context window{setting}."
    )


_BY_RULE = {
    "doubled_text": ("The server streamed the same text more than once. Ask it without streaming."),
    "leaked_call": (
        "The server did not parse the model's tool call. Send the request again; if this recurs, "
        "check the server's tool parser and chat template."
    ),
}


def advise(e: Evidence, finish: Finish, cause: Cause | None, rule: Rule | None) -> str:
    """Advice for an answer that is not whole."""
    if e.least_prompt:
        advice = _for_dropped_prompt(e)
    elif finish is Finish.LENGTH:
        advice = _for_length(e, cause)
    elif rule and rule.name in _BY_RULE:
        advice = _BY_RULE[rule.name]
    elif cause in _BY_CAUSE:
        advice = _BY_CAUSE[cause].replace("{categories}", _categories(e))
    else:
        advice = _for_other(e, finish, cause)
    if rule and e.choice.reason is not None:
        advice += f" The label was {_quoted(e.choice.reason)}, but {rule.saying} ({rule.name})."
    return advice


def _for_length(e: Evidence, cause: Cause | None) -> str:
    name = e.request.cap_name if e.request else "the output cap"
    cap, spent = e.cap, e.spent
    used = f"{spent:,} tokens" if spent else f"{len(e.text):,} characters"
    match cause:
        case Cause.REPETITION_LOOP:
            period = f" with a period of {e.period:,} characters" if e.period else ""
            return (
                f"The model repeated itself{period} until it was stopped. More budget buys more "
                "loop: change the prompt, the temperature or the repetition penalty."
            )
        case Cause.CONTEXT_WINDOW:
            total = f" at {total_tokens(e):,} tokens" if spent else ""
            return (
                f"The context window filled{total}, after {used} of output. Send less input or "
                f"use a larger window; raising {name} will not help."
            )
        case Cause.REASONING_BUDGET:
            thought = e.usage.reasoning_tokens or spent
            share = f"{thought:,} tokens" if thought else "the budget"
            limit = f", and {name} was {cap:,}" if cap else ""
            return f"Reasoning used {share}{limit}. Raise {name}, or ask for less reasoning."
    if cap and e.cap_was_ignored:
        return (
            f"A token limit cut the answer after {used}. The server ignores {name}={cap:,}, so "
            "raise its own limit, or set the cap under another name that it knows."
        )
    if cap and spent and spent < MOST * cap and e.spent_is_round:
        return (
            f"A limit of the server's, or of a gateway's, cut the answer after {used}, below "
            f"{name}={cap:,}. Raise that limit, or ask for less."
        )
    if cap is None:
        return f"A token limit cut the answer after {used}. Set a larger value for {name}."
    if cause is Cause.OUTPUT_BUDGET:
        return f"The answer was cut at {name}={cap:,}. Raise it, or ask for less."
    return (
        f"A token limit cut the answer after {used}, with {name}={cap:,}. It was that cap, the "
        "model's own limit or the context window."
    )


def _for_other(e: Evidence, finish: Finish, cause: Cause | None) -> str:
    match finish:
        case Finish.INTERRUPTED if e.choice.refusal:
            return "The response stopped in the middle of a refusal. A retry will not help."
        case Finish.INTERRUPTED:
            how = "went silent" if cause is Cause.STALLED else "stopped"
            return (
                f"The response {how} after {len(e.text):,} characters, before its ending. Send "
                "it again; if this recurs, look for a timeout in a proxy on the route."
            )
        case Finish.PAUSE:
            return "The provider paused a long turn. Send its content back unchanged to go on."
        case Finish.REFUSAL:
            return f"The model declined{_categories(e)}. Change the request; a retry will not help."
        case Finish.UNKNOWN:
            reason = _quoted(e.choice.reason)
            return (
                f"The reason {reason} is not a known one. If it means a whole answer on this "
                f'server, pass reasons={{{reason}: "stop"}}.'
            )
    if cause is Cause.EMPTY_OUTPUT:
        hint = " A stop string may have fired inside the reasoning." if e.stops else ""
        return f"The model ended its turn without any output.{hint} Send the request again."
    if e.reader.problem:
        return _for_problem(e.reader.problem)
    if cause is None and e.text:
        return f"The answer ended after {len(e.text):,} characters. Send the request again."
    return f"The provider gave up on the answer, with the reason {_quoted(e.choice.reason)}."


def _for_problem(problem: Problem) -> str:
    if problem.fixed:
        return problem.message
    codes = [code for code in problem.codes[:2] if _WORD.fullmatch(code) and " " not in code]
    labels = ", ".join(dict.fromkeys(map(str, filter(None, [problem.status, *codes]))))
    if not problem.meaning.transient:
        fix = "Sending it again will not help."
    elif problem.retry_after is not None:
        fix = f"Send it again in {problem.retry_after:g} s."
    else:
        fix = "Send it again shortly."
    return f"The provider reported an error{f' ({labels})' if labels else ''}. {fix}"


def _categories(e: Evidence) -> str:
    names = e.choice.categories or (e.reader.problem.categories if e.reader.problem else ())
    listed = ", ".join(name for name in names if _WORD.fullmatch(name))
    return f" ({listed})" if listed else ""


def _quoted(reason: object) -> str:
    return f'"{reason}"' if _WORD.fullmatch(str(reason)) else "<see Ending.raw>"
