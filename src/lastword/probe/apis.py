"""How to put a first question to each API: its path, its key and its request.

The guard only ever edits the caller's requests, so nothing loads this but the tools that ask.
"""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple
from urllib.parse import quote

from lastword.dialects import DIALECTS, Dialect, dialect_named, may_generate, ollama
from lastword.dialects.request import Path, Request, Route
from lastword.jsontext import Json
from lastword.profiles.quirks import OPENAI_DOMAINS


class Tool(NamedTuple):
    name: str
    description: str
    parameters: Json


class Key(NamedTuple):
    """A variable that an official SDK reads, and the header in which it sends the value."""

    variable: str
    header: str = "authorization"
    scheme: str = "Bearer "


class Api(NamedTuple):
    dialect: Dialect
    prefix: str
    """What a base URL without a path lacks."""
    endpoint: str
    keys: tuple[Key, ...]
    force: Callable[[Tool], Json] | None = None
    """The fields that offer a tool and, where the API can, make the model call it."""
    fields: Json = {}  # noqa: RUF012
    stream_fields: Json = {}  # noqa: RUF012
    stream_endpoint: str = ""
    """Set where the path, and not the body, names the model and asks for a stream."""
    stream_query: str = ""
    headers: Mapping[str, str] = {}
    has_turns: bool = True
    """False if the prompt is one string."""
    has_last_event: bool = True
    base_has_prefix: bool = False
    """The SDK's base URL includes the prefix, so one with a path is complete."""

    def bases(self, path: str) -> list[str]:
        """What may stand before the endpoint, the likeliest first, given a base URL's path."""
        if self.base_has_prefix:
            return [path] if path else [self.prefix, ""]
        if self.prefix and path.endswith(self.prefix):
            return [path]
        if self.prefix == "/v1beta" and re.search(r"/v\d\w*$|/publishers/google$", path):
            return [path]
        # One server often has all the APIs, and people know it by its OpenAI base URL.
        return [path.removesuffix("/v1") + self.prefix]

    def path(self, base: str, model: str, *, stream: bool) -> str:
        endpoint = (stream and self.stream_endpoint) or self.endpoint
        if "/models/" in endpoint:
            model = model.removeprefix("models/")
        return base + endpoint.format(model=quote(model, safe=""))

    def keys_at(self, route: Route) -> tuple[Key, ...]:
        own = (keys for domains, keys in _HOST_KEYS.items() if route.is_at(*domains))
        return next(own, self.keys) if self.keys is _OPENAI_KEYS else self.keys

    def question(
        self, route: Route, model: str, text: str, *, stream: bool, tool: Tool | None = None
    ) -> Request:
        """A greedy request without a cap."""
        fields = self.fields | (self.stream_fields if stream else {})
        if not self.stream_endpoint:
            fields |= {"model": model, "stream": stream}
        if tool and self.force:
            fields |= self.force(tool)
        request = self.dialect.request(fields, route)
        turns = [request.turn("user", text)] if self.has_turns else text
        return request.with_value((request.TURNS,), turns).with_value(request.TEMPERATURE[0], 0)

    def endless(self, request: Request) -> Request:
        """Asks llama.cpp, vLLM and SGLang to write until the cap."""
        takes_it = self.keys is _OPENAI_KEYS and not request.route.is_at(*OPENAI_DOMAINS)
        return request.with_value(("ignore_eos",), True) if takes_it else request

    def dispensable(self, request: Request) -> list[Path]:
        """The fields of a request that some servers reject, and that it can do without."""
        places = (request.TEMPERATURE[0], *((name,) for name in _DISPENSABLE))
        return [place for place in places if request.get(*place) is not None]


USAGE_OPTION = "stream_options"
"""Without it, OpenAI's chat and completion streams carry no usage."""

_DISPENSABLE = (
    USAGE_OPTION,
    "ignore_eos",
    "store",
    "tool_choice",
    "continue_final_message",
    "add_generation_prompt",
)
_WITH_USAGE = {USAGE_OPTION: {"include_usage": True}}
_OPENAI_KEYS = (Key("OPENAI_API_KEY"),)
_GEMINI_KEYS = (
    Key("GOOGLE_API_KEY", "x-goog-api-key", ""),
    Key("GEMINI_API_KEY", "x-goog-api-key", ""),
)
_HOST_KEYS: dict[tuple[str, ...], tuple[Key, ...]] = {
    ("azure.com",): (Key("AZURE_OPENAI_API_KEY", "api-key", ""), *_OPENAI_KEYS),
    ("mistral.ai",): (Key("MISTRAL_API_KEY"), *_OPENAI_KEYS),
}
_HOST_DIALECTS = {
    "anthropic.com": "anthropic",
    "cohere.com": "cohere",
    "cohere.ai": "cohere",
    "generativelanguage.googleapis.com": "gemini",
}


