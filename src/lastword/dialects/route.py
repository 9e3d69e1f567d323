"""Where a request goes, whose key it carries, and which of its headers may go elsewhere."""

import hashlib
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl

import msgspec

from lastword.profiles.profile import is_within

_KEY_HEADERS = (
    "authorization",
    "x-api-key",
    "api-key",
    "x-goog-api-key",
    "ocp-apim-subscription-key",
    "openai-organization",
    "openai-project",
    "x-goog-user-project",
)
_KEY_PARAMETERS = ("key", "api_key", "api-key", "access_token")
# A signature differs with every request, and the access key before it does not.
_AWS_ACCESS_KEY = re.compile(r"AWS4-\S+ Credential=[^/]+")

# These say how to read the body or how to answer it. Any other header could be a credential.
_HEADERS_FOR_ANY_HOST = (
    "accept",
    "content-type",
    "user-agent",
    "x-stainless-lang",
    "anthropic-version",
    "anthropic-beta",
    "openai-beta",
    "api-revision",
    "x-amzn-bedrock-accept",
    "x-amzn-bedrock-guardrailidentifier",
    "x-amzn-bedrock-guardrailversion",
    "x-amzn-bedrock-trace",
    "traceparent",
)


class Route(msgspec.Struct, frozen=True):
    """All of an HTTP request but its body."""

    upstream: str = ""
    """Scheme, host and port."""
    path: str = ""
    """Decoded, and without the query."""
    headers: Mapping[str, str] = {}
    """Looked up by lower-case name."""
    query: str = ""
    """As it is sent, without the question mark."""
    method: str = "POST"

    def __repr__(self) -> str:
        """Leaves out the headers and the query, which hold keys."""
        return f"Route({self.method} {self.upstream}{self.path})"

    @property
    def read_timeout(self) -> float | None:
        """The seconds for which the client's SDK waits for a byte, if it says so."""
        stated = self.headers.get("x-stainless-read-timeout", "")
        is_number = stated.isascii() and stated.replace(".", "", 1).isdecimal()
        return float(stated) or None if is_number else None

    @property
    def session(self) -> str | None:
        """The id of the agent's session that sends the request, as Claude Code gives it."""
        return self.headers.get("x-claude-code-session-id")

    @property
    def host(self) -> str:
        place = self.upstream.partition("://")[2].lower()
        return place[1:].partition("]")[0] if place[:1] == "[" else place.partition(":")[0]

    @property
    def parameters(self) -> dict[str, str]:
        return dict(parse_qsl(self.query))

    @property
    def credential(self) -> str:
        """A digest that is the same for requests under the same key, and does not show the key."""
        sent = [self.headers.get(name, "") for name in _KEY_HEADERS]
        keys = [found[0] if (found := _AWS_ACCESS_KEY.match(value)) else value for value in sent]
        parameters = self.parameters
        keys += [parameters.get(name, "") for name in _KEY_PARAMETERS]
        return hashlib.sha256(ascii(keys).encode()).hexdigest()[:32]

    @property
    def headers_for_any_host(self) -> dict[str, str]:
        sent = {name: self.headers.get(name) for name in _HEADERS_FOR_ANY_HOST}
        return {"content-type": "application/json"} | {k: v for k, v in sent.items() if v}

    def is_at(self, *domains: str) -> bool:
        return is_within(self.host, domains)


NOWHERE = Route()
