"""Asks `lastword mock` to take its time. Any other server ignores these headers."""

from lastword.probe.exchange import Exchange


def is_mock(exchange: Exchange) -> bool:
    return "x-lastword-mock" in exchange.headers


def paced(seconds: float) -> dict[str, str]:
    """So long between tokens."""
    return {"x-lastword-pace": f"{seconds:.4f}"}


def stalled(seconds: float) -> dict[str, str]:
    """A silence after a stream's first words, or before a buffered answer."""
    return {"x-lastword-stall": f"{seconds:.4f}"}
