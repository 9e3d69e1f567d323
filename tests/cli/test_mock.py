import socket
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from lastword.cli.main import app
from lastword.testing import TEXT
from tests.support.sdks import DIALECT_ROUTES, call


@pytest.fixture(scope="module")
def url():
    command = [sys.executable, "-m", "lastword", "mock", "--port", "0", "--delay", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as mock:
        yield mock.stdout.readline().decode().split()[-1]
        mock.terminate()
        assert (mock.communicate(timeout=10)[1], mock.returncode) == (b"", 0)


@pytest.mark.parametrize("route", DIALECT_ROUTES)
def test_the_models_name_chooses_the_fault(url, route):
    assert call(route, url, guard=False).text == TEXT
    assert call(route, url, guard=False, cap=10).text == TEXT[:40]
    dropped = call(route, url, guard=False, stream=True, model="close-at-20-always")
    assert (dropped.text, dropped.reason) == (TEXT[:80], None)
    assert call(route, url, stream=True, model="reset").text == TEXT


def test_a_header_chooses_the_fault(url):
    seen = call("openai-chat", url, extra={"extra_headers": {"X-Lastword-Fault": "filter"}})
    assert seen.error.ending.finish == "content_filter"


def test_a_port_in_use_and_a_bad_option_each_get_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        for options, words in ((["--port", port], "in use"), (["--prefill", "no"], "honour")):
            result = CliRunner().invoke(app, ["mock", *options])
            [line] = result.stderr.splitlines()
            assert (result.exit_code, words in line) == (2, True)
