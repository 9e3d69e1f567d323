"""Keeps frameworks from repeating a call that the guard has given up on.

Our errors are also the SDKs' connection errors, so that handlers catch them. These frameworks
retry those, and have no way for an error to opt out. So when a guarded call first fails, their
check learns of our errors. If one is not where we expect, the framework retries as it always did.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

IsOurs = Callable[[BaseException], object]


def _passing_ours_on(translate: Any, owner: Any, is_ours: IsOurs) -> Any:
    """LangChain makes a retryable error of its own from the SDK's. Ours is one of its already."""

    def check(error: BaseException) -> Any:
        if is_ours(error):
            raise error
        return translate(error)

    return check


def _not_retrying_ours(on_error: Any, owner: Any, is_ours: IsOurs) -> Any:
    async def check(*arguments: Any, error: BaseException, **keywords: Any) -> Any:
        if is_ours(error):
            raise error
        return await on_error(*arguments, error=error, **keywords)

    return check


def _marking_ours(mark_of: Any, marks: Any, is_ours: IsOurs) -> Any:
    """LiteLLM's `num_retries` repeats every error but those it has marked as already billed for.

    It rebuilds an error from its status and message, so ours cannot carry the mark themselves.
    """
    mark = marks._FollowUpMark(())
    return lambda error: mark_of(error) or (mark if is_ours(error) else None)


# The module, the class in it if any, the function, and what takes its place.
CHECKS = (
    ("langchain_openai.chat_models.base", "", "_handle_openai_api_error", _passing_ours_on),
    ("langchain_openai.chat_models.base", "", "_handle_openai_bad_request", _passing_ours_on),
    ("langchain_anthropic.chat_models", "", "_handle_anthropic_api_error", _passing_ours_on),
    ("langchain_anthropic.chat_models", "", "_handle_anthropic_bad_request", _passing_ours_on),
    (
        "pydantic_ai.capabilities",
        "RetryOnModelErrors",
        "on_model_request_error",
        _not_retrying_ours,
    ),
    ("litellm.litellm_core_utils.agentic_followup_failure", "", "_mark_of", _marking_ours),
)


def exempt(is_ours: IsOurs) -> None:
    for module, kind, name, stand_in in CHECKS:
        with suppress(KeyError, AttributeError, TypeError):
            owner = getattr(sys.modules[module], kind) if kind else sys.modules[module]
            if not hasattr(check := getattr(owner, name), "knows_lastword"):
                ours: Any = wraps(check)(stand_in(check, owner, is_ours))
                ours.knows_lastword = True
                setattr(owner, name, ours)
