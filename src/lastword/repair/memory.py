"""What this process has learnt about each model on each route. It is only ever a shortcut."""

from msgspec import Struct

from lastword.dialects.request import Request

_MOST_ROUTES = 4096


class Knowledge(Struct):
    output_limit: int | None = None
    honours_prefill: bool | None = None


_known: dict[tuple[str, str, str | None], Knowledge] = {}


def knowledge_of(request: Request) -> Knowledge:
    if len(_known) >= _MOST_ROUTES:
        _known.clear()
    return _known.setdefault(
        (request.route.upstream, request.route.path, request.model), Knowledge()
    )


def forget() -> None:
    _known.clear()


class Memory:
    """What calls learn from each other."""
