"""`Lastword-*` request headers: one call's policy, within the operator's bounds."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from lastword.dialects.request import Request
from lastword.gateway.failures import GatewayError
from lastword.gateway.headers import Headers
from lastword.policy import Policy
from lastword.repair.budget import USUAL_REQUESTS, default_allowance

_PREFIX = "lastword-"
_is_ours = re.compile(_PREFIX, re.IGNORECASE | re.ASCII).match
_LONGEST_VALUE = 200


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _pairs(text: str) -> dict[str, str]:
    if not all("=" in item for item in _items(text)):
        raise ValueError("it takes pairs such as eos_reached=stop")
    return dict(map(str.strip, item.rsplit("=", 1)) for item in _items(text))  # type: ignore[misc]


def _typed(kind: type, expected: str) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            return msgspec.convert(text, kind, strict=False)
        except msgspec.ValidationError:
            raise ValueError(f"it takes {expected}, not {text!r}") from None

    return parse


def _json_or_plain(text: str) -> str:
    """A header holds no line break, so a marker may be written as a JSON string."""
    return msgspec.json.decode(text, type=str) if text[:1] == '"' else text


_COUNT, _SECONDS = _typed(int, "a whole number"), _typed(float, "seconds")

_CHOICES: dict[str, Callable[[str], Any]] = {
    "accept": _items,
    "label": str,
    "delivery": str,
    "seams": _items,
    "on_length": str,
    "on_incomplete": str,
    "marker": _json_or_plain,
    "reasons": _pairs,
    "abort_loops": _typed(bool, "true or false"),
}
_BOUNDS: dict[str, Callable[[str], Any]] = {
    "max_requests": _COUNT,
    "max_pauses": _COUNT,
    "max_repair_tokens": _COUNT,
    "max_wait": _SECONDS,
    "deadline": _SECONDS,
    "first_token_timeout": _SECONDS,
    "idle_timeout": _SECONDS,
}
_PARSERS = _CHOICES | _BOUNDS


def take_overrides(headers: Headers) -> dict[str, str]:
    """Removes our own headers, and returns them by field. A repeated header is a list."""
    return {
        name[9:].lower().replace("-", "_"): ", ".join(values)
        for name in list(filter(_is_ours, headers))
        if (values := headers.popall(name, None))
    }


def overridden(policy: Policy, overrides: dict[str, str], request: Request) -> Policy:
    asked = policy
    for field, text in overrides.items():
        try:
            if field not in _PARSERS:
                raise ValueError(f"the headers are {', '.join(map(_header, _PARSERS))}")
            if len(text) > _LONGEST_VALUE:
                raise ValueError(f"it is longer than {_LONGEST_VALUE} characters")
            value = _PARSERS[field](text.encode(errors="replace").decode())
            asked = asked.replace(**{field: value})
        except ValueError as error:
            raise GatewayError(400, "bad_header", f"{_header(field)}: {error}.") from None
    if policy.observing:
        return policy.replace(label=asked.label, reasons={**policy.reasons, **asked.reasons})
    kept: dict[str, Any] = {}
    for field in _BOUNDS.keys() & overrides.keys():
        bound = getattr(policy, field)
        if field == "max_repair_tokens" and bound is None:
            bound = default_allowance(request)
        if field == "max_requests" and bound is None:
            bound = USUAL_REQUESTS
        if bound is not None and getattr(asked, field) > bound:
            kept[field] = getattr(policy, field)
    if policy.abort_loops:
        kept["abort_loops"] = True
    if "seams" in overrides:
        kept["seams"] = set(policy.seams) & set(asked.seams)
    if "reasons" in overrides:
        kept["reasons"] = {**policy.reasons, **asked.reasons}
    return asked.replace(**kept)


def _header(field: str) -> str:
    return (_PREFIX + field.replace("_", "-")).title()
