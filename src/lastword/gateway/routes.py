"""Which upstream a request is for. Nothing but the configured prefixes decides."""

import re
import ssl
from typing import NamedTuple
from urllib.parse import unquote

from yarl import URL

from lastword.gateway.config import Config, ConfigError, UpstreamConfig
from lastword.gateway.failures import GatewayError
from lastword.policy import Policy

_DOT_SEGMENT = re.compile(r"[/\\]\.\.?(?:[/\\;]|$)")


class Upstream:
    def __init__(self, config: UpstreamConfig, policy: Policy) -> None:
        url = URL(config.url)
        self.policy = policy
        self.proxy = config.proxy
        self.prefix = config.prefix.rstrip("/")
        self.origin = str(url.origin())
        self.base_path = url.raw_path.rstrip("/")
        self.tls: ssl.SSLContext | bool = True
        if config.ca_file is not None:
            try:
                self.tls = ssl.create_default_context(cafile=config.ca_file)
            except OSError as error:
                raise ConfigError(f"ca_file {config.ca_file}: {error.strerror}") from None

    def local(self, location: str) -> str:
        """A redirect within the upstream, as a path here, so that following it keeps the guard."""
        path = location.removeprefix(self.origin)
        if path.startswith(self.base_path + "/") and not path.startswith("//"):
            local = self.prefix + path[len(self.base_path) :]
            return location if local.startswith(("//", "/\\")) else local
        return location


class Target(NamedTuple):
    upstream: Upstream
    url: URL
    """With the client's own bytes for the path and the query."""
    path: str
    """The upstream's, decoded."""


class Routes:
    def __init__(self, config: Config) -> None:
        upstreams = [Upstream(each, config.policy_of(each)) for each in config.upstreams]
        self.upstreams = sorted(upstreams, key=lambda upstream: -len(upstream.prefix))

    def find(self, method: str, raw_target: str) -> Target:
        raw_path, mark, query = raw_target.partition("?")
        if method == "CONNECT" or raw_path[:1] != "/":
            raise GatewayError(400, "bad_path", "use this as a base URL; it is no forward proxy.")
        if "#" in raw_target or _DOT_SEGMENT.search(unquote(raw_path)):
            raise GatewayError(400, "bad_path", "a path may have no #, and no . or .. segment.")
        for upstream in self.upstreams:
            rest = raw_path[len(upstream.prefix) :]
            if raw_path.startswith(upstream.prefix) and rest[:1] in ("", "/"):
                path = upstream.base_path + rest or "/"
                url = URL(upstream.origin + path + mark + query, encoded=True)
                return Target(upstream, url, unquote(path))
        prefixes = ", ".join(upstream.prefix for upstream in self.upstreams)
        raise GatewayError(404, "no_upstream", f"the path begins with none of {prefixes}.")
