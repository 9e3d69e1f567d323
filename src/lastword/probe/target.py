"""Where the probe's requests go, with which key, and what of that may be shown."""

import os
import re
from base64 import b64encode
from urllib.parse import unquote, unquote_plus

import httpx2

from lastword.dialects.request import Route
from lastword.probe.apis import Api, Key, api_at, api_named, usual_dialect

HIDDEN = "..."
_PLAIN_SEGMENT = re.compile(r"[a-z][a-z._-]{0,15}|v\d\w{0,7}|")
_TELLING_RUN = 6  # characters of a secret


class Target:
    """One model on one route. Raises ValueError for what cannot be used.

    `usual` is the dialect of a base URL, which unlike `dialect` gives way to a full endpoint.
    """

    def __init__(
        self,
        url: str,
        model: str,
        dialect: str | None = None,
        key_variable: str | None = None,
        *,
        usual: str | None = None,
    ) -> None:
        if not model.strip() or not model.isprintable():
            raise ValueError("the model's name is empty or has control characters")
        self.model = model
        self._url = _parsed(url)
        self.upstream = _origin(self._url)
        path = self._url.raw_path.decode().partition("?")[0].rstrip("/")
        route = Route(self.upstream, path)
        self.api, self.bases = _api_and_bases(route, dialect, usual)
        """`bases` are the paths that may stand before the endpoint. The first is in use."""
        self.key, key = _key(self.api.keys_at(route), key_variable)
        self.has_key = bool(key)
        self.headers = dict(self.api.headers)
        if key:
            self.headers[self.key.header] = self.key.scheme + key
        self._secrets = [secret for secret in (key, *_secrets_in(self._url)) if secret]

    def route(self, *, stream: bool) -> Route:
        return Route(self.upstream, self.api.path(self.bases[0], self.model, stream=stream))

    def url(self, *, stream: bool) -> httpx2.URL:
        own = self.api.stream_query
        query = [part for part in self._url.query.decode().split("&") if part not in ("", own)]
        query += [own] if stream and own else []
        path = self.route(stream=stream).path + ("?" + "&".join(query) if query else "")
        return self._url.copy_with(raw_path=path.encode())

    @property
    def shown(self) -> str:
        endpoint = self.api.path("", self.model, stream=False)
        return self.upstream + self._shown_path(self.bases[0]) + endpoint

    def shown_location(self, location: str) -> str:
        try:
            url = self.url(stream=False).join(location)
        except (httpx2.InvalidURL, ValueError):
            return HIDDEN
        return self.safe(_origin(url)) + self._shown_path(url.path)

    def safe(self, text: object) -> str:
        """Words from the server, unless they have any telling part of a secret."""
        said = str(text)
        for secret in self._secrets:
            run = min(len(secret), _TELLING_RUN)
            pieces = {secret[at : at + run] for at in range(len(secret) - run + 1)}
            # A dummy key of a letter or two is in every other word.
            if said == secret or (run > 3 and any(piece in said for piece in pieces)):
                return HIDDEN
        return said

    def _shown_path(self, path: str) -> str:
        return "/".join(
            self.safe(segment) if _PLAIN_SEGMENT.fullmatch(segment) else HIDDEN
            for segment in path.split("/")
        )


def _parsed(url: str) -> httpx2.URL:
    # The message never quotes the URL: one that does not parse cannot be cleared of its key.
    try:
        parsed = httpx2.URL(url.strip())
        if parsed.scheme in ("http", "https") and parsed.host and 0 <= (parsed.port or 0) < 65536:
            return parsed
    except (httpx2.InvalidURL, ValueError):
        pass
    raise ValueError("the URL must have the form http[s]://host[:port][/path]")


def _origin(url: httpx2.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def _api_and_bases(route: Route, dialect: str | None, default: str | None) -> tuple[Api, list[str]]:
    named = api_named(dialect or default or usual_dialect(route))
    if not (found := api_at(route.path)):
        return named, named.bases(route.path)
    api, base = found
    if dialect and api.dialect.name != dialect:
        raise ValueError(f"the URL is an endpoint of {api.dialect.name}, not of {dialect}")
    return api, [base]


def _key(usual: tuple[Key, ...], variable: str | None) -> tuple[Key, str]:
    keys = usual if variable is None else (usual[0]._replace(variable=variable),)
    for key in keys:
        if value := os.environ.get(key.variable, "").strip():
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"{key.variable} has characters that no key has")
            return key, value
    if variable is not None:
        # Not named, since a key itself is an easy thing to give here by mistake.
        raise ValueError("the variable that should hold the key is not set; give its name")
    return keys[0], ""


def _secrets_in(url: httpx2.URL) -> list[str]:
    values = [part.rpartition("=")[2] for part in url.query.decode().split("&")]
    values += [part for part in url.path.split("/") if not _PLAIN_SEGMENT.fullmatch(part)]
    secrets = [url.username, url.password, *values, *map(unquote_plus, values)]
    if url.userinfo:
        secrets.append(b64encode(unquote(url.userinfo.decode()).encode()).decode())
    return secrets
