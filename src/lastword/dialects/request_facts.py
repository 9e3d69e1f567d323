"""What the evidence rules need to know of a request, in any API's words.

Each is worked out only when a rule has already seen something odd, since it decodes the prompt.
"""

from collections.abc import Collection, Iterator
from typing import Any

from lastword.dialects.request import Request, fields_named
from lastword.jsontext import Json, dig

WINDOW_SETTING = "options.num_ctx, or OLLAMA_CONTEXT_LENGTH on the server"
TOOLS = ("tools", "functions", "toolConfig")
_TOOL_CHOICE = fields_named(
    "tool_choice function_call generation_config.tool_choice"
    " toolConfig.functionCallingConfig.mode tool_config.function_calling_config.mode"
)
_SCHEMA = fields_named(
    "parameters arguments input_schema inputSchema.json parametersJsonSchema parameters_json_schema"
)
_SYSTEM = ("system", "instructions", "systemInstruction", "system_instruction", "preamble")
_REASONING = fields_named(
    "reasoning_effort reasoning.effort reasoning.max_tokens thinking.type think"
    " generationConfig.thinkingConfig.thinkingBudget generationConfig.thinkingConfig.thinkingLevel"
    " additionalModelRequestFields.thinking.type"
)
_SHORTENING = fields_named(
    "truncate truncate_prompt_tokens prompt_truncate_len truncation prompt_truncation transforms"
)
_HOLDS_TEXT = ("content", "parts", "text", "output")


def has_tools(request: Request) -> bool:
    """A quick test, which an empty list of tools also passes."""
    return not request.fields.keys().isdisjoint(TOOLS)


def tool_names(request: Request) -> frozenset[str]:
    return frozenset(tool["name"] for tool in _tools(request))


def tool_parameters(request: Request, name: str) -> Json:
    """The schema of a tool's arguments, as the request spells it."""
    found = (
        dig(tool, *place) for tool in _tools(request) if tool["name"] == name for place in _SCHEMA
    )
    return next((schema for schema in found if isinstance(schema, dict)), {})


def required_arguments(request: Request, name: str) -> list[str]:
    required = tool_parameters(request, name).get("required")
    return [key for key in required if type(key) is str] if type(required) is list else []


def argument_names(request: Request, name: str) -> Collection[str]:
    properties = tool_parameters(request, name).get("properties")
    return properties if isinstance(properties, dict) else ()


def _tools(request: Request) -> Iterator[Json]:
    """Every API nests its tools in its own way, so they are searched for by their names."""
    left = [request.get(key) for key in TOOLS]
    for node in left:
        if isinstance(node, list):
            left += node
        elif isinstance(node, dict):
            if isinstance(node.get("name"), str) and node["name"]:
                yield node
            # A namespace has a name, and tools of its own.
            left += [node.get("tools")] if "name" in node else node.values()


def forbids_calls(request: Request) -> bool:
    choice = request.find(_TOOL_CHOICE)
    return (dig(choice, "type") or choice) in ("none", "NONE")


def forces_call(request: Request) -> bool:
    choice = request.find(_TOOL_CHOICE)
    return (dig(choice, "type") or choice) in ("required", "any", "ANY", "function", "tool")


def lets_prompt_be_shortened(request: Request) -> bool:
    """Whether the caller has asked the server to drop what does not fit."""
    return request.find(_SHORTENING) not in (None, False, "disabled", "OFF", [])


def asks_for_reasoning(request: Request) -> bool:
    return request.find(_REASONING) not in (None, False, "none", "disabled")


def has_format(request: Request) -> bool:
    """Whether the answer is bound to JSON or to a grammar."""
    return request.wants_json or any(request.get(*place) for place in request.GRAMMAR)


def asks_for_usage(request: Request) -> bool:
    """Whether a stream was told to end with its counts, on an API where that is an option."""
    return request.stream and request.get("stream_options", "include_usage") is True


def follows_tool_result(request: Request) -> bool:
    return any(map(request.is_tool_result, request.turns[-1:]))


def window_asked(request: Request) -> int | None:
    """The context window, where the request sets it."""
    window = request.get("options", "num_ctx")
    return window if type(window) is int and window > 0 else None


def instructions(request: Request) -> Iterator[str]:
    """The text of the system prompt and of the user's turns."""
    turns = (turn for turn in request.turns if turn.get("role") != request.ASSISTANT)
    said = [turn for turn in turns if not request.is_tool_result(turn)]
    return _texts([*map(request.get, _SYSTEM), *said])


def tool_results(request: Request) -> Iterator[str]:
    return _texts([turn for turn in request.turns if request.is_tool_result(turn)])


def newest_texts(request: Request) -> Iterator[str]:
    """The text of the model's last turn and of those after it, which no cache can have held."""
    turns = request.turns
    own = (at for at, turn in enumerate(turns) if turn.get("role") == request.ASSISTANT)
    return _texts(turns[max(own, default=0) :])


def prompt_texts(request: Request) -> Iterator[str]:
    """All the text of the prompt, apart from tools, media and earlier reasoning."""
    turns = [turn for turn in request.turns if turn.get("type") != "reasoning"]
    return _texts([*map(request.get, _SYSTEM), *(turns or [request.get("prompt")])])


def _texts(left: list[Any]) -> Iterator[str]:
    for node in left:
        if isinstance(node, str):
            yield node
        elif isinstance(node, list):
            left += node
        elif isinstance(node, dict) and not node.get("thought"):
            left += map(node.get, _HOLDS_TEXT)
