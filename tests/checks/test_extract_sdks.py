"""What each official SDK hands back, buffered and streamed, from a socket."""

import pytest
from pydantic import BaseModel

from lastword import InvalidOutput, Truncated, extract
from lastword.testing import FakeProvider
from tests.support.sdks import DIALECT_ROUTES, ROUTES, call

FILE = {"path": "é.txt", "content": 'Two "lines":\n😀 ' * 4}
WAYS = [
    (route, stream, tools)
    for route in DIALECT_ROUTES
    for stream in (False, True)
    for tools in (False, True)
    if ROUTES[route].has_tools or not tools
]


class File(BaseModel):
    path: str
    content: str


@pytest.fixture(scope="module")
def fake():
    with FakeProvider() as fake:
        yield fake


@pytest.mark.parametrize(("route", "stream", "tools"), WAYS)
def test_whole_wrong_and_cut(fake, route, stream, tools):
    def reply(value, cap=1024):
        fake.clear()
        fake.tool_call("write_file", value) if tools else fake.json(value)
        return call(route, fake.url, guard=False, stream=stream, tools=tools, cap=cap).response

    assert extract(reply(FILE), File) == File(**FILE)
    with pytest.raises(InvalidOutput, match=r"\$\.content"):
        extract(reply({"path": "a"}), File)
    with pytest.raises(Truncated):
        extract(reply(FILE, cap=12), File)
