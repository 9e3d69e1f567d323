"""How models write a tool call, before their server parses it out of the text."""

import re

TAG = re.compile(
    r"<(?=[|｜tfTis]|/[|｜]|\w++:)(?:(?:\w++:)?(?:tool_?calls?|function_?calls?|tool_use|tool_code|TOOLCALL)>"
    r"|start_function_call>(?:call:)?|function=|(?:\w++:)?(?:invoke|function) name=\\?[\"']"
    r"|/?[|｜]DSML[|｜](?:invoke name=\"|[^>\n]{0,80}>)"
    r"|[|｜](?:tool[_▁]?calls?[\w▁]*|python_(?:tag|start)|START_ACTION|action_start)[|｜]?>(?:call:)?"
    r"|\|channel\|>\w+ to=(?:functions\.)?|\|start\|>assistant to=(?:functions\.)?)"
)
"""What opens a call. The tool's name, or JSON or more tags that hold the name, come next."""
SQUARE_TAG = re.compile(r"\[TOOL_(?:CALLS|REQUEST)\]")
"""The same. A pattern with one first character is far quicker to search for."""
RECIPIENT = re.compile(r"to=functions\.")
"""What is left of a harmony call once the server has taken out its special tokens."""
CODE_FENCE = re.compile(r"```tool_code\s+(?:print\()?(?:default_api\.)?")
"""Gemini's and Gemma's call as Python, after other text."""

_NAME = r"(?:name|tool|tool_name|function|recipient_name)"
_ARGUMENTS = r"(?:arguments|parameters|args|input)"
BARE_JSON = re.compile(
    r"(?:\[\s*)?\{\s*"
    r'(?:"(?:type|id)"\s*:\s*"[\w-]{0,64}"\s*,\s*){0,2}'
    r'(?:"(?:function|function_call|tool_calls?)"\s*:\s*(?:\[\s*)?\{\s*'
    r'(?:"(?:type|id)"\s*:\s*"[\w-]{0,64}"\s*,\s*){0,2}(?:"function"\s*:\s*\{\s*)?)?'
    rf'"{_NAME}"\s*[:,]\s*"(?:functions\.)?(?P<name>[\w.:-]{{1,128}})"'
    rf'(?P<arguments>\s*,\s*"{_ARGUMENTS})?'
)
"""A call as JSON with no tag. Its arguments are often not valid, which is why it was not parsed."""

BARE_PYTHON = re.compile(
    r"(?:```tool_code\s+)?\[?(?:print\()?(?:default_api\.)?(?P<name>[\w.-]{1,128})\((?:\w+ ?=|\))"
)
"""A call as Python, as Llama and Gemini write one."""

OPENING = re.compile(
    rf"{TAG.pattern}|{SQUARE_TAG.pattern}"
    rf"|^(?:{BARE_JSON.pattern}|\[[\w.-]{{1,128}}\(|```tool_code)",
    re.MULTILINE,
)
"""Any of those, as soon as it can be told from other text."""

UNDECIDED = re.compile(
    r"<(?:[^\s<>]{0,32}(?: (?:[nt][\w=\\]{0,5})?)?|\|\w+\|>\w{0,12} ?(?:to?)?)\Z"
    r"|\[[A-Z_]{0,12}\Z|^\[[\w.-]{0,128}\Z|^`{1,3}(?:\w{0,9}\s{0,2})\Z"
    r'|^[\[{][\[{\s]{0,24}(?:"\w{0,16}'
    rf'|"(?:type|id|tool_calls?|function_call|{_NAME})".{{0,96}})?\Z',
    re.MULTILINE | re.DOTALL,
)
"""An end of the text that the next few characters could turn into an opening."""
