"""Calls that look like generations and that no dialect reads, so that none goes by in silence."""

import logging
from collections import Counter
from threading import Lock

from lastword.dialects.request import Route

_MOST_ROUTES = 100
_LONGEST_NAME = 200
_OTHERS = "other routes"

_counts: Counter[str] = Counter()
_counting = Lock()


def counts() -> Counter[str]:
    """How many such calls this process has sent to each route."""
    with _counting:
        return _counts.copy()


def note(route: Route) -> None:
    name = f"{route.method} {route.upstream}{route.path}"[:_LONGEST_NAME]
    with _counting:
        if name not in _counts and len(_counts) >= _MOST_ROUTES:
            name = _OTHERS
        _counts[name] += 1
        is_new = _counts[name] == 1
    if is_new:
        logging.getLogger("lastword").warning(
            "A call to %r looks like a generation, but lastword cannot read that API, so its "
            "answers are not checked. This warning is given once for each route.",
            name,
        )
