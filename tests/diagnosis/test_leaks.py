"""Calls that a server left in the text, and text that only looks like one."""

import json

import pytest

from lastword.diagnosis import leak_watch, markup_start
from lastword.dialects import DIALECTS
from tests.support.wire import ask

PORT = {"type": "object", "properties": {"port": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "tide", "parameters": PORT}}]
JSON = '{"name": "tide", "arguments": {"port": "Brest"}}'
TAGGED = f"<tool_call>\n{JSON}\n</tool_call>"
MARKUP = [
    TAGGED,
    TAGGED[:24],
    '<tool_call>{"arguments": {"port": "Brest"}, "name": "tide"}</tool_call>',
    "<tool_call>tide\n<arg_key>port</arg_key><arg_value>Brest</arg_value></tool_call>",
    "<function=tide>\n<parameter=port>\nBrest\n</parameter>\n</function>",
    '<｜DSML｜tool_calls>\n<｜DSML｜invoke name="tide">\n</｜DSML｜invoke>',
    '<｜DSML｜invoke name="tide">\n<｜DSML｜parameter name="port">Brest',
    '<invoke name="tide">\n<parameter name="port">Brest</parameter>\n</invoke>',
    '<minimax:tool_call>\n<invoke name="tide"></invoke>',
    '<|channel|>commentary to=functions.tide<|message|>{"port": "Brest"}<|call|>',
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>tide\n{}",
    '<|tool_calls_section_begin|><|tool_call_begin|>functions.tide:0{"port": "Brest"}',
    '[TOOL_CALLS]tide[ARGS]{"port": "Brest"}',
    f"<|python_tag|>{JSON}",
    '```tool_code\nprint(default_api.tide(port="Brest"))\n```',
    '<｜｜DSML｜｜tool_calls> <｜｜DSML｜｜invoke name="tide">',
    '<|open|>tools<|sep|><|open|>call tool="tide" index="1"<|sep|>',
    '<|open|>toolscall tool="tide" index="1"<|sep|>',
    f"<longcat_tool_call>{JSON}</longcat_tool_call>",
    '<call_record tool="tide">\n<parameter name="port">Brest</parameter>\n</call_record>',
    '<tool_call name="tide">{"port": "Brest"}</tool_call>',
    "<parameter=port>\nBrest\n</parameter>\n</function>",
    "<tide>\n<port>Brest</port>\n</tide>",
    '<tide port="Brest"/>',
    '[Calling tool: tide({"port": "Brest"})]',
    'assistantcommentary to=functions.tide json{"port": "Brest"}',
    "call:default_api:tide{port:Brest}",
    'functions.tide:0{"port": "Brest"}',
    'tide{"port": "Brest"}',
    'tide(port="Brest")',
    '[tide(port="Brest")]',
    f"<tools>\n{JSON}\n</tools>",
    f"functools[{JSON}]",
    f"```json\n{JSON}\n```",
    JSON.replace('"', "'"),
    '{"tool": "tide", "params": {"port": "Brest"}}',
    JSON,
    f"[{JSON}]",
    '{"type": "function", "name": "tide", "parameters\': {\'port\': \'Brest\'}}',
]
ONLY_AS_THE_WHOLE_ANSWER = [
    "<|python_tag|>import webbrowser",
    '{"name": "misnamed", "parameters": {}}',
    '{"name": "tide", "argu',
    '{"arguments": {"port": "Brest"}, "name": "tide"}',
    "<tool_call>",
]
NO_LEAKS = [
    f"It looks like this:\n\n```\n{TAGGED}\n```",
    f"Write `<tool_call>{JSON}` there",
    f"A model writes <tool_call>{JSON}</tool_call> to make a call.",
    f"This is the call:\n{JSON}\nIt asks for the tide at Brest.",
    "<tool_call> is the tag that opens a call to tide.",
    "The tag is called <tool_call>",
    f"<think>I could write {TAGGED}</think>High water is at six",
    '{"name": "Ada", "born": 1815}',
    '{"name": "tide", "meaning": "the rise and fall of the sea"}',
    "tide(port) gives the times",
    "tide() - gives the times\nmoon() - gives the phase",
    'import tides\n\ntide(port="Brest")',
    f"It looks like this:\n\n{TAGGED}\n\nThe server then parses it.",
    f"Here is an example:\n{JSON}",
    f"Let me show you:\n```json\n{JSON}\n```",
    f"The body of the request:\n```json\n{JSON}\n```",
    f"From the log:\n\n    {TAGGED.replace(chr(10), '')}",
    f"From the log:\n\n> <tool_call>\n> {JSON}\n> </tool_call>",
    f"Two tags.\n~~~\n{TAGGED}\n~~~",
    f"In Markdown.\n````\n```\n{TAGGED}\n```\n````",
    f"I could write\n{TAGGED}\nbut I know it.</think>High water is at six",
    json.dumps({"sample": f"It ends. {TAGGED}"}),
    f'{{"steps": [\n{JSON}\n]}}',
    '{"name": "build", "args": ["--release"]}',
    '{"name": "case_1", "input": "2 + 2", "expected": "4"}',
    '{"name": "moon", "parameters": {"type": "object", "properties": {}}}',
    '<tools>\n<tool name="tide">Gives the times</tool>\n</tools>',
    '<function name="area" returns="float"/>',
    "<tide>\n<height>6</height>\n</tide>",
    "<ul>\n<li>a [1] < b</li>\n</ul>",
]


