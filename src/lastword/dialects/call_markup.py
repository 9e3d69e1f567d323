"""How models write a tool call, before their server parses it out of the text."""

import re
from collections.abc import Iterable

TAG = re.compile(
    r"<(?:(?:[a-z]{1,16}[:_])?(?:tool[_-]?calls?|function_?calls?|tool_use|tool_code|TOOLCALL)>"
    r"|start_function_call>(?:call:)?|function="
    r"|(?:\w{1,16}:)?(?:invoke|function|tool_|call)\w{0,8} (?:name|tool)=\\?[\"']"
    r"|/?[|｜]{1,2}DSML[|｜]{1,2}(?:invoke name=\"|[^>\n]{0,80}>)"
    r"|[|｜](?:tool[_▁]?calls?[\w▁]*|python_(?:tag|start)|START_ACTION|action_start)[|｜]?>(?:call:)?"
    r"|\|open\|>(?:(?:tools)?call tool=\"|tools)"
    r"|\|channel\|>\w+ to=(?:functions\.)?|\|start\|>assistant to=(?:functions\.)?)"
)
"""What opens a call. The tool's name, or JSON or more tags that hold the name, come next."""
SQUARE_TAG = re.compile(r"\[(?:TOOL_(?:CALLS|REQUEST)\]|(?:Calling tool|Tool [Cc]all): ?)")
"""The same. A pattern with one first character is far quicker to search for."""
RECIPIENT = re.compile(r"(?:(?:assistant)?commentary )?to=functions\.")
"""What is left of a harmony call once the server has taken out its special tokens."""
CODE_FENCE = re.compile(r"```tool_code\s+(?:print\()?(?:default_api\.)?")
"""Gemini's and Gemma's call as Python, after other text."""
ARGUMENT_TAG = re.compile(r"<(?:parameter=|arg_key>)(?P<key>[\w.-]{1,128})")
"""All that is left to go by when the call's own opening is lost or garbled."""
ELEMENT = re.compile(
    r"<(?P<name>[\w.-]{1,128}+)(?:>\s*+(?:<|\{\s*+\")| )(?P<key>[\w.-]{1,128}+)[>\"=]"
)
"""A call as an element that is named after the tool, up to its first argument."""

_NAME = r"(?:name|tool|tool_name|function|recipient_name|action)"
_ARGUMENTS = r"(?:(?:action_|tool_)?(?:args|input)|arguments|parameters|params)"
BARE_JSON = re.compile(
    (
        r"(?:<tools?>\s*|functools)?(?:\[\s*)?\{\s*"
        r'(?:"(?:type|id)"\s*:\s*"[\w-]{0,64}"\s*,\s*){0,2}'
        r'(?:"(?:function|function_call|tool_calls?)"\s*:\s*(?:\[\s*)?\{\s*'
        r'(?:"(?:type|id)"\s*:\s*"[\w-]{0,64}"\s*,\s*){0,2}(?:"function"\s*:\s*\{\s*)?)?'
        rf'"{_NAME}"\s*[:,]\s*"(?:functions\.)?(?P<name>[\w.:-]{{1,128}})"'
        rf'(?:\s*,\s*(?P<key>"{_ARGUMENTS}))?'
    ).replace('"', "[\"']")
)
"""A call as JSON with no tag. Its arguments are often not valid, which is why it was not parsed."""
NAME_LAST = re.compile(
    r'\{\s*+(?P<key>"(?:arguments|parameters))".*"name"\s*+:\s*+"(?P<name>[\w.:-]{1,128})"\s*+\}\s*+\Z',
    re.DOTALL,
)
"""The same, with its keys in the order of the alphabet."""

BARE_NAME = re.compile(
    r"(?P<lead>\[?(?:print\()?(?:call:|declaration:)?(?:default_api[.:]|functions\.)?)"
    r"(?P<name>[\w.-]{1,128}+)(?:\((?:\w++ ?=|[){])|(?::\d++)?\{|\[ARGS\])"
)
"""A tool's name and its arguments: as Python, or once the special tokens are taken out."""

OPENING = re.compile(
    rf"{TAG.pattern}|{SQUARE_TAG.pattern}|<parameter=|<arg_key>|^(?:{BARE_JSON.pattern}|```tool_code)",
    re.MULTILINE,
)
"""The tags and the JSON, as soon as they can be told from other text."""

UNDECIDED = re.compile(
    r"<(?:[^\s<>]{0,32}(?: (?:[nt][\w=\\]{0,5})?)?|\|\w+\|>\w{0,12} ?(?:t[\w=]{0,4})?)\Z"
    r"|\[(?:[A-Z_]{0,12}|[CT][a-z]{0,6}(?: [A-Za-z]{0,4})?)\Z|^`{1,3}(?:\w{0,9}\s{0,2})\Z"
    r"|^[\[{][\[{\s]{0,24}(?:[\"']\w{0,16}"
    rf"|[\"'](?:type|id|tool_calls?|function_call|{_NAME})[\"'].{{0,96}})?\Z",
    re.MULTILINE | re.DOTALL,
)
"""An end of the text that the next few characters could turn into an opening."""

_LINE_OPENINGS = (
    *("<tool>", "<tools>", "functools[", '{"arguments"', '{"parameters"'),
    *("call:", "declaration:default_api", "default_api.", "print(default_api.", "functions."),
    *("to=functions.", "commentary to=", "assistantcommentary"),
)
_AROUND_NAME = (("", "("), ("", "{"), ("", "[ARGS]"), ("[", "("), ("<", ">"), ("<", " "))


def line_openings(names: Iterable[str]) -> list[str]:
    """In order, how a line may begin if it is one of the other kinds of call to these tools."""
    named = (before + name + after for name in names for before, after in _AROUND_NAME)
    return sorted({*_LINE_OPENINGS, *named})
