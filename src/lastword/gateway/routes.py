"""Which upstream a request is for. Nothing but the configured prefixes decides."""

import re
import ssl
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

import aiohttp
from yarl import URL

from lastword.config import ConfigError
from lastword.gateway.config import Config, UpstreamConfig
from lastword.gateway.failures import GatewayError

_DOT_SEGMENT = re.compile(r"[/\\]\.\.?(?:[/\\;]|$)")


class Upstream:
    """Owns the settings of one prefix: its replicas, how to reach them, and its policy."""

    def __init__(self, own: UpstreamConfig, config: Config) -> None:
        urls = [URL(url) for url in own.urls]
        self.bases = tuple(f"{url.origin()}{url.raw_path.rstrip('/')}" for url in urls)
        self.origins = [str(url.origin()) for url in urls]
        self.origin = self.origins[0]
        """Of the first replica. It names them all in the log and the metrics."""
        self.prefix = own.prefix.rstrip("/")
        self.policy = config.policy_of(own)
        self.proxy = own.proxy
        self.timeout = aiohttp.ClientTimeout(total=None, connect=config.timeouts.connect)
        self._roots = tuple(origin + "/" for origin in self.origins)
        self._replicas_tls: ssl.SSLContext | bool = True
        self._fallbacks_tls: ssl.SSLContext | bool = True
        if own.ca_file is not None:
            try:
                self._replicas_tls = ssl.create_default_context(cafile=own.ca_file)
                self._fallbacks_tls = ssl.create_default_context()
                self._fallbacks_tls.load_verify_locations(own.ca_file)
            except OSError as error:
                raise ConfigError(f"ca_file {own.ca_file}: {error.strerror}") from None

    def tls_for(self, url: str) -> ssl.SSLContext | bool:
        return self._replicas_tls if url.startswith(self._roots) else self._fallbacks_tls

    def local(self, location: str, sent_to: str) -> str:
        """A redirect within the upstream, as a path here, so that following it keeps the guard."""
        is_path = location.startswith("/") and not location.startswith("//")
        whole = f"{URL(sent_to, encoded=True).origin()}{location}" if is_path else location
        for base in self.bases:
            if whole.startswith(base + "/"):
                local = self.prefix + whole[len(base) :]
                return location if local.startswith(("//", "/\\")) else local
        return location


class Destination(NamedTuple):
    upstream: Upstream
    urls: list[str]
    """One for each replica, with the client's own bytes for the path and the query."""
    path: str
    """The first replica's, decoded."""


class Routes:
    """Owns the upstreams of one config."""

    def __init__(self, config: Config) -> None:
        upstreams = [Upstream(each, config) for each in config.upstreams]
        self.upstreams = sorted(upstreams, key=lambda upstream: -len(upstream.prefix))
        self.find = lru_cache(maxsize=256)(self._find)

    def _find(self, method: str, raw_target: str) -> Destination:
        raw_path, mark, query = raw_target.partition("?")
        if method == "CONNECT" or raw_path[:1] != "/":
            raise GatewayError(400, "bad_path", "use this as a base URL; it is no forward proxy.")
        if "#" in raw_target or _DOT_SEGMENT.search(unquote(raw_path)):
            raise GatewayError(400, "bad_path", "a path may have no #, and no . or .. segment.")
        for upstream in self.upstreams:
            rest = raw_path[len(upstream.prefix) :]
            if raw_path.startswith(upstream.prefix) and rest[:1] in ("", "/"):
                path = upstream.bases[0][len(upstream.origin) :] + rest
                tail = (rest if path else "/") + mark + query
                return Destination(
                    upstream, [base + tail for base in upstream.bases], unquote(path)
                )
        prefixes = ", ".join(upstream.prefix for upstream in self.upstreams)
        raise GatewayError(404, "no_upstream", f"the path begins with none of {prefixes}.")
