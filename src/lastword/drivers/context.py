"""Settings and results for the calls inside a `with` block."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Unpack

from lastword.ending import Ending
from lastword.policy import Policy, PolicyFields

overrides: ContextVar[PolicyFields | None] = ContextVar("lastword.options", default=None)
captures: ContextVar[tuple[list[Ending], ...]] = ContextVar("lastword.capture", default=())


@contextmanager
def options(**fields: Unpack[PolicyFields]) -> Iterator[None]:
    """Changes `Policy` fields for the guarded calls that begin inside, child tasks included."""
    Policy(**fields)
    token = overrides.set({**(overrides.get() or {}), **fields})
    try:
        yield
    finally:
        overrides.reset(token)


@contextmanager
def capture() -> Iterator[list[Ending]]:
    """Collects the `Ending` of each guarded call that begins inside, child tasks included."""
    endings: list[Ending] = []
    token = captures.set((*captures.get(), endings))
    try:
        yield endings
    finally:
        captures.reset(token)
