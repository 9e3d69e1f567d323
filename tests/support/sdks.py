"""One call through any official SDK, and what its caller saw.

    seen = call("anthropic", url, cap=50, stream=True, asynchronous=True)
    seen.text, seen.calls, seen.reason, seen.error

`url` is a server's root, with no `/v1`. Answers are read from the SDKs' own objects, never with
lastword's readers, so that a test can hold one against the other.
"""

import asyncio
import inspect
import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import lastword

KEY = "dummy-key"
AWS_KEY, AWS_SECRET, REGION = "AKIDEXAMPLE", "dummy-secret", "us-east-1"
TOOL = "write_file"
PARAMETERS = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "content": {"type": "string"}},
    "required": ["path"],
}
FUNCTION = {"name": TOOL, "description": "Writes a file.", "parameters": PARAMETERS}
SCHEMA = {"type": "object"}


@dataclass
class Ask:
    """A request in no dialect."""

    prompt: str = "Tell me."
    model: str = "test-model"
    cap: int | None = 1024
    stream: bool = False
    tools: bool = False
    """Offers `write_file(path, content)`."""
    json: bool = False
    stop: list[str] | None = None
    extra: dict = field(default_factory=dict)
    """Keywords for the SDK's method, which replace those made from the fields above."""

    @property
    def messages(self):
        return [{"role": "user", "content": self.prompt}]


@dataclass
class Seen:
    text: str = ""
    """Everything that was shown, also before an error."""
    reason: str | None = None
    """The provider's last word on the ending."""
    error: Exception | None = None
    response: Any = None
    """The SDK's object; for a stream, the list of its chunks."""
    parts: dict = field(default_factory=dict)

    @property
    def calls(self):
        """(name, arguments) of each tool call. Arguments that do not parse stay a string."""
        return [(name, _parsed(arguments)) for name, arguments in self.parts.values()]

    def add(self, text=None, reason=None):
        self.text += text or ""
        self.reason = getattr(reason, "value", reason) or self.reason

    def add_call(self, key, name, arguments):
        """A piece of the call under this key, or a whole new call if the key is None."""
        part = self.parts.setdefault(object() if key is None else key, ["", ""])
        part[0] = part[0] or name
        part[1] += arguments if isinstance(arguments, str) else json.dumps(arguments)


def _parsed(arguments):
    try:
        return json.loads(arguments or "{}")
    except ValueError:
        return arguments


@dataclass(frozen=True)
class Route:
    """One SDK client speaking one dialect."""

    dialect: str
    client: Callable
    """(url, asynchronous, **settings) -> an unguarded client."""
    send: Callable
    """(client, ask, asynchronous) -> whatever the SDK returns."""
    read: Callable
    """(seen, response or chunk, streamed)."""
    has_async: bool = True
    has_tools: bool = True


def call(route, url=None, *, guard=True, asynchronous=False, client=None, **ask):
    """Makes one call. `guard` is True, False or a Policy; other keywords are `Ask`'s fields.

    A `client` is used as it is, and left open. An exception is returned in `error`.
    """
    if asynchronous:
        return asyncio.run(acall(route, url, guard=guard, client=client, **ask))
    way, asked, seen = ROUTES[route], Ask(**ask), Seen()
    used = client or make_client(route, url, guard=guard)
    try:
        result = way.send(used, asked, False)
        seen.response = [] if asked.stream else result
        for item in result if asked.stream else [result]:
            _take(way, seen, item, asked.stream)
    except Exception as error:
        seen.error = error
    if not client:
        close(used)
    return seen


async def acall(route, url=None, *, guard=True, client=None, **ask):
    way, asked, seen = ROUTES[route], Ask(**ask), Seen()
    used = client or make_client(route, url, guard=guard, asynchronous=True)
    try:
        result = way.send(used, asked, True)
        result = await result if inspect.isawaitable(result) else result
        seen.response = [] if asked.stream else result
        if asked.stream:
            async for item in result:
                _take(way, seen, item, True)
        else:
            _take(way, seen, result, False)
    except Exception as error:
        seen.error = error
    if not client:
        await aclose(used)
    return seen


def _take(way, seen, item, streamed):
    if streamed:
        seen.response.append(item)
    way.read(seen, item, streamed)


