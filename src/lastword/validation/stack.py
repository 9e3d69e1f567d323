"""jsonschema takes several frames a level, so 200 levels do not fit in one thread's stack."""

import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

Keyword = Callable[..., Iterable[Any]]

_MOST_FRAMES = 500
_MOST_THREADS = 16
_thread = threading.local()


class EndlessReference(Exception):
    """References were followed further than any document within the limits needs."""


def on_any_stack(keyword: Keyword) -> Keyword:
    """The keyword, going on in a new thread when the stack is half used.

    Raising the recursion limit would change it for the whole program.
    """

    def errors_in_thread(number: int, arguments: tuple[Any, ...]) -> list[Any]:
        if number > _MOST_THREADS:
            raise EndlessReference
        _thread.number = number
        return list(keyword(*arguments))

    def errors(*arguments: Any) -> Iterable[Any]:
        try:
            sys._getframe(_MOST_FRAMES)
        except ValueError:
            return keyword(*arguments)
        with ThreadPoolExecutor(1) as thread:
            number = getattr(_thread, "number", 0) + 1
            return thread.submit(errors_in_thread, number, arguments).result()

    return errors
