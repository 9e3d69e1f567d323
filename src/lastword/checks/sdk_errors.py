"""Exceptions that are both lastword's and an SDK's, so that existing handlers still catch them."""

import sys
from functools import cache
from typing import Any

from lastword.ending import Ending
from lastword.errors import IncompleteResponse, Interrupted, ProviderFailed, error_for

# By package: the module, its base error, and its error for a failure of the service.
SDK_ERRORS = {
    "openai": ("openai", "OpenAIError", "APIError"),
    "anthropic": ("anthropic", "AnthropicError", "APIError"),
}

# What handlers read from those errors, where the SDK's constructor would have set it.
_ATTRIBUTES: dict[str, Any] = {"request": None, "body": None, "type": None}


def error_under(ending: Ending, sdks: tuple[str, ...]) -> IncompleteResponse:
    """The exception for an ending, inheriting from those of these SDKs that are loaded."""
    own: Any = type(error_for(ending))
    loaded = tuple(sdk for sdk in sdks if sdk in SDK_ERRORS and SDK_ERRORS[sdk][0] in sys.modules)
    return _combined(own, loaded)(ending)


@cache
def _combined(own: type[IncompleteResponse], sdks: tuple[str, ...]) -> type[IncompleteResponse]:
    if not sdks:
        return own
    of_service = own in (Interrupted, ProviderFailed)
    bases = [
        getattr(sys.modules[module], service if of_service else base)
        for module, base, service in map(SDK_ERRORS.__getitem__, sdks)
    ]

    def reduce(self: IncompleteResponse) -> tuple[Any, ...]:
        return error_under, (self.ending, sdks)

    members = {"__module__": own.__module__, "__reduce__": reduce, "__str__": Exception.__str__}
    return type(own.__name__, (own, *bases), _ATTRIBUTES | members)