def make_client(route, url, *, guard=False, asynchronous=False, **settings):
    """The SDK's client with a dummy key, its own retries on. `settings` go to its constructor."""
    client = ROUTES[route].client(url.rstrip("/"), asynchronous, **settings)
    return lastword.guard(client, None if guard is True else guard) if guard else client


def close(client):
    client.close() if hasattr(client, "close") else client.__exit__(None, None, None)


async def aclose(client):
    await getattr(client, "aio", client).__aexit__(None, None, None)


def _given(**keywords):
    return {name: value for name, value in keywords.items() if value not in (None, False, {})}


# openai, and the chat dialect of mistralai


def _openai(url, asynchronous, kind="OpenAI", **settings):
    import openai

    place = {
        "OpenAI": {"base_url": f"{url}/v1", "api_key": KEY},
        "AzureOpenAI": {"azure_endpoint": url, "api_version": "2025-04-01", "api_key": KEY},
        "BedrockOpenAI": {
            "base_url": f"{url}/openai/v1",
            "aws_region": REGION,
            "aws_access_key_id": AWS_KEY,
            "aws_secret_access_key": AWS_SECRET,
        },
    }[kind]
    return getattr(openai, "Async" * asynchronous + kind)(**place | settings)


def _chat_keywords(ask):
    return _given(
        model=ask.model,
        messages=ask.messages,
        max_tokens=ask.cap,
        stop=ask.stop,
        tools=ask.tools and [{"type": "function", "function": FUNCTION}],
        response_format=ask.json and {"type": "json_object"},
    )


def _send_chat(client, ask, asynchronous):
    return client.chat.completions.create(
        **_chat_keywords(ask) | _given(stream=ask.stream) | ask.extra
    )


def _read_chat(seen, item, streamed):
    for choice in item.choices[:1]:
        message = choice.delta if streamed else choice.message
        content = message.content or ""
        if isinstance(content, list):
            content = "".join(part.text for part in content if part.type == "text")
        seen.add(content, choice.finish_reason)
        for part in message.tool_calls or ():
            key = part.index if streamed else None
            seen.add_call(key, part.function.name, part.function.arguments or "")


def _send_completions(client, ask, asynchronous):
    keywords = _given(model=ask.model, prompt=ask.prompt, max_tokens=ask.cap, stop=ask.stop)
    return client.completions.create(**keywords | _given(stream=ask.stream) | ask.extra)


def _read_completions(seen, item, streamed):
    for choice in item.choices[:1]:
        seen.add(choice.text, choice.finish_reason)


def _send_responses(client, ask, asynchronous):
    keywords = _given(
        model=ask.model,
        input=ask.messages,
        max_output_tokens=ask.cap,
        stream=ask.stream,
        tools=ask.tools and [{"type": "function", **FUNCTION}],
        text=ask.json and {"format": {"type": "json_object"}},
    )
    return client.responses.create(**keywords | ask.extra)


def _read_responses(seen, item, streamed):
    if not streamed:
        seen.add(item.output_text, item.status)
        for part in item.output:
            if part.type == "function_call":
                seen.add_call(None, part.name, part.arguments)
    elif item.type == "response.output_text.delta":
        seen.add(item.delta)
    elif item.type == "response.output_item.added" and item.item.type == "function_call":
        seen.add_call(item.output_index, item.item.name, "")
    elif item.type == "response.function_call_arguments.delta":
        seen.add_call(item.output_index, "", item.delta)
    elif item.type in ("response.completed", "response.incomplete", "response.failed"):
        seen.add(reason=item.response.status)
    elif item.type == "error":
        seen.add(reason="error")


def _mistral(url, asynchronous, cloud=None, **settings):
    if cloud == "azure":
        from mistralai.azure.client import MistralAzure

        return MistralAzure(api_key=KEY, server_url=url, **settings)
    if cloud == "gcp":
        from mistralai.gcp.client import MistralGCP

        return MistralGCP(project_id="project", access_token=KEY, server_url=url, **settings)
    from mistralai.client import Mistral

    return Mistral(api_key=KEY, server_url=url, **settings)


def _send_mistral(client, ask, asynchronous):
    method = ("stream" if ask.stream else "complete") + "_async" * asynchronous
    return getattr(client.chat, method)(**_chat_keywords(ask) | ask.extra)


