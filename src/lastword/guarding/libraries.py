"""Where the process-wide guard stands in each HTTP library.

A library that lacks one of these places makes `install`, or its own import, raise: it is never
left silently unguarded. An adapter is loaded with the first request, so that start-up stays quick.
"""

from collections.abc import Callable
from functools import cache, partial, wraps
from importlib import import_module
from typing import Any

from lastword.drivers import signing
from lastword.guarding.imports import ImportWatcher

_watcher = ImportWatcher()
_wrapped: list[tuple[Any, str, Any]] = []
"""Each class, the name of its method, and our stand-in for that."""


def wrap_all(find_guard: Any) -> None:
    places = {
        "httpx": _httpx,
        "httpx2": _httpx,
        "requests": _requests,
        "aiohttp": _aiohttp,
        "botocore.endpoint": _botocore,
        "botocore.auth": _aws_signer,
        "lm15.transports": _lm15,
        "dspy._vendor.lm15.transports": _lm15,
    }
    _watcher.watch({name: partial(_wrap_in, place, find_guard) for name, place in places.items()})


def unwrap_all() -> None:
    """One that another tool has wrapped in turn has to stay. With no guard, it does nothing."""
    _watcher.stop()
    while _wrapped:
        owner, name, ours = _wrapped.pop()
        if vars(owner).get(name) is ours:
            setattr(owner, name, ours.__wrapped__)


def _wrap_in(place: Callable[[Any, Any], None], find_guard: Any, module: Any) -> None:
    try:
        place(module, find_guard)
    except AttributeError as error:
        raise TypeError(f"lastword cannot guard this version of {module.__name__}.") from error


def _wrap(owner: Any, name: str, stand_in: Callable[[Any], Any]) -> None:
    """`stand_in` is from the method as it is to the one that takes its place."""
    method = getattr(owner, name)
    if not getattr(method, "guarded_by_lastword", False):  # Wrappers pass on what they wrap.
        ours: Any = wraps(method)(stand_in(method))
        ours.guarded_by_lastword = True
        setattr(owner, name, ours)
        _wrapped.append((owner, name, ours))


@cache
def _adapter(library: str) -> Any:
    return import_module(f"lastword.drivers.under_{library}")


def _httpx(lib: Any, find_guard: Any) -> None:
    def blocking(plain: Any) -> Any:
        def send(self: Any, request: Any, **options: Any) -> Any:
            return _adapter("httpx").send_guarded(lib, find_guard, plain, self, request, **options)

        return send

    def awaiting(plain: Any) -> Any:
        async def send(self: Any, request: Any, **options: Any) -> Any:
            guarded = _adapter("httpx").send_guarded_async
            return await guarded(lib, find_guard, plain, self, request, **options)

        return send

    _wrap(lib.Client, "send", blocking)
    _wrap(lib.AsyncClient, "send", awaiting)


def _requests(lib: Any, find_guard: Any) -> None:
    def stand_in(plain: Any) -> Any:
        def send(self: Any, request: Any, **options: Any) -> Any:
            return _adapter("requests").send_guarded(find_guard, plain, self, request, **options)

        return send

    _wrap(lib.Session, "send", stand_in)


def _aiohttp(lib: Any, find_guard: Any) -> None:
    """Every request goes through `_request`. Recorders replace that, and then the guard has to be
    above them, in the public methods."""
    session, opening = lib.ClientSession, lib.client._RequestContextManager
    lib.StreamReader._wait  # noqa: B018 - the adapter needs it.

    def below(plain: Any) -> Any:
        async def request(self: Any, method: str, str_or_url: Any, **options: Any) -> Any:
            guarded = _adapter("aiohttp").request_guarded
            return await guarded(find_guard, plain, self, method, str_or_url, **options)

        return request

    def above(plain: Any, *verb: str) -> Any:
        def request(self: Any, *arguments: Any, **options: Any) -> Any:
            if session._request in ours:
                return plain(self, *arguments, **options)
            named = [options.pop(name) for name in ("method", "url") if name in options]
            return opening(below(session._request)(self, *verb, *arguments, *named, **options))

        return request

    _wrap(session, "_request", below)
    ours = [stand_in for owner, _, stand_in in _wrapped if owner is session]
    _wrap(session, "request", above)
    _wrap(session, "post", lambda plain: above(plain, "POST"))


def _lm15(lib: Any, find_guard: Any) -> None:
    def through(name: str, plain: Any) -> Any:
        def stream(self: Any, request: Any) -> Any:
            return getattr(_adapter("lm15"), name)(lib, find_guard, plain, self, request)

        return stream

    _wrap(lib.StdlibTransport, "stream", partial(through, "stream_guarded"))
    _wrap(lib.StdlibAsyncTransport, "stream", partial(through, "stream_guarded_async"))


def _botocore(module: Any, find_guard: Any) -> None:
    def creating(plain: Any) -> Any:
        def create_request(self: Any, params: Any, operation_model: Any = None) -> Any:
            return _adapter("botocore").create_request(plain, self, params, operation_model)

        return create_request

    def sending(plain: Any) -> Any:
        def send(self: Any, request: Any) -> Any:
            return _adapter("botocore").send_guarded(find_guard, plain, self, request)

        return send

    _wrap(module.Endpoint, "create_request", creating)
    _wrap(module.Endpoint, "_send", sending)


def _aws_signer(module: Any, find_guard: Any) -> None:
    def stand_in(plain: Any) -> Any:
        def add_auth(self: Any, request: Any) -> Any:
            result = plain(self, request)
            if type(self) is module.SigV4Auth:  # Its subclasses sign for S3, or in the query.
                signing.remember(self, request)
            return result

        return add_auth

    _wrap(module.SigV4Auth, "add_auth", stand_in)
