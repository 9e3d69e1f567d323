"""Faults by name: for a test run once per fault, a header, or a model's name."""

import re
from collections.abc import Callable, Mapping
from functools import partial

from lastword.testing.script import ALWAYS, Turn

FAULT_HEADER = "x-lastword-fault"


def _wrong_label(turn: Turn, at: int | None = None, times: int = 1) -> Turn:
    return turn.cut(at, label="tool_calls" if turn.calls else "stop", times=times)


FAULTS: Mapping[str, Callable[..., Turn]] = {
    "cut": Turn.cut,
    "wrong_label": _wrong_label,
    "overthink": Turn.overthink,
    "close": Turn.close,
    "disconnect": Turn.disconnect,
    "reset": Turn.reset,
    "stall": Turn.stall,
    "error": Turn.error,
    "rate_limit": Turn.rate_limit,
    "http_error": Turn.http_error,
    "filter": Turn.filter,
    "refusal": Turn.refusal,
    "pause": Turn.pause,
    "loop": Turn.loop,
    "unknown_reason": Turn.unknown_reason,
    "no_reason": Turn.no_reason,
    "empty": Turn.empty,
}
"""Each adds its fault to a turn, as in `FAULTS["reset"](turn)`."""

_PLACELESS = ("overthink", "http_error", "refusal", "empty")
_SPELLING = re.compile(r"([a-z_]+?)(?:_at_(\d{1,9}))?(?:_times_([1-9]\d{0,8})|_(always))?")


def is_fault(spelling: str) -> bool:
    found = _parsed(spelling)
    return found is not None and found[1] in FAULTS


def fault_named(spelling: str) -> Callable[[Turn], Turn]:
    """Reads a name such as `reset`, `reset-at-20`, `cut-times-2` or `reset-at-20-always`."""
    if not (found := _parsed(spelling)) or found[1] not in FAULTS:
        raise ValueError(
            f"There is no fault {spelling[:60]!r}. Choose from {', '.join(FAULTS)}; "
            "-at-N and then -times-N or -always may follow."
        )
    name, at, times, always = found.groups()
    if at and name in _PLACELESS:
        raise ValueError(f"The fault {name} takes no -at-N.")
    options = {"at": at and int(at), "times": ALWAYS if always else times and int(times)}
    return partial(FAULTS[name], **{k: v for k, v in options.items() if v is not None})


def _parsed(spelling: str) -> re.Match[str] | None:
    return _SPELLING.fullmatch(spelling[:100].strip().lower().replace("-", "_"))
