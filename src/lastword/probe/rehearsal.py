"""Asks `lastword mock` to take its time. Any other server ignores these headers."""

from lastword.mock_protocol import MOCK_HEADER, PACE_HEADER, STALL_HEADER, USUAL_OPENING
from lastword.probe.exchange import Exchange


def is_mock(exchange: Exchange) -> bool:
    """Whether the mock answered, through hops that pass its headers on."""
    return MOCK_HEADER in exchange.headers


def comes_from_mock(exchange: Exchange) -> bool:
    """The same, through any hop."""
    return is_mock(exchange) or exchange.ending.text.startswith(USUAL_OPENING)


def paced(seconds: float) -> dict[str, str]:
    """So long between tokens."""
    return {PACE_HEADER: f"{seconds:.4f}"}


def stalled(seconds: float) -> dict[str, str]:
    """A silence after a stream's first words, or before a buffered answer."""
    return {STALL_HEADER: f"{seconds:.4f}"}