def _functions(tool: Tool) -> Json:
    return {"tools": [{"type": "function", "function": tool._asdict()}]}


def _flat_functions(tool: Tool) -> Json:
    return {"tools": [{"type": "function", **tool._asdict()}]}


def _anthropic_tool(tool: Tool) -> Json:
    offer = {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
    return {"tools": [offer], "tool_choice": {"type": "any"}}


def _gemini_tool(tool: Tool) -> Json:
    return {
        "tools": [{"functionDeclarations": [tool._asdict()]}],
        "toolConfig": {"functionCallingConfig": {"mode": "ANY"}},
    }


def _bedrock_tool(tool: Tool) -> Json:
    schema = {"json": tool.parameters}
    spec = {"name": tool.name, "description": tool.description, "inputSchema": schema}
    return {"toolConfig": {"tools": [{"toolSpec": spec}], "toolChoice": {"any": {}}}}


# "required" rather than a named function, which llama.cpp and LM Studio do not take.
_APIS = (
    Api(
        DIALECTS["openai-chat"],
        "/v1",
        "/chat/completions",
        _OPENAI_KEYS,
        lambda tool: _functions(tool) | {"tool_choice": "required"},
        stream_fields=_WITH_USAGE,
        base_has_prefix=True,
    ),
    Api(
        DIALECTS["openai-completions"],
        "/v1",
        "/completions",
        _OPENAI_KEYS,
        stream_fields=_WITH_USAGE,
        has_turns=False,
        base_has_prefix=True,
    ),
    Api(
        DIALECTS["openai-responses"],
        "/v1",
        "/responses",
        _OPENAI_KEYS,
        lambda tool: _flat_functions(tool) | {"tool_choice": "required"},
        fields={"store": False},
        base_has_prefix=True,
    ),
    Api(
        DIALECTS["anthropic"],
        "/v1",
        "/messages",
        (Key("ANTHROPIC_API_KEY", "x-api-key", ""), Key("ANTHROPIC_AUTH_TOKEN")),
        _anthropic_tool,
        headers={"anthropic-version": "2023-06-01"},
    ),
    Api(
        DIALECTS["gemini"],
        "/v1beta",
        "/models/{model}:generateContent",
        _GEMINI_KEYS,
        _gemini_tool,
        stream_endpoint="/models/{model}:streamGenerateContent",
        stream_query="alt=sse",
        has_last_event=False,
    ),
    Api(
        DIALECTS["gemini-interactions"],
        "/v1beta",
        "/interactions",
        _GEMINI_KEYS,
        lambda tool: _flat_functions(tool) | {"generation_config": {"tool_choice": "any"}},
        fields={"store": False},
    ),
    Api(
        DIALECTS["bedrock"],
        "",
        "/model/{model}/converse",
        (Key("AWS_BEARER_TOKEN_BEDROCK"),),
        _bedrock_tool,
        stream_endpoint="/model/{model}/converse-stream",
    ),
    Api(
        DIALECTS["cohere"],
        "/v2",
        "/chat",
        (Key("CO_API_KEY"),),
        lambda tool: _functions(tool) | {"tool_choice": "REQUIRED"},
    ),
    Api(DIALECTS["ollama"], "/api", "/chat", (Key("OLLAMA_API_KEY"),), _functions),
    Api(ollama.GENERATE, "/api", "/generate", (Key("OLLAMA_API_KEY"),), has_turns=False),
)


def api_named(name: str) -> Api:
    for api in _APIS:
        if api.dialect is dialect_named(name):
            return api
    raise ValueError(f"the {name} API cannot be probed")


def usual_dialect(route: Route) -> str:
    """The dialect of a base URL, going by its host."""
    own = (name for domain, name in _HOST_DIALECTS.items() if route.is_at(domain))
    return "openai-chat" if route.path.endswith("/openai") else next(own, "openai-chat")


def api_at(path: str) -> tuple[Api, str] | None:
    """The API of a full endpoint, and the path before the endpoint; None for a base URL."""
    dialects = may_generate(path)
    for api in _APIS:
        for endpoint in filter(None, (api.endpoint, api.stream_endpoint)):
            pattern = re.escape(endpoint).replace(r"\{model\}", ".+") + "$"
            if dialects[:1] == (api.dialect,) and (found := re.search(pattern, path)):
                return api, path[: found.start()]
    if dialects:
        raise ValueError(f"this variant of the {dialects[-1].name} API cannot be probed")
    return None