def _read_mistral(seen, item, streamed):
    _read_chat(seen, item.data if streamed else item, streamed)


# anthropic


def _anthropic(url, asynchronous, kind="Anthropic", **settings):
    import anthropic

    aws = {"aws_access_key": AWS_KEY, "aws_secret_key": AWS_SECRET, "aws_region": REGION}
    place = {
        "Anthropic": {"api_key": KEY},
        "AnthropicFoundry": {"api_key": KEY},
        "AnthropicBedrock": aws,
        "AnthropicBedrockMantle": aws,
        "AnthropicAWS": aws | {"workspace_id": "workspace"},
        "AnthropicVertex": {"region": "us-east5", "project_id": "project", "access_token": KEY},
    }[kind]
    base_url = f"{url}/v1" if kind == "AnthropicVertex" else url
    return getattr(anthropic, "Async" * asynchronous + kind)(base_url=base_url, **place | settings)


def _messages_keywords(ask):
    tool = {"name": TOOL, "description": FUNCTION["description"], "input_schema": PARAMETERS}
    return _given(
        messages=ask.messages,
        max_tokens=ask.cap or 4096,
        stop_sequences=ask.stop,
        tools=ask.tools and [tool],
        output_config=ask.json and {"format": {"type": "json_schema", "schema": SCHEMA}},
    )


def _send_messages(client, ask, asynchronous):
    keywords = _messages_keywords(ask) | _given(model=ask.model, stream=ask.stream)
    return client.messages.create(**keywords | ask.extra)


def _read_messages(seen, item, streamed):
    item = item if isinstance(item, dict) else item.to_dict(warnings=False)
    if not streamed:
        for block in item["content"]:
            seen.add(block.get("text"))
            if block["type"] == "tool_use":
                seen.add_call(None, block["name"], block["input"])
        seen.add(reason=item["stop_reason"])
        return
    block, delta = item.get("content_block", {}), item.get("delta", {})
    seen.add(block.get("text") or delta.get("text"), delta.get("stop_reason"))
    if block.get("type") == "tool_use":
        seen.add_call(item["index"], block["name"], "")
    elif "partial_json" in delta and item["index"] in seen.parts:
        seen.add_call(item["index"], "", delta["partial_json"])


# google-genai


def _genai(url, asynchronous, vertex=False, **settings):
    from google import genai
    from google.oauth2.credentials import Credentials

    place = {"api_key": KEY, "vertexai": False}
    if vertex:
        place = {"vertexai": True, "project": "project", "location": "us-central1"}
        place["credentials"] = Credentials(token=KEY)
    return genai.Client(**place, http_options={"base_url": url, **settings})


def _send_gemini(client, ask, asynchronous):
    declaration = {"name": TOOL, "parameters_json_schema": PARAMETERS}
    config = _given(
        max_output_tokens=ask.cap,
        stop_sequences=ask.stop,
        tools=ask.tools and [{"function_declarations": [declaration]}],
        response_mime_type=ask.json and "application/json",
    )
    models = (client.aio if asynchronous else client).models
    method = models.generate_content_stream if ask.stream else models.generate_content
    return method(**{"model": ask.model, "contents": ask.prompt, "config": config} | ask.extra)


def _read_gemini(seen, item, streamed):
    for candidate in (item.candidates or [])[:1]:
        for part in (candidate.content and candidate.content.parts) or ():
            seen.add(None if part.thought else part.text)
            if part.function_call:
                seen.add_call(None, part.function_call.name, part.function_call.args or {})
        seen.add(reason=candidate.finish_reason)
    if item.prompt_feedback:
        seen.add(reason=item.prompt_feedback.block_reason)


def _send_interactions(client, ask, asynchronous):
    keywords = _given(
        model=ask.model,
        input=ask.prompt,
        stream=ask.stream,
        generation_config=_given(max_output_tokens=ask.cap, stop_sequences=ask.stop),
        tools=ask.tools and [{"type": "function", **FUNCTION}],
        response_format=ask.json
        and {"type": "text", "mime_type": "application/json", "schema": SCHEMA},
    )
    with warnings.catch_warnings(action="ignore"):
        return (client.aio if asynchronous else client).interactions.create(**keywords | ask.extra)