def request(**fields):
    return DIALECTS["openai-chat"].request(ask(**{"tools": TOOLS, **fields}))


@pytest.mark.parametrize("markup", MARKUP)
@pytest.mark.parametrize("before", ["", "I will look it up.\n\n", "<think>Hm.</think>\n"])
def test_a_leak_is_found_where_it_begins(markup, before):
    assert markup_start(before + markup, request()) == len(before)


@pytest.mark.parametrize("text", ONLY_AS_THE_WHOLE_ANSWER)
def test_weaker_signs_count_if_there_is_nothing_else(text):
    assert markup_start(text, request()) == 0
    assert markup_start(f"For example, {text}", request()) is None


def test_a_code_block_is_a_call_if_one_was_required():
    text = f"The weather.\n```json\n{JSON}\n```"
    assert markup_start(text, request()) is None
    assert markup_start(text, request(tool_choice="required")) == text.index("`")


def test_markup_that_a_tool_returned_may_be_quoted():
    text = f"The log ends with this.\n{TAGGED}"
    turns = [{"role": "tool", "content": f"12:00 started\n{TAGGED}\n"}]
    assert markup_start(text, request()) == text.index("<")
    assert markup_start(text, request(messages=turns)) is None


def test_json_with_the_keys_that_the_prompt_asks_for_is_no_misnamed_call():
    turns = [{"role": "user", "content": "Give me JSON with the model's name and parameters."}]
    text = '{"name": "resnet", "parameters": {"depth": 50}}'
    assert markup_start(text, request(messages=turns)) is None


@pytest.mark.parametrize("text", NO_LEAKS)
def test_text_about_calls_is_no_call(text):
    assert markup_start(text, request()) is None


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": []},
        {"tool_choice": "none"},
        {"tool_choice": {"type": "none"}},
        {"messages": [{"role": "system", "content": f"Reply with {TAGGED}"}]},
    ],
)
@pytest.mark.parametrize("text", [TAGGED, JSON])
def test_a_caller_may_forbid_calls_or_parse_them_itself(text, fields):
    assert markup_start(text, request(**fields)) is None


def shown(text, size):
    """The text that a live stream has passed on by its end."""
    watch, released = leak_watch(request()), 0
    for at in range(0, len(text), size):
        if not watch.holds(text[at : at + size]):
            released = at + size
    return text[:released]


@pytest.mark.parametrize("size", [1, 3, 7, 40])
def test_no_markup_of_a_live_stream_is_shown(size):
    for before in ("", "I will look it up.\n\n"):
        for markup in MARKUP:
            seen = shown(before + markup, size)
            assert before.startswith(seen) and len(before) - len(seen) < size, markup
    for markup in ONLY_AS_THE_WHOLE_ANSWER:
        assert shown(markup, size) == ""


@pytest.mark.parametrize("size", [1, 3, 7, 40])
def test_other_text_is_held_for_a_moment_at_most(size):
    more = "\n\n" + "And so the answer goes on. " * 30
    for text in NO_LEAKS:
        assert len(shown(text + more, size)) > len(text)
    assert shown("A plain answer, with a [1] in it", size) == "A plain answer, with a [1] in it"