def _read_interactions(seen, item, streamed):
    item = item.model_dump(mode="json", exclude_none=True, warnings=False)
    whole = item.get("interaction", {}) if streamed else item
    if not streamed or item.get("event_type") == "interaction.completed":
        seen.add(reason=whole.get("status"))
    if item.get("event_type") == "error":
        seen.add(reason="error")
    for step in [item.get("step", {})] if streamed else whole.get("steps", ()):
        if step.get("type") == "model_output":
            seen.add("".join(part.get("text", "") for part in step.get("content", ())))
        elif step.get("type") == "function_call":
            seen.add_call(item.get("index"), step["name"], step.get("arguments") or "")
    delta = item.get("delta", {})
    if delta.get("type") == "text":
        seen.add(delta["text"])
    elif delta.get("type") == "arguments_delta":
        seen.add_call(item["index"], "", delta.get("arguments", ""))


# boto3


@cache
def _boto_session():
    import boto3

    return boto3.Session(AWS_KEY, AWS_SECRET, region_name=REGION)


def _boto(url, asynchronous, service="bedrock-runtime", **settings):
    return _boto_session().client(service, endpoint_url=url, **settings)


def _send_converse(client, ask, asynchronous):
    tool = {"toolSpec": {"name": TOOL, "inputSchema": {"json": PARAMETERS}}}
    schema = {"type": "json_schema", "structure": {"jsonSchema": {"schema": json.dumps(SCHEMA)}}}
    keywords = _given(
        modelId=ask.model,
        messages=[{"role": "user", "content": [{"text": ask.prompt}]}],
        inferenceConfig=_given(maxTokens=ask.cap, stopSequences=ask.stop),
        toolConfig=ask.tools and {"tools": [tool]},
        outputConfig=ask.json and {"textFormat": schema},
    )
    if ask.stream:
        return client.converse_stream(**keywords | ask.extra)["stream"]
    return client.converse(**keywords | ask.extra)


def _read_converse(seen, item, streamed):
    if not streamed:
        for block in item["output"]["message"]["content"]:
            seen.add(block.get("text"))
            if use := block.get("toolUse"):
                seen.add_call(None, use["name"], use["input"])
        seen.add(reason=item.get("stopReason"))
        return
    [event] = item.values()
    piece = event.get("start") or event.get("delta") or {}
    seen.add(piece.get("text"), event.get("stopReason"))
    if use := piece.get("toolUse"):
        seen.add_call(event["contentBlockIndex"], use.get("name"), use.get("input", ""))


def _send_invoke(client, ask, asynchronous):
    fields = {"anthropic_version": "bedrock-2023-05-31"} | _messages_keywords(ask) | ask.extra
    keywords = {"modelId": ask.model, "body": json.dumps(fields)}
    if ask.stream:
        return client.invoke_model_with_response_stream(**keywords)["body"]
    return json.loads(client.invoke_model(**keywords)["body"].read())


def _read_invoke(seen, item, streamed):
    _read_messages(seen, json.loads(item["chunk"]["bytes"]) if streamed else item, streamed)


# cohere


def _cohere(url, asynchronous, kind="ClientV2", **settings):
    import cohere

    return getattr(cohere, "Async" * asynchronous + kind)(KEY, base_url=url, **settings)


def _send_cohere(client, ask, asynchronous):
    keywords = _chat_keywords(ask)
    keywords |= _given(stop_sequences=keywords.pop("stop", None))
    return (client.chat_stream if ask.stream else client.chat)(**keywords | ask.extra)


def _read_cohere(seen, item, streamed):
    item = item.dict()
    delta = (item.get("delta") or {}) if streamed else item
    message = delta.get("message") or {}
    seen.add(reason=delta.get("finish_reason"))
    for part in _listed(message.get("content")):
        seen.add(part.get("text"))
    for part in _listed(message.get("tool_calls")):
        function = part.get("function") or {}
        key = item.get("index", 0) if streamed else None
        seen.add_call(key, function.get("name"), function.get("arguments") or "")


def _listed(value):
    return value if isinstance(value, list) else [value] if value else []


def _send_cohere_v1(client, ask, asynchronous):
    keywords = _given(
        model=ask.model,
        message=ask.prompt,
        max_tokens=ask.cap,
        stop_sequences=ask.stop,
        tools=ask.tools and [{"name": TOOL, "description": FUNCTION["description"]}],
        response_format=ask.json and {"type": "json_object"},
    )
    return (client.chat_stream if ask.stream else client.chat)(**keywords | ask.extra)


def _read_cohere_v1(seen, item, streamed):
    kind = item.event_type if streamed else None
    if kind in (None, "text-generation"):
        seen.add(item.text)
    if kind in (None, "stream-end"):
        seen.add(reason=item.finish_reason)
    if kind in (None, "tool-calls-generation"):
        for part in item.tool_calls or ():
            seen.add_call(None, part.name, part.parameters)


# ollama


def _ollama(url, asynchronous, **settings):
    import ollama

    return (ollama.AsyncClient if asynchronous else ollama.Client)(url, **settings)


def _ollama_keywords(ask):
    options = _given(num_predict=ask.cap, stop=ask.stop)
    return _given(model=ask.model, stream=ask.stream, format=ask.json and "json", options=options)


def _send_ollama(client, ask, asynchronous):
    tools = [{"type": "function", "function": FUNCTION}] if ask.tools else None
    return client.chat(
        **_ollama_keywords(ask) | _given(messages=ask.messages, tools=tools) | ask.extra
    )


def _read_ollama(seen, item, streamed):
    seen.add(item.message.content, item.done_reason)
    for part in item.message.tool_calls or ():
        seen.add_call(None, part.function.name, dict(part.function.arguments))


def _send_generate(client, ask, asynchronous):
    return client.generate(**_ollama_keywords(ask) | {"prompt": ask.prompt} | ask.extra)


def _read_generate(seen, item, streamed):
    seen.add(item.response, item.done_reason)


def _chat(client, send=_send_chat, read=_read_chat):
    return Route("openai-chat", client, send, read)


def _messages(kind):
    return Route("anthropic", partial(_anthropic, kind=kind), _send_messages, _read_messages)


def _responses(kind):
    return Route("openai-responses", partial(_openai, kind=kind), _send_responses, _read_responses)


# Each dialect through its own SDK, under the dialect's name.
DIALECT_ROUTES = {
    "openai-chat": _chat(_openai),
    "openai-completions": Route(
        "openai-completions", _openai, _send_completions, _read_completions, has_tools=False
    ),
    "openai-responses": _responses("OpenAI"),
    "anthropic": _messages("Anthropic"),
    "gemini": Route("gemini", _genai, _send_gemini, _read_gemini),
    "gemini-interactions": Route(
        "gemini-interactions", _genai, _send_interactions, _read_interactions
    ),
    "bedrock": Route("bedrock", _boto, _send_converse, _read_converse, has_async=False),
    "cohere": Route("cohere", _cohere, _send_cohere, _read_cohere),
    "ollama": Route("ollama", _ollama, _send_ollama, _read_ollama),
}

ROUTES = DIALECT_ROUTES | {
    "azure-chat": _chat(partial(_openai, kind="AzureOpenAI")),
    "azure-responses": _responses("AzureOpenAI"),
    "openai-bedrock": _responses("BedrockOpenAI"),
    "mistral": _chat(_mistral, _send_mistral, _read_mistral),
    "mistral-azure": _chat(partial(_mistral, cloud="azure"), _send_mistral, _read_mistral),
    "mistral-gcp": _chat(partial(_mistral, cloud="gcp"), _send_mistral, _read_mistral),
    "anthropic-aws": _messages("AnthropicAWS"),
    "anthropic-bedrock": _messages("AnthropicBedrock"),
    "anthropic-foundry": _messages("AnthropicFoundry"),
    "anthropic-mantle": _messages("AnthropicBedrockMantle"),
    "anthropic-vertex": _messages("AnthropicVertex"),
    "boto-invoke": Route("anthropic", _boto, _send_invoke, _read_invoke, has_async=False),
    "gemini-vertex": Route("gemini", partial(_genai, vertex=True), _send_gemini, _read_gemini),
    "cohere-v1": Route("cohere", partial(_cohere, kind="Client"), _send_cohere_v1, _read_cohere_v1),
    "ollama-generate": Route("ollama", _ollama, _send_generate, _read_generate, has_tools=False),
}


def ways(routes=ROUTES):
    """(route, asynchronous) for each way that these routes can be called."""
    return [(name, mode) for name in routes for mode in (False, True)[: 1 + ROUTES[name].has_async]]
